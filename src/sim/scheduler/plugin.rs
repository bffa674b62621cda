//! The default plugins. A node reports only the first that rejects it.

pub(super) mod affinity;
pub(super) mod node;
pub(super) mod resources;
pub(super) mod spread;

use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;

use super::{
    census::{CounterId, Domain, NO_DOMAIN},
    ledger::{Applicant, Ledger},
    rejection::Rejection,
    window::{FEW_VALUES, UNFIT},
};
use crate::sim::context::Context;

/// A filter that looks at other pods: the count in the node's domain must lie in a range.
pub(super) struct Gate {
    counter: CounterId,
    allowed: RangeInclusive<u32>,
    rejection: Rejection,
    /// For a node that is in no domain.
    outside: Option<Rejection>,
}

impl Gate {
    fn none_of(counter: CounterId, rejection: Rejection) -> Self {
        Self { counter, allowed: 0..=0, rejection, outside: None }
    }

    #[inline(always)]
    fn admits(&self, domain: Domain, count: u32) -> bool {
        let in_range = (*self.allowed.start() <= count) & (count <= *self.allowed.end());
        if domain == NO_DOMAIN { self.outside.is_none() } else { in_range }
    }

    #[inline(always)]
    fn check(&self, ledger: &Ledger, position: u32) -> Result<(), Rejection> {
        let census = ledger.census(self.counter);
        match census.territory.domains[position as usize] {
            domain if self.admits(domain, census.counter.get(domain)) => Ok(()),
            domain => Err(self.outside.filter(|_| domain == NO_DOMAIN).unwrap_or(self.rejection)),
        }
    }
}

/// They hold until the ledger next changes.
#[derive(Default)]
pub(super) struct Gates {
    ports: Option<Gate>,
    others: SmallVec<[Gate; 2]>,
}

impl Gates {
    #[inline]
    pub(super) fn of(ledger: &Ledger, pod: &Applicant) -> Self {
        let (rules, mut gates) = (&ledger.rules.templates[pod.template_id], Self::default());
        if pod.heeds_other_pods {
            gates.ports = rules.ports.map(|counter| Gate::none_of(counter, Rejection::Ports));
            rules.hard_spreads.iter().for_each(|rule| gates.others.push(spread::gate(ledger, rule)));
            affinity::gates(ledger, rules).for_each(|gate| gates.others.push(gate));
        }
        gates
    }

    /// Checks a stretch of nodes at once. `counts` is room to work in.
    pub(super) fn reject(&self, ledger: &Ledger, positions: Range<usize>, counts: &mut [i32], totals: &mut [i16]) {
        for gate in self.ports.iter().chain(&self.others) {
            let census = ledger.census(gate.counter);
            let domains = &census.territory.domains[positions.clone()];
            if census.territory.bound() <= FEW_VALUES {
                let all = (0..census.territory.bound() as Domain).chain([NO_DOMAIN]);
                for closed in all.filter(|domain| !gate.admits(*domain, census.counter.get(*domain))) {
                    let nodes = totals.iter_mut().zip(domains);
                    nodes.for_each(|(total, domain)| *total = if *domain == closed { UNFIT } else { *total });
                }
                continue;
            }
            counts.fill(0);
            census.each_count(positions.clone(), |offset, count| counts[offset] = count as i32);
            for ((total, domain), count) in totals.iter_mut().zip(domains).zip(&*counts) {
                *total = if gate.admits(*domain, *count as u32) { *total } else { UNFIT };
            }
        }
    }
}

/// Every filter in its order, whether the node is present or not.
pub(super) fn check(
    cx: &Context,
    ledger: &Ledger,
    pod: &Applicant,
    gates: &Gates,
    position: u32,
) -> Result<(), Rejection> {
    node::check(cx, ledger, pod, position)?;
    gates.ports.iter().try_for_each(|gate| gate.check(ledger, position))?;
    resources::check(cx, ledger, pod, position)?;
    gates.others.iter().try_for_each(|gate| gate.check(ledger, position))
}

/// The node must pass both without and with the preemptors that are ahead of the pod.
pub(super) fn fits(cx: &Context, ledger: &mut Ledger, pod: &Applicant, position: u32) -> bool {
    let passes = |ledger: &Ledger| check(cx, ledger, pod, &Gates::of(ledger, pod), position).is_ok();
    if !ledger.rooms[position as usize].present || !passes(ledger) {
        return false;
    }
    let ahead: SmallVec<[_; 2]> = ledger.nominees_ahead(pod, position).collect();
    if ahead.is_empty() {
        return true;
    }
    ahead.iter().for_each(|(seat, count)| ledger.suppose(cx, pod, seat, *count));
    let still = passes(ledger);
    ahead.iter().for_each(|(seat, count)| ledger.suppose(cx, pod, seat, -count));
    still
}

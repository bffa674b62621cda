//! InterPodAffinity. Terminating pods count.

use super::Gate;
use crate::sim::scheduler::{ledger::Ledger, rejection::Rejection, rules::TemplateRules};

const WEIGHT: i16 = 2;

pub(super) fn gates<'r>(ledger: &Ledger, rules: &'r TemplateRules) -> impl Iterator<Item = Gate> + 'r {
    // The first pod of a group that is drawn to itself has to go somewhere.
    let first = rules.satisfies_itself && rules.required.iter().all(|counter| ledger.counter(*counter).0.total == 0);
    let allowed = u32::from(!first)..=u32::MAX;
    let required = rules.required.iter().map(move |&counter| Gate {
        counter,
        allowed: allowed.clone(),
        rejection: Rejection::Affinity,
        outside: Some(Rejection::Affinity),
    });
    let forbidden = rules.forbidden.iter().map(|counter| Gate::none_of(*counter, Rejection::AntiAffinity));
    required.chain(forbidden).chain(rules.shunned_by.iter().map(|counter| Gate::none_of(*counter, Rejection::Shunned)))
}

pub(in crate::sim::scheduler) fn score(
    ledger: &Ledger,
    rules: &TemplateRules,
    found: &[u32],
    raw: &mut Vec<i32>,
    totals: &mut [i16],
) {
    raw.clear();
    for (id, weight) in &rules.preferences {
        let (counter, territory) = ledger.counter(*id);
        if counter.total > 0 {
            raw.resize(found.len(), 0);
            raw.iter_mut()
                .zip(found)
                .for_each(|(raw, at)| *raw += weight * counter.get(territory.domains[*at as usize]) as i32);
        }
    }
    let (least, most) = raw.iter().fold((i32::MAX, i32::MIN), |(least, most), raw| (least.min(*raw), most.max(*raw)));
    if least < most {
        for (total, raw) in totals.iter_mut().zip(raw) {
            *total += WEIGHT * (100.0 * (f64::from(*raw - least) / f64::from(most - least))) as i16;
        }
    }
}

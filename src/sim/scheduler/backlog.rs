//! The parked classes that nothing has helped yet, so arranged that a freed node finds its next taker at once.

use std::{cmp::Reverse, collections::BTreeMap};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{
    ledger::{Applicant, Class, Ledger},
    plugin, preemption,
};
use crate::{
    model::{PlacementId, Resources, TemplateId},
    sim::{cluster::PodId, context::Context},
};

/// A place in the scheduler's queue: priority, then ticket. The greatest goes first.
pub(super) type Place = (i32, Reverse<u64>);

/// What decides whether a node is open to a pod, apart from other pods' labels and ports.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Need {
    priority: i32,
    may_preempt: bool,
    /// Requests go by their powers of two, which keeps the lines few.
    magnitudes: [u32; 2],
    placement: PlacementId,
    extended_as: Option<TemplateId>,
}

impl Need {
    pub(super) fn of(ledger: &Ledger, pod: &Applicant, class: Class) -> Self {
        let Applicant { template, requests, .. } = *pod;
        Self {
            priority: template.priority,
            may_preempt: preemption::may_preempt(ledger, pod) && !class.nominated,
            magnitudes: [requests.cpu, requests.memory].map(i64::leading_zeros),
            placement: template.placement,
            extended_as: (!template.extended.is_empty()).then_some(pod.template_id),
        }
    }

    /// Whether the pod fits the node, or would by preemption.
    pub(super) fn is_open(&self, cx: &Context, ledger: &mut Ledger, pod: &Applicant, position: u32) -> bool {
        plugin::fits(cx, ledger, pod, position)
            || self.may_preempt && preemption::candidate(cx, ledger, pod, position).is_some()
    }
}

struct Line {
    /// The first pod of each class.
    pods: BTreeMap<Place, PodId>,
    /// None of them requests less.
    least: Resources,
}

#[derive(Default)]
pub(super) struct Backlog(IndexMap<Need, Line, FxBuildHasher>);

impl Backlog {
    pub(super) fn insert(&mut self, need: Need, place: Place, pod: PodId, requests: Resources) {
        let line = self.0.entry(need).or_insert(Line { pods: BTreeMap::new(), least: requests });
        line.least = line.least.min(requests);
        line.pods.insert(place, pod);
    }

    pub(super) fn remove(&mut self, need: Need, place: Place) {
        self.0[&need].pods.remove(&place);
        if self.0[&need].pods.is_empty() {
            self.0.swap_remove(&need);
        }
    }

    /// The first pod that comes after `ahead`, and to which the node is open.
    pub(super) fn taker(&self, cx: &Context, ledger: &mut Ledger, position: u32, ahead: Place) -> Option<PodId> {
        let mut best = None;
        for (need, line) in &self.0 {
            let pods = line.pods.range(..ahead).rev().filter(|(_, pod)| cx.cluster.pods.contains(**pod));
            for entry in pods {
                let pod = Applicant::of(cx, *entry.1);
                let most_modest = Applicant { requests: line.least, heeds_other_pods: false, ..pod };
                if Some(entry) < best || !need.is_open(cx, ledger, &most_modest, position) {
                    break;
                }
                if need.is_open(cx, ledger, &pod, position) {
                    best = Some(entry);
                    break;
                }
            }
        }
        best.map(|(_, pod)| *pod)
    }
}

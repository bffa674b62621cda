//! What each node's pods request, by priority, which tells at a glance where preemption cannot help.

use smallvec::SmallVec;

use super::Rules;
use crate::model::Resources;

#[derive(Clone)]
struct Tier {
    priority: i32,
    pods: i32,
    requested: Resources,
}

/// By position. It is empty if all pods have one priority.
pub(super) struct Tiers(Vec<SmallVec<[Tier; 2]>>);

impl Tiers {
    pub(super) fn new(rules: &Rules) -> Self {
        Self(vec![SmallVec::new(); if rules.priorities_differ { rules.order.len() } else { 0 }])
    }

    /// Adds so many pods, which request that much in all.
    #[inline]
    pub(super) fn add(&mut self, position: u32, priority: i32, pods: i32, requested: Resources) {
        let Some(tiers) = self.0.get_mut(position as usize) else { return };
        match tiers.iter_mut().find(|tier| tier.priority == priority) {
            Some(tier) => (tier.pods, tier.requested) = (tier.pods + pods, tier.requested + requested),
            None => tiers.push(Tier { priority, pods, requested }),
        }
    }

    /// What the pods below this priority request, if there are any.
    pub(super) fn below(&self, position: u32, priority: i32) -> Option<Resources> {
        let lower = self.0.get(position as usize)?.iter().filter(|tier| tier.priority < priority && tier.pods > 0);
        lower.map(|tier| tier.requested).reduce(|sum, requested| sum + requested)
    }
}

//! What each node's pods request, by priority, which tells at a glance where preemption cannot help.

use std::ops::RangeBounds;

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

    /// Adds so many pods, each of which requests that much.
    #[inline]
    pub(super) fn add(&mut self, position: u32, priority: i32, pods: i32, requests: Resources) {
        let Some(tiers) = self.0.get_mut(position as usize) else { return };
        let requested = requests.times(pods);
        match tiers.iter_mut().find(|tier| tier.priority == priority) {
            Some(tier) => (tier.pods, tier.requested) = (tier.pods + pods, tier.requested + requested),
            None => tiers.push(Tier { priority, pods, requested }),
        }
    }

    /// What the pods with such a priority request, if there are any.
    #[inline]
    pub(super) fn requested(&self, position: u32, priorities: impl RangeBounds<i32>) -> Option<Resources> {
        let tiers = self.0.get(position as usize)?.iter();
        let within = tiers.filter(|tier| priorities.contains(&tier.priority) && tier.pods > 0);
        within.map(|tier| tier.requested).reduce(|sum, requested| sum + requested)
    }
}

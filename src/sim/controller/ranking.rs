//! Which pods a ReplicaSet deletes first.

use std::{cmp::Reverse, collections::BinaryHeap};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{
    model::{NodeId, Time},
    sim::{
        cluster::{Pod, PodChange, PodId, SetId},
        context::Context,
    },
};

#[derive(Clone, Copy, Default)]
struct Facts {
    bound: bool,
    running: bool,
    ready: bool,
    cost: i32,
    /// Active pods of the same owner on its node.
    related: u32,
    ready_for: Option<Time>,
    restarts: u32,
    age: Option<Time>,
    uid: u32,
}

type Rank = (u64, u64, u64, u32);

/// Ages count only by their power of two, so pods of a similar age go in the random order of their UIDs.
fn age_bucket(age: Option<Time>) -> u8 {
    age.map_or(0, |age| 1 + (64 - age.0.max(0).leading_zeros()) as u8)
}

impl Facts {
    /// The lowest goes first. Upstream's comparison is not transitive; it differs from this only for pods that
    /// turned Ready in the very same second.
    fn rank(&self) -> Rank {
        let state = u64::from(self.bound) << 2 | u64::from(self.running) << 1 | u64::from(self.ready);
        let first =
            state << 60 | u64::from(self.cost.cast_unsigned() ^ 1 << 31) << 24 | u64::from(!self.related & 0xff_ffff);
        let (bucket, uid) = if self.ready { (age_bucket(self.ready_for), self.uid) } else { (0, 0) };
        (
            first,
            u64::from(bucket) << 32 | u64::from(uid),
            u64::from(!self.restarts) << 8 | u64::from(age_bucket(self.age)),
            self.uid,
        )
    }
}

/// The pods of a set that is shrinking, in order of rank.
///
/// A pod is entered again whenever its rank may have fallen. One whose rank has risen is found out when it comes to the top.
pub(super) struct Ranking {
    set: SetId,
    queue: BinaryHeap<Reverse<(Rank, PodId)>>,
    /// The owner's active pods on each node.
    on_node: FxHashMap<NodeId, SmallVec<[PodId; 2]>>,
    counts_related: bool,
}

impl Ranking {
    pub(super) fn new(cx: &Context, set: SetId) -> Self {
        let (workload, own) = (cx.cluster.sets[set].workload, &cx.cluster.sets[set].pods);
        let counts_related = cx.scenario.workloads[workload].kind.owns_replica_sets();
        let mut ranking = Self {
            set,
            queue: BinaryHeap::with_capacity(own.len() * 2),
            on_node: FxHashMap::with_capacity_and_hasher(own.len() * 3 / 2, Default::default()),
            counts_related,
        };
        for id in cx.cluster.pods_of(workload).filter(|_| counts_related) {
            seat(&cx.cluster.pods[id]).into_iter().for_each(|node| ranking.on_node.entry(node).or_default().push(id));
        }
        own.iter().for_each(|id| ranking.enter(cx, *id));
        ranking
    }

    fn rank(&self, cx: &Context, id: PodId) -> Option<Rank> {
        let pod = cx.cluster.pod(id).filter(|pod| pod.is_active() && pod.set == Some(self.set))?;
        // Pods that were there at 0s have been Ready for as long as they have existed.
        let ready_since = if pod.ready_since == Time::ZERO { pod.created } else { pod.ready_since };
        let [ready_for, age] = [ready_since, pod.created].map(|since| Some(cx.now - cx.stamp(since)));
        let related = seat(pod).and_then(|node| self.on_node.get(&node)).map_or(0, |pods| pods.len() as u32);
        let cost = cx.scenario.templates[pod.template].deletion_cost;
        Some(
            Facts {
                bound: pod.bound,
                running: pod.running,
                ready: pod.is_ready(),
                cost,
                related,
                ready_for,
                restarts: pod.restarts,
                age,
                uid: pod.uid,
            }
            .rank(),
        )
    }

    fn enter(&mut self, cx: &Context, id: PodId) {
        self.queue.extend(self.rank(cx, id).map(|rank| Reverse((rank, id))));
    }

    /// For any pod of the set's owner.
    pub(super) fn pod_changed(&mut self, cx: &Context, id: PodId, change: PodChange) {
        let pod = &cx.cluster.pods[id];
        if let (true, Some(node), PodChange::Bound | PodChange::Terminating | PodChange::Ended(_)) =
            (self.counts_related, pod.node, change)
        {
            let neighbours = self.on_node.entry(node).or_default();
            neighbours.retain(|other| *other != id);
            if seat(pod).is_some() {
                let others = neighbours.clone();
                neighbours.push(id);
                others.into_iter().for_each(|other| self.enter(cx, other));
            }
        }
        if pod.set == Some(self.set) {
            self.enter(cx, id);
        }
    }

    /// Whether outdated entries have come to outweigh the others.
    pub(super) fn is_cluttered(&self, cx: &Context) -> bool {
        self.queue.len() > 256 + 16 * cx.cluster.sets[self.set].pods.len()
    }

    pub(super) fn victims(&mut self, cx: &Context, count: usize) -> SmallVec<[PodId; 4]> {
        let mut victims = SmallVec::<[PodId; 4]>::new();
        while victims.len() < count
            && let Some(Reverse((entered, id))) = self.queue.pop()
        {
            match self.rank(cx, id) {
                Some(rank) if rank > entered => self.queue.push(Reverse((rank, id))),
                Some(_) if !victims.contains(&id) => victims.push(id),
                _ => (),
            }
        }
        victims
    }
}

fn seat(pod: &Pod) -> Option<NodeId> {
    pod.node.filter(|_| pod.bound && pod.is_active())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::cases::{Fields, controller_cases};

    #[test]
    fn ranking_matches_upstream() {
        for (name, input, expected) in controller_cases("deletion_ranking") {
            let [a, b] = [&input["a"], &input["b"]].map(|pod| {
                let facts = Facts {
                    bound: pod["assigned"] == true,
                    running: pod["phase"] == "Running",
                    ready: pod["ready"] == true,
                    cost: pod.int("deletion_cost") as i32,
                    related: pod.count("related_on_node"),
                    ready_for: pod["ready_age_s"].as_f64().map(Time::from_seconds),
                    restarts: pod.count("restarts") << 16 | pod.count("sidecar_restarts"),
                    age: pod["age_s"].as_f64().map(Time::from_seconds),
                    uid: 0,
                };
                // No simulated pod has the phase Unknown, which ranks between Pending and Running.
                (facts.bound, facts.running || pod["phase"] == "Unknown", facts.rank())
            });
            assert_eq!(a.cmp(&b) as i64, expected.int("order"), "{name}");
        }
    }
}

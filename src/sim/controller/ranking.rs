//! Which pods a ReplicaSet deletes first.

use std::{cmp::Reverse, collections::BinaryHeap};

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use crate::{
    model::{NodeId, Time, WorkloadId},
    sim::{
        cluster::{Pod, PodChange, PodId, SetId},
        context::Context,
        prefetch::prefetch,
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
    /// As they stood at first, with the lowest at the end; then those entered since.
    sorted: Vec<Reverse<(Rank, PodId)>>,
    entered: BinaryHeap<Reverse<(Rank, PodId)>>,
    /// The workload whose other pods on a node count against a pod.
    owner: Option<WorkloadId>,
    /// The nodes that have had one of the owner's pods, and several. Only on those is there anything to count.
    used: FixedBitSet,
    shared: FixedBitSet,
}

impl Ranking {
    pub(super) fn new(cx: &Context, set: SetId) -> Self {
        let (workload, own) = (cx.cluster.sets[set].workload, &cx.cluster.sets[set].pods);
        let owner = cx.scenario.workloads[workload].kind.owns_replica_sets().then_some(workload);
        let [used, shared] = [(); 2].map(|()| FixedBitSet::with_capacity(cx.cluster.nodes.len()));
        let mut ranking = Self { set, sorted: Vec::new(), entered: BinaryHeap::new(), owner, used, shared };
        for node in cx.cluster.pods_of(workload).filter_map(|id| seat(&cx.cluster.pods[id])) {
            ranking.note_seat(node);
        }
        ranking.sorted = own.iter().filter_map(|id| Some(Reverse((ranking.rank(cx, *id)?, *id)))).collect();
        ranking.sorted.sort_unstable();
        ranking
    }

    /// Tells whether the node may have another of the owner's pods.
    fn note_seat(&mut self, node: NodeId) -> bool {
        let is_shared = self.owner.is_some() && self.used.put(node.0 as usize);
        if is_shared {
            self.shared.insert(node.0 as usize);
        }
        is_shared
    }

    fn related<'c>(&self, cx: &'c Context<'c>, node: NodeId) -> impl Iterator<Item = PodId> + use<'c> {
        let owner = self.owner;
        let is_related = move |id: &PodId| cx.cluster.workload_of(*id) == owner && cx.cluster.pods[*id].is_active();
        cx.cluster.nodes[node].pods.iter().copied().filter(is_related)
    }

    fn rank(&self, cx: &Context, id: PodId) -> Option<Rank> {
        let node = cx.cluster.pods.get(id)?.node.filter(|node| self.shared.contains(node.0 as usize));
        self.rank_among(cx, id, node.map_or(1, |node| self.related(cx, node).count()))
    }

    fn rank_among(&self, cx: &Context, id: PodId, related: usize) -> Option<Rank> {
        let pod = cx.cluster.pod(id).filter(|pod| pod.is_active() && pod.set == Some(self.set))?;
        // Pods that were there at 0s have been Ready for as long as they have existed.
        let ready_since = if pod.ready_since == Time::ZERO { pod.created } else { pod.ready_since };
        let [ready_for, age] = [ready_since, pod.created].map(|since| Some(cx.now - cx.stamp(since)));
        let facts = Facts {
            bound: pod.bound,
            running: pod.running,
            ready: pod.is_ready(),
            cost: cx.scenario.templates[pod.template].deletion_cost,
            related: if pod.bound { related as u32 } else { 0 },
            ready_for,
            restarts: pod.restarts,
            age,
            uid: pod.uid,
        };
        Some(facts.rank())
    }

    /// For any pod of the set's owner.
    pub(super) fn pod_changed(&mut self, cx: &Context, id: PodId, change: PodChange) {
        let pod = &cx.cluster.pods[id];
        if let Some(node) = seat(pod).filter(|node| change == PodChange::Bound && self.note_seat(*node)) {
            let related: SmallVec<[PodId; 8]> = self.related(cx, node).collect();
            for &other in &related {
                self.entered.extend(self.rank_among(cx, other, related.len()).map(|rank| Reverse((rank, other))));
            }
        } else if pod.set == Some(self.set) {
            self.entered.extend(self.rank(cx, id).map(|rank| Reverse((rank, id))));
        }
    }

    /// Whether outdated entries have come to outweigh the others.
    pub(super) fn is_cluttered(&self) -> bool {
        self.entered.len() > 256 + 16 * self.sorted.capacity()
    }

    #[inline(always)]
    pub(super) fn prefetch(&self) {
        prefetch(&self.sorted, self.sorted.len().wrapping_sub(1));
        prefetch(self.entered.as_slice(), 0);
    }

    fn pop(&mut self) -> Option<(Rank, PodId)> {
        let lowest = if self.entered.peek() > self.sorted.last() { self.entered.pop() } else { self.sorted.pop() };
        lowest.map(|lowest| lowest.0)
    }

    pub(super) fn victims(&mut self, cx: &Context, count: usize) -> SmallVec<[PodId; 4]> {
        let mut victims = SmallVec::<[PodId; 4]>::new();
        while victims.len() < count
            && let Some((entered, id)) = self.pop()
        {
            match self.rank(cx, id) {
                Some(rank) if rank > entered => self.entered.push(Reverse((rank, id))),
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

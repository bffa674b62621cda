//! Which pods a ReplicaSet deletes first.

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;
use priority_queue::PriorityQueue;
use rustc_hash::FxBuildHasher;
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

/// The facts, packed in the order in which they count.
type Standing = (u64, u64, u64, u32);
/// The lowest goes first.
type Rank = (Standing, PodId);

/// Ages count only by their power of two, so pods of a similar age go in the random order of their UIDs.
fn age_bucket(age: Option<Time>) -> u8 {
    age.map_or(0, |age| 1 + (64 - age.0.max(0).leading_zeros()) as u8)
}

impl Facts {
    /// Upstream's comparison is not transitive; it differs from this only for pods that turned Ready in the very
    /// same second.
    fn standing(&self) -> Standing {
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

/// Pods on one node are ranked together where it has several, since each of them bears on the others' rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Entrant {
    Pod(PodId),
    Node(NodeId),
}

/// The pods of a set that is shrinking, in order of rank.
///
/// An entrant is entered again whenever its rank may have fallen. One whose rank has risen is found out when it
/// comes to the top.
pub struct Ranking {
    set: SetId,
    /// As they stood at first, with the lowest at the end; then those entered since.
    sorted: Vec<(Rank, Entrant)>,
    entered: PriorityQueue<Entrant, Reverse<Rank>, FxBuildHasher>,
    /// The workload whose other pods on a node count against a pod.
    owner: Option<WorkloadId>,
    /// The nodes that have had one of the owner's pods, and those that have had several.
    used: FixedBitSet,
    shared: FixedBitSet,
}

impl Ranking {
    pub(super) fn new(cx: &Context, set: SetId) -> Self {
        let workload = cx.cluster.sets[set].workload;
        let owner = cx.scenario.workloads[workload].kind.owns_replica_sets().then_some(workload);
        let [used, shared] = [(); 2].map(|()| FixedBitSet::with_capacity(cx.cluster.nodes.len()));
        let entered = PriorityQueue::with_default_hasher();
        let mut ranking = Self { set, sorted: Vec::new(), entered, owner, used, shared };
        cx.cluster.pods_of(workload).for_each(|id| ranking.note_seat(&cx.cluster.pods[id]));
        let pods = cx.cluster.sets[set].pods.iter().map(|id| ranking.entrant(cx, *id));
        let alone = pods.filter(|entrant| matches!(entrant, Entrant::Pod(_)));
        let entrants = alone.chain(ranking.shared.ones().map(|node| Entrant::Node(node.into())));
        ranking.sorted = entrants.filter_map(|entrant| Some((ranking.lowest(cx, entrant)?, entrant))).collect();
        ranking.sorted.sort_unstable_by_key(|entry| Reverse(entry.0));
        ranking
    }

    fn note_seat(&mut self, pod: &Pod) {
        if let Some(NodeId(node)) = seat(pod).filter(|_| self.owner.is_some())
            && self.used.put(node as usize)
        {
            self.shared.insert(node as usize);
        }
    }

    fn entrant(&self, cx: &Context, id: PodId) -> Entrant {
        let shared = cx.cluster.pod(id).and_then(seat).filter(|node| self.shared.contains(node.0 as usize));
        shared.map_or(Entrant::Pod(id), Entrant::Node)
    }

    fn lowest(&self, cx: &Context, entrant: Entrant) -> Option<Rank> {
        self.two_lowest(cx, entrant, None)[0]
    }

    /// Among the entrant's pods that rank `above` those already taken.
    fn two_lowest(&self, cx: &Context, entrant: Entrant, above: Option<Rank>) -> [Option<Rank>; 2] {
        let candidates = match &entrant {
            Entrant::Node(node) => &cx.cluster.nodes[*node].pods,
            Entrant::Pod(id) if self.entrant(cx, *id) == entrant => std::slice::from_ref(id),
            Entrant::Pod(_) => return [None; 2],
        };
        let (mut own, mut siblings) = (SmallVec::<[_; 8]>::new(), 0);
        for (id, pod) in candidates.iter().filter_map(|id| Some((*id, cx.cluster.pods.get(*id)?))) {
            match pod.set.filter(|_| pod.is_active()) {
                Some(set) if set == self.set => own.push((id, pod)),
                Some(set) => siblings += usize::from(Some(cx.cluster.sets[set].workload) == self.owner),
                None => (),
            }
        }
        let (mut first, mut second) = (None, None);
        for &(id, pod) in &own {
            let rank = (standing(cx, pod, own.len() + siblings), id);
            let is_below = |other: Option<Rank>| other.is_none_or(|other| rank < other);
            if above.is_some_and(|above| rank <= above) {
                continue;
            } else if is_below(first) {
                (first, second) = (Some(rank), first);
            } else if is_below(second) {
                second = Some(rank);
            }
        }
        [first, second]
    }

    fn enter(&mut self, entrant: Entrant, rank: Option<Rank>) {
        rank.into_iter().for_each(|rank| _ = self.entered.push(entrant, Reverse(rank)));
    }

    /// For a pod of the set, or a pod of its owner that has just been bound.
    pub(super) fn pod_changed(&mut self, cx: &Context, id: PodId, change: PodChange) {
        if change == PodChange::Bound {
            self.note_seat(&cx.cluster.pods[id]);
        }
        let entrant = self.entrant(cx, id);
        self.enter(entrant, self.lowest(cx, entrant));
    }

    #[inline(always)]
    pub fn prefetch_node(&self, node: NodeId) {
        for nodes in [&self.used, &self.shared] {
            prefetch(&nodes.as_slice()[node.0 as usize / usize::BITS as usize]);
        }
    }

    #[inline(always)]
    pub fn prefetch_first(&self) {
        self.sorted.last().into_iter().for_each(|entry| prefetch(entry));
    }

    /// The likeliest next victim.
    #[inline(always)]
    pub fn first(&self) -> Option<PodId> {
        self.sorted.last().map(|((_, pod), _)| *pod)
    }

    fn pop(&mut self) -> Option<(Rank, Entrant)> {
        let first = self.sorted.last().map(|(rank, _)| Reverse(*rank));
        let entered = self.entered.pop_if(|_, rank| Some(*rank) > first);
        entered.map(|(entrant, rank)| (rank.0, entrant)).or_else(|| self.sorted.pop())
    }

    /// Their deletions must have landed before the next call.
    pub(super) fn victims(&mut self, cx: &Context, count: usize) -> SmallVec<[PodId; 4]> {
        let (mut victims, mut last) = (SmallVec::new(), None);
        self.sorted.iter().rev().take(count).skip(1).for_each(|((_, pod), _)| cx.cluster.pods.prefetch(*pod));
        while victims.len() < count
            && let Some((entered, entrant)) = self.pop()
        {
            let [mut lowest, next] = self.two_lowest(cx, entrant, last);
            if let Some((_, victim)) = lowest.filter(|lowest| *lowest <= entered) {
                victims.push(victim);
                (last, lowest) = (lowest, next);
            }
            self.enter(entrant, lowest);
        }
        victims
    }
}

#[inline(always)]
fn standing(cx: &Context, pod: &Pod, related: usize) -> Standing {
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
    facts.standing()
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
                (facts.bound, facts.running || pod["phase"] == "Unknown", facts.standing())
            });
            assert_eq!(a.cmp(&b) as i64, expected.int("order"), "{name}");
        }
    }
}

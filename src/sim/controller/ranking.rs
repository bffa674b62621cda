//! Which pods a ReplicaSet deletes first.

use crate::{
    model::{Kind, Time},
    sim::{
        cluster::{Pod, PodId, SetId},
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

/// Ages count only by their power of two, so pods of a similar age go in the random order of their UIDs.
fn age_bucket(age: Option<Time>) -> u8 {
    age.map_or(0, |age| 1 + (64 - age.0.max(0).leading_zeros()) as u8)
}

impl Facts {
    /// What is cheap to tell, and decides first.
    fn coarse_rank(&self) -> u64 {
        let state = u64::from(self.bound) << 2 | u64::from(self.running) << 1 | u64::from(self.ready);
        state << 60 | u64::from(self.cost.cast_unsigned() ^ 1 << 31) << 24 | u64::from(!self.related & 0xff_ffff)
    }

    /// The lowest goes first. Upstream's comparison is not transitive; it differs from this only for pods that
    /// turned Ready in the very same second.
    fn rank(&self) -> (u64, u8, u32, u32, u8, u32) {
        let (bucket, uid) = if self.ready { (age_bucket(self.ready_for), self.uid) } else { (0, 0) };
        (self.coarse_rank(), bucket, uid, !self.restarts, age_bucket(self.age), self.uid)
    }
}

#[derive(Default)]
pub(super) struct Ranking {
    on_node: Vec<u32>,
    ranked: Vec<(u64, PodId)>,
}

impl Ranking {
    pub(super) fn victims(&mut self, cx: &Context, set: SetId, count: usize) -> impl Iterator<Item = PodId> + '_ {
        let (pods, workload) = (&cx.cluster.pods, cx.cluster.sets[set].workload);
        self.on_node.clear();
        self.on_node.resize(cx.scenario.nodes.len(), 0);
        if matches!(cx.scenario.workloads[workload].kind, Kind::Deployment | Kind::Rollout) {
            for pod in cx.cluster.pods_of(workload).map(|id| &pods[id]).filter(|pod| pod.is_active() && pod.bound) {
                pod.node.into_iter().for_each(|node| self.on_node[node] += 1);
            }
        }
        let coarse = |pod: &Pod| Facts {
            bound: pod.bound,
            running: pod.running,
            ready: pod.is_ready(),
            cost: cx.scenario.templates[pod.template].deletion_cost,
            related: pod.node.filter(|_| pod.bound).map_or(0, |node| self.on_node[node]),
            ..Facts::default()
        };
        let full = |pod: &Pod| {
            // Pods that were there at 0s have been Ready for as long as they have existed.
            let ready_since = if pod.ready_since == Time::ZERO { pod.created } else { pod.ready_since };
            let [ready_for, age] = [ready_since, pod.created].map(|since| Some(cx.now - cx.stamp(since)));
            Facts { ready_for, age, restarts: pod.restarts, uid: pod.uid, ..coarse(pod) }.rank()
        };
        self.ranked.clear();
        let active = cx.cluster.sets[set].pods.iter().filter(|id| pods[**id].is_active());
        self.ranked.extend(active.map(|id| (coarse(&pods[*id]).coarse_rank(), *id)));
        if count < self.ranked.len() {
            let last = self.ranked.select_nth_unstable_by_key(count - 1, |(rank, _)| *rank).1.0;
            self.ranked.retain(|(rank, _)| *rank <= last);
            let mut tied: Vec<_> = self.ranked.drain(..).map(|(_, id)| (full(&pods[id]), id)).collect();
            tied.select_nth_unstable(count - 1);
            tied[..count].sort_unstable();
            self.ranked.extend(tied[..count].iter().map(|(_, id)| (0, *id)));
        }
        self.ranked.iter().map(|(_, id)| *id)
    }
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

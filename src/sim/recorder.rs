//! Keeps a run's figures as it goes, and its detail if that was asked for.

mod extremes;
mod journal;
mod usage;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use strum::EnumCount;

use self::extremes::Extremes;
pub use self::{extremes::Progress, usage::Sampler};
use super::{
    Keep,
    cluster::{Cluster, PodId},
};
use crate::model::{
    Blame, Detail, Event, Figure, Figures, NodeId, Reason, Run, Scenario, Scope, Time, WorkloadId, limits, with_ids,
};

pub struct Recorder {
    pub figures: Figures,
    pub detail: Option<Box<Detail>>,
    extremes: Extremes,
    event_counts: [u32; Reason::COUNT],
    evidence: FxHashMap<Blame, f64>,
    /// Throttled and active CFS periods: of each workload, and last of the whole run.
    periods: Vec<(f64, f64)>,
    /// When each node that is present joined.
    node_since: Vec<Option<Time>>,
    nodes: f64,
}

impl Recorder {
    pub fn new(scenario: &Scenario, keep: Keep) -> Self {
        Self {
            figures: Figures::new(scenario.workloads.len(), scenario.served.len()),
            detail: (keep == Keep::Detail).then(Box::default),
            extremes: Extremes::new(scenario),
            event_counts: [0; Reason::COUNT],
            evidence: FxHashMap::default(),
            periods: vec![(0.0, 0.0); scenario.workloads.len() + 1],
            node_since: vec![None; scenario.nodes.len()],
            nodes: 0.0,
        }
    }

    pub fn progress(&self) -> &Progress {
        &self.extremes.progress
    }

    pub fn note_progress(&mut self, now: Time) {
        self.extremes.progress.last = self.extremes.progress.last.max(now);
    }

    pub fn blame(&mut self, blame: Blame, amount: f64) {
        *self.evidence.entry(blame).or_default() += amount;
    }

    pub fn count(&mut self, workload: Option<WorkloadId>, figure: Figure, amount: f64) {
        for scope in [Scope::Total].into_iter().chain(workload.map(Scope::Workload)) {
            self.figures.set(scope, figure, self.figures.get(scope, figure) + amount);
        }
    }

    pub fn count_periods(&mut self, workload: Option<WorkloadId>, throttled: f64, active: f64) {
        for index in [self.periods.len() - 1].into_iter().chain(workload.map(|id| id.0 as usize)) {
            self.periods[index] = (self.periods[index].0 + throttled, self.periods[index].1 + active);
        }
    }

    /// Tells whether the event should be listed too.
    pub fn count_event(&mut self, reason: Reason, count: u32) -> bool {
        self.event_counts[reason as usize] = self.event_counts[reason as usize].saturating_add(count);
        self.detail.as_ref().is_some_and(|detail| detail.events.len() < limits::LISTED_EVENTS)
    }

    pub fn list_event(&mut self, event: Event) {
        if let Some(detail) = &mut self.detail {
            detail.events.push(event);
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, workload: WorkloadId) {
        self.extremes.prefetch(workload);
    }

    pub fn observe_workload(&mut self, cluster: &Cluster, workload: WorkloadId, now: Time) {
        if self.extremes.observe(cluster, workload, now)
            && let Some(detail) = &mut self.detail
        {
            detail.timeline.push((now, workload, cluster.workloads[workload].tally.counts));
        }
    }

    pub fn observe_ownerless(&mut self, cluster: &Cluster) {
        self.extremes.observe_total(cluster);
    }

    /// The pod has a node now, or waits no longer.
    pub fn end_pending(&mut self, cluster: &Cluster, pod: PodId, now: Time) {
        let waited = now - cluster.pods[pod].created.max(Time::ZERO);
        self.extremes.note_pending(cluster.workload_of(pod), waited);
    }

    pub fn observe_presence(&mut self, scenario: &Scenario, node: NodeId, present: bool, now: Time) {
        match std::mem::replace(&mut self.node_since[node], present.then_some(now)) {
            None => self.nodes += f64::from(u8::from(present)),
            Some(since) => {
                self.nodes -= f64::from(u8::from(!present));
                let price = scenario.pools[scenario.nodes[node].pool].price_per_hour;
                self.count(None, Figure::Cost, price * (now - since).as_seconds() / 3_600.0);
            }
        }
        let most = self.figures.get(Scope::Total, Figure::MaxNodes).max(self.nodes);
        self.figures.set(Scope::Total, Figure::MaxNodes, most);
    }

    pub fn finish(mut self, scenario: &Scenario, cluster: &Cluster, seed: u64, end: Time) -> Run {
        for (node, _) in with_ids(&scenario.nodes) {
            self.observe_presence(scenario, node, false, end);
        }
        if cluster.total.counts.pending + cluster.ownerless.counts.pending > 0 {
            for (pod, _) in cluster.pods.iter().filter(|(_, pod)| !pod.bound) {
                self.end_pending(cluster, pod, end);
            }
        }
        self.extremes.finish(scenario, &mut self.figures, end);
        let scopes = with_ids(&scenario.workloads).map(|(id, _)| Scope::Workload(id)).chain([Scope::Total]);
        for (scope, (throttled, active)) in scopes.zip(self.periods) {
            self.figures.set(scope, Figure::ThrottledRatio, if active > 0.0 { throttled / active } else { 0.0 });
        }
        self.figures.set(Scope::Total, Figure::EndSeconds, end.as_seconds());
        if let Some(detail) = &mut self.detail {
            detail.end = end;
            detail.events.sort_by_key(|event| event.time);
        }
        let evidence = self.evidence.into_iter().sorted_unstable_by_key(|(blame, _)| *blame).collect();
        Run { seed, figures: self.figures, event_counts: self.event_counts, evidence, detail: self.detail }
    }
}

//! The state at 0s.

use super::World;
use crate::{
    model::{Cause, Kind, NodeId, Time, WorkloadId, with_ids},
    sim::{
        queue::Event,
        steps::{self, Steps},
    },
};

impl World<'_> {
    /// Pods whose node is known come first, and the rest in input order.
    pub fn construct(&mut self) {
        let scenario = self.cx.scenario;
        let bare = scenario.bare_pods.iter().enumerate().filter(|(_, pod)| pod.at_start);
        let mut parts: Vec<_> = bare.map(|(index, pod)| (pod.node.is_none(), pod.position, false, index)).collect();
        parts.extend(
            scenario
                .workloads
                .iter()
                .enumerate()
                .map(|(index, workload)| (workload.placed.is_empty(), index, true, index)),
        );
        parts.sort_unstable();
        for (.., is_workload, index) in parts {
            match is_workload {
                true => self.construct_workload(index.into()),
                false => drop(steps::create_bare_pod(&mut self.cx, &mut self.controllers, index)),
            }
            self.settle();
        }

        for (node, _) in with_ids::<NodeId, _>(&scenario.nodes).filter(|(_, node)| node.present) {
            self.cx.recorder.observe_presence(scenario, node, true, Time::ZERO);
            self.cx.recorder.observe_node(&self.cx.cluster, node, Time::ZERO);
        }
        for pod in self.scheduler.unschedulable().collect::<Vec<_>>() {
            self.cx.blame(self.cx.cluster.pods[pod].template, 0, Cause::PendingAtStart, 1.0);
        }
        self.controllers.begin(&mut self.cx, &mut self.traffic);
        self.settle();
        (self.constructing, self.scheduler.constructing) = (false, false);
        for id in (0..scenario.workloads.len()).map(WorkloadId::from) {
            self.observe(id);
        }
        self.cx.recorder.observe_ownerless(&self.cx.cluster);
        self.scheduler.flush();
        self.cluster_autoscaler.cluster_changed(&mut self.cx);
        self.settle();
        Steps::schedule(&mut self.cx);
        if self.cx.recorder.detail.is_some()
            && scenario.programs.iter().any(|program| program.uses_cpu() || program.uses_memory())
        {
            self.cx.queue.at(Time::SECOND, Event::Sample);
        }
    }

    fn construct_workload(&mut self, id: WorkloadId) {
        let (workload, cx) = (&self.cx.scenario.workloads[id], &mut self.cx);
        self.controllers.construct(cx, id);
        if workload.kind != Kind::DaemonSet && !workload.placed.is_empty() {
            for (pod, node) in cx.cluster.pods_of(id).collect::<Vec<_>>().into_iter().zip(&workload.placed) {
                cx.cluster.pods[pod].node.get_or_insert(*node);
            }
        }
    }
}

//! Who hears of each change of the cluster.

use super::World;
use crate::{
    model::{Exit, Figure, Kind, NodeId, RestartPolicy, WorkloadId},
    sim::{
        cluster::{Change, Fate, NodeChange, PodChange, PodId, PodName},
        context::Context,
        queue::Event,
    },
};

impl World<'_> {
    /// Until nothing more follows at this instant.
    #[inline(always)]
    pub(super) fn settle(&mut self) {
        loop {
            while let Some(change) = self.cx.cluster.changes.pop_front() {
                self.dispatch(change);
            }
            if !self.scheduler.try_next(&mut self.cx) {
                return;
            }
        }
    }

    #[inline(never)]
    fn dispatch(&mut self, change: Change) {
        let cx = &mut self.cx;
        match change {
            Change::Pod(pod, change) if cx.cluster.pods.contains(pod) => self.pod_changed(pod, change),
            Change::Pod(..) => (),
            Change::Steering(service) => {
                self.traffic.service_changed(cx, cx.scenario.services[service].exists, self.constructing)
            }
            Change::Resized(set) => self.controllers.resized(cx, set),
            _ if self.constructing => (),
            Change::Released(set) => {
                self.controllers.released(cx, set);
                self.observe(self.cx.cluster.sets[set].workload);
            }
            Change::SetStatus(set) => self.controllers.wake(cx, cx.cluster.sets[set].workload),
            Change::Spec(id) => {
                self.controllers.spec_changed(cx, id);
                self.horizontal.spec_changed(cx, id);
                self.observe(id);
            }
            Change::Status(id) => self.observe(id),
            Change::Node(node, change) => self.node_changed(node, change),
            Change::Switch(switch) => {
                self.traffic.service_changed(cx, switch, false);
                self.kubelets.dependency_changed(cx, &mut self.traffic, switch);
                self.horizontal.switched(cx, switch);
            }
        }
    }

    #[inline]
    pub(super) fn observe(&mut self, id: WorkloadId) {
        self.cx.recorder.observe_workload(&self.cx.cluster, id, self.cx.now);
    }

    fn pod_changed(&mut self, id: PodId, change: PodChange) {
        let cx = &mut self.cx;
        cx.recorder.observe_pod(&cx.cluster, id, change, cx.now);
        self.traffic.pod_changed(cx, id, change, self.constructing);
        match change {
            PodChange::Replanned => return self.kubelets.pod_changed(cx, &mut self.traffic, id, change),
            PodChange::Unplugged => return,
            PodChange::Started(index) | PodChange::Exited(index) => {
                return self.process_changed(id, change, index.into());
            }
            PodChange::Created => self.unfinished += u32::from(finishes_alone(cx, id)),
            PodChange::Bound => self.bound(id),
            PodChange::Readiness => self.await_min_ready(id),
            PodChange::Terminating | PodChange::Ended(_) => {
                self.kubelets.pod_changed(cx, &mut self.traffic, id, change)
            }
            PodChange::Available | PodChange::Edited => (),
        }
        let cx = &mut self.cx;
        self.scheduler.pod_changed(cx, id, change);
        self.controllers.pod_changed(cx, id, change);
        self.cluster_autoscaler.cluster_changed(cx);
        match cx.cluster.workload_of(id) {
            _ if self.constructing => (),
            Some(workload) => self.observe(workload),
            None => cx.recorder.observe_ownerless(&cx.cluster),
        }
        if let PodChange::Ended(fate) = change {
            self.ended(id, fate);
        }
    }

    fn bound(&mut self, id: PodId) {
        let cx = &mut self.cx;
        let Some(node) = cx.cluster.pod(id).and_then(|pod| pod.node) else { return };
        self.memory.prefetch(node);
        cx.recorder.end_pending(&cx.cluster, id, cx.now);
        let template = cx.template(id);
        self.kubelets.admit(cx, &mut self.traffic, id, self.constructing && template.restart == RestartPolicy::Always);
        if !cx.cluster.nodes[node].taints.is_empty() {
            self.node_lifecycle.time_eviction(cx, id, node);
        }
        template
            .active_deadline
            .into_iter()
            .for_each(|deadline| cx.queue.at(cx.now + deadline, Event::ActiveDeadline(id)));
    }

    fn process_changed(&mut self, id: PodId, change: PodChange, index: usize) {
        let (cx, started) = (&mut self.cx, matches!(change, PodChange::Started(_)));
        self.memory.process_changed(cx, id, index, if started { 1.0 } else { -1.0 });
        self.contention.process_changed(cx, id);
        if started {
            let process = &cx.cluster.processes[id][index];
            let recurs = || {
                cx.cluster.workload_of(id).is_some_and(|workload| cx.scenario.workloads[workload].kind == Kind::CronJob)
            };
            if cx.template(id).restart != RestartPolicy::Always
                && !recurs()
                && process.exit == Exit::Completed
                && !process.ends.is_never()
            {
                // Work that takes long is not a stall.
                cx.recorder.note_progress(process.ends);
            }
            self.controllers.pod_changed(cx, id, change);
        }
    }

    /// Makes the pod available if it has been Ready for long enough, or else comes back when it will have.
    pub(super) fn await_min_ready(&mut self, id: PodId) {
        let cx = &mut self.cx;
        let Some(pod) = cx.cluster.pod(id).filter(|pod| pod.is_ready() && !pod.available) else { return };
        let Some(set) = pod.set.map(|set| &cx.cluster.sets[set]) else { return };
        // Only the ReplicaSet controller times its check by the stored timestamp.
        let since = match cx.scenario.workloads[set.workload].kind {
            Kind::DaemonSet | Kind::StatefulSet => pod.ready_since,
            _ => cx.stamp(pod.ready_since),
        };
        match since + set.min_ready {
            due if due > cx.now && !self.constructing => cx.queue.at(due, Event::Available(id)),
            _ => cx.cluster.make_available(id),
        }
    }

    fn ended(&mut self, id: PodId, fate: Fate) {
        let cx = &mut self.cx;
        self.unfinished -= u32::from(finishes_alone(cx, id));
        if !cx.cluster.pods[id].bound {
            cx.recorder.end_pending(&cx.cluster, id, cx.now);
        }
        if fate == Fate::Succeeded {
            cx.recorder.count(cx.cluster.workload_of(id), Figure::PodsFinished, 1.0);
        }
        cx.cluster.forget_pod(id);
    }

    fn node_changed(&mut self, node: NodeId, change: NodeChange) {
        let cx = &mut self.cx;
        if change == NodeChange::Power {
            self.traffic.power_changed(cx, node);
            self.kubelets.power_changed(cx, &mut self.traffic, node);
            return self.node_lifecycle.power_changed(cx, node);
        }
        if change == NodeChange::Presence {
            cx.recorder.observe_presence(cx.scenario, node, cx.cluster.nodes[node].present, cx.now);
            self.kubelets.presence_changed(node);
        }
        cx.recorder.observe_node(&cx.cluster, node, cx.now);
        self.node_lifecycle.taints_changed(cx, node);
        self.scheduler.node_changed(cx, node);
        self.controllers.node_changed(cx, node);
        self.cluster_autoscaler.cluster_changed(cx);
    }
}

fn finishes_alone(cx: &Context, id: PodId) -> bool {
    match cx.cluster.pods[id].name {
        PodName::Arrival(_) => true,
        PodName::Bare(_) => cx.template(id).restart != RestartPolicy::Always,
        PodName::Generated(..) | PodName::Ordinal(..) => false,
    }
}

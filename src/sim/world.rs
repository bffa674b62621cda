//! The dispatcher: it hands each event to its component, and each change of the cluster to whoever watches it.

mod foresight;

use super::{
    Keep, Simulator,
    autoscaler::{ClusterAutoscaler, Horizontal, Vertical},
    chance::{self, Purpose},
    cluster::{Change, Cluster, Fate, NodeChange, PodChange, PodId, PodName},
    context::Context,
    controller::{Controllers, NodeLifecycle},
    ending::Ending,
    kubelet::{Kubelets, MemoryWatch, Relief},
    process::Contention,
    queue::{Event, Queue},
    recorder::{Recorder, Sampler},
    scheduler::Scheduler,
    steps::{self, Steps},
    traffic::Traffic,
};
use crate::model::{
    Cause, Exit, Figure, Kind, NodeId, RestartPolicy, Run, Runaway, Time, WorkloadId, limits, with_ids,
};

pub struct World<'a> {
    cx: Context<'a>,
    steps: Steps<'a>,
    controllers: Controllers,
    node_lifecycle: NodeLifecycle,
    scheduler: Scheduler<'a>,
    kubelets: Kubelets,
    memory: MemoryWatch,
    contention: Contention,
    traffic: Traffic<'a>,
    horizontal: Vec<Horizontal<'a>>,
    vertical: Vec<Vertical<'a>>,
    cluster_autoscaler: ClusterAutoscaler,
    sampler: Sampler,
    ending: Ending,
    constructing: bool,
    /// Ownerless pods that will finish by themselves.
    unfinished: u32,
    /// In all, and at the present instant.
    events: (u64, u64),
}

impl<'a> World<'a> {
    pub fn new(simulator: &'a Simulator<'a>, seed: u64, keep: Keep) -> Self {
        let scenario = simulator.scenario;
        let mut noise = chance::stream(seed, Purpose::Noise, [0, 0]);
        let clock_phase = chance::within(&mut noise, Time::SECOND);
        let (cluster, recorder) = (Cluster::new(scenario), Recorder::new(scenario, keep));
        let mut cx =
            Context { scenario, seed, now: Time::ZERO, cluster, queue: Queue::new(), recorder, noise, clock_phase };
        Self {
            steps: Steps::default(),
            controllers: Controllers::new(scenario),
            node_lifecycle: NodeLifecycle::default(),
            scheduler: Scheduler::new(&cx, &simulator.rules),
            kubelets: Kubelets::new(&mut cx),
            memory: MemoryWatch::new(scenario),
            contention: Contention::new(scenario),
            traffic: Traffic::new(&mut cx, &simulator.groups),
            horizontal: (0..scenario.hpas.len() as u32).map(|index| Horizontal::new(&mut cx, index)).collect(),
            vertical: (0..scenario.vpas.len() as u32).map(|index| Vertical::new(&mut cx, index)).collect(),
            cluster_autoscaler: ClusterAutoscaler::new(scenario),
            sampler: Sampler::default(),
            ending: Ending::new(scenario),
            constructing: true,
            unfinished: 0,
            events: (0, 0),
            cx,
        }
    }

    /// Builds the state at 0s. Pods whose node is known come first, and the rest in input order.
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

    /// Takes the next event. False once the run is over.
    #[inline]
    pub fn step(&mut self) -> Result<bool, Runaway> {
        let held = self.steps.are_waiting()
            || self.unfinished > 0
            || self.cluster_autoscaler.is_busy()
            || self.node_lifecycle.busy_until > self.cx.now;
        let end = self.ending.expected(&self.cx, held);
        let Some((time, event)) = self.cx.queue.pop_until(end) else {
            self.cx.now = end;
            return Ok(false);
        };
        self.events = (self.events.0 + 1, if time > self.cx.now { 0 } else { self.events.1 + 1 });
        self.cx.now = self.cx.now.max(time);
        if self.events.0 > limits::EVENTS_PER_RUN
            || self.events.1 > limits::EVENTS_PER_INSTANT
            || self.cx.cluster.pods.len() as u64 > 2 * limits::PODS
        {
            return Err(self.runaway());
        }
        self.look_ahead();
        self.handle(event);
        self.settle();
        Ok(true)
    }

    #[cold]
    fn runaway(&self) -> Runaway {
        let cause = match self.events {
            (_, at_once) if at_once > limits::EVENTS_PER_INSTANT => {
                "it loops without time passing; is some duration zero?".into()
            }
            (all, _) if all > limits::EVENTS_PER_RUN => format!(
                "it does not settle, and passed the limit of {} events; give it a shorter duration",
                crate::model::rounded(all as f64 - 1.0)
            ),
            _ => "pods pile up beyond the limit".into(),
        };
        Runaway { seed: self.cx.seed, at: self.cx.now, cause }
    }

    #[inline]
    fn handle(&mut self, event: Event) {
        let (cx, load) = (&mut self.cx, &mut self.traffic);
        match event {
            Event::Kubelet(pod) => self.kubelets.wake(cx, load, pod),
            Event::SetReply(set) => self.controllers.set_replied(cx, set),
            Event::SetRetry(set) => self.controllers.retry_set(cx, set),
            Event::Sync(id) => self.controllers.sync(cx, load, id),
            Event::Recheck(id) => self.controllers.wake(cx, id),
            Event::Bind(pod) => self.scheduler.bind(cx, pod),
            Event::FlushUnschedulable => self.scheduler.flush(),
            Event::Available(pod) => self.await_min_ready(pod),
            Event::OpenGate(pod) if cx.cluster.pod(pod).is_some() => {
                cx.cluster.edit_readiness(pod, cx.now, |pod| pod.gate_closed = false)
            }
            Event::OpenGate(_) => (),
            Event::Step(index) => self.steps.run(cx, &mut self.controllers, index),
            Event::StepWake(index) => self.steps.poll(cx, index),
            Event::Arrival => self.steps.arrive(cx, &mut self.controllers),
            Event::NodeMonitor => self.node_lifecycle.monitor(cx),
            Event::TaintEviction(pod) => NodeLifecycle::evict(cx, pod),
            Event::ActiveDeadline(pod) => self.kubelets.stop_at_deadline(cx, load, pod),
            Event::MemoryCheck(node) => match self.memory.check(cx, load, node) {
                Some(Relief::Evict(pod)) => self.kubelets.stop(cx, load, pod, Fate::Evicted, Time::SECOND),
                Some(Relief::Kill(pod, index)) => {
                    self.kubelets.kill_for_memory(cx, load, pod, index, cx.now, Cause::NodeOutOfMemory)
                }
                None => (),
            },
            Event::CpuSlice(node) => self.contention.slice(cx, load, node),
            Event::TrafficSlice(group) => {
                for (pod, time) in load
                    .slice(cx, group)
                    .into_iter()
                    .filter(|(pod, _)| cx.cluster.pod(*pod).is_some())
                    .collect::<Vec<_>>()
                {
                    self.kubelets.kill_for_memory(cx, load, pod, cx.template(pod).main, time, Cause::OomFromLoad);
                }
            }
            Event::Scrape(index) => self.horizontal[index as usize].scrape(cx, load),
            Event::Hpa(index) => self.horizontal[index as usize].sync(cx),
            Event::Vpa(index) => self.vertical[index as usize].sync(cx, load, &mut self.controllers.admission),
            Event::ClusterScan => self.cluster_autoscaler.scan(cx, &mut self.scheduler),
            Event::NodeBooted(node) => self.cluster_autoscaler.booted(cx, node),
            Event::Sample => self.sampler.sample(cx, load),
        }
    }

    /// Until nothing more follows at this instant.
    #[inline]
    fn settle(&mut self) {
        loop {
            while let Some(change) = self.cx.cluster.changes.pop_front() {
                self.dispatch(change);
            }
            if !self.scheduler.try_next(&mut self.cx) {
                return;
            }
        }
    }

    fn dispatch(&mut self, change: Change) {
        let cx = &mut self.cx;
        match change {
            Change::Pod(pod, change) if cx.cluster.pods.contains(pod) => self.pod_changed(pod, change),
            Change::Pod(..) => (),
            Change::Steering(service) => self.traffic.service_changed(cx, |other| other == service, self.constructing),
            Change::Resized(set) => self.controllers.resized(cx, set),
            _ if self.constructing => (),
            Change::Released(set) => {
                self.controllers.released(cx, set);
                self.observe(self.cx.cluster.sets[set].workload);
            }
            Change::SetStatus(set) => self.controllers.wake(cx, cx.cluster.sets[set].workload),
            Change::Spec(id) => {
                self.controllers.spec_changed(cx, id);
                self.observe(id);
            }
            Change::Status(id) => self.observe(id),
            Change::Node(node, change) => self.node_changed(node, change),
            Change::Switch(switch) => {
                let services = &cx.scenario.services;
                self.traffic.service_changed(cx, |service| services[service].exists == switch, false);
                self.kubelets.dependency_changed(cx, &mut self.traffic);
            }
        }
    }

    #[inline]
    fn observe(&mut self, id: WorkloadId) {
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
    fn await_min_ready(&mut self, id: PodId) {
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
            self.kubelets.node_removed(node);
        }
        cx.recorder.observe_node(&cx.cluster, node, cx.now);
        self.node_lifecycle.taints_changed(cx, node);
        self.scheduler.node_changed(cx, node);
        self.controllers.node_changed(cx, node);
        self.cluster_autoscaler.cluster_changed(cx);
    }

    pub fn finish(mut self) -> Run {
        let cx = &mut self.cx;
        self.steps.finish(cx);
        self.controllers.finish(cx);
        self.scheduler.finish(cx);
        self.kubelets.finish(cx, &mut self.traffic);
        self.traffic.finish(cx);
        self.cx.recorder.finish(self.cx.scenario, &self.cx.cluster, self.cx.seed, self.cx.now)
    }
}

fn finishes_alone(cx: &Context, id: PodId) -> bool {
    match cx.cluster.pods[id].name {
        PodName::Arrival(_) => true,
        PodName::Bare(_) => cx.template(id).restart != RestartPolicy::Always,
        PodName::Generated(..) | PodName::Ordinal(..) => false,
    }
}

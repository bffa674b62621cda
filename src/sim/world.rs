//! The components of one run, and the loop that hands each event to one of them.

mod construct;
mod foresight;
mod watch;

use super::{
    Keep, Simulator,
    autoscaler::{ClusterAutoscaler, Horizontals, Vertical},
    chance::{self, Purpose},
    cluster::{Cluster, Fate},
    context::Context,
    controller::{Controllers, NodeLifecycle},
    ending::Ending,
    kubelet::{Kubelets, MemoryWatch, Relief},
    process::Contention,
    queue::{Event, Queue},
    recorder::{Recorder, Sampler},
    scheduler::Scheduler,
    steps::Steps,
    traffic::Traffic,
};
use crate::model::{Cause, Run, Runaway, Time, limits, rounded};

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
    horizontal: Horizontals<'a>,
    vertical: Vec<Vertical<'a>>,
    cluster_autoscaler: ClusterAutoscaler,
    sampler: Sampler,
    ending: Ending,
    constructing: bool,
    /// Ownerless pods that will finish by themselves.
    unfinished: u32,
    events: u64,
    events_at_this_instant: u64,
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
            horizontal: Horizontals::new(&mut cx),
            vertical: (0..scenario.vpas.len() as u32).map(|index| Vertical::new(&mut cx, index)).collect(),
            cluster_autoscaler: ClusterAutoscaler::new(scenario),
            sampler: Sampler::default(),
            ending: Ending::new(scenario),
            constructing: true,
            unfinished: 0,
            events: 0,
            events_at_this_instant: 0,
            cx,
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
        self.events += 1;
        self.events_at_this_instant = if time > self.cx.now { 0 } else { self.events_at_this_instant + 1 };
        self.cx.now = self.cx.now.max(time);
        if self.events > limits::EVENTS_PER_RUN
            || self.events_at_this_instant > limits::EVENTS_PER_INSTANT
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
        let cause = match (self.events, self.events_at_this_instant) {
            (_, at_once) if at_once > limits::EVENTS_PER_INSTANT => {
                "it loops without time passing; is some duration zero?".into()
            }
            (all, _) if all > limits::EVENTS_PER_RUN => format!(
                "it does not settle, and passed the limit of {} events; give it a shorter duration",
                rounded(all as f64 - 1.0)
            ),
            _ => "pods pile up beyond the limit".into(),
        };
        Runaway { seed: self.cx.seed, at: self.cx.now, cause }
    }

    #[inline(always)]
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
            Event::Scrape(index) => self.horizontal.all[index as usize].scrape(cx, load),
            Event::Hpa(index) => self.horizontal.all[index as usize].sync(cx),
            Event::Vpa(index) => self.vertical[index as usize].sync(cx, load, &mut self.controllers.admission),
            Event::ClusterScan => self.cluster_autoscaler.scan(cx, &mut self.scheduler),
            Event::NodeBooted(node) => self.cluster_autoscaler.booted(cx, node),
            Event::Sample => self.sampler.sample(cx, load),
        }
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

//! The kubelets. Each pod has a worker that sleeps until the earliest moment at which anything about the pod changes.

mod delays;
mod evict;
mod images;
mod probe;
mod restart;
mod start;
mod sync;
mod terminate;
mod volumes;

use smallvec::SmallVec;

pub use self::evict::{MemoryWatch, Relief};
use self::{images::Images, probe::Prober, restart::BackOff, terminate::Stop, volumes::Volumes};
use super::{
    chance::{LazyStream, Purpose},
    cluster::{ByPod, Fate, PodChange, PodId},
    context::Context,
    prefetch::prefetch,
    process::{Load, Process},
    queue::Event,
};
use crate::model::{Activity, Cause, Exit, NodeId, ProbeKind, Program, Reason, SwitchId, Template, Time};

pub struct Kubelets {
    workers: ByPod<Worker>,
    shared: Shared,
}

/// A guess at what a pod's next turn will change beyond the pod itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outlook {
    Admission,
    Quiet,
    Memory,
    Readiness,
    End,
}

/// What the workers of a node, or of the cluster, have in common.
struct Shared {
    hosts: Vec<Host>,
    images: Images,
    volumes: Volumes,
    /// By container, for the few pods in which one has exited or failed to pull.
    back_offs: ByPod<SmallVec<[BackOff; 1]>>,
}

struct Host {
    relist_phase: Time,
    /// Pods whose sandbox is being made; they slow each other.
    starting: u32,
    millicores: i64,
}

/// What the worker is blocked on, until `Worker::stage_until`. The indexes are of containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Mounting,
    Idle,
    Pulling(u16),
    Starting(u16),
    PostStart(u16),
    Killing(u16),
    Terminating,
    StoppingSandbox,
    CleaningUp,
    /// Its node is down.
    Frozen,
}

struct Worker {
    stage: Stage,
    stage_until: Time,
    sync_at: Time,
    sync_ended: Time,
    wake_at: Time,
    /// Syncs still to come because the last one changed the status; each triggers a readiness probe.
    echoes: u8,
    counted_as_starting: bool,
    initialized: bool,
    /// How the pod will end, once it is being stopped, and with what grace.
    ending: Option<Fate>,
    grace: Time,
    slots: SmallVec<[Slot; 1]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// Not yet started, or to be started again.
    Waiting,
    /// Running or exited, but the kubelet has not noticed.
    JustStarted,
    JustExited,
    Running,
    Done,
}

/// The kubelet's view of one container.
#[derive(Clone)]
struct Slot {
    state: State,
    /// It is running, and has passed its startup probe.
    started: bool,
    ready: bool,
    lives: u32,
    condemned_by: Option<ProbeKind>,
    stop: Stop,
    probers: [Prober; 3],
}

/// One pod's worker, with everything that it may touch.
struct Turn<'t, 'a> {
    id: PodId,
    node: NodeId,
    template: &'a Template,
    worker: &'t mut Worker,
    shared: &'t mut Shared,
    cx: &'t mut Context<'a>,
    load: &'t mut dyn Load,
}

impl Kubelets {
    pub fn new(cx: &mut Context) -> Self {
        let relist = delays::relist_period(cx.scenario);
        let nodes = cx.scenario.nodes.iter();
        let hosts = nodes
            .map(|node| Host { relist_phase: cx.within(relist), starting: 0, millicores: node.allocatable.cpu })
            .collect();
        let shared =
            Shared { hosts, images: Images::default(), volumes: Volumes::default(), back_offs: ByPod::default() };
        Self { workers: ByPod::default(), shared }
    }

    /// Takes on a pod that was just bound. A `warm` one is already up, as at 0s.
    pub fn admit(&mut self, cx: &mut Context, load: &mut dyn Load, id: PodId, warm: bool) {
        let containers = cx.template(id).containers.len();
        let slot = Slot {
            state: State::Waiting,
            started: false,
            ready: false,
            lives: 0,
            condemned_by: None,
            stop: Stop::None,
            probers: [Prober::IDLE; 3],
        };
        let worker = Worker {
            stage: Stage::Frozen,
            stage_until: Time::NEVER,
            sync_at: Time::NEVER,
            sync_ended: Time::ZERO - Time::NEVER,
            wake_at: Time::NEVER,
            echoes: 0,
            counted_as_starting: false,
            initialized: false,
            ending: None,
            grace: Time::ZERO,
            slots: SmallVec::from_elem(slot, containers),
        };
        self.workers.insert(id, worker);
        cx.cluster.processes.insert(id, SmallVec::from_elem(Process::NONE, containers));
        self.take_turn(cx, load, id, |turn| match turn.cx.cluster.nodes[turn.node].powered {
            true if warm => turn.resume(),
            true => turn.begin(),
            false => (),
        });
    }

    #[inline(always)]
    pub fn prefetch_worker(&self, id: PodId) {
        self.workers.prefetch(id);
    }

    #[inline(always)]
    pub fn prefetch_host(&self, node: NodeId) {
        prefetch(&self.shared.hosts[node]);
    }

    #[inline(always)]
    pub fn outlook(&self, id: PodId) -> Outlook {
        let Some(worker) = self.workers.get(id) else { return Outlook::Admission };
        match worker.stage {
            Stage::Starting(_) | Stage::Terminating => Outlook::Memory,
            Stage::Idle if worker.sync_at > worker.wake_at => Outlook::Readiness,
            Stage::Idle if worker.slots.iter().any(|slot| slot.state == State::JustExited) => Outlook::End,
            Stage::CleaningUp => Outlook::End,
            _ => Outlook::Quiet,
        }
    }

    pub fn wake(&mut self, cx: &mut Context, load: &mut dyn Load, id: PodId) {
        if let Some(worker) = self.workers.get_mut(id).filter(|worker| worker.wake_at == cx.now) {
            worker.wake_at = Time::NEVER;
            self.take_turn(cx, load, id, |turn| turn.do_what_is_due());
        }
    }

    pub fn pod_changed(&mut self, cx: &mut Context, load: &mut dyn Load, id: PodId, change: PodChange) {
        match change {
            PodChange::Terminating => self.stop(cx, load, id, Fate::Deleted, cx.cluster.pods[id].grace),
            PodChange::Replanned => self
                .take_turn(cx, load, id, |turn| (0..turn.worker.slots.len()).for_each(|index| turn.plan_probes(index))),
            PodChange::Ended(_) => self.forget(cx, load, id),
            _ => (),
        }
    }

    pub fn stop(&mut self, cx: &mut Context, load: &mut dyn Load, id: PodId, fate: Fate, grace: Time) {
        self.take_turn(cx, load, id, |turn| turn.ask_to_stop(fate, grace));
    }

    pub fn stop_at_deadline(&mut self, cx: &mut Context, load: &mut dyn Load, id: PodId) {
        if cx.cluster.pod(id).is_some() {
            cx.pod_event(
                Reason::DeadlineExceeded,
                id,
                |_| "Pod was active on the node longer than the specified deadline",
            );
            self.stop(cx, load, id, Fate::Failed, cx.template(id).grace);
        }
    }

    /// The kernel killed a container at `time`, which may be up to a slice ago.
    pub fn kill_for_memory(
        &mut self,
        cx: &mut Context,
        load: &mut dyn Load,
        id: PodId,
        index: usize,
        time: Time,
        cause: Cause,
    ) {
        self.take_turn(cx, load, id, |turn| {
            if turn.process(index).alive {
                turn.process(index).end_by(time, Exit::OomKilled);
                turn.exit(index, Some(cause));
            }
        });
    }

    pub fn power_changed(&mut self, cx: &mut Context, load: &mut dyn Load, node: NodeId) {
        for id in cx.cluster.nodes[node].pods.clone() {
            self.take_turn(cx, load, id, |turn| {
                if turn.cx.cluster.nodes[node].powered { turn.reboot() } else { turn.freeze() }
            });
        }
    }

    /// The node has come or gone, and has no images.
    pub fn presence_changed(&mut self, node: NodeId) {
        self.shared.images.forget(node);
    }

    /// A ConfigMap, Secret or claim may have appeared; the pods that wait for one notice at their next retry.
    pub fn dependency_changed(&mut self, cx: &mut Context, load: &mut dyn Load, object: SwitchId) {
        for (id, since) in self.shared.volumes.take_waiting_for(object) {
            self.take_turn(cx, load, id, |turn| turn.retry_dependencies(since));
        }
    }

    /// Settles what was only to be counted later.
    pub fn finish(&mut self, cx: &mut Context, load: &mut dyn Load) {
        for id in self.workers.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            Turn::new(id, &mut self.workers[id], &mut self.shared, cx, load).close_books();
        }
        self.shared.volumes.finish(cx);
    }

    fn forget(&mut self, cx: &mut Context, load: &mut dyn Load, id: PodId) {
        let Some(worker) = self.workers.get_mut(id) else { return };
        let mut turn = Turn::new(id, worker, &mut self.shared, cx, load);
        turn.freeze();
        let waiting = turn.release_volumes();
        self.workers.discard(id);
        for pod in waiting {
            self.take_turn(cx, load, pod, |turn| turn.remount_at(turn.cx.now));
        }
    }

    #[inline]
    fn take_turn(&mut self, cx: &mut Context, load: &mut dyn Load, id: PodId, act: impl FnOnce(&mut Turn)) {
        if let Some(worker) = self.workers.get_mut(id).filter(|_| cx.cluster.pod(id).is_some()) {
            let mut turn = Turn::new(id, worker, &mut self.shared, cx, load);
            act(&mut turn);
            turn.run();
        }
    }
}

impl<'t, 'a> Turn<'t, 'a> {
    fn new(
        id: PodId,
        worker: &'t mut Worker,
        shared: &'t mut Shared,
        cx: &'t mut Context<'a>,
        load: &'t mut dyn Load,
    ) -> Self {
        let node = cx.cluster.pods[id].node.expect("a pod with a worker has a node");
        Self { id, node, template: cx.template(id), worker, shared, cx, load }
    }

    /// Does all that is due, and sleeps until the next thing.
    fn run(&mut self) {
        let next = loop {
            match self.next_due() {
                next if next > self.cx.now => break next,
                _ => self.do_what_is_due(),
            }
        };
        if next < self.worker.wake_at {
            self.worker.wake_at = next;
            self.cx.queue.at(next, Event::Kubelet(self.id));
        }
    }

    fn do_what_is_due(&mut self) {
        let now = self.cx.now;
        for index in 0..self.worker.slots.len() {
            if self.worker.slots[index].stop.due() <= now {
                self.continue_stop(index);
            }
            if self.process(index).alive && self.process(index).ends <= now {
                self.exit(index, None);
            }
            self.run_due_probes(index);
        }
        if self.worker.stage_until <= now {
            self.finish_stage();
        }
        if self.worker.stage == Stage::Idle && self.worker.sync_at <= now {
            self.sync();
        }
    }

    fn next_due(&self) -> Time {
        let mut next = if self.worker.stage == Stage::Idle { self.worker.sync_at } else { self.worker.stage_until };
        for (slot, process) in self.worker.slots.iter().zip(&self.cx.cluster.processes[self.id]) {
            next = slot.probers.iter().fold(next.min(slot.stop.due()), |next, prober| next.min(prober.due));
            if process.alive {
                next = next.min(process.ends);
            }
        }
        next
    }

    fn finish_stage(&mut self) {
        match self.worker.stage {
            Stage::Mounting => self.mount(),
            Stage::Pulling(index) => self.pulled(index.into()),
            Stage::Starting(index) => self.start(index.into()),
            Stage::PostStart(index) => self.launch(usize::from(index) + 1, self.cx.now),
            Stage::StoppingSandbox => self.stop_sandbox(),
            Stage::CleaningUp => self.clean_up(),
            Stage::Idle | Stage::Killing(_) | Stage::Terminating | Stage::Frozen => {
                self.worker.stage_until = Time::NEVER
            }
        }
    }

    fn enter(&mut self, stage: Stage, until: Time) {
        (self.worker.stage, self.worker.stage_until) = (stage, until);
    }

    fn process(&mut self, index: usize) -> &mut Process {
        &mut self.cx.cluster.processes[self.id][index]
    }

    fn program(&self, index: usize) -> &'a Program {
        &self.cx.scenario.programs[self.template.containers[index].program]
    }

    fn stream(&self, purpose: Purpose, index: usize) -> LazyStream {
        let life = (index as u64) << 32 | u64::from(self.worker.slots[index].lives);
        LazyStream::new(self.cx.seed, purpose, [self.cx.cluster.stable_name(self.id), life])
    }

    fn blame(&mut self, index: usize, cause: Cause) {
        self.cx.blame(self.cx.cluster.pods[self.id].template, index, cause, 1.0);
    }

    fn set_doing(&mut self, doing: Activity) {
        self.cx.cluster.pods[self.id].doing = doing;
        self.cx.recorder.observe_pod(&self.cx.cluster, self.id, PodChange::Replanned, self.cx.now);
    }
}

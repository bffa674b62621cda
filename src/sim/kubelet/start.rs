//! From a binding to running containers.

use super::{Stage, State, Turn, delays, probe::Prober, terminate::Stop};
use crate::{
    model::{Activity, Cause, Figure, Hook, Program, Reason, Role, Time},
    sim::{
        chance::Purpose,
        cluster::{PodChange, PodName},
        process::Process,
    },
};

impl Turn<'_, '_> {
    pub(super) fn begin(&mut self) {
        let wait = if self.cx.scenario.delays.pod_start.is_some() { Time::ZERO } else { delays::VOLUME_WAIT };
        self.shared.hosts[self.node].starting += 1;
        self.worker.counted_as_starting = true;
        self.enter(Stage::Mounting, self.cx.now + wait);
    }

    pub(super) fn stop_counting_as_starting(&mut self) {
        self.shared.hosts[self.node].starting -= u32::from(std::mem::take(&mut self.worker.counted_as_starting));
    }

    /// The volumes are there. Probe workers start now, so their phase has nothing to do with the container's start.
    pub(super) fn make_sandbox(&mut self) {
        let now = self.cx.now;
        self.worker.slots.iter_mut().for_each(|slot| slot.probers = [Prober::ticking_from(now); 3]);
        let host = &self.shared.hosts[self.node];
        let took = match &self.cx.scenario.delays.pod_start {
            Some(given) => given.time(&mut self.cx.noise),
            None => delays::sandbox(self.cx, host.starting, host.millicores),
        };
        self.launch(0, now + took);
    }

    /// Goes through the containers from `from` on, and blocks on the first that can be started.
    /// A `ready_at` in the future is when the sandbox and its first container will be up.
    pub(super) fn launch(&mut self, from: usize, ready_at: Time) {
        for (index, container) in self.template.containers.iter().enumerate() {
            self.worker.initialized |= container.role == Role::App;
            let waiting = index >= from && self.worker.slots[index].state == State::Waiting;
            if waiting && self.passes_back_off(index) && self.fetch_image(index, ready_at) {
                return;
            }
            let slot = &self.worker.slots[index];
            let passed = if container.role == Role::Init { slot.state == State::Done } else { slot.started };
            if !passed && !self.worker.initialized {
                break;
            }
        }
        self.end_sync();
    }

    /// With the image at hand. False if the container's environment names something that is missing.
    pub(super) fn create(&mut self, index: usize, ready_at: Time) -> bool {
        let container = &self.template.containers[index];
        if let Some(missing) = container.environment.iter().find(|needed| !self.cx.cluster.switches[needed.exists]) {
            self.cx.pod_event(Reason::Failed, self.id, |_| {
                format!("Error: {} {:?} not found", missing.kind, missing.name.as_str())
            });
            self.blame(index, Cause::MissingDependency);
            self.shared.volumes.wait_for_object(missing.exists, self.id, ready_at);
            self.set_doing(Activity::BackOff);
            return false;
        }
        let first = self.worker.stage == Stage::Mounting;
        let at = if first { ready_at } else { ready_at + delays::container_start(self.cx) };
        self.enter(Stage::Starting(index as u16), at);
        true
    }

    pub(super) fn start(&mut self, index: usize) {
        let container = &self.template.containers[index];
        self.stop_counting_as_starting();
        self.spawn(index, false);
        self.set_doing(Activity::Starting);
        self.cx.pod_event(Reason::Created, self.id, |_| format!("Created container: {}", container.name));
        self.cx.pod_event(Reason::Started, self.id, |_| format!("Started container {}", container.name));
        match container.post_start {
            Some(hook) => {
                let took = self.hook_time(index, hook, Purpose::Start);
                self.enter(Stage::PostStart(index as u16), self.cx.now + took);
            }
            None => self.launch(index + 1, self.cx.now),
        }
    }

    pub(super) fn hook_time(&self, index: usize, hook: Hook, purpose: Purpose) -> Time {
        match (hook, &self.program(index).hook) {
            (Hook::Sleep(time), _) => time,
            (Hook::Other, Some(given)) => given.time(&mut self.stream(purpose, index)),
            (Hook::Other, None) => Program::ASSUMED_HOOK_TIME.min(self.template.grace / 2),
        }
    }

    fn spawn(&mut self, index: usize, warm: bool) {
        let (now, pod) = (self.cx.now, &self.cx.cluster.pods[self.id]);
        let finish = match (pod.name, &self.cx.scenario.arrivals) {
            (PodName::Arrival(row), Some(arrivals)) => Some(arrivals.pods[row as usize].duration),
            _ => self.template.containers[index].assumed_finish,
        };
        let limits = pod.resources(self.template, index).1;
        *self.process(index) =
            Process::start(self.program(index), limits, now, warm, finish, &mut self.stream(Purpose::Start, index));
        let slot = &mut self.worker.slots[index];
        let restarted = slot.lives > 0;
        (slot.state, slot.stop, slot.lives) = (State::JustStarted, Stop::None, slot.lives + 1);
        let mut slots = self.worker.slots.iter();
        let pod = &mut self.cx.cluster.pods[self.id];
        pod.running = slots.all(|slot| slot.lives > 0 || slot.state == State::Done);
        if let Some(record) = self.cx.recorder.record(pod).filter(|_| index == self.template.main) {
            record.started.get_or_insert(now);
        }
        if restarted {
            self.cx.cluster.count_restart(self.id);
            self.cx.recorder.count(self.cx.cluster.workload_of(self.id), Figure::Restarts, 1.0);
        }
        self.cx.cluster.note(self.id, PodChange::Started(index as u16));
    }

    /// Sets the pod up as one that has been running for a long time.
    pub(super) fn resume(&mut self) {
        self.hold_volumes();
        self.worker.initialized = true;
        self.enter(Stage::Idle, Time::NEVER);
        for (index, container) in self.template.containers.iter().enumerate() {
            self.cache_image(index);
            if container.role == Role::Init {
                self.worker.slots[index].state = State::Done;
                continue;
            }
            self.spawn(index, true);
            let slot = &mut self.worker.slots[index];
            (slot.state, slot.started, slot.ready) = (State::Running, true, true);
            self.resume_probes(index);
        }
        self.publish_readiness();
    }

    /// The node's kubelet is back, and finds every container dead.
    pub(super) fn reboot(&mut self) {
        if self.worker.ending.is_some() {
            return self.enter(Stage::CleaningUp, self.cx.now + Time::SECOND);
        }
        self.worker.initialized = false;
        for (slot, container) in self.worker.slots.iter_mut().zip(&self.template.containers) {
            (slot.state, slot.started, slot.ready) = (State::Waiting, false, false);
            slot.lives *= u32::from(container.role != Role::Init);
        }
        self.publish_readiness();
        self.begin();
    }
}

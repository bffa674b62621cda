//! One sync of a pod: publish what the last relist saw, then act.

use rand::RngExt;

use super::{Stage, State, Turn, delays};
use crate::{
    model::{Activity, Exit, ProbeKind, RestartPolicy, Role, Time},
    sim::cluster::Fate,
};

impl Turn<'_, '_> {
    /// When a sync can first see what happened at `time`.
    pub(super) fn seen_at(&mut self, time: Time) -> Time {
        let phase = self.shared.hosts[self.node].relist_phase;
        time.next_tick(delays::relist_period(self.cx.scenario), phase) + delays::sync_lag(self.cx)
    }

    /// A sync cannot begin before a relist newer than the end of the last one.
    pub(super) fn request_sync(&mut self, at: Time) {
        let recent = at - self.worker.sync_ended < self.cx.scenario.delays.relist * 2;
        let allowed = if recent { self.seen_at(self.worker.sync_ended).max(at) } else { at };
        self.worker.sync_at = self.worker.sync_at.min(allowed);
    }

    pub(super) fn end_sync(&mut self) {
        self.enter(Stage::Idle, Time::NEVER);
        self.stop_counting_as_starting();
        self.worker.sync_ended = self.cx.now;
        let unseen = self.worker.slots.iter().any(|slot| matches!(slot.state, State::JustStarted | State::JustExited));
        if unseen || self.worker.echoes > 0 || self.worker.sync_at <= self.cx.now {
            self.worker.sync_at = self.seen_at(self.cx.now);
        }
    }

    pub(super) fn sync(&mut self) {
        self.worker.sync_at = Time::NEVER;
        self.worker.echoes = self.worker.echoes.saturating_sub(1);
        if self.worker.ending.is_some() {
            return self.terminate();
        }
        (0..self.worker.slots.len()).for_each(|index| self.publish(index));
        self.publish_readiness();
        if let Some(fate) = self.fate() {
            (self.worker.ending, self.worker.grace) = (Some(fate), self.template.grace);
            return self.terminate();
        }
        match self.worker.slots.iter().position(|slot| slot.condemned_by.is_some()) {
            Some(index) => self.kill_for_probe(index),
            None => self.launch(0, self.cx.now),
        }
    }

    fn publish(&mut self, index: usize) {
        let container = &self.template.containers[index];
        match self.worker.slots[index].state {
            State::JustStarted => {
                self.worker.slots[index].state = State::Running;
                self.begin_probes(index);
                if container.probe(ProbeKind::Readiness).is_some() && container.probe(ProbeKind::Startup).is_none() {
                    self.worker.echoes = 1 + u8::from(self.cx.noise.random::<f32>() < delays::THIRD_SYNC);
                }
            }
            State::JustExited => self.notice_exit(index),
            _ => (),
        }
        let slot = &self.worker.slots[index];
        if slot.state != State::Running || slot.ready || container.probe(ProbeKind::Readiness).is_none() {
            return;
        }
        if slot.started {
            self.trigger_readiness(index);
        }
        // Periodic syncs restart the probe's period too, which matters only while the start is still to come.
        if self.worker.echoes == 0 && self.cx.now + Time::seconds(45) < self.process(index).listens {
            let next = self.cx.now + delays::periodic_sync(self.cx);
            self.worker.sync_at = self.worker.sync_at.min(next);
        }
    }

    /// Of a container that has exited.
    pub(super) fn will_restart(&mut self, index: usize) -> bool {
        match (self.template.containers[index].role, self.template.restart) {
            (Role::Sidecar, _) | (Role::App, RestartPolicy::Always) => true,
            (_, RestartPolicy::Never) => false,
            _ => self.process(index).exit != Exit::Completed,
        }
    }

    pub(super) fn notice_exit(&mut self, index: usize) {
        self.end_probes(index);
        let again = self.will_restart(index);
        let slot = &mut self.worker.slots[index];
        (slot.state, slot.started, slot.ready) = (if again { State::Waiting } else { State::Done }, false, false);
        slot.condemned_by = None;
    }

    pub(super) fn publish_readiness(&mut self) {
        let mut slots = self.worker.slots.iter().zip(&self.template.containers);
        let ready = slots.all(|(slot, container)| slot.ready || container.role == Role::Init);
        if ready != self.cx.cluster.pods[self.id].containers_ready {
            self.cx.cluster.edit_readiness(self.id, self.cx.now, |pod| {
                pod.containers_ready = ready;
                if ready && pod.deleted().is_none() {
                    pod.doing = Activity::Unready;
                }
            });
        }
    }

    /// How the pod ends, if no container that matters will run again.
    fn fate(&self) -> Option<Fate> {
        if self.template.restart == RestartPolicy::Always {
            return None;
        }
        let mut fate = Fate::Succeeded;
        for (index, slot) in self.worker.slots.iter().enumerate() {
            let failed = self.cx.cluster.processes[self.id][index].exit != Exit::Completed;
            match (self.template.containers[index].role, slot.state) {
                (Role::Init, State::Done) if failed => return Some(Fate::Failed),
                (Role::App, State::Done) if failed => fate = Fate::Failed,
                (Role::Sidecar, _) | (_, State::Done) => (),
                _ => return None,
            }
        }
        Some(fate)
    }
}

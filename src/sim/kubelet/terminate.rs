//! Stopping containers: preStop, SIGTERM, the grace period and SIGKILL.

use super::{Stage, State, Turn, delays};
use crate::{
    model::{Activity, Cause, Exit, Figure, Mark, OnSigterm, ProbeKind, Reason, Role, Time},
    sim::{
        chance::Purpose,
        cluster::{Fate, PodChange},
        process::CFS_PERIOD,
    },
};

/// However little grace is left, SIGKILL comes no sooner than this after SIGTERM.
const LAST_CHANCE: Time = Time::seconds(2);
/// A probe keeps the CFS timer running for about this many periods.
const PERIODS_PER_PROBE: f64 = 0.75;

/// How far a container's stop has come. Each `left` is the grace left when that step began.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stop {
    None,
    InHook {
        until: Time,
        left: Time,
    },
    /// A sidecar waits for the containers after it.
    AwaitingOthers {
        since: Time,
        left: Time,
    },
    Serving {
        until: Time,
    },
    Exiting,
}

impl Stop {
    pub(super) fn due(self) -> Time {
        match self {
            Self::InHook { until, .. } | Self::Serving { until } => until,
            Self::AwaitingOthers { since, left } => since + left,
            Self::None | Self::Exiting => Time::NEVER,
        }
    }
}

/// The kubelet takes only whole seconds off the grace period.
fn whole_seconds(span: Time) -> Time {
    span.floor_to(Time::SECOND, Time::ZERO)
}

impl Turn<'_, '_> {
    pub(super) fn ask_to_stop(&mut self, fate: Fate, grace: Time) {
        if self.worker.ending.replace(fate).is_none() {
            self.worker.grace = grace.max(Time::SECOND);
        }
        if self.worker.stage == Stage::Mounting {
            self.end_sync();
        }
        self.request_sync(self.cx.now + delays::WATCH);
    }

    pub(super) fn terminate(&mut self) {
        self.enter(Stage::Terminating, Time::NEVER);
        for index in 0..self.worker.slots.len() {
            self.end_probe(index, ProbeKind::Startup);
            self.end_probe(index, ProbeKind::Liveness);
            if self.process(index).alive {
                self.begin_stop(index, self.worker.grace, None);
            }
        }
        self.check_all_stopped();
    }

    pub(super) fn kill_for_probe(&mut self, index: usize) {
        let kind = self.worker.slots[index].condemned_by.take();
        let own_grace = kind.and_then(|kind| self.template.containers[index].probe(kind)?.grace);
        self.enter(Stage::Killing(index as u16), Time::NEVER);
        self.begin_stop(index, own_grace.unwrap_or(self.template.grace), kind);
    }

    fn begin_stop(&mut self, index: usize, grace: Time, failed_probe: Option<ProbeKind>) {
        let container = &self.template.containers[index];
        self.cx.pod_event(Reason::Killing, self.id, |_| match failed_probe {
            Some(kind) => format!(
                "Container {} failed {} probe, will be restarted",
                container.name,
                kind.to_string().to_lowercase()
            ),
            None => format!("Stopping container {}", container.name),
        });
        let took = container.pre_stop.map_or(Time::ZERO, |hook| self.hook_time(index, hook, Purpose::Stop).min(grace));
        self.worker.slots[index].stop = Stop::InHook { until: self.cx.now + took, left: grace - whole_seconds(took) };
        if index == self.template.main && took > Time::ZERO && failed_probe.is_none() {
            self.set_doing(Activity::PreStop);
        }
    }

    pub(super) fn continue_stop(&mut self, index: usize) {
        let now = self.cx.now;
        match self.worker.slots[index].stop {
            _ if !self.cx.cluster.processes[self.id][index].alive => {
                self.worker.slots[index].stop = Stop::None;
                self.check_all_stopped();
            }
            Stop::InHook { left, .. } if self.must_outlive_others(index) => {
                self.worker.slots[index].stop = Stop::AwaitingOthers { since: now, left };
            }
            Stop::InHook { left, .. } => self.send_sigterm(index, left),
            Stop::AwaitingOthers { since, left } => self.send_sigterm(index, left - whole_seconds(now - since)),
            Stop::Serving { .. } => self.drain(index),
            Stop::None | Stop::Exiting => (),
        }
    }

    fn must_outlive_others(&self, index: usize) -> bool {
        self.template.containers[index].role == Role::Sidecar
            && self.worker.stage == Stage::Terminating
            && self.cx.cluster.processes[self.id][index + 1..].iter().any(|process| process.alive)
    }

    fn send_sigterm(&mut self, index: usize, left: Time) {
        let (now, program) = (self.cx.now, self.program(index));
        let closes = (program.on_sigterm == OnSigterm::Drain).then(|| match program.serve_after_sigterm.is_zero() {
            true => now,
            false => now + program.serve_after_sigterm.time(&mut self.stream(Purpose::Stop, index)),
        });
        self.worker.slots[index].stop = closes.map_or(Stop::Exiting, |until| Stop::Serving { until });
        let process = self.process(index);
        process.closes = closes.unwrap_or(Time::NEVER);
        process.end_by(now + left.max(LAST_CHANCE), Exit::Killed);
        if program.on_sigterm == OnSigterm::Exit {
            process.end_by(now, Exit::Terminated);
        }
        if index == self.template.main {
            if let Some(record) = self.cx.recorder.record(&self.cx.cluster.pods[self.id]) {
                record.sigterm = Some(now);
                record.marks.push((now, Mark::Sigterm));
            }
            if self.worker.stage == Stage::Terminating {
                self.set_doing(Activity::Stopping);
            }
        }
        self.cx.cluster.note(self.id, PodChange::Replanned);
    }

    fn drain(&mut self, index: usize) {
        let (now, program) = (self.cx.now, self.program(index));
        let drained =
            if index == self.template.main || program.proxy { self.load.drained_at(self.id, now) } else { now };
        let shutdown = program.shutdown.time(&mut self.stream(Purpose::Shutdown, index));
        self.process(index).end_by(drained + shutdown, Exit::Completed);
        self.worker.slots[index].stop = Stop::Exiting;
    }

    /// The container's process has ended. `oom` tells why, if the kernel killed it for more than its own leak or peak.
    pub(super) fn exit(&mut self, index: usize, oom: Option<Cause>) {
        self.count_periods(index);
        self.process(index).alive = false;
        self.cx.cluster.note(self.id, PodChange::Exited(index as u16));
        self.report_exit(index, oom);
        let slot = &mut self.worker.slots[index];
        slot.state = State::JustExited;
        // A preStop sleep runs out even if the container is gone.
        if !matches!((slot.stop, self.worker.stage), (Stop::InHook { .. }, Stage::Terminating)) {
            slot.stop = Stop::None;
        }
        match self.worker.stage {
            Stage::Terminating => {
                self.plan_probes(index);
                self.check_all_stopped();
            }
            Stage::Killing(killed) if usize::from(killed) == index => {
                self.notice_exit(index);
                self.publish_readiness();
                self.request_sync(self.cx.now);
                self.launch(0, self.cx.now);
            }
            _ => {
                if self.will_restart(index) {
                    self.back_off(index).finished = Some(self.process(index).ends);
                }
                let seen = self.seen_at(self.cx.now);
                self.worker.sync_at = self.worker.sync_at.min(seen);
            }
        }
    }

    fn report_exit(&mut self, index: usize, oom: Option<Cause>) {
        let (process, workload) = (*self.process(index), self.cx.cluster.workload_of(self.id));
        let mark = match process.exit {
            Exit::OomKilled => {
                let leaked = process.leak > 0.0 && process.ends > process.listens;
                self.blame(index, oom.unwrap_or(if leaked { Cause::OomFromLeak } else { Cause::OomAtStartup }));
                self.cx.recorder.count(workload, Figure::OomKills, 1.0);
                let name = self.template.containers[index].name;
                self.cx.pod_event(Reason::OOMKilling, self.id, |_| {
                    format!("Container {name} ran out of memory and was killed")
                });
                Some(Mark::Oom)
            }
            Exit::Killed => {
                self.blame(index, Cause::OutlastedGrace);
                self.cx.recorder.count(workload, Figure::Sigkills, 1.0);
                Some(Mark::Sigkill)
            }
            Exit::Crashed => {
                self.blame(index, Cause::Crashed);
                Some(Mark::Crash)
            }
            Exit::Completed | Exit::Terminated => None,
        };
        if let Some(record) = self.cx.recorder.record(&self.cx.cluster.pods[self.id]) {
            record.marks.extend(mark.map(|mark| (process.ends, mark)));
            if index == self.template.main {
                record.exited = Some((process.ends, process.exit));
            }
        }
    }

    fn check_all_stopped(&mut self) {
        if self.worker.stage != Stage::Terminating {
            return;
        }
        for index in (0..self.worker.slots.len()).rev() {
            if matches!(self.worker.slots[index].stop, Stop::AwaitingOthers { .. }) && !self.must_outlive_others(index)
            {
                self.continue_stop(index);
            }
        }
        let processes = &self.cx.cluster.processes[self.id];
        if processes.iter().any(|process| process.alive)
            || self.worker.slots.iter().any(|slot| !slot.stop.due().is_never())
        {
            return;
        }
        let now = self.cx.now;
        if matches!(self.worker.ending, Some(Fate::Succeeded | Fate::Failed)) {
            return self.enter(Stage::CleaningUp, now);
        }
        let took = delays::pod_stop(self.cx);
        // Only requests can tell when the sandbox goes.
        match self.load.reaches(self.cx.cluster.pods[self.id].template) {
            true => self.enter(Stage::StoppingSandbox, now + took.scaled(delays::SANDBOX_SHARE)),
            false => self.enter(Stage::CleaningUp, now + took),
        }
        self.worker.sync_at = now + took;
    }

    pub(super) fn stop_sandbox(&mut self) {
        self.cx.cluster.note(self.id, PodChange::Unplugged);
        self.enter(Stage::CleaningUp, self.worker.sync_at.max(self.cx.now));
    }

    pub(super) fn clean_up(&mut self) {
        (0..self.worker.slots.len()).for_each(|index| self.end_probes(index));
        self.enter(Stage::Frozen, Time::NEVER);
        self.cx.cluster.end_pod(self.id, self.worker.ending.unwrap_or(Fate::Deleted));
    }

    /// Everything stops without a word: the node has failed, or the pod object was removed by force.
    pub(super) fn freeze(&mut self) {
        self.stop_counting_as_starting();
        self.enter(Stage::Frozen, Time::NEVER);
        for index in 0..self.worker.slots.len() {
            self.end_probes(index);
            (self.worker.slots[index].stop, self.worker.slots[index].condemned_by) = (Stop::None, None);
            if self.process(index).alive {
                self.count_periods(index);
                let now = self.cx.now;
                self.process(index).end_by(now, Exit::Killed);
                self.process(index).alive = false;
            }
        }
    }

    pub(super) fn close_books(&mut self) {
        for index in 0..self.worker.slots.len() {
            self.end_probes(index);
            let (now, process) = (self.cx.now, &self.cx.cluster.processes[self.id][index]);
            if process.alive {
                let never_ready =
                    process.turns_unready.min(process.hangs) <= now || now - process.started > Time::seconds(300);
                if never_ready
                    && self.cx.cluster.pods[self.id].doing == Activity::Starting
                    && !self.worker.slots[index].ready
                {
                    self.blame(index, Cause::NeverReady);
                }
                self.count_periods(index);
            }
        }
    }

    /// Adds the life that ends now to `throttled_ratio`.
    fn count_periods(&mut self, index: usize) {
        let (now, process) = (self.cx.now, &self.cx.cluster.processes[self.id][index]);
        if process.limits.cpu == 0 {
            return;
        }
        let usage = if index == self.template.main { self.load.usage(self.id, now) } else { Default::default() };
        let life = (now - process.started).0 as f64;
        let all = (life / CFS_PERIOD.0 as f64).max(1.0);
        let busy = if process.idle_cores > 0.0 {
            all
        } else {
            ((process.startup_periods(now) + usage.active_periods) as f64).min(all)
        };
        let probes = self.template.containers[index].probes[1..]
            .iter()
            .flatten()
            .map(|probe| life / probe.period.0 as f64)
            .sum::<f64>();
        let active = busy + probes * PERIODS_PER_PROBE * (1.0 - busy / all);
        let throttled = ((process.throttled_periods(now) + usage.throttled_periods) as f64).min(active);
        self.cx.recorder.count_periods(self.cx.cluster.workload_of(self.id), throttled, active);
    }
}

//! Probes. One that cannot change its result is no event: the next one that can is computed.

use super::Turn;
use crate::{
    model::{Cause, Probe, ProbeKind, Reason, Role, Subject, Time},
    sim::process::{Answer, Process, starves_probe},
};

/// The worker of one probe of one container.
#[derive(Clone, Copy, Debug)]
pub(super) struct Prober {
    next_tick: Time,
    /// Ticks before this are discarded.
    active_from: Time,
    /// When the pod's worker must next look at it.
    pub(super) due: Time,
    /// Equal outcomes in a row, and which.
    run: u32,
    last_passed: bool,
    result: Option<bool>,
    /// A result that stands only once the probe has timed out, at `due`.
    held: bool,
    /// Its outcome depends on load, so that every tick must be looked at.
    feels_load: bool,
}

/// What a stretch of ticks came to.
#[derive(Default)]
struct Walk {
    /// The tick that changed the result, and its answer.
    verdict: Option<(Time, Answer)>,
    /// The first failure and how many there were.
    failures: Option<(Time, Answer, u32)>,
}

impl Prober {
    pub(super) const IDLE: Self = Self::ticking_from(Time::ZERO);

    pub(super) const fn ticking_from(next_tick: Time) -> Self {
        Self {
            next_tick,
            active_from: Time::NEVER,
            due: Time::NEVER,
            run: 0,
            last_passed: false,
            result: None,
            held: false,
            feels_load: false,
        }
    }

    /// Takes the ticks up to `until`, a stretch of equal answers at a time, and stops at a change of result.
    fn walk(&mut self, probe: &Probe, until: Time, answer_at: impl Fn(Time) -> (Answer, Time)) -> Walk {
        let mut walk = Walk::default();
        if self.next_tick < self.active_from {
            self.next_tick = (self.active_from - Time(1)).next_tick(probe.period, self.next_tick);
        }
        while self.next_tick <= until && !self.next_tick.is_never() {
            let (answer, holds_until) = answer_at(self.next_tick);
            let passed = answer == Answer::Healthy;
            let step = if answer == Answer::Silent { probe.period.max(probe.timeout) } else { probe.period };
            let run = if passed == self.last_passed { self.run } else { 0 };
            let threshold = if passed { probe.success_threshold } else { probe.failure_threshold };
            let needed =
                if self.result == Some(passed) { i64::MAX } else { threshold.saturating_sub(run).max(1).into() };
            let last = until.min(holds_until - Time(1));
            if needed == i64::MAX && last.is_never() {
                break;
            }
            let span = last - self.next_tick;
            let ticks = if needed == 1 || span < step { 1 } else { needed.min(span.0 / step.0 + 1) };
            if !passed {
                let (_, _, count) = walk.failures.get_or_insert((self.next_tick, answer, 0));
                *count = count.saturating_add(ticks as u32);
            }
            (self.run, self.last_passed) = (run.saturating_add(ticks as u32), passed);
            self.next_tick += step * ticks;
            if ticks == needed {
                self.result = Some(passed);
                walk.verdict = Some((self.next_tick - step, answer));
                break;
            }
        }
        walk
    }

    fn plan(&mut self, probe: &Probe, kind: ProbeKind, process: &Process) {
        if self.held || self.active_from.is_never() {
            return;
        }
        let mut future = *self;
        let until = if self.feels_load { Time::ZERO - Time::NEVER } else { Time::NEVER };
        let verdict = future.walk(probe, until, |time| process.answer(kind, time)).verdict;
        self.due = if self.feels_load { future.next_tick } else { verdict.map_or(Time::NEVER, |(tick, _)| tick) };
    }
}

impl Turn<'_, '_> {
    /// The kubelet has seen the container running.
    pub(super) fn begin_probes(&mut self, index: usize) {
        match self.template.containers[index].probe(ProbeKind::Startup) {
            Some(_) => self.activate(index, ProbeKind::Startup, None),
            None => self.mark_started(index),
        }
    }

    fn mark_started(&mut self, index: usize) {
        let container = &self.template.containers[index];
        let slot = &mut self.worker.slots[index];
        slot.started = true;
        slot.ready = container.role != Role::Init && container.probe(ProbeKind::Readiness).is_none();
        self.activate(index, ProbeKind::Readiness, Some(false));
        self.activate(index, ProbeKind::Liveness, Some(true));
    }

    /// For a container that is up at 0s: passing, at a random phase.
    pub(super) fn resume_probes(&mut self, index: usize) {
        for kind in [ProbeKind::Readiness, ProbeKind::Liveness] {
            if let Some(probe) = self.template.containers[index].probe(kind) {
                self.worker.slots[index].probers[kind as usize].next_tick = self.cx.within(probe.period);
                self.activate_from(index, kind, Some(true), Time::ZERO);
            }
        }
    }

    fn activate(&mut self, index: usize, kind: ProbeKind, result: Option<bool>) {
        if let Some(probe) = self.template.containers[index].probe(kind) {
            let started = self.process(index).started;
            let delayed =
                if probe.initial_delay > Time::ZERO { self.cx.stamp(started) + probe.initial_delay } else { started };
            self.activate_from(index, kind, result, delayed.max(self.cx.now));
        }
    }

    fn activate_from(&mut self, index: usize, kind: ProbeKind, result: Option<bool>, from: Time) {
        let feels_load = self.feels_load(index, kind);
        let prober = &mut self.worker.slots[index].probers[kind as usize];
        *prober = Prober { active_from: from, result, feels_load, ..Prober::ticking_from(prober.next_tick) };
        self.plan_probe(index, kind);
    }

    #[inline(always)]
    fn feels_load(&mut self, index: usize, kind: ProbeKind) -> bool {
        if index != self.template.main || !self.load.reaches(self.cx.cluster.pods[self.id].template) {
            return false;
        }
        let (program, process) = (self.program(index), &self.cx.cluster.processes[self.id][index]);
        let cores = process.appetite().min(process.share.into());
        let starves =
            |probe: &Probe| !program.request_cpu.is_zero() && starves_probe(program.threads, cores, probe.timeout);
        program.probes_share_workers || self.template.containers[index].probe(kind).is_some_and(starves)
    }

    #[inline(always)]
    fn plan_probe(&mut self, index: usize, kind: ProbeKind) {
        if let Some(probe) = self.template.containers[index].probe(kind) {
            self.worker.slots[index].probers[kind as usize].plan(
                probe,
                kind,
                &self.cx.cluster.processes[self.id][index],
            );
        }
    }

    /// After the process's future has changed.
    pub(super) fn plan_probes(&mut self, index: usize) {
        for kind in ProbeKind::ALL {
            if self.worker.slots[index].probers[kind as usize].active_from.is_never() {
                continue;
            }
            if !self.worker.slots[index].probers[kind as usize].feels_load && self.feels_load(index, kind) {
                self.run_probe(index, kind);
                self.worker.slots[index].probers[kind as usize].feels_load = true;
            }
            self.plan_probe(index, kind);
        }
    }

    pub(super) fn end_probes(&mut self, index: usize) {
        ProbeKind::ALL.into_iter().for_each(|kind| self.end_probe(index, kind));
    }

    #[inline(always)]
    pub(super) fn end_probe(&mut self, index: usize, kind: ProbeKind) {
        if !self.worker.slots[index].probers[kind as usize].active_from.is_never() {
            self.end_active_probe(index, kind);
        }
    }

    fn end_active_probe(&mut self, index: usize, kind: ProbeKind) {
        let prober = &self.worker.slots[index].probers[kind as usize];
        // Failures that changed nothing have yet to be reported. A process that has always answered has none.
        let process = &self.cx.cluster.processes[self.id][index];
        let (answer, until) = process.answer(kind, prober.next_tick);
        if answer != Answer::Healthy || until <= self.cx.now {
            self.take_ticks(index, kind, false);
        }
        let prober = &mut self.worker.slots[index].probers[kind as usize];
        *prober = Prober::ticking_from(prober.next_tick);
    }

    /// A sync that finds a container not ready probes it at once, and the period counts from then.
    pub(super) fn trigger_readiness(&mut self, index: usize) {
        let (kind, now) = (ProbeKind::Readiness, self.cx.now);
        // The relist is what sets probes apart from a container's start. Without one, they still have a
        // phase of their own.
        let phase =
            if self.cx.scenario.delays.relist == Time::ZERO { self.cx.within(Time::SECOND) } else { Time::ZERO };
        if phase == Time::ZERO && self.worker.slots[index].probers[kind as usize].next_tick < now {
            self.run_probe(index, kind);
        }
        let slot = &mut self.worker.slots[index];
        if !slot.ready && !slot.probers[kind as usize].held {
            slot.probers[kind as usize].next_tick = now + phase;
            self.run_probe(index, kind);
        }
    }

    pub(super) fn run_due_probes(&mut self, index: usize) {
        if self.worker.slots[index].probers.iter().all(|prober| prober.due > self.cx.now) {
            return;
        }
        for kind in ProbeKind::ALL {
            if self.worker.slots[index].probers[kind as usize].due <= self.cx.now {
                self.run_probe(index, kind);
            }
        }
    }

    fn take_ticks(&mut self, index: usize, kind: ProbeKind, overloaded: bool) -> Option<(Time, Answer)> {
        let probe = self.template.containers[index].probe(kind)?;
        let process = &self.cx.cluster.processes[self.id][index];
        let walk = self.worker.slots[index].probers[kind as usize].walk(probe, self.cx.now, |time| {
            match process.answer(kind, time) {
                (Answer::Healthy, until) if overloaded => (Answer::Silent, until),
                answer => answer,
            }
        });
        if let Some((first, answer, count)) = walk.failures {
            let subject = Subject::Pod(self.cx.cluster.pods[self.id].record);
            self.cx.repeated_event(first, count, Reason::Unhealthy, subject, |_| match answer {
                Answer::Silent => format!("{kind} probe failed: timed out after {}", probe.timeout),
                Answer::Refused => format!("{kind} probe failed: connection refused"),
                _ => format!("{kind} probe failed: the program reports that it is not ready"),
            });
        }
        walk.verdict
    }

    fn run_probe(&mut self, index: usize, kind: ProbeKind) {
        let (now, prober) = (self.cx.now, self.worker.slots[index].probers[kind as usize]);
        let Some(probe) = self.template.containers[index].probe(kind).filter(|_| !prober.active_from.is_never()) else {
            return;
        };
        if prober.held {
            if prober.due <= now {
                self.worker.slots[index].probers[kind as usize].held = false;
                self.apply(index, kind, Answer::Silent);
            }
        } else {
            let overloaded = prober.feels_load && self.load.delays_probe(self.id, now, probe.timeout);
            match self.take_ticks(index, kind, overloaded) {
                Some((tick, Answer::Silent)) => {
                    let prober = &mut self.worker.slots[index].probers[kind as usize];
                    (prober.held, prober.due) = (true, tick + probe.timeout);
                }
                Some((_, answer)) => self.apply(index, kind, answer),
                None => (),
            }
        }
        self.plan_probe(index, kind);
    }

    fn apply(&mut self, index: usize, kind: ProbeKind, answer: Answer) {
        let (now, passed) = (self.cx.now, answer == Answer::Healthy);
        let process = *self.process(index);
        let under_load = answer == Answer::Silent && now < process.hangs;
        if kind == ProbeKind::Readiness {
            self.worker.slots[index].ready = passed;
            self.publish_readiness();
            if !passed && self.worker.ending.is_none() {
                if answer != Answer::Refused {
                    self.blame(index, if under_load { Cause::UnreadyUnderLoad } else { Cause::TurnedUnready });
                }
                self.request_sync(now);
            }
            return;
        }
        let prober = &mut self.worker.slots[index].probers[kind as usize];
        *prober = Prober::ticking_from(prober.next_tick);
        if passed {
            self.mark_started(index);
            self.publish_readiness();
        } else if process.alive {
            self.worker.slots[index].condemned_by = Some(kind);
            let unless_starting = if under_load { Cause::KilledUnderLoad } else { Cause::KilledByLiveness };
            self.blame(index, if now < process.listens { Cause::KilledWhileStarting } else { unless_starting });
        }
        self.request_sync(now);
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn skipping_ticks_finds_the_same_verdicts_as_taking_each() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for _ in 0..500 {
            let [listens, hangs, turns_unready, closes, phase] =
                [20, 90, 90, 120, 5].map(|most| Time::millis(rng.random_range(0..most * 1_000)));
            let mut process = Process::NONE;
            (process.listens, process.hangs, process.turns_unready, process.closes) =
                (listens, hangs, turns_unready, closes);
            let [period, timeout, initial_delay] = [(); 3].map(|()| Time::seconds(rng.random_range(1..6)));
            let [success_threshold, failure_threshold] = [(); 2].map(|()| rng.random_range(1..4));
            let probe = Probe { initial_delay, period, timeout, success_threshold, failure_threshold, grace: None };
            let answer = |time| process.answer(ProbeKind::Readiness, time);

            let (mut expected, mut tick, mut ready, mut recent) = (Vec::new(), phase, false, Vec::new());
            while tick < Time::seconds(200) {
                if tick >= initial_delay {
                    recent.push(answer(tick).0 == Answer::Healthy);
                    let needed = if ready { failure_threshold } else { success_threshold } as usize;
                    if recent.iter().rev().take_while(|passed| **passed != ready).count() >= needed {
                        ready = !ready;
                        expected.push(tick);
                    }
                }
                tick += if tick >= initial_delay && answer(tick).0 == Answer::Silent {
                    period.max(timeout)
                } else {
                    period
                };
            }
            let mut prober = Prober { active_from: initial_delay, result: Some(false), ..Prober::ticking_from(phase) };
            let verdicts = std::iter::from_fn(|| prober.walk(&probe, Time::NEVER, answer).verdict);
            assert_eq!(verdicts.map(|(tick, _)| tick).collect::<Vec<_>>(), expected);
        }
    }
}

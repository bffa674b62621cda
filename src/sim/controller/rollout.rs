//! Argo Rollouts: what its canary and blue-green strategies share.

mod analysis;
mod blue_green;
mod canary;
mod sizes;

use self::analysis::{Analysis, Verdict};
use super::{
    deployment::{RESYNC, prune_history, resize},
    progress::{Progress, Status},
};
use crate::{
    model::{Cause, Check, Figure, Reason, ServiceId, Strategy, Subject, Time, Version, WorkloadId, rounded},
    sim::{
        cluster::{SetId, Steering},
        context::Context,
        process::Load,
        queue::Event,
    },
};

#[derive(Clone, Copy, Debug)]
pub enum Command {
    Promote { full: bool },
    Abort,
    Retry,
}

/// How far the newest revision has come.
#[derive(Default)]
struct Release {
    step: usize,
    /// When the present pause ends; `NEVER` waits for a person.
    paused_until: Option<Time>,
    analysis: Option<Analysis>,
    background: Option<Analysis>,
    /// A person let it past the present step, or past all.
    promoted: bool,
    fully_promoted: bool,
    aborted: bool,
}

#[derive(Default)]
pub(super) struct Rollout {
    stable: Option<SetId>,
    newest: Option<SetId>,
    release: Release,
    /// The share of requests that a router sends to the canary.
    weight: u32,
    /// Sets that no longer get traffic, and when they go to zero.
    retiring: Vec<(SetId, Time)>,
    progress: Progress,
}

/// One sync, with what it needs at hand.
struct Turn<'t, 'a> {
    state: &'t mut Rollout,
    cx: &'t mut Context<'a>,
    load: &'t mut dyn Load,
    id: WorkloadId,
    replicas: u32,
    stable: SetId,
    newest: SetId,
    /// Whether it changed something that the next sync must follow up.
    moved: bool,
}

impl Rollout {
    pub(super) fn command(&mut self, cx: &mut Context, id: WorkloadId, command: Command) {
        match command {
            Command::Promote { full: true } => (self.release.fully_promoted, self.release.aborted) = (true, false),
            Command::Promote { full: false } => self.release.promoted = true,
            Command::Abort => self.abort(cx, id, "by hand"),
            Command::Retry => {
                self.release = Release::default();
                self.progress.restart(cx.now);
            }
        }
    }

    fn abort(&mut self, cx: &mut Context, id: WorkloadId, why: &str) {
        let Some(newest) = self.newest.filter(|newest| Some(*newest) != self.stable && !self.release.aborted) else {
            return;
        };
        self.release = Release { aborted: true, ..Release::default() };
        cx.recorder.count(Some(id), Figure::Aborts, 1.0);
        cx.blame(cx.cluster.sets[newest].template, 0, Cause::Aborted, 1.0);
        cx.event(Reason::RolloutAborted, Subject::Workload(id), |_| format!("Rollout aborted {why}"));
    }

    pub(super) fn sync(&mut self, cx: &mut Context, load: &mut dyn Load, id: WorkloadId, version: &Version) -> Time {
        let newest = cx.cluster.newest_set(id);
        if self.newest.replace(newest) != Some(newest) {
            let returning = self.retiring.iter().any(|(set, at)| *set == newest && *at > cx.now);
            self.release = Release {
                fully_promoted: returning && matches!(version.strategy, Strategy::BlueGreen(_)),
                ..Release::default()
            };
            self.retiring.retain(|(set, _)| *set != newest);
            self.progress.restart(cx.now);
        }
        let (stable, replicas) = (*self.stable.get_or_insert(newest), cx.cluster.workloads[id].replicas);
        let mut turn = Turn { state: self, cx, load, id, replicas, stable, newest, moved: false };
        let switchover = match &version.strategy {
            Strategy::Canary(canary) => {
                turn.canary(canary, version.paused);
                &canary.switchover
            }
            Strategy::BlueGreen(blue_green) => {
                turn.blue_green(blue_green, version.paused);
                &blue_green.switchover
            }
            _ => return Time::NEVER,
        };
        let mut moved = turn.moved;

        // Old pods that wait out their delay do not hold the rollout up.
        let own = cx.cluster.sets[newest].status;
        let complete = self.stable == Some(newest) && [own.replicas, own.available] == [replicas; 2];
        let release = &self.release;
        let held = version.paused || release.aborted || release.paused_until.is_some() || release.analysis.is_some();
        self.progress.update(cx, id, version, Status::of(cx, id, Some(newest)), complete, held);
        if self.progress.overdue
            && switchover.aborts_at_deadline
            && !self.release.aborted
            && self.stable != Some(newest)
        {
            self.abort(cx, id, "at its progress deadline");
            moved = true;
        }
        if complete && self.retiring.is_empty() {
            prune_history(cx, id, Some(newest), version.history_limit);
        }
        if moved { cx.now + RESYNC } else { Time::NEVER }
    }

    pub(super) fn finish(&self, cx: &mut Context) {
        if let Some(newest) = self.newest.filter(|_| self.release.paused_until.is_some_and(Time::is_never)) {
            cx.blame(cx.cluster.sets[newest].template, 0, Cause::AwaitsPromotion, 1.0);
        }
    }
}

impl Turn<'_, '_> {
    fn resize(&mut self, set: SetId, spec: u32) -> bool {
        let changed = resize(self.cx, set, spec);
        self.moved |= changed;
        changed
    }

    fn is_full(&self, set: SetId, count: u32) -> bool {
        let set = &self.cx.cluster.sets[set];
        set.spec == count && set.status.available == count
    }

    fn older_sets(&self) -> Vec<SetId> {
        let older = |set: &SetId| ![self.stable, self.newest].contains(set) && self.cx.cluster.sets[*set].spec > 0;
        self.cx.cluster.workloads[self.id].sets.iter().copied().filter(older).collect()
    }

    fn wake_at(&mut self, time: Time) {
        if !time.is_never() {
            self.cx.queue.no_later_than(time, Event::Recheck(self.id));
            self.cx.recorder.note_progress(time);
        }
    }

    /// Scales the set to zero `delay` after the first call.
    fn retire(&mut self, set: SetId, delay: Time) {
        let known = self.state.retiring.iter().position(|(retiring, _)| *retiring == set);
        let at = known.map_or(self.cx.now + delay, |known| self.state.retiring.swap_remove(known).1);
        if at <= self.cx.now || self.cx.cluster.sets[set].spec == 0 {
            self.resize(set, 0);
        } else {
            self.state.retiring.push((set, at));
            self.wake_at(at);
        }
    }

    fn steer(&mut self, services: &[ServiceId], to: SetId, canary: Option<(SetId, u32)>) {
        let hash = |set: SetId| self.cx.scenario.templates[self.cx.cluster.sets[set].template].hash;
        let steering = Steering { hash: hash(to), canary: canary.map(|(set, weight)| (hash(set), weight)) };
        services.iter().for_each(|service| self.cx.cluster.steer(*service, steering));
    }

    /// Tells whether the pause is over. `None` waits for a promotion.
    fn pause(&mut self, length: Option<Time>) -> bool {
        if self.state.release.paused_until.is_none() && length != Some(Time::ZERO) {
            self.cx.event(Reason::RolloutPaused, Subject::Workload(self.id), |_| match length {
                Some(length) => format!("Rollout is paused for {length}"),
                None => "Rollout is paused until someone promotes it".into(),
            });
        }
        let until = *self.state.release.paused_until.get_or_insert(self.cx.now + length.unwrap_or(Time::NEVER));
        if until > self.cx.now {
            self.wake_at(until);
        }
        until <= self.cx.now
    }

    /// Tells whether the checks have passed. A failure aborts, and doubt waits for a person.
    fn analyse(&mut self, checks: &[Check], in_background: bool) -> bool {
        let (template, release) = (self.cx.cluster.sets[self.newest].template, &mut self.state.release);
        let slot = if in_background { &mut release.background } else { &mut release.analysis };
        let analysis = slot.get_or_insert_with(|| Analysis::new(checks, self.cx.now));
        match analysis.advance(checks, self.cx.now, || self.load.served(template, self.cx.now)) {
            Verdict::Successful => return true,
            Verdict::Running(next) if in_background => self.cx.queue.no_later_than(next, Event::Recheck(self.id)),
            Verdict::Running(next) => self.wake_at(next),
            Verdict::Inconclusive => drop(self.pause(None)),
            Verdict::Failed(check, value) => {
                self.state.abort(
                    self.cx,
                    self.id,
                    &format!("by the metric {:?}, which read {}", check.as_str(), rounded(value)),
                );
                self.moved = true;
            }
        }
        false
    }

    fn next_step(&mut self) {
        let release = &mut self.state.release;
        (release.step, release.paused_until, release.analysis, release.promoted) =
            (release.step + 1, None, None, false);
        self.cx.recorder.note_progress(self.cx.now);
        self.moved = true;
    }

    fn become_stable(&mut self) {
        (self.state.stable, self.state.release, self.moved) = (Some(self.newest), Release::default(), true);
        self.cx.event(Reason::RolloutCompleted, Subject::Workload(self.id), |_| "Rollout completed its update");
    }
}

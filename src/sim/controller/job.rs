//! The Job and CronJob controllers. A Job is one set; a CronJob makes a set for each of its Jobs.

use jiff::{SignedDuration, civil};
use rustc_hash::FxHashSet;

use super::writes::{Api, Write, Writes};
use crate::{
    model::{Concurrency, CronSpec, JobSpec, Reason, RestartPolicy, Strategy, Subject, Time, Version, WorkloadId},
    sim::{
        cluster::{Fate, PodChange, PodId, SetId},
        context::Context,
        queue::Event,
    },
};

const POD_EVENT_BATCH: Time = Time::SECOND;
const BURST: usize = 500;
/// What the clock shows at 0s: a Monday's midnight.
const EPOCH: civil::DateTime = civil::datetime(2024, 1, 1, 0, 0, 0, 0);

struct Job {
    set: SetId,
    started: Time,
    succeeded: u32,
    failed: u32,
    failures_in_a_row: u32,
    next_creation: Time,
    /// Pods that it deleted itself, as when it was suspended. They are no failures.
    dismissed: FxHashSet<PodId>,
}

#[derive(Default)]
pub(super) struct Jobs {
    running: Vec<Job>,
    made: u32,
    failed: bool,
    /// A CronJob's next scheduled time, and the last one if it was held back.
    next_run: Option<Time>,
    missed: Option<Time>,
    writes: Writes,
}

fn scheduled_after(cron: &CronSpec, time: Time) -> Time {
    let next = EPOCH
        .checked_add(SignedDuration::from_nanos(time.0))
        .ok()
        .and_then(|now| cron.schedule.find_next_occurrence(&now, false).ok());
    next.map_or(Time::NEVER, |next| Time::seconds(next.duration_since(EPOCH).as_secs()))
}

impl Job {
    fn wanted(&self, spec: &JobSpec, active: u32) -> u32 {
        match spec.completions {
            Some(completions) => spec.parallelism.min(completions.saturating_sub(self.succeeded)),
            None if self.succeeded > 0 => active,
            None => spec.parallelism,
        }
    }

    fn count_ending(&mut self, fate: Fate, now: Time) {
        if fate == Fate::Succeeded {
            (self.succeeded, self.failures_in_a_row) = (self.succeeded + 1, 0);
        } else {
            self.next_creation =
                now + (Time::seconds(10) * (1 << self.failures_in_a_row.min(6))).min(Time::seconds(600));
            (self.failed, self.failures_in_a_row) = (self.failed + 1, self.failures_in_a_row + 1);
        }
    }

    /// How it ended, if it has.
    fn verdict(&self, cx: &Context, spec: &JobSpec) -> Option<(Reason, &'static str)> {
        let set = &cx.cluster.sets[self.set];
        let retries_in_place = cx.scenario.templates[set.template].restart == RestartPolicy::OnFailure;
        if self.failed > spec.backoff_limit || retries_in_place && set.restarts >= spec.backoff_limit.max(1) {
            Some((Reason::BackoffLimitExceeded, "Job has reached the specified backoff limit"))
        } else if self.succeeded >= spec.completions.unwrap_or(1) && set.tally.counts.current == 0 {
            Some((Reason::Completed, "Job completed"))
        } else {
            let late = spec.active_deadline.is_some_and(|deadline| cx.now >= self.started + deadline);
            late.then_some((Reason::DeadlineExceeded, "Job was active longer than specified deadline"))
        }
    }
}

impl Jobs {
    pub(super) fn spec_changed(&mut self, cx: &Context, id: WorkloadId) {
        if cx.version(id).is_none() {
            *self = Self::default();
        }
    }

    pub(super) fn pod_changed(&mut self, cx: &mut Context, id: WorkloadId, pod: PodId, change: PodChange) -> bool {
        let job = self.running.iter_mut().find(|job| Some(job.set) == cx.cluster.pods[pod].set);
        if let (Some(job), PodChange::Ended(fate)) = (job, change)
            && !job.dismissed.remove(&pod)
        {
            job.count_ending(fate, cx.now);
        }
        cx.queue.no_later_than(cx.now + POD_EVENT_BATCH, Event::Recheck(id));
        false
    }

    pub(super) fn sync(&mut self, cx: &mut Context, api: &mut Api, id: WorkloadId, version: &Version) -> Time {
        if let Some(later) = self.writes.wait(cx, api, id, |_| ()) {
            return later;
        }
        let Strategy::Batch(spec) = &version.strategy else { return Time::NEVER };
        for mut job in std::mem::take(&mut self.running) {
            match job.verdict(cx, spec) {
                Some((reason, message)) => {
                    cx.event(reason, Subject::Workload(id), |_| message);
                    self.failed = reason != Reason::Completed;
                    self.end(cx, api, id, job.set);
                }
                None => {
                    job.started = if version.paused && spec.cron.is_none() { cx.now } else { job.started };
                    self.running.push(job);
                }
            }
        }
        match &spec.cron {
            Some(cron) => self.follow_schedule(cx, api, id, cron, version.paused),
            None if self.made == 0 => self.start(cx, id),
            None => (),
        }
        let mut desired = 0;
        for job in &mut self.running {
            let set = &cx.cluster.sets[job.set];
            let active = set.tally.counts.current as u32;
            let wanted = if version.paused && spec.cron.is_none() { 0 } else { job.wanted(spec, active) };
            let taken = active + if spec.waits_for_termination { set.tally.counts.terminating as u32 } else { 0 };
            let lacking = if cx.now >= job.next_creation { wanted.saturating_sub(taken) as usize } else { 0 };
            let creations = std::iter::repeat_n(
                Write::Create { set: job.set, ordinal: None, pinned: None },
                lacking.min(self.writes.batch_limit(BURST)),
            );
            let surplus = set
                .pods
                .iter()
                .rev()
                .filter(|pod| cx.cluster.pods[**pod].is_active())
                .take(active.saturating_sub(wanted) as usize);
            job.dismissed.extend(surplus.clone());
            creations
                .chain(surplus.map(|pod| Write::Delete(*pod)))
                .for_each(|write| self.writes.send(cx, api.client, write));
            let timers = [Some(job.next_creation), spec.active_deadline.map(|deadline| job.started + deadline)];
            timers
                .into_iter()
                .flatten()
                .filter(|at| *at > cx.now)
                .for_each(|at| cx.queue.no_later_than(at, Event::Recheck(id)));
            desired += wanted;
        }
        cx.cluster.set_desired(id, desired);
        cx.cluster.set_rolled_out(id, spec.cron.is_some() || self.running.is_empty() && !self.failed);
        self.writes.next_reply()
    }

    fn start(&mut self, cx: &mut Context, id: WorkloadId) {
        let set = cx.cluster.add_set(id);
        self.made += 1;
        cx.cluster.sets[set].revision = self.made;
        self.running.push(Job {
            set,
            started: cx.now,
            succeeded: 0,
            failed: 0,
            failures_in_a_row: 0,
            next_creation: Time::ZERO,
            dismissed: FxHashSet::default(),
        });
    }

    fn end(&mut self, cx: &mut Context, api: &mut Api, id: WorkloadId, set: SetId) {
        cx.cluster.sets[set].pods.iter().for_each(|pod| self.writes.send(cx, api.client, Write::Delete(*pod)));
        cx.cluster.workloads[id].sets.retain(|own| *own != set);
        api.admission.close_refusal(cx, set);
    }

    fn follow_schedule(&mut self, cx: &mut Context, api: &mut Api, id: WorkloadId, cron: &CronSpec, suspended: bool) {
        let mut next = self.next_run.unwrap_or_else(|| scheduled_after(cron, cx.now));
        while next <= cx.now {
            (self.missed, next) = (Some(next), scheduled_after(cron, next));
        }
        self.next_run = Some(next);
        cx.queue.no_later_than(next + Time::millis(100), Event::Recheck(id));
        let blocked = suspended || cron.concurrency == Concurrency::Forbid && !self.running.is_empty();
        let due = self.missed.take_if(|_| !blocked);
        if due.is_some_and(|due| cron.starting_deadline.is_none_or(|deadline| cx.now <= due + deadline)) {
            if cron.concurrency == Concurrency::Replace {
                std::mem::take(&mut self.running).into_iter().for_each(|job| self.end(cx, api, id, job.set));
            }
            self.start(cx, id);
        }
    }
}

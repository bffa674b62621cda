//! The Progressing condition: the deadline bounds a stall, not the rollout.

use crate::{
    model::{Reason, Subject, Time, Version, WorkloadId},
    sim::{
        cluster::{SetId, Standing},
        context::Context,
        queue::Event,
    },
};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Status {
    pub(super) replicas: u32,
    pub(super) updated: u32,
    pub(super) ready: u32,
    pub(super) available: u32,
}

impl Status {
    pub(super) fn of(cx: &Context, id: WorkloadId, newest: Option<SetId>) -> Self {
        let mut sum = Self { updated: newest.map_or(0, |set| cx.cluster.sets[set].status.replicas), ..Self::default() };
        for status in cx.cluster.workloads[id].sets.iter().map(|set| cx.cluster.sets[*set].status) {
            sum.replicas += status.replicas;
            sum.ready += status.ready;
            sum.available += status.available;
        }
        sum
    }

    pub(super) fn is_complete(&self, replicas: u32) -> bool {
        [self.replicas, self.updated, self.available] == [replicas; 3]
    }

    fn is_ahead_of(&self, before: &Self) -> bool {
        self.updated > before.updated
            || self.replicas - self.updated < before.replicas - before.updated
            || self.ready > before.ready
            || self.available > before.available
    }
}

#[derive(Default)]
pub(super) struct Progress {
    status: Status,
    /// The last progress, while a deadline runs.
    since: Option<Time>,
    recheck: Time,
    pub(super) overdue: bool,
}

impl Progress {
    pub(super) fn restart(&mut self, now: Time) {
        (self.since, self.overdue) = (Some(now), false);
    }

    /// A `held` rollout is paused: its deadline starts anew when it goes on.
    pub(super) fn update(
        &mut self,
        cx: &mut Context,
        id: WorkloadId,
        version: &Version,
        status: Status,
        complete: bool,
        held: bool,
    ) {
        let before = std::mem::replace(&mut self.status, status);
        if complete {
            (self.since, self.overdue) = (None, false);
        } else if held {
            self.since = self.since.map(|_| Time::NEVER);
        } else if self.since.is_some_and(|since| since.is_never() && !self.overdue || status.is_ahead_of(&before)) {
            self.restart(cx.now);
        }
        // Once a rollout has completed no deadline runs, unless pods of another template appear.
        if self.since.is_none() && status.replicas != status.updated && !held {
            self.restart(cx.now);
        }
        if let Some(since) = self.since.filter(|since| !self.overdue && !since.is_never()) {
            let limit = cx.stamp(since) + version.deadline;
            if cx.now > limit {
                self.overdue = true;
                cx.event(Reason::ProgressDeadlineExceeded, Subject::Workload(id), |_| {
                    format!("No progress for {}", version.deadline)
                });
            } else if self.recheck <= cx.now || self.recheck > limit + Time::SECOND {
                self.recheck = limit + Time::SECOND;
                cx.queue.at(self.recheck, Event::Recheck(id));
            }
        }
        let standing = match self.overdue {
            true => Standing::Overdue,
            false if complete => Standing::RolledOut,
            false => Standing::UnderWay,
        };
        cx.cluster.set_standing(id, standing);
    }
}

//! When a run without a `duration` ends.

use super::context::Context;
use crate::model::{Scenario, Time, limits};

/// Long enough for routing to settle and for the default request time-out to pass.
const TAIL: Time = Time::seconds(60);
const PATIENCE: Time = Time::seconds(1_800);
/// Lets a last step, such as an undo, clear a deadline that had already passed.
const AFTER_DEADLINE: Time = Time::seconds(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mood {
    Busy,
    Quiet,
    Overdue,
}

pub struct Ending {
    last_step: Time,
    not_before: Time,
    mood: Mood,
    since: Time,
    /// The last progress, and the end that followed from it and the mood.
    known: (Time, Time),
}

impl Ending {
    pub fn new(scenario: &Scenario) -> Self {
        let last_arrival = scenario.arrivals.as_ref().and_then(|arrivals| arrivals.pods.last()).map(|pod| pod.at);
        let last_step = scenario.steps.last().map(|step| step.at).max(last_arrival).unwrap_or_default();
        let not_before = scenario.earliest_end();
        Self { last_step, not_before, mood: Mood::Busy, since: Time::ZERO, known: (Time::NEVER, Time::NEVER) }
    }

    /// The end as things stand. `held` tells that something outside the workloads is still under way.
    pub fn expected(&mut self, cx: &Context, held: bool) -> Time {
        if let Some(duration) = cx.scenario.duration {
            return duration;
        }
        let progress = cx.recorder.progress();
        let terminating = cx.cluster.total.counts.terminating + cx.cluster.ownerless.counts.terminating;
        let mood = match progress.unsettled {
            0 if !held && terminating == 0 => Mood::Quiet,
            unsettled if unsettled > 0 && unsettled == progress.overdue => Mood::Overdue,
            _ => Mood::Busy,
        };
        if mood != self.mood {
            (self.mood, self.since, self.known.0) = (mood, cx.now, Time::NEVER);
        }
        if self.known.0 != progress.last {
            self.known = (progress.last, self.end(progress.last));
        }
        self.known.1.max(cx.now)
    }

    #[inline(never)]
    fn end(&self, last_progress: Time) -> Time {
        let give_up = self.last_step.max(last_progress) + PATIENCE;
        let end = match self.mood {
            Mood::Busy => give_up,
            Mood::Quiet => (self.last_step.max(self.since) + TAIL).min(give_up),
            Mood::Overdue => self.since.max(self.last_step + AFTER_DEADLINE),
        };
        end.max(self.not_before).min(limits::DURATION)
    }
}

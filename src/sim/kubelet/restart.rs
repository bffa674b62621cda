//! Crash back-off: 0, 10, 20, 40 s and so on up to 300 s, noticed only when a failed sync is tried again.

use smallvec::smallvec;

use super::{Turn, delays};
use crate::model::{Activity, Reason, Subject, Time};

const FIRST: Time = Time::seconds(10);
const LONGEST: Time = Time::seconds(300);
const FORGOTTEN_AFTER: Time = Time::seconds(600);

#[derive(Clone, Copy, Debug)]
pub(super) struct BackOff {
    wait: Time,
    last_attempt: Time,
    /// The last exit that the kubelet's status shows.
    pub(super) finished: Option<Time>,
}

impl BackOff {
    const NONE: Self = Self { wait: Time::ZERO, last_attempt: Time::ZERO, finished: None };

    pub(super) fn lengthen(&mut self, now: Time) -> Time {
        let remembered = now - self.last_attempt <= FORGOTTEN_AFTER;
        self.wait = if remembered { (self.wait * 2).clamp(FIRST, LONGEST) } else { FIRST };
        self.last_attempt = now;
        self.wait
    }

    /// `Err` holds the first moment at which a restart would be allowed.
    fn attempt(&mut self, now: Time) -> Result<(), Time> {
        let Some(finished) = self.finished else { return Ok(()) };
        let allowed = (finished + self.wait).min(self.last_attempt + FORGOTTEN_AFTER + Time(1));
        if now < allowed {
            return Err(allowed);
        }
        self.lengthen(now);
        Ok(())
    }
}

impl Turn<'_, '_> {
    pub(super) fn back_off(&mut self, index: usize) -> &mut BackOff {
        if !self.shared.back_offs.contains(self.id) {
            self.shared.back_offs.insert(self.id, smallvec![BackOff::NONE; self.worker.slots.len()]);
        }
        &mut self.shared.back_offs[self.id][index]
    }

    pub(super) fn passes_back_off(&mut self, index: usize) -> bool {
        let (now, ends) = (self.cx.now, self.process(index).ends);
        if ends.is_never() {
            return true;
        }
        let back_off = self.back_off(index);
        // After a probe's kill the status is still the one from before it, so the attempt sees the exit before.
        let verdict = back_off.attempt(now);
        back_off.finished = Some(ends);
        if verdict.is_err() {
            let (allowed, name) = ({ *back_off }.attempt(now).err(), self.template.containers[index].name);
            self.retry_after(allowed.unwrap_or(self.cx.now), || format!("Back-off restarting failed container {name}"));
        }
        verdict.is_ok()
    }

    /// Skips the retries that would be refused, and sleeps until the first after `allowed`.
    pub(super) fn retry_after(&mut self, allowed: Time, message: impl FnOnce() -> String) {
        let (mut retry, mut refusals) = (self.cx.now + delays::failed_sync(self.cx), 1);
        while retry < allowed {
            (retry, refusals) = (retry + delays::failed_sync(self.cx), refusals + 1);
        }
        self.worker.sync_at = self.worker.sync_at.min(retry);
        let subject = Subject::Pod(self.cx.cluster.pods[self.id].record);
        self.cx.repeated_event(self.cx.now, refusals, Reason::BackOff, subject, |_| message());
        self.set_doing(Activity::BackOff);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_five_minutes_and_are_forgotten() {
        let (mut back_off, mut now, mut waits) = (BackOff::NONE, Time::ZERO, Vec::new());
        for lifetime in [1, 1, 1, 1, 1, 1, 1, 1, 700, 1] {
            now += Time::seconds(lifetime);
            back_off.finished = Some(now);
            let allowed = back_off.attempt(now).err().inspect(|at| back_off.attempt(*at).unwrap()).unwrap_or(now);
            waits.push((allowed - now).as_seconds());
            now = allowed;
        }
        assert_eq!(waits, [0.0, 10.0, 20.0, 40.0, 80.0, 160.0, 300.0, 300.0, 0.0, 10.0]);
    }
}

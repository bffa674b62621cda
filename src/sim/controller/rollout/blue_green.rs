//! Blue-green: a whole second set of pods, and one switch of the active Service.

use super::Turn;
use crate::model::{BlueGreen, Reason, Subject, Time};

const PREVIEW: usize = 0;
const CHECK_BEFORE: usize = 1;
const PAUSE: usize = 2;
const FULL_SIZE: usize = 3;
const CHECK_AFTER: usize = 4;

impl Turn<'_, '_> {
    pub(super) fn blue_green(&mut self, spec: &BlueGreen, paused: bool) {
        let releasing = self.newest != self.stable;
        for set in self.older_sets() {
            // A preview that was overtaken never had traffic to wait for.
            let had_traffic = !releasing || self.state.retiring.iter().any(|(retiring, _)| *retiring == set);
            self.retire(set, if had_traffic { spec.switchover.scale_down_delay } else { Time::ZERO });
        }
        self.resize(self.stable, self.replicas);
        let (step, hurried) = (self.state.release.step, self.state.release.fully_promoted);
        let active = if step >= CHECK_AFTER { self.newest } else { self.stable };
        self.steer(&spec.switchover.stable_services, active, None);
        self.steer(&spec.switchover.new_services, self.newest, None);
        if self.state.release.aborted {
            let delay = spec.switchover.abort_scale_down_delay;
            if delay > Time::ZERO {
                self.retire(self.newest, delay);
            }
            return;
        }
        if !releasing || paused {
            return;
        }
        let size = spec.preview_replicas.filter(|_| step < FULL_SIZE && !hurried).unwrap_or(self.replicas);
        self.resize(self.newest, size);
        let done = match step {
            PREVIEW | FULL_SIZE => self.is_full(self.newest, size),
            _ if hurried || self.state.release.promoted => true,
            CHECK_BEFORE => self.analyse(&spec.before_promotion, false),
            PAUSE => self.pause(spec.promote_after),
            _ => self.analyse(&spec.after_promotion, false),
        };
        if done && step == CHECK_AFTER {
            self.become_stable();
        } else if done {
            self.next_step();
            if step == FULL_SIZE {
                self.cx.event(
                    Reason::SwitchService,
                    Subject::Workload(self.id),
                    |_| "Switched the active Service to the new revision",
                );
            }
        }
    }
}

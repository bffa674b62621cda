//! A canary: steps of weight, pause and analysis, with traffic split by replicas or by a router.

use super::{Turn, sizes};
use crate::{
    model::{Canary, CanaryStep, Portion, Reason, Subject, Time},
    sim::controller::deployment::{size_of, sizes::shrink_old},
};

impl Turn<'_, '_> {
    pub(super) fn canary(&mut self, spec: &Canary, paused: bool) {
        let release = &self.state.release;
        let finished = release.fully_promoted || release.step >= spec.steps.len();
        let releasing = self.newest != self.stable && !release.aborted;
        let reached = if releasing && !finished { &spec.steps[..=release.step] } else { &[] };
        let weight = match reached
            .iter()
            .rev()
            .find_map(|step| if let CanaryStep::Weight(weight) = step { Some(*weight) } else { None })
        {
            _ if releasing && finished => 100,
            weight => weight.unwrap_or(0),
        };
        let scale = reached
            .iter()
            .rev()
            .find_map(|step| if let CanaryStep::Scale(scale) = step { Some(*scale) } else { None })
            .flatten();
        let at_counts =
            if spec.routed { self.size_routed(spec, weight, scale) } else { self.size_by_replicas(spec, weight) };

        let canary = (spec.routed && self.newest != self.stable).then_some((self.newest, self.state.weight));
        self.steer(&spec.switchover.stable_services, self.stable, canary);
        let serves = releasing && self.cx.cluster.sets[self.newest].status.available > 0;
        self.steer(&spec.switchover.new_services, if serves { self.newest } else { self.stable }, None);
        if !releasing || paused {
            return;
        }
        if !spec.background.is_empty() && self.state.release.step >= spec.background_from_step && !finished {
            self.analyse(&spec.background, true);
        }
        let done = match spec.steps.get(self.state.release.step).filter(|_| !finished) {
            _ if self.state.release.aborted => false,
            None if self.is_full(self.newest, self.replicas) => return self.become_stable(),
            None => false,
            Some(_) if self.state.release.promoted => true,
            Some(CanaryStep::Weight(_) | CanaryStep::Scale(_)) => {
                at_counts && self.state.release.paused_until.is_none()
            }
            Some(CanaryStep::Pause(length)) => self.pause(*length),
            Some(CanaryStep::Analysis(checks)) => self.analyse(checks, false),
        };
        if done {
            self.next_step();
            let (step, steps) = (self.state.release.step, spec.steps.len());
            self.cx.event(Reason::RolloutStepCompleted, Subject::Workload(self.id), |_| {
                format!("Rollout step {step}/{steps} completed")
            });
        }
    }

    /// Tells whether the sets are at the step's counts.
    fn size_by_replicas(&mut self, spec: &Canary, weight: u32) -> bool {
        let ((surge, unavailable), older) = (spec.bounds.resolve(self.replicas), self.older_sets());
        let mut older_sizes: Vec<_> = older.iter().map(|set| size_of(self.cx, *set)).collect();
        let older_total = older_sizes.iter().map(|size| size.spec).sum();
        let alone = self.newest == self.stable;
        let (stable, canary) =
            (if alone { Default::default() } else { size_of(self.cx, self.stable) }, size_of(self.cx, self.newest));
        let targets = sizes::targets(self.replicas, if alone { 100 } else { weight }, surge);
        let next = sizes::next_sizes(self.replicas, (surge, unavailable), targets, canary, stable, older_total);
        let resized = !alone && self.resize(self.stable, next.1) || self.resize(self.newest, next.0);
        if !resized {
            let available = [stable, canary].iter().map(|size| size.available.min(size.spec)).sum();
            let kept = crate::sim::controller::deployment::sizes::Size { spec: stable.spec + canary.spec, available };
            shrink_old(&mut older_sizes, kept, self.replicas - unavailable);
            older.iter().zip(&older_sizes).for_each(|(set, size)| _ = self.resize(*set, size.spec));
        }
        let stable = &self.cx.cluster.sets[self.stable];
        self.is_full(self.newest, targets.0)
            && [stable.spec, stable.status.replicas] == [targets.1; 2]
            && older.is_empty()
    }

    /// Pods first, then traffic: the weight moves only once the pods for it are there.
    fn size_routed(&mut self, spec: &Canary, weight: u32, scale: Option<Portion>) -> bool {
        let delay = |delay| if spec.dynamic_stable_scale { Time::ZERO } else { delay };
        self.older_sets().into_iter().for_each(|set| self.retire(set, delay(spec.switchover.scale_down_delay)));
        if self.newest == self.stable {
            self.state.weight = 0;
            return !self.resize(self.stable, self.replicas);
        }
        let (canary, stable) = sizes::routed(self.replicas, weight, scale, spec.min_pods);
        let stable = if spec.dynamic_stable_scale {
            sizes::share(self.replicas, 100 - weight.min(self.state.weight))
        } else {
            stable
        };
        self.resize(self.stable, stable);
        if self.state.release.aborted {
            let restored = self.cx.cluster.sets[self.stable].status.available;
            self.state.weight = if spec.dynamic_stable_scale {
                self.state.weight.min(100 - (100 * restored).checked_div(self.replicas).unwrap_or(100).min(100))
            } else {
                0
            };
            if self.is_full(self.stable, self.replicas) {
                self.retire(self.newest, delay(spec.switchover.abort_scale_down_delay));
            }
            return false;
        }
        self.resize(self.newest, canary);
        let ready = self.is_full(self.newest, canary);
        let routed = match self.cx.cluster.sets[self.newest].status.available {
            0 => 0,
            _ if ready => weight,
            _ => self.state.weight,
        };
        self.moved |= std::mem::replace(&mut self.state.weight, routed) != routed;
        ready
    }
}

//! Stabilisation, and the limits on how fast a count may change.

use std::collections::VecDeque;

use crate::model::{Hpa, Portion, ScalingRules, SelectPolicy, Time};

const DEFAULT_WINDOW: Time = Time::seconds(300);
const LONGEST_POLICY: Time = Time::seconds(1_800);

#[derive(Default)]
pub(super) struct History {
    /// Each proposal and when it was last made; repeats in a row are one entry.
    proposals: VecDeque<(Time, u32)>,
    scalings: VecDeque<(Time, i64)>,
}

fn limit_by_default(current: u32, proposal: u32, min: u32, max: u32) -> u32 {
    proposal.min((2 * current).max(4)).min(max).max(min)
}

impl History {
    pub(super) fn note_scaling(&mut self, now: Time, change: i64) {
        while self.scalings.pop_front_if(|(at, _)| *at + LONGEST_POLICY < now).is_some() {}
        self.scalings.push_back((now, change));
    }

    pub(super) fn limit(&mut self, spec: &Hpa, current: u32, proposal: u32, now: Time) -> u32 {
        if self.proposals.is_empty() {
            self.proposals.push_back((now, current));
        }
        self.proposals.pop_back_if(|(_, last)| *last == proposal);
        self.proposals.push_back((now, proposal));
        let longest = spec.behavior.as_ref().map_or(DEFAULT_WINDOW, |[up, down]| up.window.max(down.window));
        while self.proposals.pop_front_if(|(at, _)| *at + longest < now).is_some() {}
        let within =
            |window: Time| self.proposals.iter().filter(move |(at, _)| *at + window > now).map(|(_, count)| *count);
        let Some([up, down]) = &spec.behavior else {
            return limit_by_default(current, within(DEFAULT_WINDOW).fold(proposal, u32::max), spec.min, spec.max);
        };
        let stable =
            current.max(within(up.window).fold(proposal, u32::min)).min(within(down.window).fold(proposal, u32::max));
        let allowed = if stable > current {
            stable.min(self.reach(up, current, 1, now))
        } else {
            stable.max(self.reach(down, current, -1, now))
        };
        allowed.clamp(spec.min, spec.max)
    }

    /// The furthest that the policies allow in the direction of `sign`.
    fn reach(&self, rules: &ScalingRules, current: u32, sign: i64, now: Time) -> u32 {
        let moves = rules.policies.iter().map(|&(amount, period)| {
            let base = i64::from(current)
                - self.scalings.iter().filter(|(at, _)| *at + period > now).map(|(_, change)| change).sum::<i64>();
            let reached = match amount {
                Portion::Count(pods) => base + sign * i64::from(pods),
                Portion::Percent(percent) if sign > 0 => {
                    (base as f64 * (1.0 + f64::from(percent) / 100.0)).ceil() as i64
                }
                Portion::Percent(percent) => (base as f64 * (1.0 - f64::from(percent) / 100.0)) as i64,
            };
            (sign * (reached - i64::from(current))).max(0)
        });
        let distance = match rules.select {
            SelectPolicy::Max => moves.max(),
            SelectPolicy::Min => moves.min(),
            SelectPolicy::Disabled => None,
        };
        (i64::from(current) + sign * distance.unwrap_or(0)).clamp(0, u32::MAX.into()) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::cases::{Fields, controller_cases};

    #[test]
    fn default_limits_match_upstream() {
        for (name, input, expected) in controller_cases("hpa_limits_without_behavior") {
            let [current, proposal, min, max] = ["current", "recommended", "min", "max"].map(|key| input.count(key));
            assert_eq!(limit_by_default(current, proposal, min, max), expected.count("replicas"), "{name}");
        }
    }

    #[test]
    fn a_policy_counts_what_was_added_within_its_period() {
        let rules = ScalingRules {
            window: Time::ZERO,
            select: SelectPolicy::Max,
            policies: vec![(Portion::Count(4), Time::seconds(60))],
        };
        let mut history = History::default();
        history.note_scaling(Time::ZERO, 3);
        assert_eq!([30, 61].map(|at| history.reach(&rules, 13, 1, Time::seconds(at))), [14, 17]);
    }
}

//! The count that one metric asks for.

use crate::model::Target;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Ready,
    Unready,
    Missing,
}

#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub(super) state: State,
    pub(super) request: i64,
    pub(super) usage: i64,
}

fn is_tolerated(ratio: f64) -> bool {
    (1.0 - 0.1..=1.0 + 0.1).contains(&ratio)
}

/// The ratio to the target, and how many pods it is of. Utilisation is a whole percentage.
fn ratio_of(target: Target, readings: impl Iterator<Item = Reading>) -> (f64, f64) {
    let (pods, usage, requests) = readings
        .fold((0, 0, 0), |sum, pod| (sum.0 + 1, sum.1 + i128::from(pod.usage), sum.2 + i128::from(pod.request)));
    let (value, wanted) = match target {
        Target::Utilization(percent) => (usage * 100 / requests.max(1), percent),
        Target::PodAverage(value) => (usage / pods.max(1), value),
        Target::TotalPerReplica(value) | Target::Total(value) => (usage, value),
    };
    (value as f64 / wanted as f64, pods as f64)
}

pub(super) fn propose(current: u32, target: Target, readings: &[Reading]) -> Option<u32> {
    let having = |state| readings.iter().copied().filter(move |reading| reading.state == state);
    let (ratio, ready) = ratio_of(target, having(State::Ready));
    if ready == 0.0 {
        return None;
    }
    if let Target::TotalPerReplica(_) = target {
        return Some(if is_tolerated(ratio / f64::from(current)) { current } else { ratio.ceil() as u32 });
    }
    let doubtful = having(State::Missing).next().is_some() || having(State::Unready).next().is_some() && ratio > 1.0;
    if !doubtful || matches!(target, Target::Total(_)) {
        return Some(if is_tolerated(ratio) { current } else { (ratio * ready).ceil() as u32 });
    }
    // Pods of which nothing is known are taken to use whatever damps the change.
    let filled = readings.iter().filter_map(|pod| match (pod.state, target) {
        (State::Ready, _) => Some(*pod),
        _ if ratio > 1.0 => Some(Reading { usage: 0, ..*pod }),
        (State::Missing, Target::Utilization(percent)) if ratio < 1.0 => {
            Some(Reading { usage: pod.request * percent.max(100) / 100, ..*pod })
        }
        (State::Missing, Target::PodAverage(usage)) if ratio < 1.0 => Some(Reading { usage, ..*pod }),
        _ => None,
    });
    let (damped, pods) = ratio_of(target, filled);
    let count = (damped * pods).ceil() as u32;
    let contrary =
        (ratio < 1.0) != (damped < 1.0) || damped < 1.0 && count > current || damped > 1.0 && count < current;
    Some(if is_tolerated(damped) || contrary { current } else { count })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::cases::{Fields, controller_cases};

    #[test]
    fn proposals_match_upstream() {
        for (name, input, expected) in controller_cases("hpa_cpu_utilization") {
            let reading = |pod: &serde_json::Value| {
                let state = match pod["state"].as_str()? {
                    "failed" | "terminating" => return None,
                    "pending" => State::Unready,
                    _ if pod["usage_m"].is_null() => State::Missing,
                    "unready" => State::Unready,
                    _ => State::Ready,
                };
                Some(Reading { state, request: pod.int("request_m"), usage: pod.int("usage_m") })
            };
            let readings: Vec<_> = input.list("pods").iter().filter_map(reading).collect();
            let proposal = propose(input.count("current"), Target::Utilization(input.int("target_percent")), &readings);
            assert_eq!(proposal.map(u64::from), expected["replicas"].as_u64(), "{name}");
        }
    }
}

//! How many pods a canary and its stable set get. Pairs are (canary, stable).

use crate::{model::Portion, sim::controller::deployment::sizes::Size};

pub(super) fn share(replicas: u32, weight: u32) -> u32 {
    Portion::Percent(weight).rounded_up(replicas)
}

/// The counts nearest to the weight, with one extra pod if surge allows: 25% of 10 gives 3 and 8.
pub(super) fn targets(replicas: u32, weight: u32, surge: u32) -> (u32, u32) {
    if replicas == 0 {
        return (0, 0);
    }
    let (high, low) = (share(replicas, weight), Portion::Percent(weight).rounded_down(replicas));
    let may_be_empty = weight == 0 || weight == 100 || replicas == 1 && surge == 0;
    let may_round_down =
        |total: u32| (f64::from(total) * (f64::from(weight) / 100.0)).fract() != 0.5 && (low > 0 || may_be_empty);
    let candidates = [
        (high < replicas || may_be_empty).then_some((high, replicas)),
        may_round_down(replicas).then_some((low, replicas)),
        (surge > 0).then_some((high, replicas + 1)),
        (surge > 0 && may_round_down(replicas + 1)).then_some((low, replicas + 1)),
    ];
    let distance =
        |(canary, total): &(u32, u32)| (100.0 * f64::from(*canary) / f64::from(*total) - f64::from(weight)).abs();
    let (canary, total) =
        candidates.into_iter().flatten().min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or((high, replicas));
    (canary, total - canary)
}

/// One move toward the targets, within surge and unavailability.
pub(super) fn next_sizes(
    replicas: u32,
    (surge, unavailable): (u32, u32),
    targets: (u32, u32),
    canary: Size,
    stable: Size,
    older: u32,
) -> (u32, u32) {
    let (most, floor) = (replicas.saturating_add(surge), replicas - unavailable);
    let mut room = most.saturating_sub(canary.spec + stable.spec + older);
    let mut grow = |size: Size, target: u32| {
        let added = target.saturating_sub(size.spec).min(room);
        room -= added;
        size.spec + added
    };
    let (next_stable, next_canary) = (grow(stable, targets.1), grow(canary, targets.0));
    let stable_shrinks = targets.0 >= canary.spec;
    let ((shrinking, mut lowered, target), (other, mut kept)) = match stable_shrinks {
        true => ((stable, next_stable, targets.1), (canary, next_canary)),
        false => ((canary, next_canary, targets.0), (stable, next_stable)),
    };
    let spare = (shrinking.spec + other.spec.min(other.available)).saturating_sub(floor);
    if older > 0 || spare == 0 {
        return (next_canary, next_stable);
    }
    if lowered > target {
        lowered = shrinking.spec.saturating_sub(spare).max(target);
    }
    kept -= (lowered + kept).saturating_sub(most).min(kept);
    let short = floor.saturating_sub(shrinking.available.min(lowered) + other.available.min(kept));
    kept += short.min(other.available.saturating_sub(kept));
    lowered -= (lowered + kept).saturating_sub(most).min(lowered);
    if stable_shrinks { (kept, lowered) } else { (lowered, kept) }
}

/// Behind a router the stable set keeps its full size.
pub(super) fn routed(replicas: u32, weight: u32, scale: Option<Portion>, min_pods: u32) -> (u32, u32) {
    match scale {
        Some(Portion::Count(count)) => (count, replicas),
        _ => match scale.unwrap_or(Portion::Percent(weight)).rounded_up(replicas) {
            0 => (0, replicas),
            count => (count.max(min_pods), replicas),
        },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::sim::cases::{Fields, controller_cases};

    fn pair(expected: &Value) -> (u32, u32) {
        (expected.count("canary"), expected.count("stable"))
    }

    #[test]
    fn targets_match_upstream() {
        for (name, input, expected) in controller_cases("argo_canary_targets") {
            assert_eq!(
                targets(input.count("replicas"), input.count("weight"), input.count("max_surge")),
                pair(&expected),
                "{name}"
            );
        }
    }

    #[test]
    fn each_move_matches_upstream() {
        for (name, input, expected) in controller_cases("argo_basic_canary_step") {
            let size = |which: &str| Size {
                spec: input.count(&format!("{which}_spec")),
                available: input.count(&format!("{which}_available")),
            };
            let replicas = input.count("replicas");
            let bounds = input.bounds().resolve(replicas);
            let targets = targets(replicas, input.count("weight"), bounds.0);
            let next = next_sizes(replicas, bounds, targets, size("canary"), size("stable"), input.count("older_spec"));
            assert_eq!(next, pair(&expected), "{name}");
        }
    }

    #[test]
    fn routed_sizes_match_upstream() {
        for (name, input, expected) in controller_cases("argo_routed_canary") {
            let given = |key: &str| {
                input[key].as_u64().map(|value| value as u32).filter(|_| input["match_traffic_weight"] == false)
            };
            let scale = given("scale_replicas").map(Portion::Count).or(given("scale_weight").map(Portion::Percent));
            assert_eq!(
                routed(input.count("replicas"), input.count("weight"), scale, input.count("min_pods")),
                pair(&expected),
                "{name}"
            );
        }
    }
}

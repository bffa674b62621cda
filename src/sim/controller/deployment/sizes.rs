//! The arithmetic of a rolling update. Slices of sets are oldest first.

#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub spec: u32,
    pub available: u32,
}

pub fn next_new_size(replicas: u32, surge: u32, total: u32, new: u32) -> u32 {
    new.saturating_add(replicas.saturating_add(surge).saturating_sub(total)).min(replicas)
}

/// 10 replicas that may go down to 8, with 10 old and 3 unavailable new: the budget is 13 - 8 - 3 = 2, so 8 old stay.
pub fn shrink_old(old: &mut [Size], new: Size, min_available: u32) {
    let total = old.iter().map(|size| size.spec).sum::<u32>();
    let budget = (total + new.available).saturating_sub(min_available);
    if budget > 0 && remove_unhealthy(old, budget) {
        remove_healthy(old, new.available, min_available);
    }
}

/// False if a status lags behind an earlier cut, which ends the sync.
fn remove_unhealthy(old: &mut [Size], mut budget: u32) -> bool {
    for size in old {
        if budget == 0 {
            break;
        }
        let Some(unhealthy) = size.spec.checked_sub(size.available) else { return false };
        size.spec -= unhealthy.min(budget);
        budget -= unhealthy.min(budget);
    }
    true
}

fn remove_healthy(old: &mut [Size], new_available: u32, min_available: u32) {
    let mut spare = (old.iter().map(|size| size.available).sum::<u32>() + new_available).saturating_sub(min_available);
    for size in old {
        let removed = size.spec.min(spare);
        (size.spec, spare) = (size.spec - removed, spare - removed);
    }
}

/// Spreads a new total over sets given as (size, the total when it was last sized). 18 and 5 of 23 become 27 and 8
/// of 35.
pub fn in_proportion(sets: &[(u32, u32)], total: u32) -> Vec<u32> {
    let mut sizes: Vec<i64> = sets.iter().map(|(spec, _)| i64::from(*spec)).collect();
    let change = i64::from(total) - sizes.iter().sum::<i64>();
    let mut order: Vec<usize> = (0..sets.len()).collect();
    order.sort_by_key(|at| (-sizes[*at], if change > 0 { -(*at as i64) } else { *at as i64 }));
    let mut left = change;
    for &at in &order {
        let fair = (sizes[at] as f64 * f64::from(total) / f64::from(sets[at].1.max(1))).round() as i64 - sizes[at];
        let share = match change {
            _ if left == 0 => 0,
            1.. => fair.min(left),
            _ => fair.max(left),
        };
        (sizes[at], left) = (sizes[at] + share, left - share);
    }
    sizes[order[0]] += left;
    sizes.into_iter().map(|size| size.max(0) as u32).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::sim::cases::{Fields, controller_cases};

    fn size(input: &Value, which: &str) -> Size {
        Size { spec: input.count(&format!("{which}_spec")), available: input.count(&format!("{which}_available")) }
    }

    #[test]
    fn fenceposts_match_upstream() {
        for (name, input, expected) in controller_cases("fenceposts") {
            let wanted = (expected.count("surge"), expected.count("unavailable"));
            assert_eq!(input.bounds().fenceposts(input.count("replicas")), wanted, "{name}");
        }
        for (name, input, expected) in controller_cases("effective_max_unavailable") {
            assert_eq!(input.bounds().resolve(input.count("replicas")).1, expected.count("unavailable"), "{name}");
        }
    }

    #[test]
    fn the_new_set_grows_as_upstream() {
        for (name, input, expected) in controller_cases("new_rs_replicas").chain(controller_cases("reconcile_new_rs")) {
            let (replicas, new) = (input.count("replicas"), input.count("new_spec"));
            let total = input["total_spec"].as_u64().map_or(input.count("old_spec") + new, |total| total as u32);
            // Recreate has no bound on the total.
            let surge = if input["strategy"] == "Recreate" { u32::MAX } else { input.count("max_surge") };
            let next = next_new_size(replicas, surge, total, new);
            let capped = if input["total_spec"].is_null() {
                expected.count("new_spec")
            } else {
                expected.count("new_spec").min(replicas)
            };
            assert_eq!(next, capped, "{name}");
        }
    }

    #[test]
    fn old_sets_shrink_as_upstream() {
        let floor = |input: &Value| input.count("replicas") - input.bounds().resolve(input.count("replicas")).1;
        for (name, input, expected) in controller_cases("reconcile_old_rs") {
            let mut old = [size(&input, "old")];
            shrink_old(&mut old, size(&input, "new"), floor(&input));
            assert_eq!(old[0].spec, expected.count("old_spec"), "{name}");
        }
        for (name, input, expected) in controller_cases("cleanup_unhealthy") {
            let mut old = [size(&input, "old")];
            assert!(remove_unhealthy(&mut old, input.count("budget")));
            assert_eq!(input.count("old_spec") - old[0].spec, expected.count("removed"), "{name}");
        }
        for (name, input, expected) in controller_cases("scale_down_old_rs") {
            let mut old = [size(&input, "old")];
            remove_healthy(&mut old, 0, floor(&input));
            assert_eq!(old[0].spec, expected.count("old_spec"), "{name}");
        }
    }

    #[test]
    fn scaling_in_proportion_matches_upstream() {
        let oldest_first = |row: &Value| -> Vec<u32> {
            row.ints("old_specs").into_iter().rev().chain(row["new_spec"].as_i64()).map(|spec| spec as u32).collect()
        };
        let mut compared = 0;
        for (name, input, expected) in controller_cases("proportional_scaling") {
            let (before, replicas) = (oldest_first(&input), input.count("replicas"));
            let stamp = input.count("previous_replicas") + input.count("previous_surge");
            let active: Vec<_> = before.iter().filter(|spec| **spec > 0).map(|spec| (*spec, stamp)).collect();
            let wanted: Vec<_> = oldest_first(&expected)
                .into_iter()
                .zip(&before)
                .filter(|(_, was)| **was > 0)
                .map(|(spec, _)| spec)
                .collect();
            if active.len() > 1 {
                let total = if replicas == 0 { 0 } else { replicas + input.portion("max_surge").rounded_up(replicas) };
                assert_eq!(in_proportion(&active, total), wanted, "{name}");
                compared += 1;
            } else {
                assert_eq!(oldest_first(&expected).iter().sum::<u32>(), replicas, "{name}: a lone set takes all");
            }
        }
        assert!(compared >= 8);
    }
}

//! NodeResourcesFit and NodeResourcesBalancedAllocation.

use crate::model::Resources;
use crate::sim::{
    context::Context,
    scheduler::{
        ledger::{Applicant, Ledger, Room},
        rejection::{Rejection, Shortage},
    },
};

#[inline(always)]
pub(in crate::sim::scheduler) fn check(
    cx: &Context,
    ledger: &Ledger,
    pod: &Applicant,
    position: u32,
) -> Result<(), Rejection> {
    let room = &ledger.rooms[position as usize];
    let mut shortage = Shortage { pods: room.free_pods < 1, ..Shortage::default() };
    let mut lacks = |wanted: i64, requested: i64, allocatable: i64| {
        shortage.beyond_the_node |= wanted > allocatable;
        wanted > 0 && wanted > allocatable - requested
    };
    let cpu = lacks(pod.requests.cpu, room.requested.cpu, room.allocatable.cpu);
    let memory = lacks(pod.requests.memory, room.requested.memory, room.allocatable.memory);
    let mut extended = None;
    for &(name, wanted) in &pod.template.extended {
        let offered =
            cx.scenario.nodes[ledger.rules.order[position as usize]].extended.iter().find(|(known, _)| *known == name);
        if lacks(
            wanted,
            ledger.extended.get(&(position, name)).copied().unwrap_or(0),
            offered.map_or(0, |(_, amount)| *amount),
        ) {
            extended = extended.or(Some(name));
        }
    }
    if shortage.pods || cpu || memory || extended.is_some() {
        Err(Rejection::Short(Shortage { cpu, memory, extended, ..shortage }))
    } else {
        Ok(())
    }
}

/// One resource of a node, with the pod on it.
#[derive(Clone, Copy)]
struct Use {
    requested: i64,
    allocatable: i64,
    weight: i64,
}

#[inline(always)]
fn allocation_score(uses: &[Use], packs: bool) -> i64 {
    let (mut sum, mut weights) = (0, 0);
    for used in uses.iter().filter(|used| used.allocatable > 0) {
        let taken = used.requested.min(used.allocatable);
        sum += used.weight * (100 * if packs { taken } else { used.allocatable - taken } / used.allocatable);
        weights += used.weight;
    }
    sum / weights.max(1)
}

#[inline(always)]
fn balance_score(uses: &[Use]) -> i64 {
    let mut shares = uses
        .iter()
        .filter(|used| used.allocatable > 0)
        .map(|used| (used.requested as f64 / used.allocatable as f64).min(1.0));
    let deviation = match shares.clone().count() {
        ..2 => 0.0,
        2 => shares.next().zip(shares.next()).map_or(0.0, |(first, second)| (first - second).abs() / 2.0),
        count => {
            let mean = shares.clone().sum::<f64>() / count as f64;
            (shares.map(|share| (share - mean) * (share - mean)).sum::<f64>() / count as f64).sqrt()
        }
    };
    ((1.0 - deviation) * 100.0) as i64
}

#[inline(always)]
pub(in crate::sim::scheduler) fn score(room: &Room, pod: &Applicant, packs: bool) -> i64 {
    let uses = |requested: Resources| {
        [(requested.cpu, room.allocatable.cpu), (requested.memory, room.allocatable.memory)]
            .map(|(requested, allocatable)| Use { requested, allocatable, weight: 1 })
    };
    let requested = room.requested + pod.requests;
    let balance = if pod.requests == Default::default() { 0 } else { balance_score(&uses(requested)) };
    allocation_score(&uses(requested + room.scoring_extra + pod.template.scoring_extra), packs) + balance
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{
        model::Template,
        sim::cases::{Fields, scheduler_cases},
    };

    fn check_group(group: &str, with_defaults: bool, score: impl Fn(&[Use]) -> i64) {
        for row in scheduler_cases(group) {
            let sum = |containers: &[Value], name: &str| -> i64 {
                let unstated = [("cpu", Template::SCORED_AS.cpu), ("memory", Template::SCORED_AS.memory)]
                    .into_iter()
                    .find(|(known, _)| with_defaults && *known == name);
                containers
                    .iter()
                    .map(|container| container[name].as_i64().or(unstated.map(|(_, amount)| amount)).unwrap_or(0))
                    .sum()
            };
            let on_node = |node: &Value| {
                let names = row["weights"]
                    .as_object()
                    .unwrap()
                    .keys()
                    .filter(|name| *name != "extended" || sum(row.list("pod"), name) > 0);
                let used = |name: &String| Use {
                    requested: sum(row.list("pod"), name) + sum(node.list("existing"), name),
                    allocatable: node["allocatable"].int(name),
                    weight: row["weights"].int(name),
                };
                score(&names.map(used).collect::<Vec<_>>())
            };
            assert_eq!(row.list("nodes").iter().map(on_node).collect::<Vec<_>>(), row.ints("expected"), "{row}");
        }
    }

    #[test]
    fn scores_match_upstream() {
        check_group("least_allocated", true, |uses| allocation_score(uses, false));
        check_group("most_allocated", true, |uses| allocation_score(uses, true));
        check_group("balanced_allocation", false, balance_score);
    }
}

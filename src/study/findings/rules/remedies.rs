//! The remedies that several rules propose.

use itertools::Itertools;

use super::{Case, Owner, Remedy};
use crate::model::{Hpa, Kind, Strategy, counted};

pub(super) fn autoscaler<'a>(case: &Case<'a>) -> Option<(&'a Hpa, String)> {
    let hpa = case.scenario.hpas.iter().find(|hpa| Owner::Workload(hpa.target) == case.owner)?;
    Some((hpa, case.project.title_at(hpa.origin)?))
}

pub(super) fn more_replicas(case: &Case) -> Vec<Remedy> {
    let hpa = autoscaler(case);
    let now = hpa.as_ref().map_or(case.replicas, |(hpa, _)| hpa.min.max(case.replicas));
    let remedy = |count: u32| match &hpa {
        Some((hpa, title)) => case.remedy(
            format!("minReplicas of {count}"),
            [(format!("{title}:spec.minReplicas"), count), (format!("{title}:spec.maxReplicas"), count.max(hpa.max))],
        ),
        None => case.remedy(format!("{count} replicas"), [("replicas", count)]),
    };
    [now + now.div_ceil(2), now * 2, now * 4].into_iter().dedup().map(remedy).collect()
}

/// Lets an old pod go before its successor comes.
pub(super) fn stop_first(case: &Case) -> Vec<Remedy> {
    match case.seen().version().filter(|_| case.seen().was_rolled()).map(|version| &version.strategy) {
        Some(Strategy::Rolling(bounds)) if bounds.resolve(case.replicas).1 == 0 => vec![
            case.remedy("maxUnavailable of 1", [("maxUnavailable", 1)]),
            case.remedy("maxSurge of 0 and maxUnavailable of 1", [("maxSurge", 0), ("maxUnavailable", 1)]),
        ],
        Some(Strategy::Rolling(_)) => vec![case.remedy("maxSurge of 0", [("maxSurge", 0)])],
        Some(Strategy::Daemon(_) | Strategy::Canary(_)) => {
            vec![case.remedy("maxSurge of 0 and maxUnavailable of 1", [("maxSurge", 0), ("maxUnavailable", 1)])]
        }
        _ => Vec::new(),
    }
}

pub(super) fn more_nodes(case: &Case) -> Vec<Remedy> {
    let scenario = case.scenario;
    let Some(pool) = scenario.pools.first().filter(|pool| pool.autoscale.is_none()) else { return Vec::new() };
    // The setting counts the scenario's first pool, or else all the nodes of a dump.
    let is_dumped = pool.nodes.first().is_some_and(|node| !scenario.nodes[*node].name.starts_with(pool.name.as_str()));
    let now = if is_dumped { scenario.nodes.len() } else { pool.nodes.len() };
    let remedy =
        |count| case.remedy(format!("{} in place of {now}", counted(count as f64, "node")), [("nodes", count)]);
    [now + 1, now + now.div_ceil(2), now * 2 + 1].into_iter().filter(|count| *count > now).dedup().map(remedy).collect()
}

pub(super) fn by_revision(case: &Case) -> Option<Remedy> {
    let blind =
        case.template.spreads.iter().positions(|spread| !spread.per_revision && case.kind() == Some(Kind::Deployment));
    Some(
        case.remedy(
            "matchLabelKeys: [pod-template-hash] in the spread constraint",
            blind.map(|at| {
                (case.in_pod(&format!("topologySpreadConstraints[{at}].matchLabelKeys")), "[pod-template-hash]")
            }),
        ),
    )
}

pub(super) fn spread_remedies(case: &Case) -> Vec<Remedy> {
    let soft = case
        .template
        .spreads
        .iter()
        .positions(|spread| !spread.hard)
        .map(|at| (case.in_pod(&format!("topologySpreadConstraints[{at}].whenUnsatisfiable")), "DoNotSchedule"));
    let (mut both, apart) = (
        case.remedy("whenUnsatisfiable: DoNotSchedule, with matchLabelKeys: [pod-template-hash]", soft),
        by_revision(case),
    );
    if !both.settings.is_empty() {
        both.settings.extend(apart.iter().flat_map(|remedy| remedy.settings.clone()));
    }
    apart.into_iter().chain([both]).collect()
}

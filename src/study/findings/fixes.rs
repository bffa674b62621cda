//! Tries the remedies of one rule on the seeds that showed the harm. All workloads with that finding share each trial.

use itertools::Itertools;

use super::{
    Fix, Match,
    case::{Account, Remedy},
    evidence::{Seen, by_owner},
    trials::Trials,
};
use crate::{
    input::Setting,
    model::{Figure, Run, Scenario, Time, memory_text, rounded},
    study::{Sample, Spread},
};

/// A remedy that leaves more than this share of the harm has not worked.
const ENOUGH: f64 = 0.25;
const COSTS: [Figure; 8] = [
    Figure::RolloutSeconds,
    Figure::MinAvailable,
    Figure::DowntimeSeconds,
    Figure::FailedRequests,
    Figure::MaxPods,
    Figure::PeakCpuRequests,
    Figure::PeakMemoryRequests,
    Figure::P99Ms,
];

/// How one owner fared in one trial, as means over the seeds.
#[derive(Clone, Default)]
struct Score {
    harm: f64,
    failures: f64,
    stuck: f64,
    /// Medians of [`COSTS`].
    costs: [f64; COSTS.len()],
}

fn scores(scenario: &Scenario, runs: &[Run], group: &[Match]) -> Vec<Score> {
    let evidence = by_owner(scenario, runs);
    let score = |found: &Match| {
        let Some(by_run) = evidence.get(&found.owner) else { return Score::default() };
        let seen = || {
            runs.iter().zip(by_run).map(|(run, evidence)| Seen {
                scenario,
                run,
                owner: found.owner,
                evidence,
                explained: &[],
                is_trial: true,
            })
        };
        let mean = |of: &dyn Fn(&Seen) -> f64| seen().map(|seen| of(&seen)).sum::<f64>() / runs.len() as f64;
        let read = |seen: &Seen, figure| match figure {
            Figure::FailedRequests => seen.all_failures(),
            Figure::P99Ms => seen.tail_latency(),
            _ => seen.figure(figure),
        };
        let costs =
            COSTS.map(|figure| Spread::new(seen().map(|seen| read(&seen, figure)), figure.higher_is_better()).median());
        Score {
            harm: mean(&|seen| (found.rule.harm)(seen, found.rule)),
            failures: mean(&|seen| seen.all_failures()),
            stuck: mean(&|seen| seen.is_stuck().into()),
            costs,
        }
    };
    group.iter().map(score).collect()
}

/// The harm must go, and not merely turn into another.
fn works(found: &Match, before: &Score, after: &Score) -> bool {
    let unsticks = before.stuck > 0.0 && found.rule.stalls;
    let is_no_more_stuck =
        if unsticks { after.stuck < before.stuck } else { after.stuck <= before.stuck || found.rule.may_halt };
    let expected_gain = if found.rule.unit == super::rules::FAILED {
        0.5 * (before.harm - after.harm)
    } else {
        -0.1 * before.failures - 1.0
    };
    after.harm <= before.harm * found.rule.enough.unwrap_or(ENOUGH)
        && is_no_more_stuck
        && (unsticks
            || found.rule.stalls && before.failures == 0.0
            || after.failures <= before.failures - expected_gain)
}

fn costs(before: &Score, after: &Score) -> Vec<String> {
    let was_stuck = before.stuck > after.stuck;
    let cost = |((figure, before), after): ((Figure, f64), f64)| {
        let show = |value: f64| match figure {
            Figure::RolloutSeconds | Figure::DowntimeSeconds => Time::from_seconds(value).to_string(),
            Figure::PeakMemoryRequests => memory_text(value as i64),
            _ => rounded(value),
        };
        let is_worse = if figure.higher_is_better() {
            after < before
        } else {
            after > before * 1.1 + if figure == Figure::RolloutSeconds { 1.0 } else { 0.0 }
        };
        match figure {
            Figure::RolloutSeconds if after.is_nan() && !before.is_nan() => Some("the rollout stops short".into()),
            // Any rollout takes more than one that stalls.
            Figure::MaxPods | Figure::PeakCpuRequests | Figure::PeakMemoryRequests if was_stuck => None,
            _ => is_worse.then(|| format!("{figure} {} -> {}", show(before), show(after))),
        }
    };
    COSTS.into_iter().zip(before.costs).zip(after.costs).filter_map(cost).collect()
}

/// For each of the group, its fix or why there is none. Fixes in manifests join `accepted`, on top of which later
/// ones are tried.
pub(super) fn search(
    trials: &Trials,
    sample: &Sample,
    group: &[Match],
    accounts: &[Account],
    accepted: &mut Vec<Setting>,
) -> Vec<Result<Fix, &'static str>> {
    if accounts.iter().all(|account| account.remedies.is_empty()) {
        return group.iter().map(|_| Err("")).collect();
    }
    let harmed_first = (0..sample.runs.len()).sorted_by_key(|run| group.iter().all(|found| found.harms[*run] == 0.0));
    let runs = harmed_first.take(trials.seeds).map(|run| sample.runs[run].clone()).collect_vec();
    let seeds = runs.iter().map(|run| run.seed).collect_vec();
    let attempt = |settings: Vec<Setting>| {
        trials
            .run(&accepted.iter().cloned().chain(settings).collect_vec(), &seeds)
            .map(|trial| scores(&trial.scenario, &trial.runs, group))
    };
    let at_first = scores(&sample.scenario, &runs, group);
    let before = (!accepted.is_empty()).then(|| attempt(Vec::new())).flatten().unwrap_or_else(|| at_first.clone());
    let is_cured_already = |at: usize| at_first[at].harm > 0.0 && before[at].harm == 0.0;

    let mut best: Vec<Option<(&Remedy, Score)>> = vec![None; group.len()];
    for round in 0..accounts.iter().map(|account| account.remedies.len()).max().unwrap_or_default() {
        let is_open = |at: &usize| {
            before[*at].harm > 0.0
                && best[*at].as_ref().is_none_or(|(_, score)| score.harm > 0.0 && group[*at].rule.enough.is_none())
        };
        let open = (0..group.len())
            .filter(is_open)
            .filter_map(|at| Some((at, accounts[at].remedies.get(round)?)))
            .collect_vec();
        for (tried, after) in together_or_alone(&open, &|settings| attempt(settings)) {
            for &(at, remedy) in tried {
                if works(&group[at], &before[at], &after[at])
                    && best[at].as_ref().is_none_or(|(_, score)| after[at].harm < score.harm * 0.5)
                {
                    best[at] = Some((remedy, after[at].clone()));
                }
            }
        }
    }

    let in_manifests =
        |remedy: &Remedy| remedy.settings.iter().all(|setting| setting.edits_objects() && setting.text != "canary");
    let kept = best
        .iter()
        .flatten()
        .map(|(remedy, _)| *remedy)
        .filter(|remedy| in_manifests(remedy))
        .flat_map(|remedy| &remedy.settings)
        .collect_vec();
    let for_new_pods = kept
        .iter()
        .map(|setting| if setting.edits_template() { setting.for_new_version() } else { (*setting).clone() });
    let shipped =
        kept.iter().any(|setting| setting.edits_template()).then(|| attempt(for_new_pods.collect())).flatten();
    let fix = |at: usize| match &best[at] {
        Some((remedy, after)) => Ok(Fix {
            change: remedy.change.clone(),
            settings: remedy.settings.iter().map(Setting::to_string).collect(),
            in_manifests: in_manifests(remedy),
            before: before[at].harm,
            after: after.harm,
            unit: group[at].rule.unit,
            runs: seeds.len(),
            costs: costs(&before[at], after),
            helps_this_rollout: match remedy.settings.iter().any(Setting::edits_template) {
                true => shipped.as_ref().map(|scores| works(&group[at], &before[at], &scores[at])),
                false => in_manifests(remedy).then_some(true),
            },
        }),
        None if is_cured_already(at) => Err("the fixes above cure this too"),
        None if accounts[at].remedies.is_empty() => Err(""),
        None if trials.are_used_up() => Err("the budget for trying fixes ran out; narrow the run with --workload"),
        None => Err("no change that was tried cures it"),
    };
    let fixes = (0..group.len()).map(fix).collect();
    accepted.extend(kept.into_iter().cloned());
    fixes
}

type Open<'r> = [(usize, &'r Remedy)];

/// One remedy that Kubernetes refuses spoils a shared trial, so the group is then halved.
fn together_or_alone<'o, 'r>(
    open: &'o Open<'r>,
    attempt: &dyn Fn(Vec<Setting>) -> Option<Vec<Score>>,
) -> Vec<(&'o Open<'r>, Vec<Score>)> {
    if open.is_empty() {
        return Vec::new();
    }
    match attempt(open.iter().flat_map(|(_, remedy)| remedy.settings.iter().cloned()).collect()) {
        Some(scores) => vec![(open, scores)],
        None if open.len() == 1 => Vec::new(),
        None => open.chunks(open.len().div_ceil(2)).flat_map(|half| together_or_alone(half, attempt)).collect(),
    }
}

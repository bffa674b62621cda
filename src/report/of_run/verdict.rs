//! A run's result in one sentence.

use itertools::Itertools;

use super::RunResult;
use crate::{
    model::{Figure, Outcome, Scope, counted, listed, with_ids},
    report::brief::Tone,
    study::{Finding, Sample, Spread},
};

pub(super) fn verdict(result: &RunResult) -> (Tone, String) {
    let (sample, findings) = (&result.sample, result.diagnosis.as_ref().map_or(&[][..], |found| &found.findings));
    let (stall, harms) = (stall(sample, findings), listed(&harms(sample), "and"));
    let is_starved = sample.scenario.workloads.is_empty()
        && sample.typical(Scope::Total, Figure::MaxPendingSeconds) >= sample.typical(Scope::Total, Figure::EndSeconds);
    let ending = match stall {
        Some(stall) if harms.is_empty() => return (Tone::Bad, stall),
        Some(stall) => return (Tone::Bad, format!("{stall}; {harms}")),
        None if is_starved => "Some pods never get a node",
        None if sample.scenario.steps.is_empty() => "The pods run (there are no steps)",
        None => "It completes",
    };
    match findings.len() {
        _ if !harms.is_empty() => (Tone::Bad, format!("{ending}, but {harms}")),
        count @ 1.. => (Tone::Doubtful, format!("{ending}, with {}", counted(count as f64, "finding"))),
        0 if is_starved => (Tone::Doubtful, ending.into()),
        0 if sample.typical(Scope::Total, Figure::Requests) > 0.0 => {
            (Tone::Good, format!("{ending}, and no request fails"))
        }
        0 => (Tone::Good, ending.into()),
    }
}

/// `None` if every run completes.
fn stall(sample: &Sample, findings: &[Finding]) -> Option<String> {
    let stalls = sample.outcomes().into_iter().filter(|(outcome, ..)| *outcome != Outcome::Complete).collect_vec();
    let (stalled, all) = (stalls.iter().map(|(_, count, _)| count).sum::<usize>(), sample.runs.len());
    Some(match stalls.last()? {
        (.., seed) if stalled < all => format!("{stalled} of {all} runs stall (seed {seed} does)"),
        (Outcome::DeadlineExceeded, ..) => "It stalls, and passes its progress deadline".into(),
        _ if sample.typical(Scope::Total, Figure::Aborts) > 0.0 => "The release is aborted, and rolled back".into(),
        _ if findings.iter().any(|finding| finding.id == "awaits-promotion") => {
            "It pauses, and waits for a person".into()
        }
        _ => "It does not complete".into(),
    })
}

fn harms(sample: &Sample) -> Vec<String> {
    // A Job has no Ready pod while it starts, and nobody waits for it to serve.
    let serving = with_ids(&sample.scenario.workloads).filter(|(_, workload)| !workload.kind.is_batch());
    let downtime = sample
        .runs
        .iter()
        .map(|run| serving.clone().map(|(id, _)| run.figures.get(Scope::Workload(id), Figure::DowntimeSeconds)).sum());
    let all = sample.runs.len();
    let describe = |(harm, spread): (&str, Spread)| match spread.share(|amount| amount > 0.0) {
        1.0 => Some(harm.to_owned()),
        share => (share > 0.0).then(|| format!("{harm} in {} of {all} runs", (share * all as f64).round())),
    };
    let harms = [
        ("requests fail", sample.spread(Scope::Total, Figure::FailedRequests)),
        ("there is downtime", Spread::new(downtime, false)),
        ("a step fails", sample.spread(Scope::Total, Figure::FailedSteps)),
    ];
    harms.into_iter().filter_map(describe).collect()
}

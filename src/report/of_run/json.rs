//! `summary.json` of a run.

use rayon::prelude::*;
use serde_json::{Map, Value, json};
use strum::{VariantArray, VariantNames};

use super::RunResult;
use crate::{
    model::{Figure, Outcome, Reading, Reason, Scope, with_ids},
    report::{
        summary::{by_figure, head, notes},
        text::{number, stored},
    },
    study::{Sample, Seeds, Spread},
};

fn outcomes(spread: &Spread) -> Map<String, Value> {
    Outcome::VARIANTS
        .iter()
        .map(|outcome| (outcome.to_string(), number(spread.share(|code| code == outcome.code()))))
        .collect()
}

fn typical(sample: &Sample, scope: Scope) -> Value {
    by_figure(scope, |figure| stored(figure, sample.typical(scope, figure))).into()
}

pub(super) fn summary(result: &RunResult, digest: &str, all_notes: &[(String, String)]) -> Value {
    let (sample, scenario) = (&result.sample, &*result.sample.scenario);
    let mut summary = head(
        crate::VERSION,
        &scenario.name,
        digest,
        Seeds { count: sample.runs.len() as u64, ..sample.seeds },
        sample.is_partial(),
    );
    let spreads: Vec<_> = Figure::VARIANTS.par_iter().map(|figure| sample.spread(Scope::Total, *figure)).collect();
    let spread = |figure: Figure| {
        let [p5, p95, min, max] =
            [0.05, 0.95, 0.0, 1.0].map(|share| stored(figure, spreads[figure as usize].quantile(share)));
        let moments = spreads[figure as usize].moments();
        let [mean, deviation, count] = [moments.mean, moments.deviation, moments.count].map(number);
        json!({"p5": p5, "p95": p95, "min": min, "max": max, "mean": mean, "deviation": deviation, "count": count})
    };
    let reasons = Reason::VARIANTS
        .iter()
        .filter_map(|name| Some((*name, name.parse().ok()?)))
        .filter(|(_, reason): &(_, Reason)| sample.runs.iter().any(|run| run.event_counts[*reason as usize] > 0));
    summary.extend(by_figure(Scope::Total, |figure| stored(figure, spreads[figure as usize].typical(figure))));
    let parts = [
        ("outcomes", outcomes(&spreads[Figure::Outcome as usize]).into()),
        ("detail_seed", sample.median_run().seed.into()),
        ("spread", by_figure(Scope::Total, spread).into()),
        (
            "workloads",
            with_ids(&scenario.workloads)
                .map(|(id, workload)| (workload.title.clone(), typical(sample, Scope::Workload(id))))
                .collect(),
        ),
        (
            "services",
            scenario
                .served
                .iter()
                .enumerate()
                .map(|(index, name)| (name.clone(), typical(sample, Scope::Service(index))))
                .collect(),
        ),
        (
            "events",
            reasons.map(|(name, reason)| (name, number(sample.spread_of(Reading::Events(reason)).median()))).collect(),
        ),
        ("settings", result.project.settings().iter().map(ToString::to_string).collect()),
        ("expectations", json!(sample.verdicts())),
        ("findings", json!(result.diagnosis.as_ref().map_or(&[][..], |diagnosis| &diagnosis.findings))),
        ("margins", json!(result.diagnosis.as_ref().map_or(&[][..], |diagnosis| &diagnosis.margins))),
    ];
    summary.extend(parts.map(|(key, value): (&str, Value)| (key.to_owned(), value)));
    summary.extend(result.changes.as_ref().map(|changes| ("changes".into(), json!(changes))));
    summary.extend(notes(all_notes));
    summary.into()
}

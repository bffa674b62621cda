//! The lines under a run's verdict.

use itertools::Itertools;

use crate::{
    model::{Detail, Failure, Figure, Reason, Scope, Time, rounded},
    report::{
        chart,
        text::{label, percent, shown},
    },
    study::Sample,
};

const SPARKLINE: usize = 28;

fn sparkline(heights: impl IntoIterator<Item = f64>) -> String {
    heights
        .into_iter()
        .map(|height| {
            if height > 0.0 {
                "▁▂▃▄▅▆▇█".chars().nth((height.min(1.0) * 7.0) as usize).unwrap_or('█')
            } else {
                '·'
            }
        })
        .collect()
}

fn sparklines(sample: &Sample, detail: &Detail) -> [String; 2] {
    let end = chart::window(sample, detail);
    let slot = |time: Time| ((time.as_seconds() / end.as_seconds() * SPARKLINE as f64) as usize).min(SPARKLINE - 1);
    let (mut shares, mut failed) = ([1.0_f64; SPARKLINE], [0.0_f64; SPARKLINE]);
    for ((from, counts), (until, _)) in chart::totals(&sample.scenario, detail, None)
        .into_iter()
        .chain([(end, Default::default())])
        .tuple_windows()
        .filter(|((from, _), _)| *from <= end)
    {
        let share = if counts.desired > 0 { f64::from(counts.available) / f64::from(counts.desired) } else { 1.0 };
        shares[slot(from)..=slot(until.max(from))].iter_mut().for_each(|least| *least = least.min(share));
    }
    detail.traffic.iter().for_each(|row| failed[slot(row.time)] += row.failed.iter().sum::<u64>() as f64);
    let most = failed.into_iter().fold(0.0, f64::max);
    [sparkline(shares), sparkline(failed.map(|count| count / most))]
}

pub(super) fn facts(sample: &Sample, detail: Option<&Detail>) -> Vec<(&'static str, String, String)> {
    let (scenario, spread) = (&*sample.scenario, |figure| sample.spread(Scope::Total, figure));
    let (told, worst) =
        (|figure| spread(figure).describe(|value| shown(figure, value)), |figure| spread(figure).quantile(1.0));
    let [available, failed] = detail.map(|detail| sparklines(sample, detail)).unwrap_or_default();
    let mut facts = Vec::new();
    if !scenario.workloads.is_empty() {
        let desired = detail.and_then(|detail| {
            chart::totals(scenario, detail, None)
                .first()
                .map(|(_, counts)| format!(" of {}", rounded(counts.desired.into())))
        });
        let downtime =
            (worst(Figure::DowntimeSeconds) > 0.0).then(|| format!("; downtime {}", told(Figure::DowntimeSeconds)));
        facts.push((
            "available",
            available,
            format!(
                "lowest {}{}{}",
                told(Figure::MinAvailable),
                desired.unwrap_or_default(),
                downtime.unwrap_or_default()
            ),
        ));
    }
    if !scenario.routes.is_empty() {
        let kinds = [Figure::FailedRefused, Figure::FailedReset, Figure::FailedTimeout, Figure::Failed5xx]
            .into_iter()
            .zip(Failure::NAMES)
            .filter(|(figure, _)| spread(*figure).median() > 0.0);
        let kinds = kinds.map(|(figure, name)| format!("{} {name}", rounded(spread(figure).median()))).join(", ");
        let rare = (spread(Figure::FailedRequests).median() == 0.0 && worst(Figure::FailedRequests) > 0.0).then(|| {
            let run = sample.runs.iter().find(|run| run.total(Figure::FailedRequests) == worst(Figure::FailedRequests));
            format!("up to {} in seed {}", rounded(worst(Figure::FailedRequests)), run.map_or(0, |run| run.seed))
        });
        let text = format!(
            "{} of {} requests: {}",
            told(Figure::FailedRequests),
            rounded(spread(Figure::Requests).median()),
            rare.unwrap_or(kinds)
        );
        facts.push(("failed", failed, text.trim_end_matches(": ").into()));
        let throttled = (worst(Figure::ThrottledRatio) > 0.0)
            .then(|| format!("; throttled in {} of periods", percent(spread(Figure::ThrottledRatio).median())));
        facts.push((
            "latency",
            String::new(),
            format!("p50 {}, p99 {}{}", told(Figure::P50Ms), told(Figure::P99Ms), throttled.unwrap_or_default()),
        ));
    }
    if !scenario.workloads.is_empty() && (!scenario.steps.is_empty() || spread(Figure::RolloutSeconds).median() != 0.0)
    {
        let time = if spread(Figure::RolloutSeconds).quantile(0.0).is_nan() {
            format!("not complete after {}", told(Figure::EndSeconds))
        } else {
            format!("complete in {}", told(Figure::RolloutSeconds))
        };
        let is_disturbed =
            spread(Figure::FirstCompleteSeconds).median() + 1.0 < spread(Figure::RolloutSeconds).median();
        let time = if is_disturbed {
            format!(
                "first complete in {}, and last in {}",
                told(Figure::FirstCompleteSeconds),
                told(Figure::RolloutSeconds)
            )
        } else {
            time
        };
        facts.push(("rollout", String::new(), format!("{time}, with at most {} pods", told(Figure::MaxPods))));
    }
    let is_notable = |figure: &Figure| worst(*figure) > if *figure == Figure::MaxPendingSeconds { 5.0 } else { 0.0 };
    let mut list = |heading, figures: &[Figure]| {
        let text = figures
            .iter()
            .copied()
            .filter(is_notable)
            .map(|figure| format!("{} {}", label(figure), told(figure)))
            .join("; ");
        facts.extend((!text.is_empty()).then_some((heading, String::new(), text)));
    };
    list(
        "pods",
        &[
            Figure::Restarts,
            Figure::OomKills,
            Figure::Sigkills,
            Figure::Evictions,
            Figure::Aborts,
            Figure::MaxPendingSeconds,
            Figure::PodsFinished,
        ],
    );
    list("steps", &[Figure::FailedSteps]);
    if scenario.pools.iter().any(|pool| pool.autoscale.is_some() || pool.price_per_hour > 0.0) {
        list("nodes", &[Figure::MaxNodes, Figure::Cost]);
    }
    let failures =
        detail.into_iter().flat_map(|detail| &detail.events).filter(|event| event.reason == Reason::FailedStep);
    facts.extend(failures.take(3).map(|event| ("", String::new(), format!("at {}, {}", event.time, event.message))));
    facts
}

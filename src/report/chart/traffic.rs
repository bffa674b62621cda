//! Requests by version, failures by kind, latency, and replicas against load.

use itertools::Itertools;

use super::{
    Axis, BLUE, BROWN, Canvas, Chart, GREEN, Glyph, INK, ORANGE, PINK, PURPLE, Point, RED, RESOLUTION, thinned, totals,
};
use crate::model::{Failure, Strategy, Time, TrafficRow, rounded};

/// All Services together, each row with its length in seconds. Latencies are the worst within a row.
fn summed(canvas: &Canvas) -> Vec<(TrafficRow, f64)> {
    let interval = canvas.detail.traffic_interval.max(Time(1));
    let width = interval * (canvas.end.0 / interval.0 / RESOLUTION as i64 + 1);
    let mut rows = vec![
        TrafficRow { p50_ms: f64::NAN, p99_ms: f64::NAN, ..TrafficRow::default() };
        (canvas.end.0 as u64).div_ceil(width.0 as u64) as usize
    ];
    for row in &canvas.detail.traffic {
        let Some(sum) = rows.get_mut((row.time.0 / width.0) as usize) else { continue };
        (sum.requests, sum.new_version, sum.old_version) =
            (sum.requests + row.requests, sum.new_version + row.new_version, sum.old_version + row.old_version);
        (sum.p50_ms, sum.p99_ms) = (sum.p50_ms.max(row.p50_ms), sum.p99_ms.max(row.p99_ms));
        sum.failed.iter_mut().zip(row.failed).for_each(|(sum, failed)| *sum += failed);
    }
    let timed = |(row, index): (TrafficRow, i64)| {
        (TrafficRow { time: width * index, ..row }, width.min(canvas.detail.end - width * index).as_seconds())
    };
    // A sliver at the end has too few requests for a rate.
    rows.into_iter()
        .zip(0..)
        .map(timed)
        .filter(|(row, length)| *length >= width.as_seconds() / 2.0 || row.time == Time::ZERO)
        .collect()
}

fn series(rows: &[(TrafficRow, f64)], value: impl Fn(&TrafficRow, f64) -> f64) -> Vec<Point> {
    rows.iter().map(|(row, length)| (row.time.as_seconds(), value(row, *length))).collect()
}

fn per_second(most: f64) -> Axis {
    Axis::amount(most, |rate| format!("{}/s", rounded(rate)))
}

pub(super) fn chart(canvas: &Canvas) -> Option<Chart> {
    let rows = (!canvas.detail.traffic.is_empty()).then(|| summed(canvas))?;
    let rate = |count: &dyn Fn(&TrafficRow) -> u64| series(&rows, |row, length| count(row) as f64 / length);
    let (has_new, failed) =
        (rows.iter().any(|(row, _)| row.new_version > 0), |row: &TrafficRow| row.failed.iter().sum::<u64>());
    let mut requests = canvas.panel("requests", 150);
    let served = |count: u64, row: &TrafficRow| {
        (count as f64 * (row.requests - failed(row)) as f64 / (row.old_version + row.new_version).max(1) as f64).round()
            as u64
    };
    requests.stack([
        (
            if has_new { "served by earlier versions" } else { "served" }.into(),
            BLUE,
            rate(&|row| served(row.old_version, row)),
        ),
        ("served by the new version".into(), GREEN, rate(&|row| served(row.new_version, row))),
        ("failed".into(), RED, rate(&failed)),
    ]);
    let mut panels = vec![requests.fitted(per_second)];
    if has_new
        && canvas
            .scenario
            .versions
            .iter()
            .any(|version| matches!(version.strategy, Strategy::Canary(_) | Strategy::BlueGreen(_)))
    {
        let mut share = canvas.panel("share of traffic", 90);
        share.step_line(
            "% to the new version",
            series(&rows, |row, _| 100.0 * row.new_version as f64 / (row.new_version + row.old_version) as f64),
            GREEN,
            Glyph::Solid,
        );
        panels.push(share.fitted(|most| Axis::amount(most, |share| format!("{share}%"))));
    }
    if rows.iter().any(|(row, _)| failed(row) > 0) {
        let mut failures = canvas.panel("failures", 100);
        failures.stack(
            [RED, ORANGE, PURPLE, PINK, BROWN]
                .into_iter()
                .enumerate()
                .map(|(kind, colour)| (Failure::NAMES[kind].into(), colour, rate(&|row| row.failed[kind]))),
        );
        panels.push(failures.fitted(per_second));
    }
    let mut latency =
        canvas.panel(if canvas.scenario.served.len() > 1 { "latency of the slowest Service" } else { "latency" }, 110);
    latency.step_line("p99 ms", series(&rows, |row, _| row.p99_ms), ORANGE, Glyph::Solid);
    latency.step_line("p50 ms", series(&rows, |row, _| row.p50_ms), BLUE, Glyph::Solid);
    panels.push(latency.fitted(|most| Axis::amount(most, |millis| format!("{} ms", rounded(millis)))));
    canvas.chart("traffic", "Requests, by their start", panels)
}

pub(super) fn scaling(canvas: &Canvas) -> Option<Chart> {
    let mut panels = Vec::new();
    for hpa in canvas.scenario.hpas.iter().filter(|hpa| hpa.measures()).unique_by(|hpa| hpa.target).take(3) {
        let counts = thinned(&totals(canvas.scenario, canvas.detail, Some(hpa.target)), canvas.end, |counts| {
            counts.desired.into()
        });
        let mut replicas = canvas.panel(format!("replicas of {}", canvas.scenario.workloads[hpa.target].title), 150);
        replicas.stack([(
            "available".into(),
            BLUE,
            counts.iter().map(|(time, counts)| (time.as_seconds(), counts.available.into())).collect(),
        )]);
        replicas.step_line(
            "desired",
            counts.iter().map(|(time, counts)| (time.as_seconds(), counts.desired.into())).collect(),
            INK,
            Glyph::Solid,
        );
        replicas.step_line("minReplicas", vec![(0.0, hpa.min.into())], RED, Glyph::Dashed);
        panels.push(replicas.fitted(Axis::count));
    }
    if !panels.is_empty() && !canvas.detail.traffic.is_empty() {
        let mut load = canvas.panel("load", 130);
        load.stack([("requests".into(), PURPLE, series(&summed(canvas), |row, length| row.requests as f64 / length))]);
        panels.insert(0, load.fitted(per_second));
    }
    canvas.chart("scaling", "Replicas against load", panels)
}

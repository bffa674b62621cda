//! Pods over time, stacked by revision and state.

use itertools::Itertools;
use plotters::style::RGBColor;

use super::{
    Axis, BLUE, Canvas, Chart, GREEN, Glyph, INK, ORANGE, PALE_GREEN, PALE_GREY, PINK, PURPLE, Panel, RED, Shape,
    YELLOW, stepped, thinned,
};
use crate::model::{Activity, Counts, Detail, PodRecord, Scenario, Time, VersionId, WorkloadId};

const MOST_WORKLOADS: usize = 3;
pub(super) const AVAILABLE: [(&str, RGBColor); 3] =
    [("available, first revision", BLUE), ("available, in between", PURPLE), ("available, last revision", GREEN)];
const OTHERS: [(&str, RGBColor); 6] = [
    ("ready, not yet available", PALE_GREEN),
    ("unready", ORANGE),
    ("back-off", RED),
    ("starting", YELLOW),
    ("pending", PINK),
    ("terminating", PALE_GREY),
];

/// The counts of one workload, or summed over all, at each change.
pub fn totals(scenario: &Scenario, detail: &Detail, only: Option<WorkloadId>) -> Vec<(Time, Counts)> {
    let (mut own, mut sum) = (vec![Counts::default(); scenario.workloads.len()], Counts::default());
    let changes =
        detail.timeline.iter().filter(|(_, id, _)| only.is_none_or(|only| only == *id)).map(|(time, id, now)| {
            let before = std::mem::replace(&mut own[*id], *now);
            (sum.desired, sum.available) =
                (sum.desired + now.desired - before.desired, sum.available + now.available - before.available);
            (*time, sum)
        });
    last_at_each_time(changes)
}

pub(super) fn last_at_each_time<T>(changes: impl Iterator<Item = (Time, T)>) -> Vec<(Time, T)> {
    changes.coalesce(|a, b| if a.0 == b.0 { Ok(b) } else { Err((a, b)) }).collect()
}

/// An index into [`AVAILABLE`].
pub(super) fn generation(scenario: &Scenario, pod: &PodRecord) -> usize {
    let Some(workload) = pod.workload.map(|id| &scenario.workloads[id]) else { return 0 };
    let has = |version: VersionId| scenario.template_of(version).hash == scenario.templates[pod.template].hash;
    if workload.initial.is_some_and(has) { 0 } else { 1 + usize::from(has(workload.latest)) }
}

fn layer(activity: Activity, generation: usize) -> Option<usize> {
    Some(match activity {
        Activity::Available => generation,
        Activity::Ready => 3,
        Activity::Unready => 4,
        Activity::BackOff => 5,
        Activity::Starting | Activity::Pulling => 6,
        Activity::Pending => 7,
        Activity::PreStop | Activity::Stopping => 8,
        Activity::Over => return None,
    })
}

pub(super) fn chart(canvas: &Canvas) -> Option<Chart> {
    let (several, title) =
        (canvas.scenario.workloads.len() > 1, |id: &WorkloadId| canvas.scenario.workloads[*id].title.clone());
    let whole = if several { "all workloads".into() } else { canvas.notable.first().map_or("pods".into(), title) };
    let mut panels =
        vec![panel(canvas, canvas.panel(whole, 260), canvas.notable.first().copied().filter(|_| !several), true)];
    panels.extend(band(canvas));
    panels.extend(
        canvas
            .notable
            .iter()
            .filter(|_| several)
            .take(MOST_WORKLOADS)
            .map(|id| panel(canvas, canvas.panel(title(id), 110), Some(*id), false)),
    );
    canvas.chart("availability", "Availability", panels)
}

fn band(canvas: &Canvas) -> Option<Panel> {
    let band = canvas.sample.band(canvas.end).ok()??;
    let mut panel = canvas.panel(format!("available over {} seeds", band.seeds), 90);
    let series = |at: usize| {
        stepped(
            &band.points.iter().map(|(time, counts)| (time.as_seconds(), counts[at])).collect_vec(),
            canvas.end.as_seconds(),
        )
    };
    panel.shapes.push(Shape::Area(series(2).into_iter().chain(series(0).into_iter().rev()).collect(), PALE_GREEN, 1.0));
    panel.shapes.push(Shape::Line(series(1), INK, Glyph::Solid));
    panel.key("p5 to p95", PALE_GREEN, Glyph::Block);
    panel.key("median", INK, Glyph::Solid);
    band.points.iter().any(|(_, [low, _, high])| low < high).then(|| panel.fitted(Axis::count))
}

fn panel(canvas: &Canvas, mut panel: Panel, only: Option<WorkloadId>, is_main: bool) -> Panel {
    let (scenario, mut moves) = (canvas.scenario, Vec::new());
    for pod in canvas.detail.pods.iter().filter(|pod| {
        pod.workload.is_some() != scenario.workloads.is_empty() && only.is_none_or(|id| pod.workload == Some(id))
    }) {
        let (generation, mut before) = (generation(scenario, pod), None);
        for (time, activity) in &pod.activities {
            let now = layer(*activity, generation).map(|layer| layer as u8);
            moves.extend((now != before).then_some((
                (*time).max(Time::ZERO),
                std::mem::replace(&mut before, now),
                now,
            )));
        }
    }
    moves.sort_by_key(|(time, ..)| *time);
    let mut counts = [0_i32; 9];
    let states = last_at_each_time([(Time::ZERO, None, None)].into_iter().chain(moves).map(|(time, from, to)| {
        [(from, -1), (to, 1)]
            .into_iter()
            .for_each(|(layer, change)| layer.into_iter().for_each(|layer| counts[usize::from(layer)] += change));
        (time, counts)
    }));
    let states = thinned(&states, canvas.end, |counts| -f64::from(counts[..3].iter().sum::<i32>()));
    let is_rolled = states.iter().any(|(_, counts)| counts[1] + counts[2] > 0);
    panel.stack(AVAILABLE.iter().chain(&OTHERS).enumerate().map(|(layer, (name, colour))| {
        let name = if layer == 0 && !is_rolled { "available" } else { name };
        (
            name.to_string(),
            *colour,
            states.iter().map(|(time, counts)| (time.as_seconds(), counts[layer].into())).collect(),
        )
    }));
    let desired = thinned(&totals(scenario, canvas.detail, only), canvas.end, |counts| counts.desired.into());
    if !desired.is_empty() {
        panel.step_line(
            "desired",
            desired.iter().map(|(time, counts)| (time.as_seconds(), counts.desired.into())).collect(),
            INK,
            Glyph::Solid,
        );
    }
    let strategy = only.map(|id| &scenario.versions[scenario.workloads[id].latest].strategy);
    if let Some(floor) = desired
        .iter()
        .map(|(time, counts)| Some((time.as_seconds(), strategy?.floor(counts.desired as u32)?.into())))
        .collect::<Option<Vec<_>>>()
        .filter(|floor| !floor.is_empty())
    {
        panel.step_line("promised minimum", floor, RED, Glyph::Dashed);
    }
    if !is_main {
        panel.readouts.clear();
        panel.legend.retain(|(name, ..)| name == "promised minimum");
    }
    panel.fitted(Axis::count)
}

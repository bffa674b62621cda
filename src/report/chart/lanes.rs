//! A lane for each pod.

use itertools::Itertools;

use super::{
    Axis, BROWN, Canvas, Chart, GREY, Glyph, INK, ORANGE, PALE_GREEN, PALE_GREY, PINK, RED, Shape, YELLOW,
    availability::{AVAILABLE, generation},
};
use crate::model::{Activity, Mark, PodRecord, Time, counted, rounded};

const MOST_LANES: usize = 640;
const NAMED_LANES: usize = 60;

pub(super) fn chart(canvas: &Canvas) -> Option<Chart> {
    let all = canvas
        .detail
        .pods
        .iter()
        .filter(|pod| {
            pod.created <= canvas.end
                && (pod.workload.is_some()
                    || canvas.scenario.workloads.is_empty()
                    || pod.activities.len() > 1 && pod.activities.last().is_some_and(|(time, _)| *time > Time::ZERO))
        })
        .collect_vec();
    // Old pods in the order of their going, so that each wave shows.
    let order = |pod: &&&PodRecord| (pod.workload, pod.created.max(Time::ZERO), pod.deleted.unwrap_or(Time::NEVER));
    let pods = all.iter().sorted_by_key(order).step_by(all.len().div_ceil(MOST_LANES).max(1)).collect_vec();
    let height = if pods.len() <= NAMED_LANES {
        pods.len() * if pods.len() <= 20 { 22 } else { 16 }
    } else {
        (MOST_LANES * 3 / 2 / pods.len()).min(8) * pods.len()
    };
    let title = if pods.len() < all.len() {
        format!("{} of {} pods, evenly chosen", pods.len(), rounded(all.len() as f64))
    } else {
        counted(pods.len() as f64, "pod")
    };
    let (mut panel, half) = (canvas.panel(title, height as i32), if pods.len() <= 200 { 0.38 } else { 0.5 });
    let (mut keys, mut marks, pixel) = (Vec::new(), Vec::new(), canvas.end / super::RESOLUTION as i64);
    for (lane, pod) in pods.iter().enumerate() {
        let (lane, ends, mut drawn_to) =
            (lane as f64, pod.activities.iter().skip(1).map(|(time, _)| *time).chain([canvas.end]), Time::ZERO);
        for (&(from, activity), until) in pod.activities.iter().zip(ends).filter(|((from, activity), until)| {
            *until > Time::ZERO.max(*from) && *from < canvas.end && *activity != Activity::Over
        }) {
            // Of many changes within a pixel, one is drawn.
            if until - drawn_to < pixel && pod.activities.len() > 50 {
                continue;
            }
            let (name, colour) = match activity {
                Activity::Available => AVAILABLE[generation(canvas.scenario, pod)],
                other => ("", [INK, PALE_GREEN, ORANGE, RED, YELLOW, BROWN, PINK, GREY, PALE_GREY][other as usize]),
            };
            drawn_to = until;
            keys.push((activity, name, colour));
            panel
                .shapes
                .push(Shape::Bar([(from.as_seconds(), lane - half), (until.as_seconds(), lane + half)], colour));
        }
        marks.extend(
            pod.marks
                .iter()
                .filter(|(time, _)| *time <= canvas.end)
                .dedup_by(|a, b| a.1 == b.1 && b.0 - a.0 < pixel * 4)
                .map(|(time, mark)| (*mark, (time.as_seconds(), lane))),
        );
    }
    for (activity, name, colour) in keys
        .into_iter()
        .unique_by(|(activity, name, _)| (*activity as u8, *name))
        .sorted_by_key(|(activity, name, _)| (*activity, *name))
    {
        panel.key(&if name.is_empty() { activity.to_string() } else { name.into() }, colour, Glyph::Block);
    }
    for (mark, at) in marks {
        let (colour, glyph) = match mark {
            Mark::Sigterm => (INK, Glyph::Triangle),
            Mark::Sigkill => (RED, Glyph::Cross),
            Mark::Oom => (INK, Glyph::Cross),
            Mark::Crash => (INK, Glyph::Dot),
        };
        panel.key(&mark.to_string(), colour, glyph);
        panel.shapes.push(Shape::Marker(at, colour, glyph));
    }
    panel.y = Axis::names(
        &pods.iter().map(|pod| without_hash(canvas, pod)).collect_vec(),
        if pods.len() <= NAMED_LANES { NAMED_LANES } else { 30 },
    )
    .downwards();
    canvas.chart("pods", "Pods", Vec::from_iter((!pods.is_empty()).then_some(panel)))
}

/// The colour tells the revision, and the room is better spent on the rest of the name.
fn without_hash(canvas: &Canvas, pod: &PodRecord) -> String {
    pod.name.replace(&format!("-{}-", canvas.scenario.templates[pod.template].hash), "-")
}

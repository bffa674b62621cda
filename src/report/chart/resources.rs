//! What pods use against their limits, and what nodes have given out against what they have.

use itertools::Itertools;

use super::{
    Axis, BLUE, Canvas, Chart, GREEN, Glyph, INK, ORANGE, PURPLE, Panel, RED, SERIES, Shape,
    availability::last_at_each_time, thinned,
};
use crate::model::{MEBIBYTE, Mark, NodeRow, NodeState, Resources, Time, UsageRow, rounded};

/// Up to this many nodes get a line each; more are summed by pool.
const MOST_LINES: usize = 8;

type Line = (&'static str, fn(&UsageRow) -> f64);

fn percentages(most: f64) -> Axis {
    Axis::amount(most, |share| format!("{}%", rounded(share)))
}

pub(super) fn usage(canvas: &Canvas) -> Option<Chart> {
    let (mut panels, by_workload) = (Vec::new(), canvas.detail.usage.iter().into_group_map_by(|row| row.workload));
    let busy = canvas
        .notable
        .iter()
        .filter_map(|id| Some((id, by_workload.get(id)?)))
        .filter(|(_, rows)| rows.iter().any(|row| row.max_cpu > 0.0 || row.max_memory > 0.0));
    for (id, rows) in busy.take(2) {
        let rows = rows
            .iter()
            .enumerate()
            .map(|(at, row)| (if at == 0 { Time::ZERO } else { rows[at - 1].time }, **row))
            .collect_vec();
        let mut add = |what: &str, lines: &[Line], axis: fn(f64) -> Axis| {
            let (mut panel, styles) = (
                canvas.panel(
                    format!("{what} of {}", canvas.scenario.workloads[*id].title),
                    if lines.len() > 1 { 120 } else { 70 },
                ),
                [(ORANGE, Glyph::Solid), (BLUE, Glyph::Solid), (RED, Glyph::Dashed)],
            );
            let used = |value: &fn(&UsageRow) -> f64| rows.iter().any(|(_, row)| value(row) > 0.0);
            for ((name, value), (colour, glyph)) in lines.iter().zip(styles).filter(|((_, value), _)| used(value)) {
                panel.step_line(
                    name,
                    thinned(&rows, canvas.end, value)
                        .iter()
                        .map(|(time, row)| (time.as_seconds(), value(row)))
                        .collect(),
                    colour,
                    glyph,
                );
            }
            // A kill is over before any sample sees it.
            for pod in canvas.detail.pods.iter().filter(|pod| what == "memory" && pod.workload == Some(*id)).take(500) {
                let template = &canvas.scenario.templates[pod.template];
                let limit = template.main_container().limits.memory as f64 / MEBIBYTE as f64;
                for (time, mark) in pod.marks.iter().filter(|(_, mark)| *mark == Mark::Oom).take(20) {
                    panel.key(&mark.to_string(), INK, Glyph::Cross);
                    panel.shapes.push(Shape::Marker((time.as_seconds(), limit), INK, Glyph::Cross));
                }
            }
            panels.extend(used(&lines[0].1).then(|| panel.fitted(axis)));
        };
        add(
            "CPU",
            &[
                ("busiest pod's cores", |row| row.max_cpu),
                ("mean cores", |row| row.mean_cpu),
                ("CPU limit", |row| row.cpu_limit),
            ],
            |most| Axis::amount(most, rounded),
        );
        add("throttling", &[("% of periods throttled", |row| row.throttled_ratio * 100.0)], percentages);
        let memory: [Line; 3] = [
            ("largest pod's Mi", |row| row.max_memory / MEBIBYTE as f64),
            ("mean Mi", |row| row.mean_memory / MEBIBYTE as f64),
            ("memory limit", |row| row.memory_limit / MEBIBYTE as f64),
        ];
        add("memory", &memory, |most| Axis::amount(most, |size| format!("{} Mi", rounded(size))));
    }
    canvas.chart("usage", "CPU and memory", panels)
}

/// What a group of nodes has given out and has, and how many of them are there.
#[derive(Clone, Copy, Default)]
struct Room {
    requested: Resources,
    allocatable: Resources,
    nodes: i64,
}

pub(super) fn nodes(canvas: &Canvas) -> Option<Chart> {
    let (scenario, by_node) = (
        canvas.scenario,
        canvas.scenario.nodes.len() <= MOST_LINES && canvas.scenario.pools.iter().all(|pool| pool.autoscale.is_none()),
    );
    let names = if by_node {
        scenario.nodes.iter().map(|node| node.name).collect_vec()
    } else {
        scenario.pools.iter().map(|pool| pool.name).take(MOST_LINES).collect()
    };
    let (mut own, mut groups) =
        (vec![Room::default(); scenario.nodes.len()], vec![vec![(Time::ZERO, Room::default())]; names.len()]);
    for &NodeRow { time, node, state, requested, .. } in &canvas.detail.nodes {
        let Some(changes) = groups.get_mut(if by_node { node.0 as usize } else { scenario.nodes[node].pool }) else {
            continue;
        };
        let now = if state == NodeState::Absent {
            Room::default()
        } else {
            Room { requested, allocatable: scenario.nodes[node].allocatable, nodes: 1 }
        };
        let (before, sum) = (std::mem::replace(&mut own[node], now), changes[changes.len() - 1].1);
        changes.push((
            time,
            Room {
                requested: sum.requested + now.requested - before.requested,
                allocatable: sum.allocatable + now.allocatable - before.allocatable,
                nodes: sum.nodes + now.nodes - before.nodes,
            },
        ));
    }
    let groups = groups.into_iter().map(|changes| last_at_each_time(changes.into_iter())).collect_vec();
    let lines = |title: &str, value: fn(&Room) -> f64| -> Panel {
        let mut panel = canvas.panel(title, 130);
        for ((name, changes), colour) in names.iter().zip(&groups).zip(if names.len() > 3 {
            SERIES
        } else {
            [BLUE, GREEN, PURPLE, INK, INK, INK, INK, INK]
        }) {
            panel.step_line(
                name,
                thinned(changes, canvas.end, value)
                    .iter()
                    .map(|(time, room)| (time.as_seconds(), value(room)))
                    .collect(),
                colour,
                Glyph::Solid,
            );
        }
        panel.readouts.iter_mut().for_each(|(name, _)| *name = format!("{name} {title}"));
        panel
    };
    let against_allocatable = |mut panel: Panel| {
        panel.step_line("allocatable", vec![(0.0, 100.0)], RED, Glyph::Dashed);
        panel.readouts.pop();
        panel.fitted(percentages)
    };
    let cpu = lines("CPU requests", |room| 100.0 * room.requested.cpu as f64 / room.allocatable.cpu as f64);
    let memory = lines("memory requests", |room| 100.0 * room.requested.memory as f64 / room.allocatable.memory as f64);
    let mut panels = if canvas.detail.nodes.iter().any(|row| row.requested != Resources::default()) {
        vec![against_allocatable(cpu), against_allocatable(memory)]
    } else {
        Vec::new()
    };
    panels.extend(
        scenario
            .pools
            .iter()
            .any(|pool| pool.autoscale.is_some())
            .then(|| lines("nodes", |room| room.nodes as f64).fitted(Axis::count)),
    );
    canvas.chart("nodes", if by_node { "Nodes" } else { "Node pools" }, panels)
}

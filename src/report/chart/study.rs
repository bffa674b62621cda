//! The charts of studies: bars for a comparison, lines or a heat map for a sweep, and the front of a tuning.

use itertools::Itertools;
use plotters::style::{RGBColor, WHITE};

use super::{Axis, BLUE, Chart, GREEN, Glyph, INK, ORANGE, PALE_GREY, Panel, RED, SERIES, Shape};
use crate::{
    model::{Figure, MEBIBYTE, rounded},
    report::text::{label, shortened, shown},
    study::{PointFigures, Purpose, Table, Tuning},
};

fn axis_for(figure: Figure) -> impl Fn(f64) -> Axis {
    move |most| {
        let unit = if figure == Figure::PeakMemoryRequests { MEBIBYTE as f64 } else { 1.0 };
        let mut axis = Axis::amount(most / unit, |value| {
            if figure.name().ends_with("_seconds") {
                format!("{}s", rounded(value))
            } else {
                shown(figure, value * unit)
            }
        });
        axis.range.1 *= unit;
        axis.ticks.iter_mut().for_each(|(at, _)| *at *= unit);
        axis
    }
}

pub fn of_study(table: &Table, points: &[PointFigures], figures: &[Figure]) -> Vec<Chart> {
    let (header, name) = (&table.header, shortened(&table.header.name, 40));
    let chart = |file, title: String, columns, panels| vec![Chart { name: file, title, end: None, columns, panels }];
    match (header.purpose, &header.columns[..]) {
        (Purpose::Compare, _) => chart(
            "compare",
            format!("{name}: medians, with p5 to p95"),
            3,
            figures.iter().take(9).map(|figure| bars(table, points, *figure)).collect(),
        ),
        (_, []) => Vec::new(),
        (_, [varied]) => chart(
            "sweep",
            format!("{name} by {varied}: medians, with p5 to p95"),
            2,
            figures.iter().map(|figure| line(table, points, *figure)).collect(),
        ),
        (_, [across, up, rest @ ..]) => {
            let fixed = rest
                .iter()
                .zip(&header.points[0].labels[2..])
                .map(|(name, value)| format!(", at {name}={value}"))
                .join("");
            let maps = std::iter::once(None)
                .chain(figures.iter().copied().map(Some))
                .map(|figure| heat_map(table, points, figure));
            chart("sweep", format!("{name}: {across} across, {up} upwards{fixed}"), 2, maps.collect())
        }
    }
}

fn bars(table: &Table, points: &[PointFigures], figure: Figure) -> Panel {
    let most = points.iter().flat_map(|point| point.get(figure)).fold(0.0, f64::max);
    let mut x = axis_for(figure)(most * 1.25);
    x.ticks = x.ticks.into_iter().step_by(2).collect();
    let names = (0..points.len()).map(|point| table.label(point)).collect_vec();
    let mut panel = Panel {
        title: label(figure),
        height: 28 * points.len().min(30) as i32,
        x,
        y: Axis::names(&names, 30).downwards(),
        ..Panel::default()
    };
    for (index, [median, low, high]) in points.iter().map(|point| point.get(figure)).enumerate() {
        let (lane, text) = (
            index as f64,
            if table.invalid.contains_key(&index) {
                "invalid".into()
            } else if median.is_nan() && points[index].get(Figure::Aborts)[0] > 0.0 {
                "rolled back".into()
            } else {
                shown(figure, median)
            },
        );
        if median > 0.0 {
            panel.shapes.push(Shape::Bar([(0.0, lane - 0.34), (median, lane + 0.34)], SERIES[index % SERIES.len()]));
        }
        panel.shapes.extend((low < high).then(|| Shape::Line(vec![(low, lane), (high, lane)], INK, Glyph::Solid)));
        let room = panel.x.range.1 * (0.03 + 0.016 * text.len() as f64);
        panel.shapes.push(Shape::Text((median.max(high).max(0.0) + room, lane), text, INK));
    }
    panel
}

fn line(table: &Table, points: &[PointFigures], figure: Figure) -> Panel {
    let mut panel = Panel {
        title: label(figure),
        height: 170,
        x: Axis::names(&table.axis(0), 9).labelled(&table.header.columns[0]),
        ..Panel::default()
    };
    let values = points.iter().enumerate().map(|(index, point)| (index as f64, point.get(figure))).collect_vec();
    for stretch in
        values.split(|(_, values)| values.iter().any(|value| value.is_nan())).filter(|stretch| stretch.len() > 1)
    {
        let edge = |side: usize| stretch.iter().map(move |(at, values)| (*at, values[side]));
        panel.shapes.push(Shape::Area(edge(2).chain(edge(1).rev()).collect(), BLUE, 0.25));
    }
    panel.shapes.push(Shape::Line(values.iter().map(|(at, values)| (*at, values[0])).collect(), BLUE, Glyph::Solid));
    for (index, (at, [median, ..])) in values.iter().enumerate().step_by(values.len().div_ceil(80)) {
        let (name, colour, glyph) = if median.is_nan() {
            (if figure == Figure::RolloutSeconds { "never" } else { "no value" }, RED, Glyph::Cross)
        } else if table.holds(index) {
            ("holds", GREEN, Glyph::Dot)
        } else {
            ("does not hold", RED, Glyph::Triangle)
        };
        panel.key(name, colour, glyph);
        panel.shapes.push(Shape::Marker((*at, median.max(0.0)), colour, glyph));
    }
    panel.fitted(axis_for(figure))
}

/// Without a figure, it shows where the expectations hold. Further axes stay at their first value.
fn heat_map(table: &Table, points: &[PointFigures], figure: Option<Figure>) -> Panel {
    let (across, up) = (table.axis(0), table.axis(1));
    let depth = points.len() / (across.len() * up.len());
    let title = figure.map_or_else(|| shortened(&table.goals_in_words(), 34), label);
    let x = Axis::names(&across, 10).labelled(&table.header.columns[0]);
    let mut panel =
        Panel { title, height: (30 * up.len() as i32).clamp(90, 300), x, y: Axis::names(&up, 12), ..Panel::default() };
    let cells = (0..across.len())
        .step_by(across.len().div_ceil(100))
        .cartesian_product((0..up.len()).step_by(up.len().div_ceil(100)));
    let value = |figure, (column, row): (usize, usize)| points[(column * up.len() + row) * depth].get(figure)[0];
    let (least, most) = figure
        .into_iter()
        .flat_map(|figure| cells.clone().map(move |cell| value(figure, cell)))
        .fold((f64::NAN, f64::NAN), |(least, most), value| (value.min(least), value.max(most)));
    let shade = |share: f64| {
        RGBColor((236.0 - 216.0 * share) as u8, (243.0 - 163.0 * share) as u8, (250.0 - 110.0 * share) as u8)
    };
    for (column, row) in cells {
        let (point, at) = ((column * up.len() + row) * depth, (column as f64, row as f64));
        let (colour, text) = match figure.map(|figure| (figure, value(figure, (column, row)))) {
            _ if table.rows_of(point).is_empty() => {
                (PALE_GREY, if table.invalid.contains_key(&point) { "invalid" } else { "-" }.into())
            }
            None => {
                if table.holds(point) {
                    (GREEN, "yes".into())
                } else {
                    (ORANGE, "no".into())
                }
            }
            Some((figure, value)) if value.is_nan() => (PALE_GREY, shown(figure, value)),
            Some((figure, value)) => (shade(((value - least) / (most - least)).max(0.0)), shown(figure, value)),
        };
        let [width, height] =
            [across.len(), up.len()].map(|count| count.div_ceil(100) as f64 - if count <= 30 { 0.53 } else { 0.5 });
        panel.shapes.push(Shape::Bar([(at.0 - 0.5, at.1 - 0.5), (at.0 + width, at.1 + height)], colour));
        if across.len() * text.len().max(5) <= 64 && up.len() <= 18 {
            panel.shapes.push(Shape::Text(at, text, if colour.1 < 160 && colour.0 < 200 { WHITE } else { INK }));
        }
    }
    match figure {
        Some(figure) => [(least, 0.0), (most, 1.0)]
            .into_iter()
            .for_each(|(value, share)| panel.key(&shown(figure, value), shade(share), Glyph::Block)),
        None => [("yes", GREEN), ("no", ORANGE)]
            .into_iter()
            .for_each(|(name, colour)| panel.key(name, colour, Glyph::Block)),
    }
    panel
}

pub fn of_tuning(tuning: &Tuning, points: &[PointFigures]) -> Chart {
    let at = |point: usize| (points[point].get(tuning.counterweight)[0], tuning.scores[point].0);
    let placed = (0..points.len())
        .filter(|point| !at(*point).0.is_nan() && !at(*point).1.is_nan())
        .sorted_by_key(|point| tuning.scores[*point].1)
        .collect_vec();
    let x = axis_for(tuning.counterweight)(placed.iter().map(|point| at(*point).0).fold(0.0, f64::max))
        .labelled(label(tuning.counterweight));
    let mut panel = Panel { title: tuning.objective.text.clone(), height: 360, x, ..Panel::default() };
    panel.shapes.push(Shape::Line(tuning.front.iter().map(|point| at(*point)).collect(), GREEN, Glyph::Solid));
    let mut mark = |point: usize, name: &str, colour, glyph| {
        panel.key(name, colour, glyph);
        panel.shapes.push(Shape::Marker(at(point), colour, glyph));
    };
    for &point in placed.iter().step_by(placed.len().div_ceil(3_000).max(1)) {
        if tuning.scores[point].1 {
            mark(point, "meets them", BLUE, Glyph::Dot)
        } else {
            mark(point, "misses the expectations", PALE_GREY, Glyph::Dot)
        }
    }
    tuning.front.iter().for_each(|point| mark(*point, "on the front", GREEN, Glyph::Dot));
    placed.iter().filter(|point| **point == 0).for_each(|point| mark(*point, "as it is", INK, Glyph::Cross));
    tuning.winner.iter().for_each(|winner| mark(winner.point, "best", RED, Glyph::Triangle));
    Chart {
        name: "tune",
        title: format!("{}: the trade-off", shortened(&tuning.table.header.name, 60)),
        end: None,
        columns: 1,
        panels: vec![panel.fitted(|most| Axis::amount(most, rounded))],
    }
}

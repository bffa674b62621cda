//! Charts, described as panels of shapes in data coordinates. [`draw`] puts any of them on SVG or PNG.

mod availability;
mod axis;
mod draw;
mod lanes;
mod resources;
mod study;
mod traffic;

use plotters::style::RGBColor;

use self::axis::Axis;
pub use self::{
    availability::totals,
    draw::PLOT_SHARE,
    study::{of_study, of_tuning},
};
use super::text::shortened;
use crate::{
    model::{Detail, Outcome, Rate, Scenario, Step, Time, WorkloadId},
    study::Sample,
};

// Told apart with any common colour blindness too.
const BLUE: RGBColor = RGBColor(86, 148, 204);
const GREEN: RGBColor = RGBColor(42, 157, 116);
const PALE_GREEN: RGBColor = RGBColor(168, 220, 196);
const PURPLE: RGBColor = RGBColor(149, 117, 205);
const YELLOW: RGBColor = RGBColor(242, 201, 76);
const ORANGE: RGBColor = RGBColor(230, 138, 46);
const RED: RGBColor = RGBColor(198, 40, 40);
const PINK: RGBColor = RGBColor(222, 143, 181);
const BROWN: RGBColor = RGBColor(141, 110, 99);
const GREY: RGBColor = RGBColor(140, 150, 160);
const PALE_GREY: RGBColor = RGBColor(208, 214, 220);
const INK: RGBColor = RGBColor(31, 41, 51);
const SERIES: [RGBColor; 8] = [BLUE, GREEN, ORANGE, PURPLE, PINK, BROWN, YELLOW, GREY];

/// A series has at most this many points, about one for each pixel.
const RESOLUTION: usize = 900;

type Point = (f64, f64);

pub struct Chart {
    /// Of its files.
    pub name: &'static str,
    pub title: String,
    /// The end of its time axis, if it has one.
    pub end: Option<f64>,
    columns: usize,
    panels: Vec<Panel>,
}

#[derive(Default)]
struct Panel {
    title: String,
    height: i32,
    x: Axis,
    y: Axis,
    shapes: Vec<Shape>,
    legend: Vec<(String, RGBColor, Glyph)>,
    /// The series that the page's cursor reads.
    readouts: Vec<(String, Vec<Point>)>,
}

enum Shape {
    Area(Vec<Point>, RGBColor, f64),
    Line(Vec<Point>, RGBColor, Glyph),
    Bar([Point; 2], RGBColor),
    Marker(Point, RGBColor, Glyph),
    /// Across the panel, with a label at its top.
    Rule(f64, String),
    Text(Point, String, RGBColor),
}

#[derive(Clone, Copy, PartialEq)]
enum Glyph {
    Block,
    Solid,
    Dashed,
    Dot,
    Triangle,
    Cross,
}

impl Chart {
    pub fn readouts(&self) -> Vec<(&str, Vec<Point>)> {
        let brief = |points: &[Point]| {
            points
                .iter()
                .map(|(time, value)| ((time * 100.0).round() / 100.0, (value * 100.0).round() / 100.0))
                .collect()
        };
        self.panels
            .iter()
            .flat_map(|panel| &panel.readouts)
            .map(|(name, points)| (name.as_str(), brief(points)))
            .collect()
    }
}

/// Each value holds until the next.
fn stepped(points: &[Point], end: f64) -> Vec<Point> {
    let mut changes: Vec<_> = points.iter().copied().filter(|(time, _)| *time < end).collect();
    changes.dedup_by(|next, last| next.1 == last.1);
    let ends = changes.iter().skip(1).map(|(time, _)| *time).chain([end]);
    changes.iter().zip(ends).flat_map(|(&(time, value), until)| [(time, value), (until, value)]).collect()
}

/// Of too many changes, keeps in each slot of time the one that `weight` finds worst.
fn thinned<T: Clone>(changes: &[(Time, T)], end: Time, weight: impl Fn(&T) -> f64) -> Vec<(Time, T)> {
    let changes = &changes[..changes.partition_point(|(time, _)| *time <= end)];
    if changes.len() <= RESOLUTION {
        return changes.to_vec();
    }
    let width = (end / (RESOLUTION / 2) as i64).max(Time(1));
    let slot =
        |slot: &[(Time, T)]| {
            let worst = slot
                .iter()
                .max_by(|a, b| weight(&a.1).total_cmp(&weight(&b.1)))
                .map(|(_, worst)| (slot[0].0, worst.clone()));
            worst.into_iter().chain(slot[1..].last().map(|(time, last)| {
                ((*time).max(slot[0].0.floor_to(width, Time::ZERO) + width.scaled(0.9)), last.clone())
            }))
        };
    changes.chunk_by(|a, b| a.0.0 / width.0 == b.0.0 / width.0).flat_map(slot).collect()
}

impl Panel {
    fn key(&mut self, name: &str, colour: RGBColor, glyph: Glyph) {
        if !name.is_empty() && self.legend.iter().all(|(known, ..)| known != name) {
            self.legend.push((name.into(), colour, glyph));
        }
    }

    fn step_line(&mut self, name: &str, points: Vec<Point>, colour: RGBColor, glyph: Glyph) {
        self.key(name, colour, glyph);
        self.shapes.push(Shape::Line(stepped(&points, self.x.range.1), colour, glyph));
        self.readouts.push((name.into(), points));
    }

    /// The series have the same times. Those that are all zero are left out.
    fn stack(&mut self, series: impl IntoIterator<Item = (String, RGBColor, Vec<Point>)>) {
        let (mut top, under) = (Vec::<Point>::new(), self.shapes.len());
        for (name, colour, points) in
            series.into_iter().filter(|(.., points)| points.iter().any(|(_, value)| *value > 0.0))
        {
            top.resize(points.len(), (0.0, 0.0));
            top.iter_mut().zip(&points).for_each(|(top, (time, value))| *top = (*time, top.1 + value));
            // Each area reaches down to 0 and lies behind the lower ones, so that one of no height leaves no line.
            let outline = stepped(&top, self.x.range.1).into_iter().chain([(self.x.range.1, 0.0), (0.0, 0.0)]);
            self.shapes.insert(under, Shape::Area(outline.collect(), colour, 1.0));
            self.key(&name, colour, Glyph::Block);
            self.readouts.push((name, points));
        }
    }

    /// Gives the y axis room for every shape.
    fn fitted(mut self, axis: impl Fn(f64) -> Axis) -> Self {
        let heights = self.shapes.iter().flat_map(|shape| match shape {
            Shape::Area(points, ..) | Shape::Line(points, ..) => points.as_slice(),
            Shape::Bar(corners, _) => corners.as_slice(),
            Shape::Marker(at, ..) => std::slice::from_ref(at),
            Shape::Rule(..) | Shape::Text(..) => &[],
        });
        self.y = axis(heights.map(|(_, height)| *height).fold(0.0, f64::max));
        self
    }
}

/// What the charts of one run share.
struct Canvas<'a> {
    sample: &'a Sample,
    scenario: &'a Scenario,
    detail: &'a Detail,
    end: Time,
    /// The workloads that most deserve a panel.
    notable: Vec<WorkloadId>,
}

impl Canvas<'_> {
    fn panel(&self, title: impl Into<String>, height: i32) -> Panel {
        Panel { title: title.into(), height, x: Axis::time(self.end.as_seconds()), ..Panel::default() }
    }

    fn chart(&self, name: &'static str, title: &str, mut panels: Vec<Panel>) -> Option<Chart> {
        let moments =
            self.scenario.steps.chunk_by(|a, b| a.at == b.at).filter(|steps| steps[0].at <= self.end).take(40);
        for (index, panel) in panels.iter_mut().enumerate() {
            let label = |steps: &[Step]| {
                if index > 0 {
                    String::new()
                } else {
                    shortened(steps[0].text.trim_start_matches("kubectl "), 48)
                        + if steps.len() > 1 { ", …" } else { "" }
                }
            };
            panel.shapes.extend(moments.clone().map(|steps| Shape::Rule(steps[0].at.as_seconds(), label(steps))));
        }
        let title = format!("{title}: {}, seed {}", shortened(&self.scenario.name, 60), self.sample.median_run().seed);
        (!panels.is_empty()).then(|| Chart { name, title, end: Some(self.end.as_seconds()), columns: 1, panels })
    }
}

/// Where the time axis ends: a long quiet tail is left off.
pub fn window(sample: &Sample, detail: &Detail) -> Time {
    let scenario = &sample.scenario;
    let is_steady = scenario.routes.iter().all(|route| matches!(&route.rate, Rate::Curve(points) if points.len() == 1))
        && scenario.programs.iter().all(|program| program.leak.is_zero());
    let failures = detail.traffic.iter().filter(|row| row.failed != [0; 5]).map(|row| row.time);
    let last = detail
        .events
        .last()
        .map(|event| event.time)
        .into_iter()
        .chain(detail.timeline.last().map(|(time, ..)| *time))
        .chain(detail.nodes.last().map(|row| row.time))
        .chain(failures)
        .max()
        .unwrap_or_default();
    let is_settled = is_steady && last > Time::ZERO && sample.median_run().outcome() == Outcome::Complete;
    if is_settled { detail.end.min(last.scaled(1.12) + Time::seconds(3)) } else { detail.end }.max(Time::millis(1))
}

pub fn of_run(sample: &Sample, detail: &Detail) -> Vec<Chart> {
    use crate::model::{Figure, Scope};
    let (scenario, run) = (&*sample.scenario, sample.median_run());
    let mut notable: Vec<_> = (0..scenario.workloads.len()).map(WorkloadId::from).collect();
    let harm = |id: &WorkloadId| {
        [Figure::Outcome, Figure::DowntimeSeconds, Figure::Restarts, Figure::RolloutSeconds]
            .map(|figure| (run.figures.get(Scope::Workload(*id), figure) * 1e3) as i64)
    };
    notable.sort_by_cached_key(|id| std::cmp::Reverse(harm(id)));
    let canvas = Canvas { sample, scenario, detail, end: window(sample, detail), notable };
    [availability::chart, traffic::chart, traffic::scaling, lanes::chart, resources::usage, resources::nodes]
        .into_iter()
        .filter_map(|chart: fn(&Canvas) -> Option<Chart>| chart(&canvas))
        .collect()
}

//! `report.html`: one file that works offline.

use std::io;

use itertools::Itertools;
use serde::Serialize;

use super::{
    brief::Brief,
    chart::{Chart, PLOT_SHARE},
    csv_files::object_of,
    text::printable,
};
use crate::model::{Detail, Event, Reason, Scenario};

const MOST_EVENTS: usize = 2_000;

#[derive(Serialize)]
pub struct Log {
    /// Time, type, reason, object and message.
    rows: Vec<[String; 5]>,
    all: usize,
}

impl Log {
    /// Of too many events, steps and warnings are kept first.
    pub fn new(scenario: &Scenario, detail: &Detail) -> Self {
        let is_notable =
            |at: &usize| detail.events[*at].reason.kind() == "Warning" || detail.events[*at].reason == Reason::Step;
        let all = 0..detail.events.len();
        let kept = all
            .clone()
            .filter(is_notable)
            .take(MOST_EVENTS * 3 / 4)
            .chain(all.filter(|at| !is_notable(at)))
            .take(MOST_EVENTS)
            .sorted();
        let row = |event: &Event| {
            let message = if event.count > 1 {
                format!("{} (×{})", event.message, event.count)
            } else {
                event.message.to_string()
            };
            [
                format!("{:.2}", event.time.as_seconds()),
                event.reason.kind().into(),
                <&str>::from(event.reason).into(),
                object_of(event, scenario, detail),
                message,
            ]
        };
        Self { rows: kept.map(|at| row(&detail.events[at])).collect(), all: detail.events.len() }
    }
}

#[derive(Serialize)]
struct Picture<'a> {
    title: &'a str,
    svg: &'a str,
    /// The end of its time axis, and the series that the cursor reads, as JSON.
    end: Option<f64>,
    readouts: String,
}

#[derive(Serialize)]
struct Page<'a> {
    brief: &'a Brief,
    pictures: Vec<Picture<'a>>,
    log: Option<Log>,
    plot: [f64; 2],
}

pub fn render(brief: &Brief, charts: &[Chart], svgs: &[String], log: Option<Log>) -> io::Result<String> {
    let pictures = charts
        .iter()
        .zip(svgs)
        .map(|(chart, svg)| Picture {
            title: &chart.title,
            svg,
            end: chart.end,
            readouts: serde_json::json!(chart.readouts()).to_string(),
        })
        .collect();
    let mut engine = minijinja::Environment::new();
    engine.add_template("page.html", include_str!("page/page.html")).map_err(io::Error::other)?;
    engine.add_global("style", include_str!("page/page.css"));
    engine.add_global("script", include_str!("page/page.js"));
    let page = engine
        .get_template("page.html")
        .and_then(|template| template.render(minijinja::value::Serde(Page { brief, pictures, log, plot: PLOT_SHARE })));
    Ok(page.map_err(io::Error::other)?.lines().map(printable).filter(|line| !line.trim().is_empty()).join("\n") + "\n")
}

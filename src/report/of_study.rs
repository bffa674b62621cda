//! The reports of `compare` and `sweep`, which come from the study's table alone.

mod comparison;
mod sweep;

use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::{
    Report,
    brief::{Brief, Item, Tone, provenance},
    chart,
    csv_files::figure_names,
    folder::File,
    sheet::Sheet,
    summary,
    text::{number, percent, quoted, shown, stored},
};
use crate::{
    model::{Figure, Scope, counted, some_of},
    study::{PointFigures, Purpose, Table},
};

pub const SHARD_FILE: &str = "shard.json";
pub fn of_study(table: &Table, is_shard: bool) -> Report<'_> {
    let header = &table.header;
    if is_shard {
        let verdict = format!("Shard {}: {}", table.shard, counted(table.rows.len() as f64, "run"));
        let mut json = summary::head(&header.version, &header.name, &header.digest, header.seeds, table.partial);
        json.insert("shard".into(), table.shard.to_string().into());
        let mut report = Report::new(
            Brief {
                verdict,
                items: vec![Item::line(Tone::Plain, "`rollsim merge FOLDER... --out DIR` joins the shards")],
                ..frame(table)
            },
            || json.into(),
        );
        report.files.push(File::new(SHARD_FILE, |path| std::fs::write(path, serde_json::to_vec(table)?)));
        report.files.push(runs_file(table));
        return report;
    }
    let points = table.figures();
    let mut brief = frame(table);
    let describe = if header.purpose == Purpose::Compare { comparison::describe } else { sweep::describe };
    let shown_figures = describe(table, &points, &mut brief);
    brief.items.extend(invalid_points(table));
    brief.add_notes(&header.notes);
    let mut report = with_tables(table, brief, &points, Map::new());
    report.charts = Some(Box::new(move || chart::of_study(table, &points, &shown_figures)));
    report
}

pub fn frame(table: &Table) -> Brief {
    let header = &table.header;
    let points =
        counted(header.points.len() as f64, if header.purpose == Purpose::Compare { "variant" } else { "point" });
    let partial = if table.partial {
        format!("; PARTIAL: {} finished", counted(table.rows.len() as f64, "run"))
    } else {
        String::new()
    };
    let subtitle = format!(
        "{}: {points}, {}{}{partial}",
        header.purpose,
        if header.purpose == Purpose::Tune { "up to " } else { "" },
        counted(header.seeds.count as f64, "seed") + " each"
    );
    Brief {
        title: header.name.clone(),
        subtitle,
        provenance: provenance(&header.version, &header.digest, header.seeds),
        ..Brief::default()
    }
}

pub fn invalid_points(table: &Table) -> Vec<Item> {
    let by_reason = table
        .invalid
        .iter()
        .map(|(point, reason)| (reason, *point))
        .into_group_map()
        .into_iter()
        .sorted_by_key(|(_, points)| points[0]);
    by_reason
        .take(5)
        .map(|(reason, points)| {
            Item::line(
                Tone::Doubtful,
                format!("invalid: {}: {reason}", some_of(points.iter().map(|point| table.label(*point)), 2)),
            )
        })
        .collect()
}

fn point_row(table: &Table, point: usize, figures: &PointFigures) -> Map<String, Value> {
    let labels = table.header.points[point].labels.iter().map(|label| label.as_str().into());
    let mut row: Map<_, _> = table.header.columns.iter().cloned().zip(labels).collect();
    row.extend(summary::by_figure(Scope::Total, |figure| stored(figure, figures.get(figure)[0])));
    if table.invalid.contains_key(&point) {
        row["outcome"] = "invalid".into();
    }
    row.insert("runs".into(), table.rows_of(point).len().into());
    row.insert("complete_share".into(), number(table.complete_share(point)));
    row.insert("expectations_met".into(), table.holds(point).into());
    row.insert("reason".into(), json!(table.invalid.get(&point)));
    for figure in &Figure::VARIANTS[1..] {
        row.extend(
            [(1, "p5"), (2, "p95")]
                .map(|(at, name)| (format!("{figure}_{name}"), stored(*figure, figures.get(*figure)[at]))),
        );
    }
    row
}

/// With its table of points, `runs.csv` and its JSON, which has the keys of `more` too.
pub fn with_tables<'a>(
    table: &'a Table,
    brief: Brief,
    figures: &Arc<[PointFigures]>,
    more: Map<String, Value>,
) -> Report<'a> {
    let (header, figures) = (&table.header, figures.clone());
    let columns = point_row(table, 0, &figures[0]).into_iter().map(|(name, _)| name);
    let rows = move || (0..figures.len()).map(move |point| point_row(table, point, &figures[point]));
    let mut json = summary::head(&header.version, &header.name, &header.digest, header.seeds, table.partial);
    json.insert("study".into(), header.purpose.to_string().into());
    json.insert("expectations".into(), header.goals.iter().flatten().map(|goal| goal.text.as_str()).unique().collect());
    json.insert(
        "conclusions".into(),
        std::iter::once(&brief.verdict)
            .chain(brief.items.iter().map(|item| &item.headline))
            .map(String::as_str)
            .collect(),
    );
    json.extend(more.into_iter().chain(summary::notes(&header.notes)));
    let listed = rows.clone();
    let mut report =
        Report::new(brief, move || json.into_iter().chain([("points".into(), listed().collect())]).collect());
    report.files.push(Sheet::file(&format!("{}.csv", header.purpose), columns, move |sheet| {
        rows().try_for_each(|row| sheet.cells(row.into_values())?.row(&[]))
    }));
    report.files.push(runs_file(table));
    report
}

fn runs_file(table: &Table) -> File<'_> {
    let header = &table.header;
    let columns = header.columns.iter().cloned().chain(["seed".into()]).chain(figure_names()).chain(["replay".into()]);
    Sheet::file("runs.csv", columns, move |sheet| {
        table.rows.chunk_by(|a, b| a.point == b.point).try_for_each(|rows| {
            let point = &header.points[rows[0].point];
            let command = header.replays[point.input].clone()
                + &point.settings.iter().map(|setting| format!(" --set {}", quoted(setting))).join("");
            rows.iter().try_for_each(|row| {
                sheet
                    .cells(point.labels.iter().map(String::as_str))?
                    .cells([row.seed])?
                    .figures(|figure| row.figure(figure))?;
                sheet.row(&[&format!("{command} --seed {} --runs 1", row.seed).as_str()])
            })
        })
    })
}

fn outcome_of(table: &Table, point: usize) -> String {
    let spread = table.spread(point, Figure::Outcome);
    match (spread.typical(Figure::Outcome), table.complete_share(point)) {
        _ if table.invalid.contains_key(&point) => "invalid".into(),
        (_, share) if share > 0.0 && share < 1.0 => format!("{} complete", percent(share)),
        (_, 0.0) if table.is_rolled_back(point) => "rolled back".into(),
        (code, _) => shown(Figure::Outcome, code),
    }
}

//! The reports of `compare` and `sweep`, which come from the study's table alone.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::{
    Report,
    brief::{Brief, Grid, Item, Tone, provenance},
    chart,
    csv_files::{Sheet, figure_names},
    folder::File,
    summary,
    text::{label, number, percent, quoted, shown, stored},
};
use crate::{
    model::{Figure, Scope, counted, some_of},
    study::{Purpose, Table},
};

pub const SHARD_FILE: &str = "shard.json";
const COMPARED: [Figure; 9] = [
    Figure::RolloutSeconds,
    Figure::FailedRequests,
    Figure::DowntimeSeconds,
    Figure::MinAvailable,
    Figure::P99Ms,
    Figure::MaxPods,
    Figure::PeakCpuRequests,
    Figure::PeakMemoryRequests,
    Figure::NewVersionRequests,
];
const SWEPT: [Figure; 10] = [
    Figure::RolloutSeconds,
    Figure::FailedRequests,
    Figure::P99Ms,
    Figure::MaxPendingSeconds,
    Figure::MinAvailable,
    Figure::DowntimeSeconds,
    Figure::Restarts,
    Figure::Cost,
    Figure::MaxPods,
    Figure::ThrottledRatio,
];

/// The medians of a point, then their p5 and p95.
pub struct PointFigures(Vec<[f64; 3]>);

impl PointFigures {
    fn new(table: &Table, point: usize) -> Self {
        let of = |figure: &Figure| {
            Some(table.spread(point, *figure))
                .map_or([f64::NAN; 3], |spread| [spread.typical(*figure), spread.quantile(0.05), spread.quantile(0.95)])
        };
        Self(Figure::VARIANTS.iter().map(of).collect())
    }

    pub fn get(&self, figure: Figure) -> [f64; 3] {
        self.0[figure as usize]
    }
}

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
    let points = figures_of(table);
    let mut brief = frame(table);
    let shown_figures = if header.purpose == Purpose::Compare {
        let figures = COMPARED
            .into_iter()
            .chain([Figure::Restarts, Figure::Cost])
            .filter(|figure| {
                *figure == Figure::RolloutSeconds
                    || points.iter().any(|point| point.get(*figure)[2] > 0.0)
                    || *figure == Figure::DowntimeSeconds
            })
            .collect_vec();
        describe_comparison(table, &figures, &mut brief);
        figures
    } else {
        let varies = |figure: &Figure| !points.iter().map(|point| point.get(*figure)[0].to_bits()).all_equal();
        let figures = Some(SWEPT.into_iter().filter(varies).take(5).collect_vec())
            .filter(|figures| !figures.is_empty())
            .unwrap_or(vec![Figure::RolloutSeconds]);
        describe_sweep(table, &points, &figures, &mut brief);
        figures
    };
    brief.items.extend(invalid_points(table));
    brief.add_notes(&header.notes);
    let mut report = with_tables(table, brief, &points, Map::new());
    report.charts = Some(Box::new(move || chart::of_study(table, &points, &shown_figures)));
    report
}

pub fn figures_of(table: &Table) -> Arc<[PointFigures]> {
    (0..table.header.points.len()).map(|point| PointFigures::new(table, point)).collect()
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
        (_, 0.0) if table.spread(point, Figure::Aborts).median() > 0.0 => "rolled back".into(),
        (code, _) => shown(Figure::Outcome, code),
    }
}

pub fn goals_in_words(table: &Table) -> String {
    table.header.goals.iter().flatten().map(|goal| &goal.text).unique().join(" and ")
}

fn describe_comparison(table: &Table, figures: &[Figure], brief: &mut Brief) {
    let all = 0..table.header.points.len();
    let ran = all.clone().filter(|point| !table.rows_of(*point).is_empty()).collect_vec();
    // The best, and those that only chance separates from it.
    let best = |figure: Figure, among: &[usize]| {
        let (sign, moments) = (
            if figure.higher_is_better() { -1.0 } else { 1.0 },
            among.iter().map(|point| (*point, table.spread(*point, figure).moments())),
        );
        let measured = moments
            .filter(|(point, _)| !table.spread(*point, figure).median().is_nan())
            .sorted_by(|a, b| (sign * a.1.mean).total_cmp(&(sign * b.1.mean)))
            .collect_vec();
        measured.iter().filter(|(_, own)| !own.differs_in(figure, measured[0].1)).map(|(point, _)| *point).collect_vec()
    };
    let row =
        |name: String, cell: &dyn Fn(usize) -> String| std::iter::once(name).chain(all.clone().map(cell)).collect_vec();
    let mut rows = vec![row("outcome".into(), &|point| outcome_of(table, point))];
    for &figure in figures {
        let leaders = Some(best(figure, &ran))
            .filter(|leaders| figure.is_judged() && leaders.len() < ran.len())
            .unwrap_or_default();
        let text = |point: usize| {
            if ran.contains(&point) {
                table.spread(point, figure).describe(|value| shown(figure, value))
            } else {
                "-".into()
            }
        };
        rows.push(row(label(figure), &|point| text(point) + if leaders.contains(&point) { " *" } else { "" }));
        let tied = Some(best(figure, &ran)).filter(|tied| {
            figure.is_judged()
                && !tied.iter().map(|point| shown(figure, table.spread(*point, figure).median())).all_equal()
        });
        brief.items.extend(tied.map(|tied| {
            Item::line(
                Tone::Plain,
                format!(
                    "{}: the difference between {} is within chance",
                    label(figure),
                    tied.iter().map(|point| table.label(*point)).join(" and ")
                ),
            )
        }));
    }
    if !table.header.goals_are_assumed {
        rows.push(row("expectations".into(), &|point| if table.holds(point) { "met".into() } else { "missed".into() }));
        let missed = |point: &usize| {
            table
                .verdicts(*point)
                .into_iter()
                .filter(|verdict| !verdict.held)
                .map(|verdict| {
                    format!("{}: expected {}: {}", table.label(*point), verdict.expectation, verdict.observed)
                })
                .collect_vec()
        };
        brief.items.extend(ran.iter().flat_map(missed).map(|text| Item::line(Tone::Bad, text)));
    }
    let caption = "Medians, with p5 to p95. * is the best, or within chance of it.".into();
    brief.table = Some(Grid { header: row(String::new(), &|point| table.label(point)), rows, caption });

    let meeting = ran.iter().copied().filter(|point| table.holds(*point)).collect_vec();
    let eligible = if meeting.is_empty() || table.header.goals_are_assumed { ran.clone() } else { meeting.clone() };
    let leaders = [Figure::FailedRequests, Figure::DowntimeSeconds, Figure::RolloutSeconds]
        .into_iter()
        .fold(eligible, |among, figure| Some(best(figure, &among)).filter(|left| !left.is_empty()).unwrap_or(among));
    let ranking = format!(
        "By failed requests, then downtime, then time, the best: {}",
        leaders.iter().map(|point| table.label(*point)).join(" or ")
    );
    (brief.tone, brief.verdict) = match meeting.is_empty() {
        true if table.header.goals_are_assumed => (Tone::Doubtful, format!("None always completes. {ranking}")),
        true => (Tone::Bad, format!("None meets the expectations. {ranking}")),
        false => (Tone::Good, ranking),
    };
}

/// Where along one axis the expectations hold.
fn boundary(name: &str, values: &[(&str, bool)]) -> String {
    let amount = |value: &str| {
        if name == "nodes" || name.ends_with("replicas") {
            format!("{value} {}", name.rsplit([':', '.']).next().unwrap_or(name))
        } else {
            format!("{name}={value}")
        }
    };
    let size = |value: &str| {
        let number = value.trim_end_matches(['%', 'x']).split('/').next().unwrap_or_default();
        number
            .parse()
            .map(crate::model::Quantity::as_f64)
            .or_else(|_| number.parse().map(crate::model::Time::as_seconds))
            .ok()
            .map(|size| (value.ends_with('%'), size))
    };
    let sizes = values
        .iter()
        .map(|(value, _)| size(value))
        .collect::<Option<Vec<_>>>()
        .filter(|sizes| sizes.iter().map(|(is_share, _)| is_share).all_equal());
    let ordered = sizes.map(|sizes| {
        values.iter().zip(sizes).sorted_by(|a, b| a.1.1.total_cmp(&b.1.1)).map(|(value, _)| *value).collect_vec()
    });
    let stretches = ordered.as_ref().map(|ordered| {
        ordered.chunk_by(|a, b| a.1 == b.1).map(|run| (run[0].1, run[0].0, run[run.len() - 1].0)).collect_vec()
    });
    match stretches.as_deref() {
        _ if values.iter().all(|(_, holds)| *holds) => format!("holds for every value of {name}"),
        _ if values.iter().all(|(_, holds)| !holds) => format!("holds for no value of {name}"),
        Some([(false, ..), (true, least, _)]) => format!("needs at least {}", amount(least)),
        Some([(true, _, most), (false, ..)]) => format!("holds up to {}", amount(most)),
        Some([(false, ..), (true, least, most), (false, ..)]) if least != most => {
            format!("holds from {} to {most}", amount(least))
        }
        _ => format!(
            "holds only for {name}={}",
            some_of(values.iter().filter(|(_, holds)| *holds).map(|(value, _)| value), 12)
        ),
    }
}

fn describe_sweep(table: &Table, points: &[PointFigures], figures: &[Figure], brief: &mut Brief) {
    let header = &table.header;
    let holding = (0..points.len()).map(|point| table.holds(point)).collect_vec();
    let along_first = (0..points.len())
        .filter(|_| !header.columns.is_empty())
        .into_group_map_by(|point| &header.points[*point].labels[1..])
        .into_iter()
        .sorted_by_key(|(_, line)| line[0]);
    let describe = |(others, line): (&[String], Vec<usize>)| {
        let (values, given) = (
            line.iter().map(|point| (header.points[*point].labels[0].as_str(), holding[*point])).collect_vec(),
            header.columns[1..].iter().zip(others),
        );
        let prefix = if others.is_empty() {
            String::new()
        } else {
            format!("with {}: ", given.map(|(name, value)| format!("{name}={value}")).join(", "))
        };
        Item::line(Tone::of(values.iter().any(|(_, holds)| *holds)), prefix + &boundary(&header.columns[0], &values))
    };
    let (lines, count) = (along_first.map(describe).collect_vec(), holding.iter().filter(|holds| **holds).count());
    brief.tone = Tone::of(count > 0);
    match &lines[..] {
        [only] => brief.verdict = format!("{}: {}", goals_in_words(table), only.headline),
        _ => {
            (brief.verdict, brief.items) = (
                format!("{}: holds at {count} of {}", goals_in_words(table), counted(points.len() as f64, "point")),
                lines,
            )
        }
    }
    let row = |(point, own): (usize, &PointFigures)| {
        let cells = figures.iter().map(|figure| {
            if table.rows_of(point).is_empty() { "-".into() } else { shown(*figure, own.get(*figure)[0]) }
        });
        header.points[point]
            .labels
            .iter()
            .cloned()
            .chain([Tone::of(holding[point]).sign().into(), outcome_of(table, point)])
            .chain(cells)
            .collect()
    };
    let names = header
        .columns
        .iter()
        .cloned()
        .chain(["holds".into(), "outcome".into()])
        .chain(figures.iter().map(|figure| label(*figure)));
    brief.table = Some(Grid {
        header: names.collect(),
        rows: points.iter().enumerate().map(row).collect(),
        caption: "Medians; sweep.csv has every figure, with p5 and p95.".into(),
    });
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_boundary_is_put_in_words() {
        assert_eq!(super::boundary("nodes", &[("6", true), ("4", false), ("5", true)]), "needs at least 5 nodes");
        assert_eq!(
            super::boundary("rate", &[("50/s", true), ("100/s", true), ("200/s", false)]),
            "holds up to rate=100/s"
        );
        assert_eq!(super::boundary("maxSurge", &[("1", false), ("50%", true)]), "holds only for maxSurge=50%");
    }
}

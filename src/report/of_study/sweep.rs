//! A sweep's table, and where its expectations start to hold.

use itertools::Itertools;

use super::{PointFigures, outcome_of};
use crate::{
    model::{Figure, Quantity, Time, counted, some_of},
    report::{
        brief::{Brief, Grid, Item, Tone},
        text::{label, shown},
    },
    study::Table,
};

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
            .map(Quantity::as_f64)
            .or_else(|_| number.parse().map(Time::as_seconds))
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

/// Returns the figures that it shows.
pub(super) fn describe(table: &Table, points: &[PointFigures], brief: &mut Brief) -> Vec<Figure> {
    let varies = |figure: &Figure| !points.iter().map(|point| point.get(*figure)[0].to_bits()).all_equal();
    let mut figures = SWEPT.into_iter().filter(varies).take(5).collect_vec();
    figures.extend(figures.is_empty().then_some(Figure::RolloutSeconds));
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
        [only] => brief.verdict = format!("{}: {}", table.goals_in_words(), only.headline),
        _ => {
            (brief.verdict, brief.items) = (
                format!("{}: holds at {count} of {}", table.goals_in_words(), counted(points.len() as f64, "point")),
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
    figures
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

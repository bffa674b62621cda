//! Variants side by side, and which is best.

use itertools::Itertools;

use super::{PointFigures, outcome_of};
use crate::{
    model::{Figure, listed},
    report::{
        brief::{Brief, Grid, Item, Tone},
        text::{label, shown},
    },
    study::Table,
};

const COMPARED: [Figure; 11] = [
    Figure::RolloutSeconds,
    Figure::FailedRequests,
    Figure::DowntimeSeconds,
    Figure::MinAvailable,
    Figure::P99Ms,
    Figure::MaxPods,
    Figure::PeakCpuRequests,
    Figure::PeakMemoryRequests,
    Figure::NewVersionRequests,
    Figure::Restarts,
    Figure::Cost,
];

/// Returns the figures that it shows.
pub(super) fn describe(table: &Table, points: &[PointFigures], brief: &mut Brief) -> Vec<Figure> {
    let is_telling = |figure: &Figure| {
        matches!(figure, Figure::RolloutSeconds | Figure::DowntimeSeconds)
            || points.iter().any(|point| point.get(*figure)[2] > 0.0)
    };
    let figures = COMPARED.into_iter().filter(is_telling).collect_vec();
    let all = 0..table.header.points.len();
    let ran = all.clone().filter(|point| !table.rows_of(*point).is_empty()).collect_vec();
    let names = |points: &[usize], joint| listed(&points.iter().map(|point| table.label(*point)).collect_vec(), joint);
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
    for &figure in &figures {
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
                format!("{}: the difference between {} is within chance", label(figure), names(&tied, "and")),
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
    // One that stalls harms nobody by doing nothing, so it does not lead. One that rolls a bad release back does.
    let has_ended = |point: &usize| table.complete_share(*point) > 0.0 || table.is_rolled_back(*point);
    let ended = ran.iter().copied().filter(has_ended).collect_vec();
    let eligible = match (meeting.is_empty() || table.header.goals_are_assumed, ended.is_empty()) {
        (false, _) => meeting.clone(),
        (true, false) => ended,
        (true, true) => ran.clone(),
    };
    let leaders = [Figure::FailedRequests, Figure::DowntimeSeconds, Figure::RolloutSeconds]
        .into_iter()
        .fold(eligible, |among, figure| Some(best(figure, &among)).filter(|left| !left.is_empty()).unwrap_or(among));
    let ranking = format!("By failed requests, then downtime, then time, the best: {}", names(&leaders, "or"));
    (brief.tone, brief.verdict) = match meeting.is_empty() {
        true if table.header.goals_are_assumed => (Tone::Doubtful, format!("None always completes. {ranking}")),
        true => (Tone::Bad, format!("None meets the expectations. {ranking}")),
        false => (Tone::Good, ranking),
    };
    figures
}

//! The report of `rollsim tune`.

use serde_json::json;

use super::{
    Report,
    brief::{Grid, Item, Tone},
    chart,
    folder::File,
    of_study::{frame, with_tables},
    text::{label, number, shown},
};
use crate::{
    model::{Figure, counted, rounded},
    study::Tuning,
};

pub fn of_tuning(tuning: &Tuning) -> Report<'_> {
    let (table, objective) = (&tuning.table, &tuning.objective.text);
    let (mut brief, points, goals) = (frame(table), table.figures(), table.goals_in_words());
    brief.tone = Tone::of(tuning.winner.is_some());
    let (today, meets_today) = tuning.scores[0];
    brief.facts.push((
        "goal",
        String::new(),
        format!("the {} {objective} with {goals}", if tuning.objective.maximize { "highest" } else { "lowest" }),
    ));
    brief.facts.push((
        "as it is",
        String::new(),
        format!(
            "{objective} is {}, and the expectations are {}",
            rounded(today),
            if meets_today { "met" } else { "missed" }
        ),
    ));
    match &tuning.winner {
        Some(winner) => {
            brief.verdict = if winner.point == 0 {
                "Nothing that was tried beats the settings as they are".into()
            } else {
                format!("Best: {}", table.label(winner.point))
            };
            let (chosen, confirmed) = (rounded(tuning.scores[winner.point].0), rounded(winner.confirmed_score));
            brief.facts.push((
                "tuned",
                String::new(),
                format!(
                    "{objective} is {chosen}; confirmed at {confirmed} on {}",
                    counted(winner.fresh_seeds.count as f64, "fresh seed")
                ),
            ));
            let template_settings =
                ["preStop", "grace"].iter().any(|name| table.header.columns.iter().any(|column| column == name));
            brief.items.extend((template_settings && winner.point > 0).then(|| {
                Item::line(
                    Tone::Plain,
                    "preStop and grace act on pods that have them, so from the rollout after the one that ships them",
                )
            }));
        }
        None if table.partial => brief.verdict = "Interrupted before a winner was confirmed".into(),
        None => {
            brief.verdict = "Nothing that was tried meets the goal".into();
            let misses = |point: &usize| table.verdicts(*point).iter().filter(|verdict| !verdict.held).count();
            let nearest = (0..points.len())
                .filter(|point| !table.rows_of(*point).is_empty())
                .min_by_key(|point| (misses(point), usize::MAX - table.rows_of(*point).len()));
            let missed = nearest.into_iter().flat_map(|point| {
                table.verdicts(point).into_iter().filter(|verdict| !verdict.held).map(move |verdict| (point, verdict))
            });
            brief.items.extend(missed.map(|(point, verdict)| {
                Item::line(
                    Tone::Bad,
                    format!("nearest, {}: expected {}: {}", table.label(point), verdict.expectation, verdict.observed),
                )
            }));
            brief.items.push(Item::line(Tone::Plain, "`rollsim run` names the cause; --vary searches other settings"));
        }
    }
    let others = [tuning.counterweight, Figure::MinAvailable, Figure::FailedRequests];
    let row = |point: &usize| {
        [table.label(*point), rounded(tuning.scores[*point].0)]
            .into_iter()
            .chain(others.map(|figure| shown(figure, points[*point].get(figure)[0])))
            .collect()
    };
    let (header, caption) = (
        ["settings".into(), objective.clone()].into_iter().chain(others.map(label)).collect(),
        "The trade-off front: each row gives up some of the first figure for the second.".into(),
    );
    brief.table =
        (!tuning.front.is_empty()).then(|| Grid { header, rows: tuning.front.iter().map(row).collect(), caption });
    brief.add_notes(&table.header.notes);

    let settings = |point: usize| &table.header.points[point].settings;
    let winner = tuning.winner.as_ref().map(|winner| {
        json!({
            "settings": settings(winner.point),
            "objective": number(winner.confirmed_score),
            "confirmed_from_seed": winner.fresh_seeds.first,
        })
    });
    let front = tuning.front.iter().map(|point| json!(settings(*point))).collect();
    let more = [("objective", json!(objective)), ("winner", json!(winner)), ("front", front)];
    let mut report =
        with_tables(table, brief, &points, more.into_iter().map(|(key, value)| (key.into(), value)).collect());
    if let Some(winner) = tuning.winner.as_ref().filter(|winner| !winner.manifests.is_empty()) {
        report.files.insert(
            0,
            File::text(
                "tuned.yaml",
                format!("# The objects that the best settings change, whole.\n{}", winner.manifests),
            ),
        );
    }
    report.charts = Some(Box::new(move || vec![chart::of_tuning(tuning, &points)]));
    report
}

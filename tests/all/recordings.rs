//! Predictions against recordings of a real cluster. The table of `docs/accuracy.md` comes from here.

use std::{fs, path::Path};

use itertools::Itertools;
use serde_json::Value;

use crate::support::{Sandbox, entries, repository};

/// How far the simulated median may lie outside the recorded runs: this much, or this share if that is more.
const SLACK: [(&str, f64, f64); 14] = [
    ("rollout_seconds", 1.5, 0.10),
    ("min_available", 0.0, 0.03),
    ("max_pods", 1.0, 0.08),
    ("failed_requests", 3.0, 0.35),
    ("restarts", 1.0, 0.15),
    ("p99_ms", 25.0, 0.40),
    ("downtime_seconds", 1.5, 0.10),
    ("min_ready", 0.0, 0.03),
    ("max_current", 0.0, 0.03),
    ("oom_kills", 0.0, 0.20),
    ("sigkills", 0.0, 0.20),
    ("requests", 10.0, 0.10),
    ("throttled_ratio", 0.08, 0.0),
    ("p50_ms", 5.0, 0.25),
];
const SHOWN: usize = 6;
const TABLE_START: &str = "| case |";

fn range(recorded: &[&Value], figure: &str) -> Option<(f64, f64)> {
    recorded.iter().filter_map(|run| run[figure].as_f64()).minmax().into_option()
}

fn disagreements(recorded: &[&Value], simulated: &Value, spread: &Value) -> Vec<String> {
    let outside = |&(figure, absolute, relative): &(&str, f64, f64)| {
        let (low, high) = range(recorded, figure)?;
        let is_race = matches!(figure, "min_available" | "min_ready" | "max_current")
            && spread[figure]["p5"] != spread[figure]["p95"];
        let is_verdict = matches!(figure, "restarts" | "failed_requests") && high == 0.0;
        let slack = if is_verdict { 0.0 } else { absolute.max(relative * high).max(is_race.into()) };
        let agrees = simulated[figure].as_f64().map_or(recorded.iter().any(|run| run[figure].is_null()), |value| {
            (low - slack..=high + slack).contains(&value)
        });
        (!agrees).then(|| format!("{figure} is {}, and was recorded as {low} to {high}", simulated[figure]))
    };
    let outcome = recorded
        .iter()
        .all(|run| run["outcome"] != simulated["outcome"])
        .then(|| format!("the outcome is {}", simulated["outcome"]));
    SLACK.iter().filter_map(outside).chain(outcome).collect()
}

fn cell(recorded: &[&Value], simulated: &Value, figure: &str) -> String {
    let short = |value: f64| if figure == "rollout_seconds" { format!("{value:.1}") } else { format!("{value:.0}") };
    let predicted = simulated[figure].as_f64().map_or("-".into(), short);
    range(recorded, figure).map_or(String::new(), |(low, high)| {
        format!("{predicted} ({})", [low, high].map(short).iter().dedup().join("–"))
    })
}

/// The case's disagreements, its row, and the relative error of its rollout time.
fn check(case: &Path) -> (Vec<String>, String, Option<f64>) {
    let runs: Vec<Value> =
        fs::read_to_string(case.join("recorded.jsonl")).unwrap().lines().map(|line| line.parse().unwrap()).collect();
    let (recorded, name) = (runs.iter().collect_vec(), case.file_name().unwrap().to_string_lossy());
    let simulated =
        Sandbox::new().summary(&format!("run '{}' --runs 60 --no-findings", case.join("scenario.yaml").display()));
    let mut problems = disagreements(&recorded, &simulated, &simulated["spread"]);
    for workload in runs[0]["workloads"].as_object().into_iter().flat_map(|workloads| workloads.keys()) {
        let own = runs.iter().map(|run| &run["workloads"][workload]).collect_vec();
        problems.extend(
            disagreements(&own, &simulated["workloads"][workload], &simulated["spread"])
                .iter()
                .map(|problem| format!("{workload}: {problem}")),
        );
    }
    let cells = SLACK[..SHOWN].iter().map(|(figure, ..)| cell(&recorded, &simulated, figure)).join(" | ");
    let times = runs.iter().filter_map(|run| run["rollout_seconds"].as_f64()).filter(|time| *time > 5.0).collect_vec();
    let error = simulated["rollout_seconds"]
        .as_f64()
        .filter(|_| !times.is_empty())
        .map(|time| (time * times.len() as f64 / times.iter().sum::<f64>() - 1.0).abs());
    let row = format!("| {name} | {} | {cells} |", simulated["outcome"].as_str().unwrap());
    (problems.iter().map(|problem| format!("{name}: {problem}")).collect(), row, error)
}

#[test]
fn every_recorded_case_agrees_and_the_manual_says_so() {
    let cases = ["node", "control-plane"].iter().flat_map(|lab| entries(&repository("tests/recordings").join(lab)));
    let (problems, rows, errors): (Vec<_>, Vec<_>, Vec<_>) = cases.map(|case| check(&case)).multiunzip();
    assert_eq!(problems.concat(), [""; 0]);

    let errors = errors.into_iter().flatten().sorted_by(f64::total_cmp).collect_vec();
    let (median, worst) = (
        f64::midpoint(errors[(errors.len() - 1) / 2], errors[errors.len() / 2]) * 100.0,
        errors[errors.len() - 1] * 100.0,
    );
    let header = format!(
        "{TABLE_START} outcome | {} |\n|{}",
        SLACK[..SHOWN].iter().map(|(figure, ..)| figure).join(" | "),
        " --- |".repeat(SHOWN + 2)
    );
    let total = format!(
        "All {} cases agree. Over those that take more than 5 s, the rollout time is off by {median:.1}% (median) \
            and {worst:.1}% (worst).",
        rows.len()
    );
    let (path, table) = (repository("docs/accuracy.md"), format!("{header}\n{}\n\n{total}\n", rows.join("\n")));
    let page = fs::read_to_string(&path).unwrap();
    let (prose, written) = page.split_at(page.find(TABLE_START).unwrap());
    if std::env::var_os("UPDATE_ACCURACY").is_some() {
        return fs::write(path, prose.to_owned() + &table).unwrap();
    }
    assert!(written == table, "docs/accuracy.md is out of date: run UPDATE_ACCURACY=1 cargo test recordings");
}

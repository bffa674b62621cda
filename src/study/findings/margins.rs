//! How wrong each assumption may be before the verdict changes.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{symptoms, trials::Trials};
use crate::{
    input::Setting,
    model::{Scenario, Time, counted},
};

const SEEDS: usize = 4;
const LONGEST_STARTUP: f64 = 640.0;
const LONGEST_LAG: f64 = 80.0;

#[derive(serde::Serialize)]
pub struct Margin {
    /// The setting that stands for the unknown.
    pub setting: &'static str,
    pub assumed: f64,
    /// The last value found at which the verdict stands.
    pub holds_to: f64,
    /// The finding that appears beyond it. Without one, the search ended first.
    pub then: Option<&'static str>,
    pub text: String,
}

struct Unknown {
    setting: &'static str,
    assumed: f64,
    /// Where the search ends.
    extreme: f64,
    /// The workloads that it is set for; none for a setting of the scenario.
    owners: Vec<String>,
}

/// The tightest comes first. `fixes` are taken as made.
pub fn margins(trials: &Trials, fixes: &[Setting], seeds: &[u64]) -> Vec<Margin> {
    let (unknowns, seeds) = (unknowns(trials), &seeds[..seeds.len().min(SEEDS).min(trials.seeds)]);
    let Some(before) = (!unknowns.is_empty()).then(|| trials.run(fixes, seeds)).flatten() else { return Vec::new() };
    let known: FxHashSet<_> = symptoms(&before.scenario, &before.runs).into_iter().collect();
    let search = |unknown: Unknown| {
        let new_symptom = |value: f64| {
            let names = if unknown.owners.is_empty() {
                vec![unknown.setting.to_owned()]
            } else {
                unknown.owners.iter().map(|owner| format!("{owner}:{}", unknown.setting)).collect()
            };
            let changed = names.iter().filter_map(|name| Setting::new(name, &value.to_string()).ok());
            let trial = trials.run(&fixes.iter().cloned().chain(changed).collect_vec(), seeds)?;
            Some(symptoms(&trial.scenario, &trial.runs).into_iter().find(|symptom| !known.contains(symptom)))
        };
        let (holds_to, failure) = bisect(unknown.assumed, unknown.extreme, new_symptom)?;
        let beyond = failure.as_ref().map(|(id, owner)| format!("; past that: {id} ({owner})")).unwrap_or_default();
        let (time, at_least) = (Time::from_seconds(holds_to), if failure.is_none() { " at least" } else { "" });
        let text = match unknown.setting {
            "nodes" => format!(
                "holds with as few as {}{}",
                counted(holds_to, "node"),
                beyond.replace("past that", "with fewer")
            ),
            "startup" if holds_to == 0.0 => format!("holds only if programs listen the moment that they start{beyond}"),
            "startup" => format!("holds while start-up takes up to {time}{at_least}{beyond}"),
            _ => format!("holds while routing lags by up to {time}{at_least}{beyond}"),
        };
        Some(Margin {
            setting: unknown.setting,
            assumed: unknown.assumed,
            holds_to,
            then: failure.map(|(id, _)| id),
            text,
        })
    };
    let room = |margin: &Margin| {
        if margin.then.is_none() {
            f64::MAX
        } else {
            (margin.holds_to.max(margin.assumed) + 0.1) / (margin.holds_to.min(margin.assumed) + 0.1)
        }
    };
    unknowns.into_iter().filter_map(search).sorted_by(|a, b| room(a).total_cmp(&room(b))).collect()
}

fn unknowns(trials: &Trials) -> Vec<Unknown> {
    let (project, scenario): (_, &Scenario) = (trials.project, trials.project.scenario());
    let is_assumed = |image: &str| {
        project
            .assumed
            .apps
            .iter()
            .filter_map(|app| app["image"].as_str())
            .any(|pattern| image.starts_with(pattern.trim_end_matches(":latest")))
    };
    let mains = scenario.workloads.iter().filter(|workload| workload.changed_by_steps).map(|workload| {
        let template = scenario.template_of(workload.latest);
        (workload.title.clone(), template.main_container())
    });
    // Pods that are assumed to start at once would hide the margin of all the others.
    let startups = mains
        .filter(|(_, main)| is_assumed(&main.image))
        .map(|(title, main)| (title, scenario.programs[main.program].startup.high_time().as_seconds()));
    let (instant, slow): (Vec<_>, Vec<_>) = startups.partition(|(_, seconds)| *seconds == 0.0);
    let startup = |group: Vec<(String, f64)>| {
        let assumed = group.iter().map(|(_, seconds)| *seconds).reduce(f64::min)?;
        Some(Unknown {
            setting: "startup",
            assumed,
            extreme: LONGEST_STARTUP,
            owners: group.into_iter().map(|(title, _)| title).collect(),
        })
    };
    let paced = scenario
        .routes
        .iter()
        .filter(|route| route.remove_delay.is_none() && !scenario.steps.is_empty())
        .map(|route| route.removal_lag().as_seconds());
    let lag = paced.reduce(f64::max).map(|assumed| Unknown {
        setting: "endpointsDelay",
        assumed,
        extreme: LONGEST_LAG,
        owners: Vec::new(),
    });
    let pool = project.assumed.nodes.first().and_then(|pool| pool["count"].as_f64());
    let nodes = pool.map(|assumed| Unknown { setting: "nodes", assumed, extreme: 1.0, owners: Vec::new() });
    [startup(slow), startup(instant), lag, nodes]
        .into_iter()
        .flatten()
        .filter(|unknown| !project.is_set(unknown.setting))
        .collect()
}

/// Moves from `start` towards `extreme` by factors of two until something fails, then halves the gap, in whole numbers.
/// `probe` gives `None` when it can try no more.
fn bisect<T>(start: f64, extreme: f64, mut probe: impl FnMut(f64) -> Option<Option<T>>) -> Option<(f64, Option<T>)> {
    let (mut good, mut bad) = (start, None);
    loop {
        let next = match &bad {
            None if extreme > start => (good * 2.0).ceil().clamp(1.0, extreme),
            None => (good / 2.0).floor().max(extreme),
            Some((limit, _)) => f64::midpoint(good, *limit).round(),
        };
        let is_close =
            bad.as_ref().is_some_and(|(limit, _): &(f64, T)| next == *limit || (limit - good).abs() <= 0.04 * good);
        if next == good || is_close {
            return Some((good, bad.map(|(_, failure)| failure)));
        }
        match probe(next) {
            Some(None) => good = next,
            Some(Some(failure)) => bad = Some((next, failure)),
            None => return (good != start || bad.is_some()).then(|| (good, bad.map(|(_, failure)| failure))),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn bisection_finds_the_edge_in_either_direction() {
        assert_eq!(super::bisect(5.0, 640.0, |value| Some((value > 23.5).then_some(()))), Some((23.0, Some(()))));
        assert_eq!(super::bisect(12.0, 1.0, |value| Some((value < 4.0).then_some(()))), Some((4.0, Some(()))));
        assert_eq!(super::bisect(1.5, 80.0, |_| Some(None::<()>)), Some((80.0, None)));
    }
}

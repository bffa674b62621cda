//! Findings: the harm that the runs showed, its cause, and a fix that was tried.
//!
//! The simulator blames each lost request, wait and kill on a template and a cause. Each of the [`rules`] reads that
//! [`evidence`] for one workload, says how harmful it is, and proposes settings, which [`fixes`] tries.

mod case;
mod evidence;
mod fixes;
mod margins;
mod rules;
mod services;
mod trials;

use itertools::Itertools;
use serde::Serialize;

pub use self::rules::obstacle;
use self::{
    case::Case,
    evidence::{Owner, Seen},
    margins::{Margin, margins},
    rules::Rule,
    trials::Trials,
};
use super::{Runner, Sample};
use crate::{
    input::{InputError, Project},
    model::{Figure, Run, Scenario, rounded},
};

/// Something that harmed the runs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The same in every release, such as `lost-at-termination`.
    pub id: &'static str,
    /// `error`, or `warning` for what fails no request and stalls nothing.
    pub severity: &'static str,
    /// What goes wrong.
    pub title: &'static str,
    /// The workload, pod or Service.
    pub object: String,
    /// In numbers.
    pub harm: String,
    /// How it comes about.
    pub cause: String,
    /// `file:line`.
    pub place: String,
    /// How many runs showed it.
    pub runs: usize,
    /// One of those runs.
    pub seed: u64,
    /// The smallest change that was tried and helped.
    pub fix: Option<Fix>,
    /// What to do if there is no fix, or why there is none.
    pub advice: Option<String>,
}

/// A change that was tried on the same seeds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fix {
    /// The change in words.
    pub change: String,
    /// The change as `--set` takes it.
    pub settings: Vec<String>,
    /// False if it is a change of the cluster, the client or the program.
    pub in_manifests: bool,
    /// The harm without it, as a mean over the seeds.
    pub before: f64,
    /// The harm with it.
    pub after: f64,
    /// The unit of `before` and `after`.
    pub unit: &'static str,
    /// How many seeds it was tried on.
    pub runs: usize,
    /// What it makes worse.
    pub costs: Vec<String>,
    /// Whether the rollout that ships it gains already, if that was tried.
    pub helps_this_rollout: Option<bool>,
}

#[derive(Default)]
pub struct Diagnosis {
    /// The worst first.
    pub findings: Vec<Finding>,
    /// The manifests with every fix that worked.
    pub manifests: String,
    /// With the fixes made.
    pub margins: Vec<Margin>,
}

/// A rule that applies to an owner.
struct Match {
    rule: &'static Rule,
    owner: Owner,
    /// For each run.
    harms: Vec<f64>,
    /// Stalls, then lost requests and downtime, then the rest; and within those by size.
    rank: (u8, u64),
    /// The failed requests that it is the root of, as a mean.
    failures: f64,
}

fn matches(scenario: &Scenario, runs: &[Run]) -> Vec<Match> {
    let (mut found, evidence) = (Vec::new(), evidence::by_owner(scenario, runs));
    for (owner, by_run) in &evidence {
        let mut explained = Vec::new();
        for rule in rules::all() {
            let seen = || {
                runs.iter().zip(by_run).map(|(run, evidence)| Seen {
                    scenario,
                    run,
                    owner: *owner,
                    evidence,
                    explained: &explained,
                    is_trial: false,
                })
            };
            let harms = seen().map(|seen| (rule.harm)(&seen, rule)).collect_vec();
            let harmed = || seen().zip(&harms).filter(|(_, harm)| **harm > 0.0).map(|(seen, _)| seen);
            if harmed().next().is_none() {
                continue;
            }
            let failures = harmed().map(|seen| seen.failures(rule.causes) + seen.failures(rule.explains)).sum::<f64>()
                / runs.len() as f64;
            let stalls = rule.stalls && harmed().any(|seen| seen.is_stuck());
            let is_grave = failures > 0.0
                || rule.is_grave
                || !rule.explains.is_empty() && harmed().any(|seen| seen.figure(Figure::DowntimeSeconds) > 0.0);
            let rank = if stalls { (2, 0) } else { (u8::from(is_grave), (failures * 1e3) as u64) };
            explained.extend(rule.causes.iter().chain(rule.explains));
            found.push(Match { rule, owner: *owner, harms, rank, failures });
        }
    }
    found.sort_by_key(|found| std::cmp::Reverse(found.rank));
    found
}

/// The id and the owner's name of each finding that these runs have beyond doubt.
fn symptoms(scenario: &Scenario, runs: &[Run]) -> Vec<(&'static str, String)> {
    matches(scenario, runs)
        .into_iter()
        .filter(|found| !found.rule.needs_proof)
        .map(|found| (found.rule.id, found.owner.title(scenario)))
        .collect()
}

pub fn diagnose(project: &Project, sample: &Sample, runner: Runner) -> Result<Diagnosis, InputError> {
    let (scenario, trials) = (&*sample.scenario, Trials::new(project, sample, runner));
    let (mut accepted, mut findings) = (Vec::new(), Vec::new());
    findings.extend(services::without_pods(project, sample, &trials, &mut accepted));
    let mut groups = indexmap::IndexMap::<_, Vec<_>>::new();
    matches(scenario, &sample.runs).into_iter().for_each(|found| groups.entry(found.rule.id).or_default().push(found));
    for group in groups.into_values() {
        let worst_run = |found: &Match| {
            &sample.runs[found
                .harms
                .iter()
                .rev()
                .position_max_by(|a, b| a.total_cmp(b))
                .map_or(0, |at| found.harms.len() - 1 - at)]
        };
        let cases = group
            .iter()
            .map(|found| Case::new(project, scenario, worst_run(found), found.owner, found.rule.causes))
            .collect_vec();
        let accounts = cases.iter().map(group[0].rule.explain).collect_vec();
        let results = fixes::search(&trials, sample, &group, &accounts, &mut accepted);
        for (((found, case), account), result) in group.iter().zip(&cases).zip(accounts).zip(results) {
            let (fix, advice) = match result {
                Ok(fix) => (Some(fix), None),
                Err(_) if found.rule.needs_proof => continue,
                Err(why) => (None, Some([why, account.advice].into_iter().filter(|part| !part.is_empty()).join("; "))),
            };
            let finding = Finding {
                id: found.rule.id,
                severity: if found.rank.0 > 0 { "error" } else { "warning" },
                title: found.rule.title,
                object: found.owner.title(scenario),
                harm: describe_harm(found),
                cause: account.cause,
                place: project.locate(account.place.0, &account.place.1),
                runs: found.harms.iter().filter(|harm| **harm > 0.0).count(),
                seed: case.run.seed,
                fix,
                advice,
            };
            findings.push((found.rank, finding));
        }
    }
    findings.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
    let margins = margins(&trials, &accepted, &sample.runs.iter().map(|run| run.seed).collect_vec());
    Ok(Diagnosis {
        findings: findings.into_iter().map(|(_, finding)| finding).collect(),
        manifests: project.export(&accepted)?,
        margins,
    })
}

fn describe_harm(found: &Match) -> String {
    let harmed = found.harms.iter().filter(|harm| **harm > 0.0).collect_vec();
    let scale = found.harms.len() as f64 / harmed.len() as f64;
    let mut parts =
        vec![format!("{} {}", rounded(found.harms.iter().sum::<f64>() / harmed.len() as f64), found.rule.unit)];
    parts.extend(
        (found.failures > 0.0 && found.rule.unit != rules::FAILED)
            .then(|| format!("{} {}", rounded(found.failures * scale), rules::FAILED)),
    );
    let how_often =
        if scale > 1.0 { format!(", in {} of {} runs", harmed.len(), found.harms.len()) } else { String::new() };
    format!("{}{how_often}", parts.join(" and "))
}

//! The report of `rollsim run`.

mod facts;
mod json;
mod verdict;

use itertools::Itertools;

use super::{
    Report,
    brief::{Brief, Grid, Item, List, Tone, provenance},
    chart,
    csv_files::{self, figure_names},
    folder::File,
    page,
    sheet::Sheet,
    text::{label, shown},
};
use crate::{
    input::Project,
    model::{Detail, Figure, Scenario, Scope, Workload, WorkloadId, counted, rounded, some_of, with_ids},
    study::{Change, Diagnosis, Finding, Sample},
};

pub struct RunResult<'a> {
    pub project: &'a Project,
    pub sample: Sample,
    /// Of the median run.
    pub detail: Option<Box<Detail>>,
    pub diagnosis: Option<Diagnosis>,
    /// Since a baseline.
    pub changes: Option<Vec<Change>>,
    /// The inputs as they were typed.
    pub inputs: String,
}

pub fn of_run<'a>(result: &'a RunResult) -> Report<'a> {
    let (sample, scenario, digest) = (&result.sample, &*result.sample.scenario, result.project.digest());
    let notes = result.project.notes().into_iter().map(|note| (note.kind.to_string(), note.text)).collect_vec();
    let mut brief = Brief {
        provenance: provenance(crate::VERSION, &digest, sample.seeds),
        facts: facts::facts(sample, result.detail.as_deref()),
        table: workloads(sample),
        ..Brief::default()
    };
    (brief.title, brief.subtitle) = heading(sample);
    (brief.tone, brief.verdict) = verdict::verdict(result);
    brief.items = items(result);
    brief.lists.extend(result.diagnosis.as_ref().and_then(margins));
    brief.add_notes(&notes);
    if let Some(assumed) =
        brief.lists.iter_mut().find(|list| list.heading.starts_with("Assumed") && !result.project.has_scenario())
    {
        assumed.hint = format!("`rollsim init {}` writes these out to edit.", result.inputs);
    }

    let mut report = Report::new(brief, move || json::summary(result, &digest, &notes));
    if let Some(manifests) =
        result.diagnosis.as_ref().map(|diagnosis| &diagnosis.manifests).filter(|manifests| !manifests.is_empty())
    {
        report.files.push(File::text("fix.yaml", format!("# The objects that the fixes change, whole.\n{manifests}")));
    }
    let rows = |sheet: &mut Sheet| {
        sample.runs.iter().try_for_each(|run| sheet.cells([run.seed])?.figures(|figure| run.total(figure))?.row(&[]))
    };
    report.files.push(Sheet::file("runs.csv", std::iter::once("seed".into()).chain(figure_names()), rows));
    if let Some(detail) = &result.detail {
        report.files.extend(csv_files::of_detail(scenario, detail));
        report.charts = Some(Box::new(|| chart::of_run(sample, detail)));
        report.log = Some(Box::new(|| page::Log::new(scenario, detail)));
    }
    report
}

/// The workloads that steps change, or else all.
fn subjects(scenario: &Scenario) -> Vec<(WorkloadId, &Workload)> {
    let any_changed = scenario.workloads.iter().any(|workload| workload.changed_by_steps);
    with_ids(&scenario.workloads).filter(|(_, workload)| workload.changed_by_steps || !any_changed).collect()
}

fn heading(sample: &Sample) -> (String, String) {
    let (scenario, runs) = (&*sample.scenario, counted(sample.runs.len() as f64, "run"));
    let runs = if sample.is_partial() {
        format!("PARTIAL: {} of {} runs", sample.runs.len(), sample.seeds.count)
    } else {
        runs
    };
    let [(_, workload)] = subjects(scenario)[..] else {
        let nodes = counted(scenario.nodes.iter().filter(|node| node.present).count() as f64, "node");
        let size = if scenario.workloads.is_empty() {
            counted(scenario.expected_pods() as f64, "pod")
        } else {
            counted(scenario.workloads.len() as f64, "workload")
        };
        return (scenario.name.clone(), format!("{size} on {nodes}; {runs}"));
    };
    let versions = [workload.initial.unwrap_or(workload.latest), workload.latest].map(|id| &scenario.versions[id]);
    let [old, new] = versions
        .map(|version| &scenario.templates[version.template])
        .map(|template| template.main_container().image.as_str());
    let change = match [old, new].map(|image| image.rsplit('/').next().unwrap_or_default()) {
        [old, new] if old != new => format!("{old} -> {new}; "),
        _ => String::new(),
    };
    let desired = if versions[1].replicas == 0 {
        sample.typical(Scope::Total, Figure::MaxCurrent) as u32
    } else {
        versions[1].replicas
    };
    (workload.title.clone(), format!("{change}{}; {runs}", versions[1].strategy.describe(desired)))
}

fn workloads(sample: &Sample) -> Option<Grid> {
    const COLUMNS: [Figure; 6] = [
        Figure::Outcome,
        Figure::RolloutSeconds,
        Figure::MinAvailable,
        Figure::MaxPods,
        Figure::DowntimeSeconds,
        Figure::Restarts,
    ];
    let rows = with_ids(&sample.scenario.workloads)
        .map(|(id, workload)| (workload, COLUMNS.map(|figure| sample.typical(Scope::Workload(id), figure))));
    let worst_first = rows.sorted_by_key(|(_, [outcome, .., downtime, restarts])| {
        std::cmp::Reverse([*outcome, *downtime, *restarts].map(|value| value.ceil() as i64))
    });
    let row = |(workload, values): (&Workload, [f64; 6])| {
        std::iter::once(workload.title.clone())
            .chain(COLUMNS.iter().zip(values).map(|(figure, value)| shown(*figure, value)))
            .collect()
    };
    let header = std::iter::once("workload".into()).chain(COLUMNS.map(label)).collect();
    (sample.scenario.workloads.len() > 1).then(|| Grid {
        header,
        rows: worst_first.map(row).collect(),
        caption: String::new(),
    })
}

fn items(result: &RunResult) -> Vec<Item> {
    let findings = result.diagnosis.iter().flat_map(|diagnosis| &diagnosis.findings).collect_vec();
    let alike = |finding: &Finding| (finding.id, finding.fix.as_ref().map(|fix| fix.change.clone()));
    let mut groups = indexmap::IndexMap::<_, Vec<&Finding>>::new();
    findings.into_iter().for_each(|finding| groups.entry(alike(finding)).or_default().push(finding));
    let expected = result.sample.verdicts().into_iter().map(|verdict| {
        Item::line(Tone::of(verdict.held), format!("expected {}: {}", verdict.expectation, verdict.observed))
    });
    let (held, missed): (Vec<_>, Vec<_>) = expected.partition(|item| item.tone == Tone::Good);
    let changed = |change: &Change| {
        let text =
            format!("{}: {} -> {} since the baseline", change.figure, rounded(change.before), rounded(change.after));
        Item::line(if change.is_regression { Tone::Bad } else { Tone::Plain }, text)
    };
    let unchanged = result
        .changes
        .as_ref()
        .filter(|changes| changes.is_empty())
        .map(|_| Item::line(Tone::Good, "nothing differs from the baseline beyond chance"));
    missed
        .into_iter()
        .chain(result.changes.iter().flatten().map(changed))
        .chain(groups.values().map(|group| finding(group)))
        .chain(held)
        .chain(unchanged)
        .collect()
}

/// The first of several workloads with one finding and one fix stands for them all.
fn finding(group: &[&Finding]) -> Item {
    let (first, tone) = (group[0], if group[0].severity == "error" { Tone::Bad } else { Tone::Doubtful });
    let mut details = vec![("where", format!("{}  {}", first.place, first.object)), ("why", first.cause.clone())];
    if let Some(fix) = &first.fix {
        let when = match fix.helps_this_rollout {
            _ if !fix.in_manifests => "; it is not in fix.yaml",
            Some(true) => ", from this rollout on",
            Some(false) => ", from the next rollout on",
            None => "",
        };
        details.push(("fix", fix.change.clone()));
        details.push((
            "tried",
            format!(
                "{} -> {} {} over {}{when}",
                rounded(fix.before),
                rounded(fix.after),
                fix.unit,
                counted(fix.runs as f64, "seed")
            ),
        ));
        details.extend((!fix.costs.is_empty()).then(|| ("costs", fix.costs.join("; "))));
    }
    details.extend(first.advice.clone().map(|advice| ("no fix", advice)));
    details.extend(
        (group.len() > 1).then(|| {
            ("also", some_of(group[1..].iter().map(|other| format!("{} ({})", other.object, other.place)), 4))
        }),
    );
    Item { tone, headline: format!("{} ({})  [{}]", first.title, first.harm, first.id), details }
}

fn margins(diagnosis: &Diagnosis) -> Option<List> {
    let tightest = diagnosis.margins.first()?;
    let unknown = [("startup", "start-up time"), ("endpointsDelay", "routing lag"), ("nodes", "number of nodes")]
        .into_iter()
        .find(|(setting, _)| *setting == tightest.setting && tightest.then.is_some());
    Some(List {
        heading: if diagnosis.manifests.is_empty() { "Margins".into() } else { "Margins, with the fixes made".into() },
        entries: diagnosis.margins.iter().map(|margin| margin.text.clone()).collect(),
        hint: unknown.map(|(_, name)| format!("The unknown that matters most is the {name}.")).unwrap_or_default(),
    })
}

//! The one finding that is about no workload: a Service whose selector matches no pod.

use itertools::Itertools;

use super::{Finding, Fix, rules::FAILED, trials::Trials};
use crate::{
    input::{Project, Setting},
    model::{Figure, Run, Scenario, Scope, Service, Template, likeness, rounded, with_ids},
    study::Sample,
};

pub(super) fn without_pods(
    project: &Project,
    sample: &Sample,
    trials: &Trials,
    accepted: &mut Vec<Setting>,
) -> Vec<((u8, u64), Finding)> {
    let scenario = &*sample.scenario;
    let empty =
        with_ids(&scenario.services).filter(|(_, service)| service.selector.is_some() && service.templates.is_empty());
    let finding = |(id, service): (_, &Service)| {
        let served =
            scenario.routes.iter().find(|route| route.services.contains(&id)).map(|route| Scope::Service(route.served));
        let lost = |runs: &[Run]| {
            served.map_or(0.0, |scope| {
                runs.iter().map(|run| run.figures.get(scope, Figure::FailedRequests)).sum::<f64>() / runs.len() as f64
            })
        };
        let (nearest, failures, title) = (
            nearest_pods(scenario, service),
            lost(&sample.runs),
            project.title_at(service.origin).unwrap_or_else(|| format!("service/{}", service.name)),
        );
        // Without traffic or a near miss, its pods are most likely just not in the input.
        (failures > 0.0 || nearest.is_some()).then_some(())?;
        let fix = nearest.filter(|_| failures > 0.0).and_then(|template| {
            let labels: serde_json::Map<_, _> = template
                .labels
                .iter()
                .filter(|(key, _)| !key.ends_with("-hash"))
                .map(|(key, value)| (key.to_string(), value.as_str().into()))
                .collect();
            let setting =
                Setting::new(&format!("{title}:spec.selector"), &serde_json::Value::from(labels).to_string()).ok()?;
            let runs = &sample.runs[..trials.seeds];
            let after =
                lost(&trials.run(std::slice::from_ref(&setting), &runs.iter().map(|run| run.seed).collect_vec())?.runs);
            let (change, settings) = (format!("the selector {}", setting.text), vec![setting.to_string()]);
            (after < lost(runs) / 4.0).then(|| accepted.push(setting))?;
            Some(Fix {
                change,
                settings,
                in_manifests: true,
                before: lost(runs),
                after,
                unit: FAILED,
                runs: runs.len(),
                costs: Vec::new(),
                helps_this_rollout: Some(true),
            })
        });
        let hint = nearest.map(|template| {
            format!(
                "; the nearest pods have {}",
                template
                    .labels
                    .iter()
                    .filter(|(key, _)| !key.ends_with("-hash"))
                    .map(|(key, value)| format!("{key}={value}"))
                    .join(",")
            )
        });
        let finding = Finding {
            id: "service-without-pods",
            severity: if failures > 0.0 { "error" } else { "warning" },
            title: "A Service selects no pod",
            object: title,
            harm: if failures > 0.0 { format!("{} {FAILED}", rounded(failures)) } else { "no endpoints".into() },
            cause: format!("no pod has {}{}", service.selector.clone().unwrap_or_default(), hint.unwrap_or_default()),
            place: project.locate(service.origin, "spec.selector"),
            runs: sample.runs.len(),
            seed: sample.runs[0].seed,
            advice: fix.is_none().then(|| "give the selector the labels of the pods' template".into()),
            fix,
        };
        Some(((if failures > 0.0 { 3 } else { 0 }, failures as u64), finding))
    };
    empty.filter_map(finding).collect()
}

/// Those of a workload that is named like the Service, or whose labels are nearly the selector's.
fn nearest_pods<'s>(scenario: &'s Scenario, service: &Service) -> Option<&'s Template> {
    let wanted = service
        .selector
        .iter()
        .flat_map(|selector| &selector.0)
        .map(|term| format!("{}={}", term.key, term.values.iter().join(",")))
        .collect_vec();
    let neighbours = scenario
        .workloads
        .iter()
        .filter(|workload| workload.namespace == service.namespace && !workload.kind.is_batch())
        .map(|workload| {
            let template = scenario.template_of(workload.latest);
            let closest = |pair: &String| {
                template.labels.iter().map(|(key, value)| likeness(pair, &format!("{key}={value}"))).fold(0.0, f64::max)
            };
            (
                template,
                (wanted.iter().map(closest).sum::<f64>() / wanted.len() as f64)
                    .max(likeness(&workload.name, &service.name)),
            )
        });
    let is_alone = scenario.workloads.len() == 1;
    neighbours
        .filter(|(_, likeness)| *likeness >= 0.8 || is_alone)
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(template, _)| template)
}

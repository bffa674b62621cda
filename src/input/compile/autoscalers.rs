//! HorizontalPodAutoscalers and VerticalPodAutoscalers.

use serde_json::{Value, json};

use super::{Build, resources::cpu_and_memory};
use crate::{
    input::{
        field::Field,
        object::{Key, Object},
    },
    model::{
        Hpa, Measure, Metric, NoteKind, Portion, Program, ScalingRules, SelectPolicy, Signal, Target, Time, Vpa,
        VpaMode, WorkloadId,
    },
};

/// What the scenario says that a metric stands for, or else what its name says.
pub fn signal(build: &mut Build, name: &str) -> Option<Signal> {
    if let Some(signal) = build.spec.metrics.get(name) {
        return Some(*signal);
    }
    let has = |words: &[&str]| words.iter().any(|word| name.to_lowercase().replace('-', "_").contains(word));
    let (signal, meaning) = match () {
        () if has(&["success_rate", "successrate"]) => (Signal::SuccessRate, "the share of requests that succeed"),
        () if has(&["error_rate", "errorrate"]) => (Signal::ErrorRate, "the share of requests that fail"),
        () if has(&["requests_per_s", "request_rate", "rps", "qps"]) || name.ends_with("http_requests") => {
            (Signal::RequestRate, "requests a second")
        }
        () => return None,
    };
    build.note(NoteKind::Assumed, format!("the metric {name} is {meaning}"));
    Some(signal)
}

fn target(build: &mut Build, object: &Object, reference: &Value) -> Option<WorkloadId> {
    let key = Key::new(reference["kind"].text(), object.key.namespace, reference["name"].text());
    let found = build.plan.workloads.get_index_of(&key).map(WorkloadId::from);
    if found.is_none() && !build.project.objects.contains_key(&key) {
        build.note_on(NoteKind::Warning, object, "spec", &format!("its target, {key}, is not in the input"));
    }
    found
}

pub fn add(build: &mut Build) {
    for (object, value, exists) in build.stored("HorizontalPodAutoscaler") {
        let spec = &value["spec"];
        let target = target(build, &object, &spec["scaleTargetRef"]);
        let Some(target) = target.filter(|id| build.scenario.workloads[*id].kind.has_scale()) else { continue };
        let utilization = json!({"averageUtilization": spec["targetCPUUtilizationPercentage"].count().unwrap_or(80)});
        let on_cpu = [json!({"type": "Resource", "resource": {"name": "cpu", "target": utilization}})];
        let written = if spec["metrics"].items().is_empty() { &on_cpu } else { spec["metrics"].items() };
        let mut read = |value| {
            metric(build, target, value)
                .map_err(|why| {
                    build.note_on(
                        NoteKind::NotModelled,
                        &object,
                        "spec.metrics",
                        &format!("{why}, so it only keeps the count within its bounds"),
                    )
                })
                .ok()
        };
        let metrics = written.iter().map(&mut read).collect();
        let (up, down) = (spec.at("behavior.scaleUp"), spec.at("behavior.scaleDown"));
        let behavior = spec["behavior"].is_set().then(|| {
            [rules(up, 0, &[Portion::Count(4), Portion::Percent(100)]), rules(down, 300, &[Portion::Percent(100)])]
        });
        let (min, max) = (spec["minReplicas"].count().unwrap_or(1), spec["maxReplicas"].count().unwrap_or(1));
        build.scenario.hpas.push(Hpa { origin: object.origin, exists, target, min, max, metrics, behavior });
    }
    for (object, value, exists) in build.stored("VerticalPodAutoscaler") {
        let Some(target) = target(build, &object, value.at("spec.targetRef")) else { continue };
        if !any_program(build, target, |program| program.uses_cpu() || program.uses_memory()) {
            build.note_on(
                NoteKind::NotModelled,
                &object,
                "spec",
                "apps gives its pods no use of CPU or memory to go by",
            );
            continue;
        }
        let template = build.scenario.template_of(build.scenario.workloads[target].latest);
        let policies = value.at("spec.resourcePolicy.containerPolicies").items();
        let policy = [template.main_container().name.as_str(), "*"]
            .iter()
            .find_map(|name| policies.iter().find(|policy| policy["containerName"] == *name))
            .unwrap_or(&Value::Null);
        let allowed = |key: &str, absent: i64| {
            cpu_and_memory(|name| policy[key][name].quantity().map_or(absent, |amount| amount.of(name)))
        };
        let controls = |name: &str| {
            policy["mode"] != "Off"
                && (policy["controlledResources"].is_null()
                    || policy["controlledResources"].items().iter().any(|listed| listed == name))
        };
        build.scenario.vpas.push(Vpa {
            exists,
            target,
            mode: value.at("spec.updatePolicy.updateMode").text().parse().unwrap_or(VpaMode::Recreate),
            min_replicas: value.at("spec.updatePolicy.minReplicas").count().unwrap_or(2),
            min_allowed: allowed("minAllowed", 0),
            max_allowed: allowed("maxAllowed", 1 << 50).max(allowed("minAllowed", 0)),
            controls_cpu: controls("cpu"),
            controls_memory: controls("memory"),
            scales_limits: policy["controlledValues"] != "RequestsOnly",
        });
    }
}

fn any_program(build: &Build, workload: WorkloadId, holds: impl Fn(&Program) -> bool) -> bool {
    let (scenario, workload) = (&build.scenario, &build.scenario.workloads[workload]);
    let templates = workload.initial.into_iter().chain([workload.latest]).map(|version| scenario.template_of(version));
    templates.flat_map(|template| &template.containers).any(|container| holds(&scenario.programs[container.program]))
}

fn metric(build: &mut Build, workload: WorkloadId, value: &Value) -> Result<Metric, String> {
    let source = ["resource", "containerResource", "pods", "object", "external"]
        .iter()
        .map(|key| &value[key])
        .find(|source| source.is_set())
        .unwrap_or(&Value::Null);
    let (name, goal) = (source["name"].as_str().unwrap_or(source.at("metric.name").text()), &source["target"]);
    let measure = match (value["type"].text(), name) {
        ("Resource" | "ContainerResource", "cpu") if any_program(build, workload, Program::uses_cpu) => Measure::Cpu,
        ("Resource" | "ContainerResource", "memory") if any_program(build, workload, Program::uses_memory) => {
            Measure::Memory
        }
        ("Resource" | "ContainerResource", _) => return Err(format!("apps gives its pods no use of {name}")),
        _ if signal(build, name) == Some(Signal::RequestRate) => Measure::RequestRate,
        _ => {
            return Err(format!(
                "the metric {name} is not simulated (if it counts requests, write metrics: {{{name}: request_rate}})"
            ));
        }
    };
    if value["type"] == "ContainerResource" {
        build.note(NoteKind::NotModelled, "a ContainerResource metric is taken over the whole pod");
    }
    let amount = |key: &str| {
        goal[key]
            .quantity()
            .map(|amount| if measure == Measure::Memory { amount.whole() } else { amount.millis() }.max(1))
    };
    let is_total = matches!(value["type"].text(), "Object" | "External");
    let utilization = goal["averageUtilization"]
        .as_i64()
        .filter(|percent| *percent > 0 && measure != Measure::RequestRate)
        .map(Target::Utilization);
    let average = amount("averageValue").map(if is_total { Target::TotalPerReplica } else { Target::PodAverage });
    let target = utilization.or(average).or(amount("value").filter(|_| is_total).map(Target::Total));
    Ok(Metric { measure, target: target.ok_or_else(|| format!("the target of {name} does not suit its type"))? })
}

fn rules(value: &Value, window: i64, default_policies: &[Portion]) -> ScalingRules {
    let policy = |policy: &Value| {
        let step = if policy["type"] == "Percent" { Portion::Percent } else { Portion::Count };
        (step(policy["value"].count().unwrap_or(0)), policy["periodSeconds"].seconds().unwrap_or_default())
    };
    let written: Vec<_> = value["policies"].items().iter().map(policy).collect();
    ScalingRules {
        window: value["stabilizationWindowSeconds"].seconds().unwrap_or(Time::seconds(window)),
        select: value["selectPolicy"].text().parse().unwrap_or(SelectPolicy::Max),
        policies: if written.is_empty() {
            default_policies.iter().map(|step| (*step, Time::seconds(15))).collect()
        } else {
            written
        },
    }
}

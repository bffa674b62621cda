//! One container of a template.

use serde_json::Value;

use super::resources::{amount, cpu_and_memory};
use crate::{
    input::{field::Field, hook},
    model::{Container, Dependency, Probe, ProbeKind, Program, ProgramId, PullPolicy, Role, Time},
};

/// Its program is chosen later.
pub fn container(value: &Value, role: Role, pod: &Value, environment: Vec<Dependency>) -> Container {
    let resources = &value["resources"];
    let assumed_finish = match role {
        Role::Init => Some(Program::ASSUMED_INIT_TIME),
        Role::App if pod["restartPolicy"] != "Always" => Some(Program::ASSUMED_JOB_TIME),
        Role::App | Role::Sidecar => None,
    };
    Container {
        name: value["name"].word(),
        image: value["image"].word(),
        program: ProgramId::default(),
        role,
        pull: value["imagePullPolicy"].text().parse().unwrap_or(PullPolicy::IfNotPresent),
        requests: cpu_and_memory(|name| amount(resources, "requests", name).unwrap_or(0).max(0)),
        limits: cpu_and_memory(|name| {
            amount(resources, "limits", name).or(amount(&pod["resources"], "limits", name)).unwrap_or(0).max(0)
        }),
        ports: value["ports"]
            .items()
            .iter()
            .map(|port| (port["containerPort"].whole() as i32, port["name"].word()))
            .collect(),
        probes: ProbeKind::ALL.map(|kind| probe(&value[kind.field()])),
        post_start: hook::read(value.at("lifecycle.postStart")),
        pre_stop: hook::read(value.at("lifecycle.preStop")),
        environment,
        assumed_finish,
    }
}

fn probe(value: &Value) -> Option<Probe> {
    Some(Probe {
        period: value["periodSeconds"].seconds()?.max(Time::SECOND),
        initial_delay: value["initialDelaySeconds"].seconds().unwrap_or_default(),
        timeout: value["timeoutSeconds"].seconds()?.max(Time::SECOND),
        success_threshold: value["successThreshold"].count()?.max(1),
        failure_threshold: value["failureThreshold"].count()?.max(1),
        grace: value["terminationGracePeriodSeconds"].seconds(),
    })
}

/// The kind and name of each object that the container's environment cannot do without.
pub fn environment_sources(container: &Value) -> Vec<(&'static str, &str)> {
    let single = container["env"].items().iter().flat_map(|variable| {
        [("ConfigMap", variable.at("valueFrom.configMapKeyRef")), ("Secret", variable.at("valueFrom.secretKeyRef"))]
    });
    let whole = container["envFrom"]
        .items()
        .iter()
        .flat_map(|source| [("ConfigMap", &source["configMapRef"]), ("Secret", &source["secretRef"])]);
    needed(single.chain(whole))
}

pub fn volume_sources(pod: &Value) -> Vec<(&'static str, &str)> {
    let volumes = pod["volumes"]
        .items()
        .iter()
        .flat_map(|volume| std::iter::once(volume).chain(volume.at("projected.sources").items()));
    needed(volumes.flat_map(|volume| {
        [
            ("ConfigMap", &volume["configMap"]),
            ("Secret", &volume["secret"]),
            ("PersistentVolumeClaim", &volume["persistentVolumeClaim"]),
        ]
    }))
}

fn needed<'v>(references: impl Iterator<Item = (&'static str, &'v Value)>) -> Vec<(&'static str, &'v str)> {
    let name =
        |reference: &'v Value| ["name", "secretName", "claimName"].iter().find_map(|key| reference[key].as_str());
    let named = references
        .filter(|(_, reference)| !reference["optional"].is_true())
        .filter_map(|(kind, reference)| Some((kind, name(reference)?)));
    itertools::Itertools::unique(named).collect()
}

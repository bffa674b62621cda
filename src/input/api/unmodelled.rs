//! What an object says that could affect a rollout, and that the simulator leaves out.

use serde_json::Value;

use crate::input::{
    error::Fault,
    field::Field,
    object::{containers, pod_spec_path, runs_pods, template_path},
};

const BALANCER_GATES: [&str; 3] =
    ["target-health.elbv2.k8s.aws/", "target-health.alb.ingress.k8s.aws/", "cloud.google.com/load-balancer-neg-ready"];

pub fn is_balancer_gate(gate: &Value) -> bool {
    BALANCER_GATES.iter().any(|known| gate["conditionType"].text().starts_with(known))
}

/// The kind, the path, the value that is modelled after all, and what is done instead. `pod` is any pod's spec.
#[rustfmt::skip]
const FIELDS: &[(&str, &str, &str, &str)] = &[
    ("pod", "schedulerName", "default-scheduler", "the default scheduler places its pods"),
    ("pod", "runtimeClassName", "", "the runtime class's overhead and node selector are left out"),
    ("pod", "resourceClaims", "", "dynamic resources are taken to be free on every node"),
    ("Service", "spec.externalTrafficPolicy", "Cluster", "requests go to pods on every node"),
    ("Service", "spec.internalTrafficPolicy", "Cluster", "requests go to pods on every node"),
    ("Service", "spec.sessionAffinity", "None", "clients do not stick to a pod; `connections` comes close"),
    ("Service", "spec.trafficDistribution", "", "requests go to pods in every zone"),
    ("StatefulSet", "spec.updateStrategy.rollingUpdate.maxUnavailable", "", "Kubernetes 1.34 drops it, and replaces one pod at a time"),
    ("Job", "spec.podFailurePolicy", "", "every failure counts against backoffLimit"),
    ("Job", "spec.backoffLimitPerIndex", "", "failed pods are retried without limit"),
    ("Job", "spec.successPolicy", "", "all completions are awaited"),
    ("CronJob", "spec.timeZone", "", "0s is midnight on Monday, 1 January 2024"),
    ("ResourceQuota", "spec.scopes", "", "a quota with scopes is left out"),
    ("ResourceQuota", "spec.scopeSelector", "", "a quota with scopes is left out"),
    ("PersistentVolume", "spec.nodeAffinity", "", "the volume can attach to any node"),
    ("HorizontalPodAutoscaler", "spec.behavior.scaleUp.tolerance", "", "Kubernetes 1.34 drops it, and uses 10%"),
    ("HorizontalPodAutoscaler", "spec.behavior.scaleDown.tolerance", "", "Kubernetes 1.34 drops it, and uses 10%"),
    ("Rollout", "spec.strategy.canary.antiAffinity", "", "revisions may share nodes"),
    ("Rollout", "spec.strategy.blueGreen.antiAffinity", "", "revisions may share nodes"),
    ("Rollout", "spec.strategy.canary.pingPong", "", "the Services stay as they are"),
    ("Rollout", "spec.strategy.canary.canaryMetadata", "", "pods do not get these labels"),
    ("Rollout", "spec.strategy.canary.replicaProgressThreshold", "", "each step waits for all its pods"),
    ("Rollout", "spec.strategy.blueGreen.maxUnavailable", "", "promotion waits for all new pods"),
    ("Rollout", "spec.rollbackWindow", "", "only a return to the stable revision skips the steps"),
    ("Rollout", "spec.restartAt", "", "no pods are restarted"),
];

pub fn unmodelled(kind: &str, object: &Value) -> Vec<Fault> {
    if super::kinds::find(kind).is_none() {
        let has_pods = ["spec.template.spec.containers", "spec.replicas"].iter().any(|path| object.at(path).is_set());
        let cause = format!(
            "the kind {kind} is not simulated{}",
            if has_pods { ", nor are the pods that it runs" } else { "" }
        );
        return if super::kinds::is_inert(kind) { Vec::new() } else { vec![Fault::new("", cause)] };
    }
    let (mut found, pod_path) = (Vec::new(), pod_spec_path(kind));
    for (owner, path, modelled, instead) in
        FIELDS.iter().filter(|(owner, ..)| *owner == kind || *owner == "pod" && runs_pods(kind))
    {
        let path = if *owner == "pod" { format!("{pod_path}.{path}") } else { (*path).into() };
        if object.at(&path).is_set() && object.at(&path) != modelled {
            found.push(Fault::new(path, *instead));
        }
    }
    if !runs_pods(kind) {
        return found;
    }
    let (pod, metadata) = (object.at(pod_path), &object.at(template_path(kind))["metadata"]);
    if pod["readinessGates"].items().iter().any(|gate| !is_balancer_gate(gate)) {
        found.push(Fault::new(
            format!("{pod_path}.readinessGates"),
            "a gate that is not a load balancer's is taken to be open at once",
        ));
    }
    let injects = |key: &str, value: &Value| {
        (key.ends_with("/inject") || key.ends_with("agent-inject")) && (value == "true" || value == "enabled")
    };
    let marks = metadata["annotations"].entries().chain(metadata["labels"].entries());
    if marks.into_iter().any(|(key, value)| injects(key, value)) && containers(pod).count() == 1 {
        found.push(Fault::new(
            format!("{}.metadata", template_path(kind)),
            "no sidecar is injected; give the injector's output",
        ));
    }
    if object.at("metadata.annotations")["helm.sh/hook"].is_set() {
        found.push(Fault::new("metadata.annotations", "a Helm hook runs from 0s, and nothing waits for it"));
    }
    let skipped = |step: &Value| {
        ["experiment", "setHeaderRoute", "setMirrorRoute", "plugin"].iter().any(|key| step[key].is_set())
    };
    if let Some(at) = object.at("spec.strategy.canary.steps").items().iter().position(skipped) {
        found.push(Fault::new(
            format!("spec.strategy.canary.steps[{at}]"),
            "experiments, plugins, and header and mirror routes are skipped",
        ));
    }
    found
}

/// What the server accepts, though it is hardly what was meant.
pub fn oddities(object: &Value) -> Vec<Fault> {
    let (path, mut found) = (pod_spec_path(object["kind"].text()), Vec::new());
    for (at, container) in object.at(path)["containers"].items().iter().enumerate() {
        for (list, resource, suffix, cause) in ["requests", "limits"].into_iter().flat_map(|list| {
            [
                (list, "memory", 'm', "thousandths of a byte; Mi is mebibytes"),
                (list, "cpu", 'M', "millions of cores; m is thousandths"),
            ]
        }) {
            let amount = container["resources"][list][resource].text();
            if amount.ends_with(suffix) && (resource == "cpu" || amount.len() < 7) {
                found.push(Fault::new(
                    format!("{path}.containers[{at}].resources.{list}.{resource}"),
                    format!("{amount} is in {cause}"),
                ));
            }
        }
    }
    found
}

//! The values that the API server fills in.

use serde_json::{Value, json};

use crate::input::{
    field::{Field, FieldMut},
    object::{CONTAINER_LISTS, pod_spec_path, runs_pods},
};
use crate::model::{Kind, ProbeKind};

pub fn fill_defaults(object: &mut Value) {
    let kind = object["kind"].word();
    if runs_pods(&kind) {
        object.existing(pod_spec_path(&kind)).into_iter().for_each(pod_spec);
    }
    let Some(spec) = object.existing("spec") else { return };
    if kind.parse().is_ok_and(Kind::has_scale) {
        spec.default_to("replicas", 1);
    }
    if matches!(kind.as_str(), "Deployment" | "StatefulSet" | "DaemonSet") {
        spec.default_to("revisionHistoryLimit", 10);
    }
    match kind.as_str() {
        "Deployment" => {
            spec.default_to("progressDeadlineSeconds", 600);
            rolling_update(spec.reach("strategy"), "25%".into(), "25%".into());
        }
        "DaemonSet" => rolling_update(spec.reach("updateStrategy"), 0.into(), 1.into()),
        "StatefulSet" => stateful_set(spec),
        "ReplicationController" if spec["selector"].entries().next().is_none() => {
            spec["selector"] = spec.at("template.metadata.labels").clone();
        }
        "Job" => job(spec),
        "CronJob" => {
            spec.default_to("concurrencyPolicy", "Allow");
            job(spec.reach("jobTemplate.spec"));
        }
        "HorizontalPodAutoscaler" => spec.default_to("minReplicas", 1),
        "Service" => {
            for port in spec.each_mut("ports") {
                port.default_to("protocol", "TCP");
                port.default_to("targetPort", port["port"].clone());
            }
            spec.default_to("type", "ClusterIP");
        }
        _ => (),
    }
}

/// An empty string is as good as none.
fn default_word(parent: &mut Value, key: &str, word: &str) {
    if parent[key].text().is_empty() {
        *parent.child(key) = word.into();
    }
}

fn rolling_update(strategy: &mut Value, surge: Value, unavailable: Value) {
    default_word(strategy, "type", "RollingUpdate");
    if strategy["type"] == "RollingUpdate" {
        strategy.default_to("rollingUpdate.maxSurge", surge);
        strategy.default_to("rollingUpdate.maxUnavailable", unavailable);
    }
}

fn stateful_set(spec: &mut Value) {
    default_word(spec, "podManagementPolicy", "OrderedReady");
    let strategy = spec.reach("updateStrategy");
    // Its feature gate is off in 1.34.
    strategy.discard("rollingUpdate.maxUnavailable");
    if strategy["type"].text().is_empty() || strategy["type"] == "RollingUpdate" && strategy["rollingUpdate"].is_set() {
        strategy.default_to("rollingUpdate.partition", 0);
        default_word(strategy, "type", "RollingUpdate");
    }
}

fn job(spec: &mut Value) {
    if spec["parallelism"].is_null() {
        spec.default_to("completions", 1);
    }
    spec.default_to("parallelism", 1);
    spec.default_to("backoffLimit", if spec["backoffLimitPerIndex"].is_set() { i32::MAX } else { 6 });
    default_word(
        spec,
        "podReplacementPolicy",
        if spec["podFailurePolicy"].is_set() { "Failed" } else { "TerminatingOrFailed" },
    );
}

fn pod_spec(spec: &mut Value) {
    for (key, word) in
        [("dnsPolicy", "ClusterFirst"), ("restartPolicy", "Always"), ("schedulerName", "default-scheduler")]
    {
        default_word(spec, key, word);
    }
    spec.default_to("securityContext", json!({}));
    spec.default_to("terminationGracePeriodSeconds", 30);
    for list in CONTAINER_LISTS {
        spec.each_mut(list).for_each(container);
    }
    for volume in spec.each_mut("volumes") {
        for source in ["configMap", "secret", "projected", "downwardAPI"] {
            volume.existing(source).into_iter().for_each(|source| source.default_to("defaultMode", 0o644));
        }
    }
}

fn container(container: &mut Value) {
    let image = container["image"].text().rsplit('/').next().unwrap_or_default();
    let (named, digest) = image.split_once('@').unwrap_or((image, ""));
    let floats = named.ends_with(":latest") || !named.contains(':') && digest.is_empty();
    default_word(container, "imagePullPolicy", if floats { "Always" } else { "IfNotPresent" });
    default_word(container, "terminationMessagePath", "/dev/termination-log");
    default_word(container, "terminationMessagePolicy", "File");
    container.default_to("resources", json!({}));
    container.each_mut("ports").for_each(|port| default_word(port, "protocol", "TCP"));
    for field in container.each_mut("env").filter_map(|variable| variable.existing("valueFrom.fieldRef")) {
        default_word(field, "apiVersion", "v1");
    }
    for list in ["resources.requests", "resources.limits"] {
        for amount in
            container.existing(list).and_then(Value::as_object_mut).into_iter().flat_map(|list| list.values_mut())
        {
            amount
                .quantity()
                .into_iter()
                .for_each(|quantity| *amount = quantity.canonical(amount.text().ends_with('i')).into());
        }
    }
    for kind in ProbeKind::ALL {
        container.existing(kind.field()).into_iter().for_each(probe);
    }
}

fn probe(probe: &mut Value) {
    for (key, default) in
        [("timeoutSeconds", 1), ("periodSeconds", 10), ("successThreshold", 1), ("failureThreshold", 3)]
    {
        if probe[key].whole() == 0 {
            *probe.child(key) = default.into();
        }
    }
    if let Some(request) = probe.existing("httpGet") {
        default_word(request, "path", "/");
        default_word(request, "scheme", "HTTP");
    }
}

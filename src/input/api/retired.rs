//! API versions that 1.34 no longer serves: their objects are rewritten with the defaults that they had.

use serde_json::{Value, json};

use crate::input::field::{Field, FieldMut};

pub fn upgrade(object: &mut Value, kind: &str, version: &str) {
    match (kind, version) {
        (_, "apps/v1beta2" | "autoscaling/v2beta2") => (),
        ("Deployment" | "ReplicaSet" | "DaemonSet" | "StatefulSet", _) => {
            workload(object, kind, version == "extensions/v1beta1")
        }
        ("Ingress", _) => ingress(object.reach("spec")),
        ("HorizontalPodAutoscaler", _) => object.each_mut("spec.metrics").for_each(metric),
        ("PodDisruptionBudget", _) if object.at("spec.selector").entries().next().is_none() => {
            drop(object.discard("spec.selector"))
        }
        _ => (),
    }
}

fn workload(object: &mut Value, kind: &str, in_extensions: bool) {
    let spec = object.reach("spec");
    spec.discard("rollbackTo");
    spec.discard("templateGeneration");
    spec.default_to("selector", json!({"matchLabels": spec.at("template.metadata.labels")}));
    match kind {
        "Deployment" if in_extensions => {
            if spec.at("strategy.type") != "Recreate" {
                spec.default_to("strategy.rollingUpdate.maxSurge", 1);
                spec.default_to("strategy.rollingUpdate.maxUnavailable", 1);
            }
            spec.default_to("progressDeadlineSeconds", i32::MAX);
            spec.default_to("revisionHistoryLimit", i32::MAX);
        }
        "Deployment" => spec.default_to("revisionHistoryLimit", 2),
        "DaemonSet" | "StatefulSet" => spec.default_to("updateStrategy.type", "OnDelete"),
        _ => (),
    }
}

fn ingress(spec: &mut Value) {
    let upgraded = |old: Value| {
        let port = if old["servicePort"].is_number() { "number" } else { "name" };
        json!({"service": {"name": old["serviceName"], "port": {port: old["servicePort"]}}})
    };
    if let Some(backend) = spec.discard("backend") {
        spec["defaultBackend"] = upgraded(backend);
    }
    for path in spec.each_mut("rules").flat_map(|rule| rule.each_mut("http.paths")) {
        *path.child("backend") = upgraded(path.child("backend").take());
        path.default_to("pathType", "ImplementationSpecific");
    }
}

fn metric(metric: &mut Value) {
    const TARGETS: [(&str, &str, &str); 4] = [
        ("targetAverageUtilization", "Utilization", "averageUtilization"),
        ("targetValue", "Value", "value"),
        ("targetAverageValue", "AverageValue", "averageValue"),
        ("averageValue", "AverageValue", "averageValue"),
    ];
    for source in
        metric.as_object_mut().into_iter().flat_map(|metric| metric.values_mut()).filter(|source| source.is_object())
    {
        for (old, new) in [
            ("target", "describedObject"),
            ("metricName", "metric.name"),
            ("selector", "metric.selector"),
            ("metricSelector", "metric.selector"),
        ] {
            source.discard(old).into_iter().for_each(|value| *source.reach(new) = value);
        }
        for (old, kind, new) in TARGETS {
            source.discard(old).into_iter().for_each(|value| source["target"] = json!({"type": kind, new: value}));
        }
    }
}

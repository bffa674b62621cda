//! The API server's rules for each kind, after defaults.

use serde_json::Value;

use super::{
    names::{self, not_negative, one_of, positive, required, valid},
    pod,
};
use crate::{
    input::{
        error::{Checked, Fault, require},
        field::Field,
        object::{pod_spec_path, runs_pods},
    },
    model::{Portion, Selector},
};

pub fn validate(object: &Value) -> Checked {
    let (kind, spec) = (object["kind"].text(), &object["spec"]);
    if super::kinds::find(kind).is_none() {
        return Ok(());
    }
    metadata(&object["metadata"], kind).map_err(|fault| fault.within("metadata"))?;
    if runs_pods(kind) && spec["workloadRef"].is_null() {
        let path = pod_spec_path(kind);
        pod::validate(object.at(path), spec["volumeClaimTemplates"].items()).map_err(|fault| fault.within(path))?;
    }
    let checked = match kind {
        "Deployment" => controller(spec, kind).and_then(|()| deployment(spec)),
        "DaemonSet" => controller(spec, kind).and_then(|()| spec.check("updateStrategy", daemon_strategy)),
        "StatefulSet" => controller(spec, kind).and_then(|()| stateful_set(spec)),
        "ReplicaSet" | "ReplicationController" => controller(spec, kind),
        "Rollout" if spec["workloadRef"].is_null() => controller(spec, kind).and_then(|()| super::argo::validate(spec)),
        "Rollout" => not_negative(spec, &["replicas"]).and_then(|()| super::argo::validate(spec)),
        "Job" => job(spec),
        "CronJob" => cron_job(spec),
        "Service" => service(spec),
        "PodDisruptionBudget" => budget(spec),
        "HorizontalPodAutoscaler" => autoscaler(spec),
        "PersistentVolumeClaim" => {
            require(!spec["accessModes"].items().is_empty(), "accessModes", "at least 1 access mode is required")
        }
        _ => Ok(()),
    };
    checked.map_err(|fault| fault.within("spec"))
}

/// Refuses a change of what cannot change.
pub fn check_update(before: &Value, after: &Value) -> Checked {
    let fixed: &[&str] = match before["kind"].text() {
        "Deployment" | "ReplicaSet" | "DaemonSet" => &["spec.selector"],
        "StatefulSet" => &["spec.selector", "spec.serviceName", "spec.podManagementPolicy"],
        "Job" => &["spec.template"],
        _ => &[],
    };
    fixed.iter().try_for_each(|path| {
        require(before.at(path) == after.at(path), path, "cannot be changed once the object exists")
    })
}

fn metadata(metadata: &Value, kind: &str) -> Checked {
    match kind {
        _ if metadata["name"].is_null() && metadata["generateName"].is_set() => (),
        "Service" | "Namespace" | "StatefulSet" => names::dns_label(metadata, "name")?,
        _ => names::subdomain(metadata, "name")?,
    }
    valid(
        metadata,
        "name",
        kind != "CronJob" || metadata["name"].text().len() <= 52,
        "must be no more than 52 characters",
    )?;
    valid(
        metadata,
        "name",
        kind != "Service" || !metadata["name"].text().starts_with(|c: char| c.is_ascii_digit()),
        "must start with a letter",
    )?;
    if !metadata["namespace"].text().is_empty() {
        names::dns_label(metadata, "namespace")?;
    }
    metadata.check("labels", names::labels)
}

/// A ReplicationController's is a plain map of labels.
pub fn pod_selector(spec: &Value, kind: &str) -> Selector {
    if kind == "ReplicationController" {
        Selector::exactly(&spec["selector"].labels())
    } else {
        spec["selector"].selector()
    }
}

fn controller(spec: &Value, kind: &str) -> Checked {
    not_negative(spec, &["replicas", "minReadySeconds", "revisionHistoryLimit"])?;
    required(spec, "selector")?;
    spec.check("selector", names::selector)?;
    spec.check("template.metadata.labels", names::labels)?;
    let selector = pod_selector(spec, kind);
    require(!selector.0.is_empty(), "selector", "may not be empty")?;
    if !selector.matches(&spec.at("template.metadata.labels").labels()) {
        return Err(Fault::new(
            "template.metadata.labels",
            format!("the selector ({selector}) does not match these labels"),
        ));
    }
    one_of(spec, "template.spec.restartPolicy", &["Always"])?;
    require(
        spec.at("template.spec.activeDeadlineSeconds").is_null(),
        "template.spec.activeDeadlineSeconds",
        "is not supported in this kind of workload",
    )
}

fn is_zero(value: &Value) -> bool {
    value.portion().is_some_and(Portion::is_zero)
}

pub fn bounds(bounds: &Value) -> Checked {
    names::portion(bounds, "maxUnavailable", false)?;
    names::portion(bounds, "maxSurge", true)?;
    valid(
        bounds,
        "maxUnavailable",
        !is_zero(&bounds["maxSurge"]) || !is_zero(&bounds["maxUnavailable"]),
        "may not be 0 when maxSurge is 0",
    )
}

fn rolls_or(strategy: &Value, other: &str) -> Checked {
    one_of(strategy, "type", &["RollingUpdate", other])?;
    match strategy["type"] == other && strategy["rollingUpdate"].is_set() {
        true => Err(Fault::new("rollingUpdate", format!("may not be specified when the type is {other}"))),
        false => Ok(()),
    }
}

fn deployment(spec: &Value) -> Checked {
    spec.check("strategy", |strategy| {
        rolls_or(strategy, "Recreate").and_then(|()| strategy.check("rollingUpdate", bounds))
    })?;
    valid(
        spec,
        "progressDeadlineSeconds",
        spec["progressDeadlineSeconds"].whole() > spec["minReadySeconds"].whole(),
        "must be greater than minReadySeconds",
    )
}

fn daemon_strategy(strategy: &Value) -> Checked {
    one_of(strategy, "type", &["RollingUpdate", "OnDelete"])?;
    strategy.check("rollingUpdate", |update| {
        bounds(update)?;
        names::portion(update, "maxSurge", false)?;
        let both = ["maxSurge", "maxUnavailable"].iter().all(|key| update[key].is_set() && !is_zero(&update[key]));
        valid(update, "maxSurge", !both, "may not be set when maxUnavailable is non-zero (its default is 1)")
    })
}

fn stateful_set(spec: &Value) -> Checked {
    one_of(spec, "podManagementPolicy", &["OrderedReady", "Parallel"])?;
    not_negative(spec, &["updateStrategy.rollingUpdate.partition", "ordinals.start"])?;
    spec.check("updateStrategy", |strategy| rolls_or(strategy, "OnDelete"))
}

fn job(spec: &Value) -> Checked {
    not_negative(
        spec,
        &["parallelism", "completions", "backoffLimit", "activeDeadlineSeconds", "ttlSecondsAfterFinished"],
    )?;
    let policy = spec.at("template.spec.restartPolicy");
    require(policy != "Always", "template.spec.restartPolicy", "must be written, as Never or OnFailure")?;
    require(
        policy == "Never" || spec["podFailurePolicy"].is_null(),
        "template.spec.restartPolicy",
        "must be Never with a podFailurePolicy",
    )?;
    one_of(spec, "completionMode", &["NonIndexed", "Indexed"])?;
    require(
        spec["completionMode"] != "Indexed" || spec["completions"].is_set(),
        "completions",
        "is required when completionMode is Indexed",
    )
}

pub fn cron_schedule(text: &str) -> Option<croner::Cron> {
    text.replace('?', "*").replace("@midnight", "@daily").parse().ok()
}

fn cron_job(spec: &Value) -> Checked {
    let schedule = spec["schedule"].text();
    let has_five_fields = schedule.starts_with('@') || schedule.split_whitespace().count() == 5;
    valid(
        spec,
        "schedule",
        has_five_fields && cron_schedule(schedule).is_some(),
        "must be five cron fields, such as \"*/5 * * * *\", or a name such as @hourly",
    )?;
    one_of(spec, "concurrencyPolicy", &["Allow", "Forbid", "Replace"])?;
    not_negative(spec, &["startingDeadlineSeconds"])?;
    spec.check("jobTemplate.spec", job)
}

fn service(spec: &Value) -> Checked {
    one_of(spec, "type", &["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"])?;
    let ports = spec["ports"].items().len();
    require(ports > 0 || spec["clusterIP"] == "None" || spec["type"] == "ExternalName", "ports", "is required")?;
    spec.check("selector", names::labels)?;
    names::distinct_names(spec, &["ports"])?;
    spec.check_each("ports", |port| {
        require(ports == 1 || port["name"].is_set(), "name", "is required when there are several ports")?;
        names::port_number(port, "port")?;
        one_of(port, "protocol", &["TCP", "UDP", "SCTP"])?;
        require(
            port["nodePort"].whole() == 0 || spec["type"] != "ClusterIP",
            "nodePort",
            "may not be used when the type is ClusterIP",
        )?;
        if port["targetPort"] == 0 || port["targetPort"] == "" { Ok(()) } else { names::port(port, "targetPort") }
    })
}

fn budget(spec: &Value) -> Checked {
    require(
        spec["minAvailable"].is_null() || spec["maxUnavailable"].is_null(),
        "",
        "minAvailable and maxUnavailable cannot be both set",
    )?;
    ["minAvailable", "maxUnavailable"].iter().try_for_each(|key| names::portion(spec, key, false))?;
    one_of(spec, "unhealthyPodEvictionPolicy", &["IfHealthyBudget", "AlwaysAllow"])?;
    spec.check("selector", names::selector)
}

fn autoscaler(spec: &Value) -> Checked {
    ["scaleTargetRef.kind", "scaleTargetRef.name", "maxReplicas"].iter().try_for_each(|key| required(spec, key))?;
    ["minReplicas", "maxReplicas", "targetCPUUtilizationPercentage"].iter().try_for_each(|key| positive(spec, key))?;
    valid(
        spec,
        "maxReplicas",
        spec["maxReplicas"].whole() >= spec["minReplicas"].whole(),
        "must be greater than or equal to minReplicas",
    )?;
    spec.check_each("metrics", |metric| {
        required(metric, "type")?;
        one_of(metric, "type", &["Resource", "ContainerResource", "Pods", "Object", "External"])?;
        let kind = metric["type"].text();
        let path = format!("{}{}.target", kind[..1].to_lowercase(), &kind[1..]);
        let is_positive = |key: &&str| metric.at(&path)[key].quantity() > Some(Default::default());
        require(
            ["averageUtilization", "averageValue", "value"].iter().any(is_positive),
            &path,
            "needs a positive averageUtilization, averageValue or value",
        )
    })?;
    ["behavior.scaleUp", "behavior.scaleDown"].iter().try_for_each(|side| {
        spec.check(side, |rules| {
            valid(
                rules,
                "stabilizationWindowSeconds",
                (0..=3_600).contains(&rules["stabilizationWindowSeconds"].whole()),
                "must be from 0 to 3600",
            )?;
            one_of(rules, "selectPolicy", &["Max", "Min", "Disabled"])?;
            rules.check_each("policies", |policy| {
                one_of(policy, "type", &["Pods", "Percent"])?;
                valid(policy, "value", policy["value"].whole() > 0, "must be greater than 0")?;
                valid(
                    policy,
                    "periodSeconds",
                    (1..=1_800).contains(&policy["periodSeconds"].whole()),
                    "must be from 1 to 1800",
                )
            })
        })
    })
}

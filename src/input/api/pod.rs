//! The API server's rules for a pod's spec, after defaults.

use serde_json::Value;

use super::names::{self, not_negative, one_of, positive, required, valid};
use crate::{
    input::{
        error::{Checked, Fault, require},
        field::Field,
        object::CONTAINER_LISTS,
    },
    model::{ProbeKind, suggestion},
};

pub const NO_CONTAINERS: &str =
    "is required; if this file is a patch, render it with its base first: kustomize build FOLDER | rollsim run -";

/// `claims` are the volumes that a StatefulSet adds.
pub fn validate(spec: &Value, claims: &[Value]) -> Checked {
    require(!spec["containers"].items().is_empty(), "containers", NO_CONTAINERS)?;
    one_of(spec, "restartPolicy", &["Always", "OnFailure", "Never"])?;
    one_of(spec, "dnsPolicy", &["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"])?;
    one_of(spec, "preemptionPolicy", &["PreemptLowerPriority", "Never"])?;
    positive(spec, "activeDeadlineSeconds")?;
    spec.check("nodeSelector", names::labels)?;
    spec.check_each("volumes", |volume| {
        names::dns_label(volume, "name")?;
        require(volume.entries().count() <= 2, "", "may not have more than 1 volume type")?;
        volume.check("persistentVolumeClaim", |claim| required(claim, "claimName"))
    })?;
    names::distinct_names(spec, &["volumes"])?;
    names::distinct_names(spec, &CONTAINER_LISTS)?;
    let volumes: Vec<_> = spec["volumes"]
        .items()
        .iter()
        .map(|volume| &volume["name"])
        .chain(claims.iter().map(|claim| claim.at("metadata.name")))
        .collect();
    for list in CONTAINER_LISTS {
        spec.check_each(list, |item| container(item, spec, &volumes))?;
    }
    spec.check_each("initContainers", init_container)?;
    spec.check("resources", resources)?;
    spec.check_each("tolerations", toleration)?;
    spec.check_each("topologySpreadConstraints", spread)?;
    spec.check("affinity", affinity)
}

fn container(container: &Value, pod: &Value, volumes: &[&Value]) -> Checked {
    names::dns_label(container, "name")?;
    required(container, "image")?;
    one_of(container, "imagePullPolicy", &["Always", "IfNotPresent", "Never"])?;
    container.check("resources", resources)?;
    names::distinct_names(container, &["ports"])?;
    container.check_each("ports", |port| {
        names::port_number(port, "containerPort")?;
        one_of(port, "protocol", &["TCP", "UDP", "SCTP"])?;
        if !port["name"].text().is_empty() {
            names::port(port, "name")?;
        }
        if port["hostPort"].whole() == 0 {
            return Ok(());
        }
        names::port_number(port, "hostPort")?;
        valid(
            port,
            "hostPort",
            !pod["hostNetwork"].is_true() || port["hostPort"] == port["containerPort"],
            "must match containerPort when hostNetwork is true",
        )
    })?;
    container.check_each("env", |variable| {
        required(variable, "name")?;
        require(
            variable["value"].text().is_empty() || variable["valueFrom"].is_null(),
            "valueFrom",
            "may not be given when value is not empty",
        )
    })?;
    container.check_each("volumeMounts", |mount| {
        required(mount, "mountPath")?;
        valid(mount, "name", volumes.contains(&&mount["name"]), "no volume has this name")
    })?;
    for kind in ProbeKind::ALL {
        container.check(kind.field(), |value| probe(value, kind))?;
    }
    let grace = pod["terminationGracePeriodSeconds"].whole();
    ["lifecycle.postStart", "lifecycle.preStop"]
        .iter()
        .try_for_each(|path| container.check(path, |value| hook(value, grace)))
}

fn init_container(container: &Value) -> Checked {
    let forbidden = ["lifecycle", "livenessProbe", "readinessProbe", "startupProbe"]
        .into_iter()
        .find(|field| container[field].is_set());
    match forbidden.filter(|_| container["restartPolicy"] != "Always") {
        Some(field) => Err(Fault::new(field, "may not be set for init containers without restartPolicy: Always")),
        None => one_of(container, "restartPolicy", &["Always"]),
    }
}

fn resources(resources: &Value) -> Checked {
    for list in ["limits", "requests"] {
        for (name, amount) in resources[list].entries() {
            let standard = matches!(name, "cpu" | "memory" | "ephemeral-storage")
                || name.starts_with("hugepages-")
                || name.contains('/');
            let refuse = |cause: String| Err(Fault::new(format!("{list}.{name}"), cause));
            if !standard {
                return refuse(format!(
                    "is not a resource of containers{}",
                    suggestion(name, ["cpu", "memory", "ephemeral-storage"])
                ));
            } else if amount.quantity() < Some(Default::default()) {
                return refuse(format!("invalid value {amount}: must be greater than or equal to 0"));
            }
        }
    }
    resources["requests"].entries().try_for_each(|(name, request)| {
        let limit = &resources["limits"][name];
        let exact = name.starts_with("hugepages-") || name.contains('/') && !name.contains("kubernetes.io/");
        let rule = match limit.quantity() {
            None if exact => {
                return Err(Fault::new("limits", format!("must be set for {name}, which cannot be overcommitted")));
            }
            limit if exact && limit != request.quantity() => "equal to",
            Some(limit) if Some(limit) < request.quantity() => "less than or equal to",
            _ => return Ok(()),
        };
        Err(Fault::new(
            "requests",
            format!("invalid value {request}: must be {rule} {name} limit of {}", limit.spelling()),
        ))
    })
}

fn handler(handler: &Value, kinds: &[&str]) -> Checked {
    let mut given = kinds.iter().filter(|kind| handler[kind].is_set());
    require(given.next().is_some(), "", "must have a handler, such as httpGet or exec")?;
    given.next().map_or(Ok(()), |second| Err(Fault::new(*second, "may not specify more than 1 handler type")))?;
    handler.check("exec", |exec| require(!exec["command"].items().is_empty(), "command", "is required"))?;
    handler.check("httpGet", |request| one_of(request, "scheme", &["HTTP", "HTTPS"]))?;
    ["httpGet", "tcpSocket", "grpc"]
        .iter()
        .try_for_each(|kind| handler.check(kind, |request| names::port(request, "port")))
}

fn probe(probe: &Value, kind: ProbeKind) -> Checked {
    handler(probe, &["exec", "httpGet", "tcpSocket", "grpc"])?;
    not_negative(
        probe,
        &["initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"],
    )?;
    positive(probe, "terminationGracePeriodSeconds")?;
    match kind {
        ProbeKind::Readiness => require(
            probe["terminationGracePeriodSeconds"].is_null(),
            "terminationGracePeriodSeconds",
            "must not be set for readiness probes",
        ),
        _ => valid(probe, "successThreshold", probe["successThreshold"] == 1, "must be 1"),
    }
}

fn hook(hook: &Value, grace: i64) -> Checked {
    handler(hook, &["exec", "httpGet", "tcpSocket", "sleep"])?;
    match hook.at("sleep.seconds").whole() {
        seconds if seconds == 0 || (0..=grace).contains(&seconds) => Ok(()),
        seconds => Err(Fault::new(
            "sleep",
            format!("invalid value {seconds}: must be from 0 to terminationGracePeriodSeconds ({grace})"),
        )),
    }
}

fn toleration(toleration: &Value) -> Checked {
    let exists = toleration["operator"] == "Exists";
    one_of(toleration, "operator", &["Equal", "Exists"])?;
    one_of(toleration, "effect", &["NoSchedule", "PreferNoSchedule", "NoExecute"])?;
    require(exists || !toleration["key"].text().is_empty(), "operator", "must be Exists when key is empty")?;
    require(
        !exists || toleration["value"].text().is_empty(),
        "operator",
        "value must be empty when the operator is Exists",
    )?;
    require(
        toleration["tolerationSeconds"].is_null() || toleration["effect"] == "NoExecute",
        "effect",
        "must be NoExecute when tolerationSeconds is set",
    )
}

fn spread(spread: &Value) -> Checked {
    ["maxSkew", "topologyKey", "whenUnsatisfiable"].iter().try_for_each(|key| required(spread, key))?;
    positive(spread, "maxSkew")?;
    positive(spread, "minDomains")?;
    one_of(spread, "whenUnsatisfiable", &["DoNotSchedule", "ScheduleAnyway"])?;
    valid(
        spread,
        "minDomains",
        spread["minDomains"].is_null() || spread["whenUnsatisfiable"] == "DoNotSchedule",
        "needs whenUnsatisfiable: DoNotSchedule",
    )?;
    ["nodeAffinityPolicy", "nodeTaintsPolicy"].iter().try_for_each(|key| one_of(spread, key, &["Honor", "Ignore"]))?;
    require(
        spread["matchLabelKeys"].items().is_empty() || spread["labelSelector"].is_set(),
        "matchLabelKeys",
        "must not be given without labelSelector",
    )?;
    spread.check("labelSelector", names::selector)
}

fn affinity(affinity: &Value) -> Checked {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
    let weight =
        |term: &Value| valid(term, "weight", (1..=100).contains(&term["weight"].whole()), "must be in the range 1-100");
    let node_term = |term: &Value| {
        term.check_each("matchExpressions", |term| {
            names::requirement(term, &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
        })?;
        term.check_each("matchFields", |term| names::requirement(term, &["In", "NotIn"]))
    };
    let pod_term = |term: &Value| {
        required(term, "topologyKey")?;
        ["labelSelector", "namespaceSelector"].iter().try_for_each(|key| term.check(key, names::selector))
    };
    affinity.check("nodeAffinity", |nodes| {
        nodes.check(REQUIRED, |terms| {
            require(
                !terms["nodeSelectorTerms"].items().is_empty(),
                "nodeSelectorTerms",
                "must have at least one term",
            )?;
            terms.check_each("nodeSelectorTerms", node_term)
        })?;
        nodes.check_each(PREFERRED, |term| weight(term).and_then(|()| term.check("preference", node_term)))
    })?;
    ["podAffinity", "podAntiAffinity"].iter().try_for_each(|side| {
        affinity.check(side, |pods| {
            pods.check_each(REQUIRED, pod_term)?;
            pods.check_each(PREFERRED, |term| {
                weight(term)
                    .and_then(|()| pod_term(&term["podAffinityTerm"]).map_err(|fault| fault.within("podAffinityTerm")))
            })
        })
    })
}

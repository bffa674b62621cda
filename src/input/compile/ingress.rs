//! Where an Ingress sends a request.

use serde_json::Value;

use crate::{
    input::{
        error::{Checked, Fault, require},
        field::Field,
        object::Key,
    },
    model::Via,
};

/// The name of the Service of the closest rule.
pub fn backend_for<'i>(ingress: &'i Value, key: Key, host: Option<&str>, path: Option<&str>) -> Checked<&'i str> {
    let path = path.unwrap_or("/");
    let fits_host = |pattern: &str| match (host, pattern.strip_prefix("*.")) {
        (Some(host), Some(domain)) => host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain)),
        (host, _) => pattern.is_empty() || host.is_none_or(|host| host.eq_ignore_ascii_case(pattern)),
    };
    let fits_path = |rule: &Value| match (rule["pathType"].text(), rule["path"].text()) {
        ("Exact", pattern) => pattern == path,
        ("Prefix", pattern) => path
            .strip_prefix(pattern.trim_end_matches('/'))
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/')),
        (_, pattern) => {
            path.starts_with(pattern.split(['*', '(']).next().unwrap_or_default().trim_end_matches(['.', '/']))
        }
    };
    let closeness = |(pattern, rule, _): &(&str, &Value, &str)| {
        (
            !pattern.is_empty(),
            !pattern.starts_with('*'),
            rule.is_set(),
            rule["path"].text().len(),
            rule["pathType"] == "Exact",
        )
    };
    let fitting: Vec<_> =
        backends(ingress).filter(|(pattern, rule, _)| fits_host(pattern) && fits_path(rule)).collect();
    let best = fitting
        .iter()
        .max_by_key(|rule| closeness(rule))
        .ok_or_else(|| Fault::new("path", format!("no rule of {key} takes {}{path}", host.unwrap_or_default())))?;
    require(
        host.is_some() || fitting.iter().all(|other| other.0.is_empty() || other.0 == best.0 || other.2 == best.2),
        "host",
        "is needed: the Ingress has several",
    )?;
    Ok(best.2)
}

/// Each rule's host and path, and the name of its Service.
pub fn backends(ingress: &Value) -> impl Iterator<Item = (&str, &Value, &str)> {
    let paths = ingress.at("spec.rules").items().iter().flat_map(|rule| {
        rule.at("http.paths").items().iter().map(move |path| (rule["host"].text(), path, &path["backend"]))
    });
    paths
        .chain([("", &Value::Null, ingress.at("spec.defaultBackend"))])
        .filter_map(|(host, path, backend)| Some((host, path, backend.at("service.name").as_str()?)))
}

pub fn via(ingress: &Value) -> Via {
    let annotations = ingress.at("metadata.annotations");
    match ingress.at("spec.ingressClassName").as_str().unwrap_or(annotations["kubernetes.io/ingress.class"].text()) {
        // Without IP targets, the balancer sends to node ports.
        "alb" if annotations["alb.ingress.kubernetes.io/target-type"] != "ip" => Via::KubeProxy,
        "alb" => Via::AwsAlb,
        _ => Via::IngressNginx,
    }
}

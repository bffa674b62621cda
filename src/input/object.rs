//! A Kubernetes object, and its identity.

use std::{fmt, sync::Arc};

use serde_json::Value;

use super::field::{Field, FieldMut};
use crate::model::{Kind, Origin, Ustr, ustr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub kind: Ustr,
    /// Empty for a kind that has none.
    pub namespace: Ustr,
    pub name: Ustr,
}

impl Key {
    pub fn new(kind: &str, namespace: Ustr, name: &str) -> Self {
        let namespace = if super::api::is_namespaced(kind) { namespace } else { ustr("") };
        Self { kind: ustr(kind), namespace, name: ustr(name) }
    }

    pub fn workload_kind(&self) -> Option<Kind> {
        self.kind.parse().ok()
    }

    /// `web`, or `shop/web` outside the default namespace.
    pub fn qualified_name(&self) -> String {
        format!("{}{}", self.prefix(), self.name)
    }

    fn prefix(&self) -> String {
        if matches!(self.namespace.as_str(), "" | "default") { String::new() } else { format!("{}/", self.namespace) }
    }
}

/// As results name it: `deployment/web`.
impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}/{}", self.prefix(), self.kind.to_lowercase(), self.name)
    }
}

/// Kept as compact JSON, so that a whole cluster's objects fit in little memory.
#[derive(Clone, Debug)]
pub struct Object {
    pub key: Key,
    pub origin: Origin,
    pub json: Arc<str>,
}

impl Object {
    pub fn new(key: Key, origin: Origin, value: &Value) -> Self {
        Self { key, origin, json: compact(value).into() }
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// With the API server's defaults.
    pub fn stored(&self) -> Value {
        let mut value = self.value();
        super::api::fill_defaults(&mut value);
        value
    }

    pub fn with(&self, value: &Value) -> Self {
        Self::new(self.key, self.origin, value)
    }
}

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Without what a cluster adds to an object.
pub fn as_manifest(mut object: Value) -> Value {
    for field in ["uid", "resourceVersion", "creationTimestamp", "generation", "selfLink"] {
        object.reach("metadata").discard(field);
    }
    if let Some(Value::Object(annotations)) = object.existing("metadata.annotations") {
        annotations.retain(|key, _| key != LAST_APPLIED && !key.ends_with("/revision"));
    }
    object
}

pub fn compact(value: &Value) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Whether the object came out of a cluster.
pub fn is_live(object: &Value) -> bool {
    object.at("metadata.uid").is_set() || object.at("metadata.resourceVersion").is_set()
}

/// Where an object of this kind keeps its pod template.
pub fn template_path(kind: &str) -> &'static str {
    if kind == "CronJob" { "spec.jobTemplate.spec.template" } else { "spec.template" }
}

pub fn pod_spec_path(kind: &str) -> &'static str {
    match kind {
        "Pod" => "spec",
        "CronJob" => "spec.jobTemplate.spec.template.spec",
        _ => "spec.template.spec",
    }
}

pub fn runs_pods(kind: &str) -> bool {
    kind == "Pod" || kind.parse::<Kind>().is_ok()
}

pub const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

pub fn containers(pod_spec: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS.iter().flat_map(|list| pod_spec[list].items())
}

//! The pods of a cluster dump: whose they are, and where they run.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::{
    field::{Field, FieldMut},
    object::{CONTAINER_LISTS, Key, compact, is_live},
};
use crate::model::{Origin, Ustr};

#[derive(Default)]
pub struct Live {
    pub pods: Vec<LivePod>,
    /// Pod templates as JSON, each once.
    pub templates: IndexSet<String>,
    /// How many pods and Jobs have ended, and are left out.
    pub ended: usize,
    owners: FxHashMap<Key, Key>,
}

pub struct LivePod {
    pub key: Key,
    pub origin: Origin,
    pub owner: Key,
    pub node: Option<Ustr>,
    pub template: usize,
}

pub fn owner_of(key: Key, object: &Value) -> Option<Key> {
    let owners = object.at("metadata.ownerReferences").items();
    let owner = owners.iter().find(|owner| owner["controller"].is_true()).or(owners.first())?;
    Some(Key::new(owner["kind"].text(), key.namespace, owner["name"].text()))
}

impl Live {
    /// Takes note of the object. True if that is all that it is needed for.
    pub fn absorb(&mut self, key: Key, origin: Origin, object: &mut Value) -> bool {
        if !matches!(key.kind.as_str(), "Pod" | "ReplicaSet" | "Job") {
            return false;
        }
        let (owner, status) = (owner_of(key, object), &object["status"]);
        let has_ended = |condition: &Value| {
            matches!(condition["type"].text(), "Complete" | "Failed") && condition["status"] == "True"
        };
        let is_over = matches!(status["phase"].text(), "Succeeded" | "Failed")
            || status["conditions"].items().iter().any(has_ended);
        if is_over || object.at("metadata.deletionTimestamp").is_set() {
            self.ended += 1;
            return true;
        }
        match owner {
            Some(owner) if key.kind == "Pod" => {
                let node = object.at("spec.nodeName").word_if_any();
                let template = self.templates.insert_full(compact(&template_of(object, owner))).0;
                self.pods.push(LivePod { key, origin, owner, node, template });
                true
            }
            Some(owner) if is_live(object) || object["status"].is_set() => {
                self.owners.insert(key, owner);
                object.at("spec.replicas") == 0
            }
            _ => false,
        }
    }

    /// The owner of a ReplicaSet or a Job, going by its name if the dump leaves it out.
    pub fn owner(&self, key: Key, is_listed: bool) -> Option<Key> {
        let by_name = || {
            key.name
                .rsplit_once('-')
                .filter(|_| !is_listed && key.kind == "ReplicaSet")
                .map(|(name, _)| Key::new("Deployment", key.namespace, name))
        };
        self.owners.get(&key).copied().or_else(by_name)
    }
}

/// What the pod has in common with its siblings, and the simulator reads.
fn template_of(pod: &mut Value, owner: Key) -> Value {
    let spec = pod.reach("spec");
    for own in ["nodeName", "hostname"] {
        spec.discard(own);
    }
    if owner.kind == "DaemonSet" {
        spec.discard("affinity.nodeAffinity");
    }
    if let Some(Value::Array(volumes)) = spec.existing("volumes") {
        volumes.retain(|volume| volume["emptyDir"].is_set() || volume["hostPath"].is_set());
    }
    for list in CONTAINER_LISTS {
        for container in spec.each_mut(list) {
            ["env", "envFrom", "volumeMounts", "args", "command", "securityContext"]
                .iter()
                .for_each(|unread| drop(container.discard(unread)));
        }
    }
    let spec = spec.take();
    json!({
        "kind": "Pod",
        "metadata": {"namespace": owner.namespace.as_str(), "labels": pod.at("metadata.labels")},
        "spec": spec,
    })
}

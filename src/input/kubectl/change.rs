//! What a command does to an object's JSON.

use serde_json::{Value, json};

use crate::{
    input::{
        field::{Field, FieldMut, tidy},
        merge::merge,
        object::{CONTAINER_LISTS, containers, pod_spec_path, runs_pods},
    },
    model::{Kind, Time, some_of},
};

/// `None` removes the key.
pub type Assignments = Vec<(String, Option<String>)>;

pub enum Change {
    Images(Assignments),
    Environment(String, Assignments),
    Resources(String, [(&'static str, Assignments); 2]),
    Selector(Assignments),
    Metadata(&'static str, Assignments),
    Patch(PatchType, Value),
    Scale(u32),
    Restart,
    /// 0 is the revision before.
    Undo(u32),
    Pause(bool),
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum PatchType {
    Strategic,
    Merge,
    Json,
}

impl Change {
    pub fn suits(&self, kind: &str) -> bool {
        match self {
            Self::Images(_) | Self::Environment(..) | Self::Resources(..) => runs_pods(kind) && kind != "Pod",
            Self::Selector(_) => kind == "Service",
            Self::Metadata(..) | Self::Patch(..) => true,
            Self::Scale(_) => kind.parse().is_ok_and(Kind::has_scale),
            Self::Restart | Self::Undo(_) => kind.parse().is_ok_and(Kind::rolls),
            Self::Pause(_) => kind.parse().is_ok_and(Kind::owns_replica_sets),
        }
    }

    pub fn edits_template(&self) -> bool {
        matches!(self, Self::Images(_) | Self::Environment(..) | Self::Resources(..) | Self::Restart | Self::Undo(_))
    }

    pub fn writes_replicas(&self) -> bool {
        match self {
            Self::Patch(PatchType::Json, operations) => operations
                .items()
                .iter()
                .any(|operation| operation["path"] == "/spec/replicas" && operation["op"] != "test"),
            Self::Patch(_, patch) => patch["spec"].get("replicas").is_some(),
            change => matches!(change, Self::Scale(_)),
        }
    }

    /// An undo needs the history, and is left to the caller.
    pub fn apply(&self, object: &mut Value, now: Time) -> Result<(), String> {
        match self {
            Self::Images(images) => {
                for (name, image) in images {
                    edit_containers(object, name, |container| container["image"] = json!(image))?;
                }
            }
            Self::Environment(name, variables) => {
                edit_containers(object, name, |container| set_environment(container, variables))?
            }
            Self::Resources(name, lists) => edit_containers(object, name, |container| {
                lists
                    .iter()
                    .filter(|(_, amounts)| !amounts.is_empty())
                    .for_each(|(list, amounts)| assign(container.reach("resources").child(list), amounts));
            })?,
            Self::Selector(labels) => {
                object.discard("spec.selector");
                assign(object.reach("spec.selector"), labels);
            }
            Self::Metadata(field, entries) => assign(object.reach("metadata").child(field), entries),
            Self::Patch(PatchType::Strategic, patch) => merge(object, &Value::Null, patch),
            Self::Patch(PatchType::Merge, patch) => json_patch::merge(object, patch),
            Self::Patch(PatchType::Json, patch) => {
                let operations: json_patch::Patch = serde_json::from_value(patch.clone())
                    .map_err(|error| format!("the patch is not valid: {error}"))?;
                json_patch::patch(object, &operations).map_err(|error| format!("the patch does not apply: {error}"))?;
            }
            Self::Scale(replicas) => *object.reach("spec.replicas") = json!(replicas),
            Self::Restart => {
                *object.reach("spec.template.metadata.annotations").child("kubectl.kubernetes.io/restartedAt") =
                    format!("{}s", now.0 / Time::SECOND.0).into()
            }
            Self::Pause(paused) => *object.reach("spec.paused") = json!(paused),
            Self::Undo(_) => (),
        }
        tidy(object);
        Ok(())
    }
}

fn assign(map: &mut Value, entries: &Assignments) {
    entries.iter().for_each(|(key, value)| *map.child(key) = json!(value));
}

fn set_environment(container: &mut Value, variables: &Assignments) {
    for (name, value) in variables {
        let mut list = container["env"].items().to_vec();
        let variable = value.as_ref().map(|value| json!({"name": name, "value": value})).unwrap_or_default();
        match list.iter_mut().find(|known| known["name"] == *name) {
            Some(known) => *known = variable,
            None => list.push(variable),
        }
        list.retain(Field::is_set);
        container["env"] = if list.is_empty() { Value::Null } else { list.into() };
    }
}

fn edit_containers(object: &mut Value, pattern: &str, mut edit: impl FnMut(&mut Value)) -> Result<(), String> {
    let (spec, wildcard) = (object.reach(pod_spec_path(object["kind"].text())), wildmatch::WildMatch::new(pattern));
    let is_meant = |container: &Value| wildcard.matches(container["name"].text());
    if !containers(spec).any(is_meant) {
        return Err(format!(
            "there is no container named {pattern:?}, only {}",
            some_of(containers(spec).map(|container| container["name"].text()), 6)
        ));
    }
    CONTAINER_LISTS
        .iter()
        .for_each(|list| spec.each_mut(list).filter(|container| is_meant(container)).for_each(&mut edit));
    Ok(())
}

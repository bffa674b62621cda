//! What the API server does with an object: it decodes it, fills in defaults, and validates it.

mod argo;
mod defaults;
mod kinds;
mod names;
mod objects;
mod pod;
mod retired;
mod unmodelled;

use serde_json::Value;

pub use self::{
    argo::duration_of,
    defaults::fill_defaults,
    kinds::{is_known, is_namespaced, kind_named},
    objects::{check_update, cron_schedule, pod_selector},
    unmodelled::{is_balancer_gate, oddities, unmodelled},
};
use super::{
    error::{Checked, Fault},
    field::Field,
    object::is_live,
};
use crate::model::suggestion;

/// Fields that a release after 1.34 accepts, by the end of their path.
const LATER_FIELDS: [&str; 12] = [
    "spec.scheduling",
    "spec.evictionResponders",
    "spec.schedulingGroup",
    "spec.workloadRef",
    "spec.podPreemptionPolicy",
    ".defaultUser",
    ".user",
    ".userAnnotations",
    "emptyDir.mode",
    "grpc.mode",
    "httpGet.protocol",
    "].bindMountOptions",
];

/// Finds the object's kind, and brings a retired API version up to date.
///
/// A custom resource that shares its name with a known kind is given its group: `Service.serving.knative.dev`.
pub fn identify(object: &mut Value, warnings: &mut Vec<Fault>) -> Checked<String> {
    if let Some(field) = ["kind", "apiVersion"].into_iter().find(|field| object[field].text().is_empty()) {
        let written = object.entries().map(|(key, _)| key).find(|key| !suggestion(key, [field]).is_empty());
        return Err(match written.filter(|key| *key != field) {
            Some(key) => Fault::new(key, format!("unknown field; did you mean {field:?}?")),
            None => Fault::new("", format!("this is not a Kubernetes object: it has no {field}")),
        });
    }
    let (kind, version) = (object["kind"].text().to_owned(), object["apiVersion"].text().to_owned());
    let group = version.split_once('/').map_or("", |(group, _)| group);
    let built_in = !group.contains('.') || matches!(group, "networking.k8s.io" | "scheduling.k8s.io" | "argoproj.io");
    let Some(known) = kinds::find(&kind) else {
        let meant = suggestion(
            &kind,
            kinds::ALL.iter().filter(|known| known.versions.contains(&version.as_str())).map(|known| known.name),
        );
        let misspelt = built_in && !meant.is_empty() && !kinds::is_inert(&kind) && group != "argoproj.io";
        return if misspelt {
            Err(Fault::new("kind", format!("no kind {kind:?} is registered for version {version:?}{meant}")))
        } else {
            Ok(kind)
        };
    };
    if known.retired.contains(&version.as_str()) {
        retired::upgrade(object, &kind, &version);
        object["apiVersion"] = known.versions[0].into();
        let cause = format!(
            "Kubernetes 1.34 refuses a {kind} of {version}; it runs here with that version's defaults; move to {}",
            known.versions[0]
        );
        warnings.push(Fault::new("apiVersion", cause));
    } else if !known.versions.contains(&version.as_str()) {
        if !built_in {
            return Ok(format!("{kind}.{group}"));
        }
        return Err(Fault::new("apiVersion", format!("there is no {kind} in {version:?}; use {}", known.versions[0])));
    }
    Ok(kind)
}

/// Checks the types and names of the fields. Unknown ones that are let through are warned of.
pub fn decode(object: &Value, warnings: &mut Vec<Fault>) -> Checked {
    let Some(known) = kinds::find(object["kind"].text()) else { return Ok(()) };
    for unknown in (known.decode)(object)? {
        if LATER_FIELDS.iter().any(|end| unknown.fault.path.ends_with(end)) {
            warnings.push(Fault::new(
                unknown.fault.path,
                "only releases after Kubernetes 1.34 have this field; it is ignored",
            ));
        } else if is_live(object) && !unknown.explained {
            warnings.push(Fault::new(unknown.fault.path, "Kubernetes 1.34 does not have this field; it is ignored"));
        } else {
            return Err(unknown.fault);
        }
    }
    Ok(())
}

/// The object as the server would store it, or its reason to refuse it.
pub fn admit(mut object: Value, warnings: &mut Vec<Fault>) -> Checked<Value> {
    decode(&object, warnings)?;
    fill_defaults(&mut object);
    objects::validate(&object)?;
    Ok(object)
}

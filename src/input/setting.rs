//! One change of the input, as `--set`, `--vary`, `variants` and fixes write it.

mod path;
mod strategy;
mod values;

use std::{fmt, str::FromStr};

use serde_json::{Value, json};
use strum::VariantNames;

use self::path::Path;
pub use self::{
    strategy::{STRATEGIES, SUCCESS_ANALYSIS, success_analysis},
    values::Axis,
};
use super::{
    api::kind_named,
    document,
    error::InputError,
    field::{Field, FieldMut, tidy},
    hook,
    object::{Key, pod_spec_path},
};
use crate::model::{Time, Ustr, suggestion, ustr};

/// `NAME=VALUE`, such as `maxSurge=1`, `deployment/web:replicas=6` or `scenario:apps[0].startup=20s`.
///
/// ```
/// let setting: rollsim::Setting = "new:preStop=5".parse()?;
/// assert_eq!(setting.to_string(), "new:preStop=5");
/// assert!("preStopp=5".parse::<rollsim::Setting>().is_err());
/// # Ok::<(), rollsim::InputError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Setting {
    pub(crate) name: String,
    pub(crate) text: String,
    value: Value,
    pub(super) new_only: bool,
    pub(super) target: Option<Key>,
    pub(super) knob: Knob,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Knob {
    Short(Short),
    Object(Path),
    Scenario(Path),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, VariantNames)]
#[strum(serialize_all = "camelCase")]
pub(super) enum Short {
    Strategy,
    Replicas,
    MaxSurge,
    MaxUnavailable,
    MinReadySeconds,
    Grace,
    PreStop,
    CpuRequest,
    CpuLimit,
    MemoryRequest,
    MemoryLimit,
    Nodes,
    Rate,
    Startup,
    EndpointsDelay,
}

impl fmt::Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}={}", self.name, self.text)
    }
}

impl FromStr for Setting {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let (name, value) =
            text.split_once('=').ok_or_else(|| InputError::new(format!("{text:?} is not NAME=VALUE")))?;
        Self::new(name, value)
    }
}

/// `deployment/web`, or `shop/deploy/web`.
pub(super) fn object_named(text: &str) -> Result<Key, String> {
    match text.split('/').collect::<Vec<_>>()[..] {
        [kind, name] => Ok(Key::new(kind_named(kind)?, ustr("default"), name)),
        [namespace, kind, name] => Ok(Key::new(kind_named(kind)?, ustr(namespace), name)),
        _ => Err(format!("{text:?} is not KIND/NAME or NAMESPACE/KIND/NAME")),
    }
}

impl Setting {
    pub(crate) fn new(name: &str, text: &str) -> Result<Self, InputError> {
        let (name, text) = (name.trim(), text.trim());
        Self::parse(name, text).map_err(|cause| InputError::new(format!("{name}={text}: {cause}")))
    }

    fn parse(name: &str, text: &str) -> Result<Self, String> {
        let (new_only, rest) = name.strip_prefix("new:").map_or((false, name), |rest| (true, rest));
        let (owner, field) = rest.split_once(':').map_or((None, rest), |(owner, field)| (Some(owner), field));
        let knob = match (owner, field.parse()) {
            (Some("scenario"), _) => Knob::Scenario(field.parse()?),
            (_, Ok(short)) => Knob::Short(short),
            _ if ["spec", "metadata", "value", "apiVersion"].iter().any(|root| field.starts_with(root)) => {
                Knob::Object(field.parse()?)
            }
            _ => {
                return Err(format!(
                    "{field:?} is no setting, and no path that starts with spec or scenario:{}",
                    suggestion(field, Short::VARIANTS)
                ));
            }
        };
        let target = owner.filter(|owner| *owner != "scenario").map(object_named).transpose()?;
        let mut value = if text.is_empty() {
            "".into()
        } else {
            document::value_of(text)
                .or_else(|cause| if text.starts_with(['{', '[']) { Err(cause) } else { Ok(text.into()) })?
        };
        match knob {
            Knob::Short(Short::Strategy) if !STRATEGIES.contains(&text) => {
                return Err(format!("the strategies are {}", STRATEGIES.join(", ")));
            }
            Knob::Short(Short::Grace | Short::PreStop | Short::MinReadySeconds) if value.is_set() => {
                value = whole_seconds(text)?.into()
            }
            _ => tidy(&mut value),
        }
        // A strategy acts on the new version alone anyway.
        let new_only = new_only && knob != Knob::Short(Short::Strategy);
        Ok(Self { name: name.into(), text: text.into(), value, new_only, target, knob })
    }

    pub(super) fn is(&self, short: Short) -> bool {
        self.knob == Knob::Short(short)
    }

    pub(crate) fn edits_objects(&self) -> bool {
        !matches!(
            self.knob,
            Knob::Scenario(_) | Knob::Short(Short::Nodes | Short::Rate | Short::Startup | Short::EndpointsDelay)
        )
    }

    /// The same, for the new version alone.
    pub(crate) fn for_new_version(&self) -> Self {
        Self { name: format!("new:{}", self.name), new_only: !self.is(Short::Strategy), ..self.clone() }
    }

    /// Whether old pods do not have what it sets.
    pub(crate) fn edits_template(&self) -> bool {
        let in_pods = [
            Short::Grace,
            Short::PreStop,
            Short::CpuRequest,
            Short::CpuLimit,
            Short::MemoryRequest,
            Short::MemoryLimit,
        ];
        in_pods.into_iter().any(|short| self.is(short)) || self.name.contains("spec.template.")
    }

    pub(super) fn edits_nodes(&self) -> bool {
        self.is(Short::Nodes) || self.name.starts_with("scenario:cluster.nodes")
    }

    pub(super) fn edits_replicas(&self) -> bool {
        self.is(Short::Replicas) || self.name.ends_with("spec.replicas")
    }

    /// False if the object has no such setting. `main` names its main container, and `service` a Service of its pods.
    pub(super) fn edit_object(&self, object: &mut Value, main: Ustr, service: Ustr) -> Result<bool, String> {
        let (kind, value) = (object["kind"].word(), self.value.clone());
        let short = match &self.knob {
            Knob::Short(short) => *short,
            Knob::Object(path) | Knob::Scenario(path) => return path.set(object, value).map(|()| true),
        };
        let (spec, bound) =
            (pod_spec_path(&kind), if short == Short::MaxSurge { "maxSurge" } else { "maxUnavailable" });
        let is_rolling = |strategy: &str| matches!(object["spec"][strategy]["type"].text(), "" | "RollingUpdate");
        let path = match (short, kind.as_str()) {
            (Short::Strategy, "Deployment" | "Rollout") => {
                return strategy::convert(object, &self.text, service).map(|()| true);
            }
            (Short::Replicas, "Job") => "spec.parallelism".into(),
            (Short::Replicas, "DaemonSet" | "CronJob") | (Short::MinReadySeconds, "Job" | "CronJob") => {
                return Ok(false);
            }
            (Short::Replicas, _) => "spec.replicas".into(),
            (Short::MinReadySeconds, _) => "spec.minReadySeconds".into(),
            (Short::MaxSurge | Short::MaxUnavailable, "Deployment") if is_rolling("strategy") => {
                format!("spec.strategy.rollingUpdate.{bound}")
            }
            (Short::MaxSurge | Short::MaxUnavailable, "DaemonSet") if is_rolling("updateStrategy") => {
                format!("spec.updateStrategy.rollingUpdate.{bound}")
            }
            (Short::MaxSurge | Short::MaxUnavailable, "Rollout") if object.at("spec.strategy.canary").is_set() => {
                format!("spec.strategy.canary.{bound}")
            }
            (Short::Strategy | Short::MaxSurge | Short::MaxUnavailable, _) => return Ok(false),
            _ if object.at(spec).is_null() => return Ok(false),
            (Short::Grace, _) => format!("{spec}.terminationGracePeriodSeconds"),
            _ => {
                let containers = object.reach(spec).each_mut("containers").into_slice();
                let at = containers.iter().position(|container| container["name"] == main.as_str()).unwrap_or_default();
                return Ok(containers.get_mut(at).map(|container| edit_container(container, short, value)).is_some());
            }
        };
        put(object, &path, value);
        Ok(true)
    }

    /// `images` are those of the main containers that it is meant for.
    pub(super) fn edit_scenario(&self, spec: &mut Value, images: &[Ustr]) -> Result<(), String> {
        let value = self.value.clone();
        match &self.knob {
            Knob::Scenario(path) => path.set(spec, value)?,
            Knob::Short(Short::Nodes) => match spec.each_mut("cluster.nodes").next() {
                Some(pool) => pool["count"] = value,
                None => *spec.reach("cluster.nodeCount") = value,
            },
            Knob::Short(Short::Rate) if spec["traffic"].items().is_empty() => {
                return Err("there is no traffic whose rate it could set".into());
            }
            Knob::Short(Short::Rate) => {
                let factor = self.text.strip_suffix('x').and_then(|factor| factor.parse::<f64>().ok());
                for route in spec.each_mut("traffic") {
                    let scale = factor.map(|factor| route["scale"].as_f64().unwrap_or(1.0) * factor);
                    put(route, "scale", json!(scale));
                    if factor.is_none() {
                        put(route, "rate", value.clone());
                    }
                }
            }
            Knob::Short(Short::Startup) => {
                let entries = images.iter().map(|image| json!({"image": image.as_str(), "startup": value}));
                spec["apps"] = spec["apps"].items().iter().cloned().chain(entries).collect();
            }
            Knob::Short(Short::EndpointsDelay) => {
                for route in spec.each_mut("traffic") {
                    route.discard("addDelay");
                    route.discard("removeDelay");
                }
                put(spec, "cluster.delays.endpoints", value);
            }
            Knob::Short(_) | Knob::Object(_) => (),
        }
        Ok(())
    }
}

fn whole_seconds(text: &str) -> Result<i64, String> {
    let time: Time = text.parse()?;
    if time.0 % Time::SECOND.0 == 0 { Ok(time.0 / Time::SECOND.0) } else { Err("it takes whole seconds".into()) }
}

/// A null removes the field.
fn put(parent: &mut Value, path: &str, value: Value) {
    if value.is_null() { drop(parent.discard(path)) } else { *parent.reach(path) = value }
}

fn edit_container(container: &mut Value, short: Short, value: Value) {
    let path = match short {
        Short::CpuRequest => "resources.requests.cpu",
        Short::CpuLimit => "resources.limits.cpu",
        Short::MemoryRequest => "resources.requests.memory",
        Short::MemoryLimit => "resources.limits.memory",
        _ => {
            return put(
                container,
                "lifecycle.preStop",
                hook::with_sleep(container.at("lifecycle.preStop"), value.as_i64()),
            );
        }
    };
    put(container, path, value);
}

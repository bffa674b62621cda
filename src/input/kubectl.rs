//! A step's `kubectl` line, as a [`Command`].

mod change;
mod command;
mod flags;
mod selector;

use clap::Parser;
use serde_json::{Value, json};

pub use self::{change::Change, command::*};
use self::{change::PatchType, flags::Flags};
use super::{
    api::kind_named,
    document,
    error::InputError,
    object::{Key, Object},
};
use crate::model::{
    Action, DrainOptions, Effect, NodeAction, Origin, Taint, Time, UNSCHEDULABLE_TAINT, Ustr, suggestion, ustr,
};

const VERBS: &str = "apply create replace set scale autoscale patch delete label annotate rollout argo cordon uncordon \
    drain taint get describe logs";

pub enum Refusal {
    Line(String),
    File(InputError),
}

impl<T: Into<String>> From<T> for Refusal {
    fn from(cause: T) -> Self {
        Self::Line(cause.into())
    }
}

/// Reads the files that a line names.
pub trait Files {
    fn objects(&self, path: &str, namespace: Ustr) -> Result<Vec<Object>, InputError>;
    fn text(&self, path: &str) -> Result<String, InputError>;
}

pub fn parse(line: &str, namespace: Ustr, origin: Origin, files: &dyn Files) -> Result<Command, Refusal> {
    let words = shlex::split(line).ok_or("a quote is not closed")?;
    if words.first().is_none_or(|program| program != "kubectl") {
        return Err("a step runs one kubectl line".into());
    }
    if let Some(operator) = words.iter().find(|word| ["|", "&&", "||", ";", "<", ">", "&"].contains(&word.as_str())) {
        return Err(format!("a step runs one kubectl line, with no shell, so it cannot have {operator}").into());
    }
    let flags = Flags::try_parse_from(&words)
        .map_err(|error| error.to_string().lines().next().unwrap_or_default().replace("error: ", ""))?;
    let parser = Line { namespace: flags.namespace.as_deref().map_or(namespace, ustr), flags: &flags, origin, files };
    let words: Vec<_> = flags.words.iter().map(String::as_str).collect();
    let verb =
        if flags.dry_run.as_deref().is_some_and(|mode| mode != "none") { Verb::Read } else { parser.verb(&words)? };
    let waits = match words[..] {
        ["drain", ..] => true,
        ["delete", ..] => flags.wait != Some(false),
        ["rollout", "status", ..] | ["argo", _, "status", ..] => flags.watch != Some(false),
        _ => false,
    };
    let timeout = flags.timeout.filter(|timeout| *timeout > Time::ZERO).unwrap_or(Time::NEVER);
    let names_secret = words.iter().any(|word| kind_named(word.split('/').next().unwrap_or_default()) == Ok("Secret"));
    let text = if names_secret {
        format!("kubectl {}", words.iter().filter(|word| !word.contains('=')).copied().collect::<Vec<_>>().join(" "))
    } else {
        line.trim().into()
    };
    Ok(Command { text, verb, waits: waits.then_some(timeout) })
}

struct Line<'a> {
    flags: &'a Flags,
    namespace: Ustr,
    origin: Origin,
    files: &'a dyn Files,
}

/// Splits `a=b` and `a-` from the words that name objects.
fn split_pairs<'w>(words: &[&'w str]) -> (Vec<&'w str>, Vec<&'w str>) {
    words.iter().partition(|word| !word.contains(['=', ':']) && !word.ends_with('-'))
}

fn assignments<T: AsRef<str>>(pairs: &[T]) -> Result<Vec<(String, Option<String>)>, Refusal> {
    let read = |pair: &str| match (pair.split_once('='), pair.strip_suffix('-')) {
        (Some((key, value)), _) => Ok((key.into(), Some(value.into()))),
        (None, Some(key)) => Ok((key.into(), None)),
        (None, None) => Err(format!("{pair:?} is neither KEY=VALUE nor KEY-").into()),
    };
    pairs.iter().map(|pair| read(pair.as_ref())).collect()
}

fn some_assignments(pairs: &[&str]) -> Result<Vec<(String, Option<String>)>, Refusal> {
    if pairs.is_empty() { Err("it needs at least one KEY=VALUE".into()) } else { assignments(pairs) }
}

impl Line<'_> {
    fn verb(&self, words: &[&str]) -> Result<Verb, Refusal> {
        let flags = self.flags;
        let change = |objects: &[&str], change| Ok(Verb::Change(self.targets(objects)?, change));
        match words {
            ["apply"] => Ok(Verb::Write(Writing::Apply, self.manifests()?)),
            ["create"] => Ok(Verb::Write(Writing::Create, self.manifests()?)),
            ["replace"] => Ok(Verb::Write(Writing::Replace, self.manifests()?)),
            ["create", "configmap" | "cm", name] => Ok(self.create("ConfigMap", name, "v1", Value::Null)),
            ["create", "secret", _, name] => Ok(self.create("Secret", name, "v1", Value::Null)),
            ["create", "namespace" | "ns", name] => Ok(self.create("Namespace", name, "v1", Value::Null)),
            ["autoscale", objects @ ..] => self.autoscale(objects),
            ["set", what, rest @ ..] => self.set(what, rest),
            ["scale", objects @ ..] => change(objects, Change::Scale(flags.replicas.ok_or("it needs --replicas")?)),
            ["patch", objects @ ..] => self.patch(objects),
            [verb @ ("label" | "annotate"), rest @ ..] => {
                let (objects, pairs) = split_pairs(rest);
                let (targets, pairs) = (self.targets(&objects)?, some_assignments(&pairs)?);
                match (*verb, targets.are("Node")) {
                    ("label", true) => Ok(Verb::Nodes(
                        targets,
                        pairs
                            .iter()
                            .map(|(key, value)| NodeAction::Label(ustr(key), value.as_deref().map(ustr)))
                            .collect(),
                    )),
                    ("label", false) => Ok(Verb::Change(targets, Change::Metadata("labels", pairs))),
                    (_, true) => Ok(Verb::Read),
                    (_, false) => Ok(Verb::Change(targets, Change::Metadata("annotations", pairs))),
                }
            }
            ["delete", objects @ ..] => self.delete(objects),
            ["rollout", "restart", objects @ ..] => change(objects, Change::Restart),
            ["rollout", "undo", objects @ ..] => change(objects, Change::Undo(flags.to_revision)),
            ["rollout", verb @ ("pause" | "resume"), objects @ ..] => change(objects, Change::Pause(*verb == "pause")),
            ["rollout", "status", objects @ ..] => Ok(Verb::Tell(self.targets(objects)?, Action::AwaitRollout)),
            ["argo", "rollouts", rest @ ..] => self.argo(rest),
            ["cordon" | "uncordon" | "drain" | "taint", ..] => self.nodes(words),
            ["get" | "describe" | "logs" | "top", ..] | ["rollout", "history", ..] => Ok(Verb::Read),
            [verb, ..] if !VERBS.split(' ').any(|known| known == *verb) => {
                Err(format!("kubectl {verb} is not simulated{}", suggestion(verb, VERBS.split(' '))).into())
            }
            _ => Err(format!(
                "this form of kubectl {} is not simulated",
                words.iter().take(2).copied().collect::<Vec<_>>().join(" ")
            )
            .into()),
        }
    }

    fn manifests(&self) -> Result<Vec<Object>, Refusal> {
        if self.flags.filename.is_empty() {
            return Err("it needs -f FILE".into());
        }
        let files =
            self.flags.filename.iter().map(|path| self.files.objects(path, self.namespace).map_err(Refusal::File));
        Ok(files.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn create(&self, kind: &str, name: &str, version: &str, spec: Value) -> Verb {
        let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        super::field::tidy(&mut object);
        Verb::Write(Writing::Create, vec![Object::new(Key::new(kind, self.namespace, name), self.origin, &object)])
    }

    fn autoscale(&self, objects: &[&str]) -> Result<Verb, Refusal> {
        let (flags, target) =
            (self.flags, *self.targets(objects)?.named.first().ok_or("it needs the name of a workload")?);
        let reference = json!({"kind": target.kind.as_str(), "name": target.name.as_str()});
        let spec = json!({
            "scaleTargetRef": reference,
            "minReplicas": flags.min,
            "maxReplicas": flags.max.ok_or("it needs --max")?,
            "targetCPUUtilizationPercentage": flags.cpu_percent,
        });
        Ok(self.create("HorizontalPodAutoscaler", &target.name, "autoscaling/v1", spec))
    }

    fn targets(&self, words: &[&str]) -> Result<Targets, Refusal> {
        let (flags, mut named, mut kinds) = (self.flags, Vec::new(), Vec::new());
        match words {
            [] if flags.filename.is_empty() => return Err("it names no object".into()),
            [] => named.extend(self.manifests()?.iter().map(|object| object.key)),
            [first, ..] if first.contains('/') => {
                for word in words {
                    let (kind, name) = word.split_once('/').ok_or_else(|| format!("{word:?} is not KIND/NAME"))?;
                    named.push(Key::new(kind_named(kind)?, self.namespace, name));
                }
            }
            [listed, names @ ..] => {
                for kind in listed.split(',').map(kind_named) {
                    let kind = kind?;
                    named.extend(names.iter().map(|name| Key::new(kind, self.namespace, name)));
                    kinds.extend(names.is_empty().then_some(kind));
                }
            }
        }
        let whole_kind_is_usual = flags.words.first().is_some_and(|verb| verb == "rollout");
        if !kinds.is_empty() && flags.selector.is_none() && !flags.all && !whole_kind_is_usual {
            return Err("it needs a name, -l or --all".into());
        }
        let selector = selector::parse(flags.selector.as_deref().unwrap_or_default())?;
        Ok(Targets { named, kinds, selector, namespace: (!flags.all_namespaces).then_some(self.namespace) })
    }

    fn set(&self, what: &str, rest: &[&str]) -> Result<Verb, Refusal> {
        let (flags, (objects, mut pairs)) = (self.flags, split_pairs(rest));
        let containers = flags.containers.clone();
        pairs.extend(flags.env.iter().map(String::as_str));
        let change = match what {
            "image" => Change::Images(some_assignments(&pairs)?),
            "env" => Change::Environment(containers, some_assignments(&pairs)?),
            "resources" if flags.limits.is_empty() && flags.requests.is_empty() => {
                return Err("it needs --limits or --requests".into());
            }
            "resources" => Change::Resources(
                containers,
                [("limits", assignments(&flags.limits)?), ("requests", assignments(&flags.requests)?)],
            ),
            "selector" => {
                Change::Selector(assignments(&pairs.iter().flat_map(|pair| pair.split(',')).collect::<Vec<_>>())?)
            }
            _ => {
                return Err(
                    format!("kubectl set {what} is not simulated; image, env, resources and selector are").into()
                );
            }
        };
        Ok(Verb::Change(self.targets(&objects)?, change))
    }

    fn patch(&self, objects: &[&str]) -> Result<Verb, Refusal> {
        let text = match (&self.flags.patch, &self.flags.patch_file) {
            (Some(text), _) => text.clone(),
            (None, Some(path)) => self.files.text(path).map_err(Refusal::File)?,
            (None, None) => return Err("it needs -p or --patch-file".into()),
        };
        let (targets, patch) = (
            self.targets(objects)?,
            document::value_of(&text).map_err(|cause| format!("the patch is not valid: {cause}"))?,
        );
        match patch["spec"]["unschedulable"].as_bool() {
            Some(cordoned) if targets.are("Node") => Ok(Verb::Nodes(targets, vec![cordon(cordoned)])),
            _ if targets.are("Node") => {
                Err("of a node, only spec.unschedulable can be patched here; use kubectl label or taint".into())
            }
            _ if targets.are("Secret") => Ok(Verb::Change(targets, Change::Metadata("labels", Vec::new()))),
            _ if patch.is_array() != (self.flags.r#type == PatchType::Json) => {
                Err("a list of operations goes with --type=json, and a map with the other types".into())
            }
            _ => Ok(Verb::Change(targets, Change::Patch(self.flags.r#type, patch))),
        }
    }

    fn grace(&self) -> Option<Time> {
        match self.flags.grace_period {
            _ if self.flags.now => Some(Time::SECOND),
            ..=0 if self.flags.force && self.flags.words[0] == "delete" => Some(Time::ZERO),
            ..0 => None,
            seconds => Some(Time::seconds(seconds.max(1))),
        }
    }

    fn delete(&self, objects: &[&str]) -> Result<Verb, Refusal> {
        let (targets, orphan) =
            (self.targets(objects)?, matches!(self.flags.cascade.as_deref(), Some("orphan" | "false")));
        if targets.are("Node") {
            return Ok(Verb::Nodes(targets, vec![NodeAction::Delete]));
        }
        Ok(Verb::Delete { targets, grace: self.grace(), orphan, must_exist: self.flags.ignore_not_found != Some(true) })
    }

    fn argo(&self, words: &[&str]) -> Result<Verb, Refusal> {
        let rollout = |name: &str| self.targets(&["rollout", name]);
        let tell = |name: &str, action| Ok(Verb::Tell(rollout(name)?, action));
        match words {
            ["promote", name] if self.flags.full => tell(name, |workload| Action::Promote { workload, full: true }),
            ["promote", name] => tell(name, |workload| Action::Promote { workload, full: false }),
            ["abort", name] => tell(name, Action::Abort),
            ["retry", _, name] => tell(name, Action::Retry),
            ["status", name] => tell(name, Action::AwaitRollout),
            ["undo", name] => Ok(Verb::Change(rollout(name)?, Change::Undo(self.flags.to_revision))),
            ["pause", name] => Ok(Verb::Change(rollout(name)?, Change::Pause(true))),
            ["set", "image", name, pairs @ ..] => {
                Ok(Verb::Change(rollout(name)?, Change::Images(some_assignments(pairs)?)))
            }
            ["get" | "list", ..] => Ok(Verb::Read),
            _ => Err("of kubectl argo rollouts, these are simulated: \
                promote, abort, retry rollout, undo, pause, status and set image"
                .into()),
        }
    }

    fn nodes(&self, words: &[&str]) -> Result<Verb, Refusal> {
        let (flags, (mut names, taints)) = (self.flags, split_pairs(&words[1..]));
        if words[0] != "taint" && !names.iter().any(|name| name.contains('/')) {
            names.insert(0, "node");
        }
        let actions = match words[0] {
            "taint" if taints.is_empty() => return Err("it needs a taint, such as key=value:NoSchedule".into()),
            "taint" => taints.iter().map(|text| taint(text)).collect::<Result<_, _>>()?,
            "drain" => vec![NodeAction::Drain(DrainOptions {
                ignore_daemon_sets: flags.ignore_daemonsets == Some(true),
                delete_empty_dirs: flags.delete_emptydir_data == Some(true),
                force: flags.force,
                bypass_budgets: flags.disable_eviction,
                grace: self.grace(),
                pods: selector::parse(flags.pod_selector.as_deref().unwrap_or_default())?,
            })],
            verb => vec![cordon(verb == "cordon")],
        };
        let targets = self.targets(&names)?;
        if targets.are("Node") { Ok(Verb::Nodes(targets, actions)) } else { Err("it takes nodes alone".into()) }
    }
}

fn cordon(cordoned: bool) -> NodeAction {
    if cordoned {
        NodeAction::Taint(Taint::new(UNSCHEDULABLE_TAINT, Effect::NoSchedule))
    } else {
        NodeAction::Untaint(ustr(UNSCHEDULABLE_TAINT), None)
    }
}

fn taint(text: &str) -> Result<NodeAction, String> {
    match text.strip_suffix('-') {
        Some(taint) if taint.contains(':') => {
            taint.parse().map(|taint: Taint| NodeAction::Untaint(taint.key, Some(taint.effect)))
        }
        Some(key) => Ok(NodeAction::Untaint(ustr(key), None)),
        None => text.parse().map(NodeAction::Taint),
    }
}

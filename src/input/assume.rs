//! What the input leaves out, written as a scenario would write it. No assumption may invent a failure.

mod nodes;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

pub use self::nodes::nodes;
use super::{
    field::Field,
    object::Key,
    project::Project,
    spec::{ImageNames, repository},
};
use crate::model::{
    Kind, Note, NoteKind, ProbeKind, RestartPolicy, Role, Scenario, ServiceId, Strategy, Time, Ustr, Via, some_of,
    with_ids,
};

const FIRST_STEP: &str = "10s";
const STARTUP: Time = Time::seconds(5);
const RATE: &str = "20/s";
const REQUEST_TIME: &str = "20ms";

#[derive(Default)]
pub struct Assumed {
    pub apps: Vec<Value>,
    pub traffic: Vec<Value>,
    pub nodes: Vec<Value>,
    pub steps: bool,
    /// Objects that pods need, and that are not in the input.
    pub(super) existing: IndexSet<Key>,
}

impl Assumed {
    /// Of all but the nodes, which each compiled scenario says itself.
    pub(super) fn notes(&self) -> Vec<Note> {
        let note = |text: String| Note::new(NoteKind::Assumed, text);
        let mut notes =
            Vec::from_iter(self.steps.then(|| note(format!("a restart of every workload at {FIRST_STEP}"))));
        let services = if self.traffic.len() == 1 {
            "the Service".into()
        } else {
            format!("each of {} Services", self.traffic.len())
        };
        notes.extend(
            (!self.traffic.is_empty()).then(|| note(format!("requests at {RATE} to {services}")).unless_set("rate")),
        );
        let mut startups = IndexMap::<_, Vec<_>>::new();
        for app in &self.apps {
            startups.entry(app["startup"].text()).or_default().extend(app["image"].text().rsplit('/').next());
        }
        notes.extend(
            startups.into_iter().map(|(time, images)| {
                note(format!("start-up in {time} ({})", some_of(images, 3))).unless_set("startup")
            }),
        );
        notes.extend(
            (!self.apps.is_empty()).then(|| {
                note(format!("programs reply in {REQUEST_TIME}, stay within their limits and drain on SIGTERM"))
            }),
        );
        let (claims, others): (Vec<&Key>, Vec<&Key>) =
            self.existing.iter().partition(|key| key.kind == "PersistentVolumeClaim");
        for (keys, claim) in [
            (others, "what pods need exists"),
            (claims, "claims that are not in the input exist, and can be on several nodes at once"),
        ] {
            notes.extend((!keys.is_empty()).then(|| note(format!("{claim} ({})", some_of(&keys, 2)))));
        }
        notes
    }
}

pub fn apply_line<'p>(paths: impl Iterator<Item = &'p String>) -> String {
    format!(
        "kubectl apply {}",
        paths.map(|path| format!("-f {}", shlex::try_quote(path).unwrap_or_default())).join(" ")
    )
}

/// The change to `--to`, or for bare manifests a restart of every workload that can roll.
pub fn steps(project: &mut Project) -> Vec<Value> {
    if project.release_step.is_some() || project.has_scenario() {
        return project.release_step.clone().map(step).into_iter().collect();
    }
    let steps = restarts(project);
    project.assumed.steps = !steps.is_empty();
    steps
}

fn step(line: String) -> Value {
    json!({"at": FIRST_STEP, "run": line})
}

pub fn restarts(project: &Project) -> Vec<Value> {
    let rolling = project.objects.values().filter(|object| object.key.workload_kind().is_some_and(Kind::rolls));
    let mut groups = IndexMap::<_, (Vec<Key>, bool)>::new();
    for object in rolling {
        let (key, group) = (object.key, groups.entry((object.key.kind, object.key.namespace)).or_default());
        let is_held = (object.json.contains("\"paused\":true") || key.kind == "Rollout") && {
            let value = object.value();
            // A Rollout that borrows its template restarts with the Deployment that lends it.
            value.at("spec.paused").is_true() || value.at("spec.workloadRef").is_set() && project.focus.is_empty()
        };
        if is_held || !project.focus.is_empty() && !project.focus.contains(&key) {
            group.1 = true
        } else {
            group.0.push(key)
        }
    }
    let line = |((kind, namespace), (keys, leaves_some)): ((Ustr, Ustr), (Vec<Key>, bool))| {
        let names = if leaves_some || keys.len() == 1 {
            format!(" {}", keys.iter().map(|key| key.name).join(" "))
        } else {
            String::new()
        };
        let place = if namespace == "default" && project.shelf.namespace == namespace {
            String::new()
        } else {
            format!(" -n {namespace}")
        };
        step(format!("kubectl rollout restart {}{names}{place}", kind.to_lowercase()))
    };
    groups.into_iter().filter(|(_, (keys, _))| !keys.is_empty()).map(line).collect()
}

/// An entry for each image that is not `described`: it starts well within what every one of its containers allows.
pub fn apps(scenario: &Scenario, described: &FxHashMap<Ustr, &ImageNames>) -> Vec<Value> {
    let taken: FxHashSet<&str> = described.values().flat_map(|names| names.all()).map(String::as_str).collect();
    let mut deadlines = vec![Time::NEVER; scenario.templates.len()];
    scenario.versions.iter().for_each(|version| {
        deadlines[version.template] = deadlines[version.template].min(version.deadline - version.min_ready)
    });
    let mut startups = IndexMap::<String, Time>::new();
    let arrivals = scenario.arrivals.as_ref().map(|arrivals| arrivals.template.0 as usize);
    for (_, (template, deadline)) in
        scenario.templates.iter().zip(deadlines).enumerate().filter(|(at, _)| Some(*at) != arrivals)
    {
        for (index, container) in
            template.containers.iter().enumerate().filter(|(_, container)| !described.contains_key(&container.image))
        {
            let killer = container.probe(ProbeKind::Startup).or(container.probe(ProbeKind::Liveness));
            let is_awaited = container.probe(ProbeKind::Startup).or(container.probe(ProbeKind::Readiness)).is_some();
            let allowed = match killer {
                _ if container.role == Role::Init || template.restart != RestartPolicy::Always => Time::NEVER,
                // Without a probe it gets requests at once, and any start-up time would lose some.
                _ if !is_awaited && index == template.main => Time::ZERO,
                Some(probe) => (probe.patience() / 2).min(deadline / 4),
                None => deadline / 4,
            };
            let (image, bare) = (container.image.as_str(), repository(&container.image));
            let pattern = if !taken.contains(bare) {
                bare.into()
            } else if image == bare {
                format!("{bare}:latest")
            } else {
                image.into()
            };
            startups.entry(pattern).and_modify(|startup| *startup = allowed.min(*startup)).or_insert(allowed);
        }
    }
    // Of two that match one image, the longer is the closer, and comes later.
    startups.sort_by_key(|pattern, _| pattern.matches('/').count());
    let entry = |(image, allowed): (String, Time)| {
        let startup = if allowed.is_never() { Time::ZERO } else { allowed.clamp(Time::ZERO, STARTUP) };
        json!({"image": image, "startup": startup.to_string(), "request": {"wait": REQUEST_TIME}, "onSigterm": "drain"})
    };
    startups.into_iter().map(entry).collect()
}

/// A modest load on each Service that a workload's running pods stand behind.
pub fn traffic(scenario: &Scenario, entrances: &FxHashMap<Key, Via>, is_callable: impl Fn(&Key) -> bool) -> Vec<Value> {
    let (mut running, mut previews) = (FxHashSet::default(), FxHashSet::<ServiceId>::default());
    for workload in &scenario.workloads {
        let Some(version) = workload.initial.map(|version| &scenario.versions[version]) else { continue };
        running.extend((version.replicas > 0 || workload.kind == Kind::DaemonSet).then_some(version.template));
        match &version.strategy {
            Strategy::Canary(canary) => previews.extend(&canary.switchover.new_services),
            Strategy::BlueGreen(strategy) => previews.extend(&strategy.switchover.new_services),
            _ => (),
        }
    }
    running.extend(
        scenario
            .bare_pods
            .iter()
            .filter(|pod| {
                pod.at_start
                    && !pod.owned_elsewhere
                    && scenario.templates[pod.template].restart == RestartPolicy::Always
            })
            .map(|pod| pod.template),
    );
    let services = with_ids::<ServiceId, _>(&scenario.services).filter(|(id, _)| !previews.contains(id));
    let first_states = services
        .map(|(_, service)| (Key::new("Service", service.namespace, &service.name), service))
        .unique_by(|(key, _)| *key);
    let entry = |(key, _): (Key, _)| {
        let mut entry =
            json!({"service": format!("{}/{}", key.namespace, key.name).trim_start_matches("default/"), "rate": RATE});
        entrances
            .get(&key)
            .filter(|via| **via != Via::KubeProxy)
            .into_iter()
            .for_each(|via| entry["via"] = via.to_string().into());
        entry
    };
    first_states
        .filter(|(key, service)| {
            service.templates.iter().any(|template| running.contains(template)) && is_callable(key)
        })
        .map(entry)
        .collect()
}

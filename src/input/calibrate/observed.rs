//! What pods and events tell of each container's life. A later sight of a pod adds to the earlier ones.

use indexmap::IndexMap;
use serde_json::Value;

use crate::{
    input::{field::Field, hook, object::containers},
    model::{Hook, Time},
};

/// One exit. Times are in seconds since 1970.
#[derive(PartialEq)]
pub struct Exit {
    pub started: f64,
    pub finished: f64,
    pub code: i64,
    pub is_oom: bool,
}

#[derive(Default)]
pub struct Life {
    pub pod: String,
    pub container: String,
    pub image: String,
    /// Whether it is the one that the pod's readiness is put down to.
    pub is_main: bool,
    /// Whether it is the first that its pod starts.
    pub is_first: bool,
    /// Whether it is meant to finish.
    pub finishes: bool,
    pub scheduled: Option<f64>,
    /// Of its first run.
    pub started: Option<f64>,
    pub ready: Option<f64>,
    /// The initial delay and the period of the probe that its start waits for.
    pub probe: Option<(f64, f64)>,
    pub pre_stop: f64,
    pub grace: f64,
    pub memory_limit: f64,
    pub restarts: i64,
    /// At the last sight of it.
    pub is_ready: bool,
    deleted: Option<f64>,
    pub exits: Vec<Exit>,
}

#[derive(Default)]
pub struct Observed {
    pub lives: IndexMap<String, Life>,
    /// By pod and image.
    pub pulls: IndexMap<(String, String), (String, f64)>,
    kills: IndexMap<String, f64>,
}

fn moment(value: &Value) -> Option<f64> {
    value
        .text()
        .parse::<jiff::Timestamp>()
        .ok()
        .map(|moment| moment.as_second() as f64)
        .filter(|seconds| *seconds > 0.0)
}

impl Observed {
    pub fn take(&mut self, object: &Value) {
        match object["kind"].text() {
            "Pod" => self.take_pod(object),
            "Event" => self.take_event(object),
            _ => (),
        }
    }

    /// A snapshot may not show the deletion, though an event does.
    pub fn deleted_at(&self, life: &Life) -> Option<f64> {
        life.deleted.or(self.kills.get(&life.pod).copied())
    }

    fn take_event(&mut self, event: &Value) {
        let either = |old: &str, new: &str| event.at(old).as_str().unwrap_or(event.at(new).text());
        let (pod, message) = (either("involvedObject.name", "regarding.name").to_owned(), either("message", "note"));
        let pulled = message.strip_prefix("Successfully pulled image \"").and_then(|rest| rest.split_once("\" in "));
        if let Some((image, time)) =
            pulled.and_then(|(image, rest)| Some((image, rest.split(' ').next()?.parse::<Time>().ok()?)))
        {
            self.pulls.insert((pod, image.into()), (image.into(), time.as_seconds()));
        } else if message.starts_with("Stopping container") {
            self.kills.extend(
                ["firstTimestamp", "deprecatedFirstTimestamp", "eventTime"]
                    .iter()
                    .find_map(|key| moment(&event[key]))
                    .map(|at| (pod, at)),
            );
        }
    }

    fn take_pod(&mut self, pod: &Value) {
        let (metadata, spec, status) = (&pod["metadata"], &pod["spec"], &pod["status"]);
        let since = |kind: &str| {
            let holds = |condition: &&Value| condition["type"] == kind && condition["status"] == "True";
            moment(&status["conditions"].items().iter().find(holds)?["lastTransitionTime"])
        };
        let apps = spec["containers"].items();
        let main = apps
            .iter()
            .find(|container| container["readinessProbe"].is_set() || container["startupProbe"].is_set())
            .or(apps.first());
        for (index, container) in containers(spec).enumerate() {
            let statuses = status["initContainerStatuses"].items().iter().chain(status["containerStatuses"].items());
            let Some(seen) = statuses.into_iter().find(|seen| seen["name"] == container["name"]) else { continue };
            let life = self
                .lives
                .entry(format!(
                    "{} {} {} {}",
                    metadata["namespace"], metadata["name"], metadata["uid"], container["name"]
                ))
                .or_default();
            (life.pod, life.container, life.image) =
                (metadata["name"].text().into(), container["name"].text().into(), container["image"].text().into());
            (life.is_main, life.is_first) = (main == Some(container), index == 0);
            life.finishes = if index < spec["initContainers"].items().len() {
                container["restartPolicy"] != "Always"
            } else {
                matches!(spec["restartPolicy"].text(), "Never" | "OnFailure")
            };
            let probe =
                ["startupProbe", "readinessProbe"].iter().map(|kind| &container[kind]).find(|probe| probe.is_set());
            life.probe = probe.map(|probe| {
                (probe["initialDelaySeconds"].whole() as f64, probe["periodSeconds"].as_f64().unwrap_or(10.0))
            });
            life.pre_stop =
                hook::read(container.at("lifecycle.preStop")).and_then(Hook::sleep).map_or(0.0, Time::as_seconds);
            life.grace = spec["terminationGracePeriodSeconds"].as_f64().unwrap_or(30.0);
            life.memory_limit = container.at("resources.limits.memory").quantity().map_or(0.0, |limit| limit.as_f64());
            life.restarts = life.restarts.max(seen["restartCount"].whole());
            life.is_ready = seen["ready"] == true;
            life.scheduled = life.scheduled.or(since("PodScheduled"));
            if life.restarts == 0 {
                life.started = life
                    .started
                    .or(moment(seen.at("state.running.startedAt")))
                    .or(moment(seen.at("state.terminated.startedAt")));
                life.ready = life.ready.or(since("ContainersReady")).or(since("Ready"));
            }
            // The timestamp is the end of the grace period.
            life.deleted = life.deleted.or(moment(&metadata["deletionTimestamp"])
                .map(|end| end - metadata["deletionGracePeriodSeconds"].whole() as f64));
            for ended in ["lastState.terminated", "state.terminated"].map(|path| seen.at(path)) {
                let times = moment(&ended["startedAt"]).zip(moment(&ended["finishedAt"]));
                let exit = times.map(|(started, finished)| Exit {
                    started,
                    finished,
                    code: ended["exitCode"].whole(),
                    is_oom: ended["reason"] == "OOMKilled",
                });
                life.exits.extend(exit.filter(|exit| !life.exits.contains(exit)));
            }
        }
    }
}

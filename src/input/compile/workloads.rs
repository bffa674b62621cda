//! Workloads and their versions.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::{
    Build,
    template::{self, Owner},
};
use crate::{
    input::{
        api::{cron_schedule, pod_selector},
        field::{Field, FieldMut},
        object::{Key, template_path},
        plan::{State, lender},
    },
    model::{Bounds, Concurrency, CronSpec, JobSpec, Kind, Strategy, Time, Version, Workload, WorkloadId, limits},
};

pub fn bounds(value: &Value) -> Bounds {
    Bounds {
        surge: value["maxSurge"].portion().unwrap_or(Bounds::DEFAULT.surge),
        unavailable: value["maxUnavailable"].portion().unwrap_or(Bounds::DEFAULT.unavailable),
    }
}

pub fn add(build: &mut Build) {
    let (states, mut kinds) = (std::mem::take(&mut build.plan.versions), FxHashMap::default());
    let rollouts = states
        .iter()
        .filter(|(_, state)| state.object.key.kind == "Rollout")
        .map(|(_, state)| (state.object.key, state.object.value()));
    let scales_down =
        |rollout: &Value| matches!(rollout.at("spec.workloadRef.scaleDown").text(), "onsuccess" | "progressively");
    let emptied: Vec<_> = rollouts
        .filter(|(_, rollout)| scales_down(rollout))
        .filter_map(|(key, rollout)| lender(key, &rollout))
        .collect();
    for (id, state) in &states {
        let (kind, mut version) = version(build, Some(*id), state);
        version.replicas *= u32::from(!emptied.contains(&state.object.key));
        kinds.entry(*id).or_insert((kind, state.object.origin));
        build.scenario.versions.push(version);
    }
    build.plan.versions = states;
    for (index, (key, track)) in build.plan.workloads.iter().enumerate() {
        let ((kind, origin), Key { namespace, name, .. }) = (kinds[&WorkloadId::from(index)], *key);
        let (initial, latest, changed_by_steps) = (track.initial, track.latest, track.changed);
        build.scenario.workloads.push(Workload {
            origin,
            kind,
            namespace,
            name,
            title: key.to_string(),
            initial,
            latest,
            changed_by_steps,
            placed: Vec::new(),
        });
    }
}

/// Argo's strategies are filled in once the Services are known.
pub fn version(build: &mut Build, id: Option<WorkloadId>, state: &State) -> (Kind, Version) {
    let mut object = state.object.stored();
    let kind = object["kind"].text().parse().unwrap_or(Kind::Deployment);
    let pod = object.reach(template_path(&kind.to_string())).take();
    let spec = &object["spec"];
    let selector = pod_selector(spec, object["kind"].text());
    let owner = Owner { id, kind, selector: &selector, claim_templates: spec["volumeClaimTemplates"].items() };
    let (template, update) = (template::add(build, state, pod, Some(owner)), &spec["updateStrategy"]);
    let strategy = match kind {
        Kind::Deployment if spec.at("strategy.type") == "Recreate" => Strategy::Recreate,
        Kind::Deployment => Strategy::Rolling(bounds(spec.at("strategy.rollingUpdate"))),
        Kind::DaemonSet => Strategy::Daemon((update["type"] != "OnDelete").then(|| bounds(&update["rollingUpdate"]))),
        Kind::StatefulSet => Strategy::Stateful {
            parallel: spec["podManagementPolicy"] == "Parallel",
            partition: (update["type"] != "OnDelete")
                .then(|| update.at("rollingUpdate.partition").count().unwrap_or(0)),
            first_ordinal: spec.at("ordinals.start").count().unwrap_or(0),
        },
        Kind::Job => job(spec, None),
        Kind::CronJob => job(spec.at("jobTemplate.spec"), cron(spec)),
        Kind::ReplicaSet | Kind::ReplicationController | Kind::Rollout => Strategy::Replicate,
    };
    let deadline = spec["progressDeadlineSeconds"].seconds().unwrap_or(if kind == Kind::Rollout {
        Time::seconds(600)
    } else {
        Time::NEVER
    });
    let version = Version {
        template,
        replicas: spec["replicas"].count().unwrap_or(0),
        selector,
        min_ready: spec["minReadySeconds"].seconds().unwrap_or_default(),
        deadline: if deadline > limits::DURATION { Time::NEVER } else { deadline },
        history_limit: spec["revisionHistoryLimit"].count().unwrap_or(10),
        paused: spec["paused"].is_true() || spec["suspend"].is_true(),
        strategy,
    };
    (kind, version)
}

fn cron(spec: &Value) -> Option<CronSpec> {
    let concurrency = spec["concurrencyPolicy"].text().parse().unwrap_or(Concurrency::Allow);
    Some(CronSpec {
        schedule: cron_schedule(spec["schedule"].text())?,
        concurrency,
        starting_deadline: spec["startingDeadlineSeconds"].seconds(),
    })
}

fn job(spec: &Value, cron: Option<CronSpec>) -> Strategy {
    Strategy::Batch(Arc::new(JobSpec {
        parallelism: spec["parallelism"].count().unwrap_or(1),
        completions: spec["completions"].count(),
        backoff_limit: spec["backoffLimit"].count().unwrap_or(6),
        active_deadline: spec["activeDeadlineSeconds"].seconds(),
        waits_for_termination: spec["podReplacementPolicy"] == "Failed",
        cron,
    }))
}

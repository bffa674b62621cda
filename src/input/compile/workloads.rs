//! Workloads and their versions, and the pods that have no workload here.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::{
    Build,
    template::{self, Owner},
};
use crate::{
    input::{
        api::fill_defaults,
        error::InputError,
        field::{Field, FieldMut},
        live::LivePod,
        object::{Key, Object, is_live, template_path},
        plan::{State, lender},
    },
    model::{
        Arrivals, BarePod, Bounds, Concurrency, CronSpec, JobSpec, Kind, NodeId, NoteKind, Selector, Strategy,
        TemplateId, Time, Ustr, Version, Workload, WorkloadId, counted, limits, ustr, with_ids,
    },
};

pub fn schedule(text: &str) -> Option<croner::Cron> {
    text.replace('?', "*").replace("@midnight", "@daily").parse().ok()
}

pub fn bounds(value: &Value) -> Bounds {
    Bounds {
        surge: value["maxSurge"].portion().unwrap_or(Bounds::DEFAULT.surge),
        unavailable: value["maxUnavailable"].portion().unwrap_or(Bounds::DEFAULT.unavailable),
    }
}

pub fn add(build: &mut Build) -> Result<(), InputError> {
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
    add_bare_pods(build);
    add_tenants(build);
    add_arrivals(build)
}

/// Argo's strategies are filled in once the Services are known.
fn version(build: &mut Build, id: Option<WorkloadId>, state: &State) -> (Kind, Version) {
    let mut object = state.object.stored();
    let kind = object["kind"].text().parse().unwrap_or(Kind::Deployment);
    let pod = object.reach(template_path(&kind.to_string())).take();
    let spec = &object["spec"];
    let selector = if kind == Kind::ReplicationController {
        Selector::exactly(&spec["selector"].labels())
    } else {
        spec["selector"].selector()
    };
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
        schedule: schedule(spec["schedule"].text())?,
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

fn template_of_pod(build: &mut Build, state: &State, mut pod: Value) -> TemplateId {
    let value = json!({"metadata": {"labels": pod.at("metadata.labels"), "annotations": pod.at("metadata.annotations")}, "spec": pod.reach("spec").take()});
    template::add(build, state, value, None)
}

fn add_bare_pods(build: &mut Build) {
    let pods = std::mem::take(&mut build.plan.pods);
    for (state, position) in &pods {
        let mut pod = state.object.stored();
        // Where a dump shows it is no rule for it.
        if is_live(&pod) {
            pod.discard("spec.nodeName");
        }
        let template = template_of_pod(build, state, pod);
        build.scenario.bare_pods.push(BarePod {
            name: state.object.key.name,
            template,
            node: None,
            at_start: state.since == 0,
            position: *position,
            owned_elsewhere: false,
        });
    }
    build.plan.pods = pods;
}

/// The workload that a dumped pod belongs to, which may not be in the input.
fn root_owner(build: &Build, pod: &LivePod) -> Key {
    let objects = &build.project.objects;
    build
        .project
        .live
        .owner(pod.owner, objects.contains_key(&pod.owner))
        .filter(|owner| objects.contains_key(owner))
        .unwrap_or(pod.owner)
}

fn tenant(name: Ustr, template: TemplateId) -> BarePod {
    BarePod { name, template, node: None, at_start: true, position: 0, owned_elsewhere: true }
}

/// Dumped pods of others, and the workloads that are left out, only take up room.
fn add_tenants(build: &mut Build) {
    let (live, mut templates, mut dumped) = (&build.project.live, FxHashMap::default(), FxHashSet::default());
    let before = build.scenario.bare_pods.len();
    for pod in
        live.pods.iter().filter(|pod| !build.plan.workloads.contains_key(&root_owner(build, pod))).collect::<Vec<_>>()
    {
        dumped.insert(root_owner(build, pod));
        let template = *templates.entry(pod.template).or_insert_with(|| {
            let object =
                Object { key: pod.key, origin: pod.origin, json: live.templates[pod.template].as_str().into() };
            let value = object.stored();
            let has_containers = !value.at("spec.containers").items().is_empty();
            has_containers.then(|| template_of_pod(build, &State { object, since: 0, given: true }, value))
        });
        if let Some(template) = template {
            // A drain leaves the pods of DaemonSets, and static pods, where they are.
            build.scenario.templates[template].node_name =
                pod.node.filter(|_| matches!(pod.owner.kind.as_str(), "DaemonSet" | "Node")).map(|_| ustr(""));
            build.scenario.bare_pods.push(tenant(pod.key.name, template));
            build.dumped_nodes.push((build.scenario.bare_pods.len() - 1, pod.node));
        }
    }
    for object in std::mem::take(&mut build.plan.tenants).into_iter().filter(|object| !dumped.contains(&object.key)) {
        if object.value().at("spec.template").is_set() {
            let (name, (kind, version)) =
                (object.key.name, version(build, None, &State { object, since: 0, given: true }));
            build.daemon_tenants.extend((kind == Kind::DaemonSet).then_some((name, version.template)));
            let count = u64::from(version.replicas)
                .min(limits::PODS + 1 - (build.scenario.bare_pods.len() as u64).min(limits::PODS));
            build
                .scenario
                .bare_pods
                .extend((0..count).map(|index| tenant(ustr(&format!("{name}-{index}")), version.template)));
        }
    }
    if let count @ 1.. = build.scenario.bare_pods.len() - before {
        build.note(
            NoteKind::NotModelled,
            format!(
                "{} of other workloads only take up room, and are not replaced when evicted",
                counted(count as f64, "pod")
            ),
        );
    }
}

fn add_arrivals(build: &mut Build) -> Result<(), InputError> {
    let Some(path) = &build.spec.arrivals else { return Ok(()) };
    let pods = build.project.shelf.arrivals(path)?;
    let container = json!({"name": "main", "image": "arrivals", "imagePullPolicy": "IfNotPresent", "resources": {"requests": {"cpu": 1, "memory": 1}}});
    let mut pod = json!({"kind": "Pod", "spec": {"restartPolicy": "Never", "containers": [container]}});
    fill_defaults(&mut pod);
    let object = Object::new(
        Key::new("Pod", build.project.shelf.namespace, "arrivals"),
        build.project.shelf.origin.unwrap_or_default(),
        &pod,
    );
    let template = template_of_pod(build, &State { object, since: 0, given: true }, pod);
    build.scenario.templates[template].containers[0].assumed_finish = None;
    build.scenario.arrivals = Some(Arrivals { template, pods });
    Ok(())
}

/// Puts dumped pods on the nodes where they run.
pub fn place(build: &mut Build) {
    let nodes: FxHashMap<Ustr, NodeId> = with_ids(&build.scenario.nodes).map(|(id, node)| (node.name, id)).collect();
    let find = |name: Option<Ustr>| nodes.get(&name?).copied();
    for pod in &build.project.live.pods {
        if let Some((index, node)) = build.plan.workloads.get_index_of(&root_owner(build, pod)).zip(find(pod.node)) {
            build.scenario.workloads[index].placed.push(node);
        }
    }
    let ownerless = build.plan.pods.iter().enumerate().filter(|(_, (state, _))| state.since == 0);
    let ownerless =
        ownerless.map(|(index, (state, _))| (index, state.object.value().at("spec.nodeName").word_if_any()));
    for (index, node) in ownerless.chain(build.dumped_nodes.iter().copied()) {
        let pod = &mut build.scenario.bare_pods[index];
        pod.node = find(node);
        if pod.node.is_none() && pod.owned_elsewhere {
            build.scenario.templates[pod.template].node_name = None;
        }
    }
    for (name, template) in std::mem::take(&mut build.daemon_tenants) {
        build.scenario.templates[template].node_name = Some(ustr(""));
        let rules = &build.scenario.placements[build.scenario.templates[template].placement];
        let homes = with_ids(&build.scenario.nodes).filter(|(_, node)| {
            node.present && rules.selects(node.name, &node.labels) && rules.repelled_by(&node.taints).is_none()
        });
        build.scenario.bare_pods.extend(
            homes.map(|(id, node)| BarePod {
                node: Some(id),
                ..tenant(ustr(&format!("{name}-{}", node.name)), template)
            }),
        );
    }
}

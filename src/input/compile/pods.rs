//! The pods that have no workload here, and the nodes that a dump shows pods on.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::{Build, template, workloads::version};
use crate::{
    input::{
        api::fill_defaults,
        error::InputError,
        field::{Field, FieldMut},
        live::LivePod,
        object::{Key, Object, is_live},
        plan::State,
    },
    model::{Arrivals, BarePod, Kind, NodeId, NoteKind, TemplateId, Ustr, counted, limits, ustr, with_ids},
};

pub fn add(build: &mut Build) -> Result<(), InputError> {
    add_bare_pods(build);
    add_tenants(build);
    add_arrivals(build)
}

fn template_of_pod(build: &mut Build, state: &State, mut pod: Value) -> TemplateId {
    let metadata = json!({"labels": pod.at("metadata.labels"), "annotations": pod.at("metadata.annotations")});
    let value = json!({"metadata": metadata, "spec": pod.reach("spec").take()});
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
    let resources = json!({"requests": {"cpu": 1, "memory": 1}});
    let container =
        json!({"name": "main", "image": "arrivals", "imagePullPolicy": "IfNotPresent", "resources": resources});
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

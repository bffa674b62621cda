//! The nodes: from the scenario's pools, from Node objects, or assumed.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::{Build, resources::cpu_and_memory};
use crate::{
    input::{
        assume,
        error::{Checked, Fault, InputError, require},
        field::Field,
        spec::PoolSpec,
        strict::decode_exactly,
    },
    model::{
        Effect, HOSTNAME_LABEL, Labels, Node, Note, NoteKind, Pool, PoolScaling, Resources, STANDARD_NODE_LABELS,
        Scenario, Taint, Time, UNSCHEDULABLE_TAINT, Ustr, ZONE_LABEL, counted, limits, push, rounded, ustr,
    },
};

const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
const OLD_ZONE_LABEL: &str = "failure-domain.beta.kubernetes.io/zone";
const POOL_LABELS: [&str; 6] = [
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "karpenter.sh/nodepool",
    "node.kubernetes.io/instance-type",
];

pub fn add(build: &mut Build) -> Result<(), InputError> {
    add_objects(build)?;
    if build.spec.cluster.nodes.is_empty() && build.scenario.nodes.is_empty() {
        let (pools, notes) = assume::nodes(&mut build.scenario);
        build
            .scenario
            .notes
            .extend(notes.into_iter().map(|text| Note::new(NoteKind::Assumed, text).unless_set("nodes")));
        build.assumed.nodes = pools;
    }
    let assumed = build
        .assumed
        .nodes
        .iter()
        .map(decode_exactly)
        .collect::<Checked<Vec<PoolSpec>>>()
        .map_err(|fault| InputError::new(fault.to_string()))?;
    for (index, pool) in build.spec.cluster.nodes.iter().chain(&assumed).enumerate() {
        add_pool(&mut build.scenario, pool)
            .map_err(|fault| build.project.shelf.error(&fault.within(&format!("cluster.nodes[{index}]"))))?;
    }
    if let Some(twice) = itertools::Itertools::duplicates(build.scenario.nodes.iter().map(|node| node.name)).next() {
        return Err(build.refuse("cluster.nodes", format!("two nodes are named {twice}")));
    }
    let mut zones = IndexSet::new();
    for node in &mut build.scenario.nodes {
        node.zone = node
            .labels
            .get(ustr(ZONE_LABEL))
            .or(node.labels.get(ustr(OLD_ZONE_LABEL)))
            .map(|zone| zones.insert_full(zone).0);
    }
    build.scenario.zones = zones.into_iter().collect();
    Ok(())
}

fn check_count(count: usize, field: &str) -> Checked {
    require(
        count <= limits::NODES,
        field,
        &format!("that makes {} nodes, and the limit is {}", rounded(count as f64), rounded(limits::NODES as f64)),
    )
}

fn add_pool(scenario: &mut Scenario, spec: &PoolSpec) -> Checked {
    let (least, most) = spec
        .autoscale
        .as_ref()
        .map_or((0, spec.count.unwrap_or(1)), |range| (range.min, range.max.max(spec.count.unwrap_or(0))));
    require(least <= most, "autoscale.max", "is below min")?;
    check_count(scenario.nodes.len() + most as usize, "count")?;
    let present = spec.count.unwrap_or(if spec.autoscale.is_some() { least } else { 1 }).max(least);
    let taints = spec
        .taints
        .iter()
        .map(|taint| taint.parse().map_err(|cause| Fault::new("taints", cause)))
        .collect::<Checked<Vec<Taint>>>()?;
    let mut extended: IndexMap<_, _> = [(ustr(EPHEMERAL_STORAGE), 1 << 50)].into();
    extended.extend(spec.resources.iter().map(|(name, amount)| (ustr(name), amount.0.whole())));
    let standard: Labels = STANDARD_NODE_LABELS.into_iter().collect();
    let (pool, [hostname, zone]) = (scenario.pools.len(), [HOSTNAME_LABEL, ZONE_LABEL].map(ustr));
    let mut nodes = Vec::new();
    for number in 0..most {
        let name = if spec.count.is_none() && spec.autoscale.is_none() {
            ustr(&spec.name)
        } else {
            ustr(&format!("{}-{number}", spec.name))
        };
        let mut labels = standard.clone();
        labels.set(hostname, Some(name));
        labels.set(zone, spec.zones.get(number as usize % spec.zones.len().max(1)).map(|zone| ustr(&zone.0)));
        spec.labels
            .iter()
            .for_each(|(key, value)| labels.set(ustr(key), Some(ustr(&value.0.replace("{n}", &number.to_string())))));
        let (allocatable, extended) = (
            Resources { cpu: spec.cpu.0.millis(), memory: spec.memory.0.whole() },
            extended.clone().into_iter().collect(),
        );
        let node = Node {
            name,
            pool,
            zone: None,
            allocatable,
            max_pods: spec.pods.unwrap_or(110),
            extended,
            labels,
            taints: taints.clone(),
            images: Vec::new(),
            present: number < present,
        };
        nodes.push(push(&mut scenario.nodes, node));
    }
    let autoscale = spec.autoscale.as_ref().map(|range| PoolScaling {
        min: range.min,
        boot: range.boot.as_ref().map_or(Time::seconds(90).into(), |boot| boot.0.clone()),
    });
    scenario.pools.push(Pool {
        name: ustr(&spec.name),
        nodes,
        price_per_hour: spec.price.as_ref().map_or(0.0, |price| price.0),
        autoscale,
    });
    Ok(())
}

fn add_objects(build: &mut Build) -> Result<(), InputError> {
    let states: Vec<_> = build.plan.all("Node").map(|(state, _)| state).collect();
    let (mut nodes, late) = (Vec::new(), states.iter().any(|state| state.since > 0));
    for object in states.iter().filter(|state| state.since == 0).map(|state| &state.object) {
        nodes.push(
            node(object.key.name, &object.value())
                .map_err(|fault| build.project.shelf.sources.error(object.origin, &fault))?,
        );
    }
    if late {
        build.note(
            NoteKind::NotModelled,
            "a Node that a step creates or applies has no effect; use cordon, taint or label",
        );
    }
    let wanted = build.spec.cluster.node_count.map_or(nodes.len(), |count| count as usize);
    check_count(wanted, "cluster.nodeCount").map_err(|fault| build.project.shelf.error(&fault))?;
    let workers: Vec<Node> =
        nodes.iter().filter(|node| wanted > nodes.len() && node.taints.is_empty()).cloned().collect();
    if wanted != nodes.len() && !nodes.is_empty() {
        build.note(
            NoteKind::Assumed,
            format!(
                "{}: the first of the input's {}, then copies of its untainted ones",
                counted(wanted as f64, "node"),
                nodes.len()
            ),
        );
    }
    for (mut copy, number) in workers.into_iter().cycle().zip(nodes.len()..wanted) {
        copy.name = ustr(&format!("added-{number}"));
        copy.labels.set(ustr(HOSTNAME_LABEL), Some(copy.name));
        nodes.push(copy);
    }
    let mut pools = IndexMap::<Ustr, Vec<_>>::new();
    for mut node in nodes.into_iter().take(wanted) {
        let pool = pools.entry(POOL_LABELS.iter().find_map(|key| node.labels.get(ustr(key))).unwrap_or(ustr("nodes")));
        node.pool = pool.index();
        pool.or_default().push(push(&mut build.scenario.nodes, node));
    }
    build.scenario.pools =
        pools.into_iter().map(|(name, nodes)| Pool { name, nodes, price_per_hour: 0.0, autoscale: None }).collect();
    Ok(())
}

fn node(name: Ustr, object: &Value) -> Checked<Node> {
    let room =
        ["status.allocatable", "status.capacity"].iter().map(|path| object.at(path)).find(|room| room["cpu"].is_set());
    let room =
        room.ok_or_else(|| Fault::new("status.allocatable", "is needed, with cpu and memory, to simulate the node"))?;
    let amount = |name: &str| room[name].quantity().map(|amount| amount.of(name).max(0));
    let taint = |taint: &Value| {
        Some(Taint {
            key: taint["key"].word(),
            value: taint["value"].word(),
            effect: taint["effect"].text().parse().ok()?,
        })
    };
    let mut taints: Vec<_> = object.at("spec.taints").items().iter().filter_map(taint).collect();
    if object.at("spec.unschedulable").is_true() && taints.iter().all(|taint| taint.key != UNSCHEDULABLE_TAINT) {
        taints.push(Taint::new(UNSCHEDULABLE_TAINT, Effect::NoSchedule));
    }
    let others = room.entries().map(|(name, _)| name).filter(|name| !matches!(*name, "cpu" | "memory" | "pods"));
    let storage = room[EPHEMERAL_STORAGE].is_null().then(|| (ustr(EPHEMERAL_STORAGE), 1 << 50));
    let images = object.at("status.images").items().iter().flat_map(|image| {
        image["names"].items().iter().map(|name| (name.word(), image["sizeBytes"].whole().clamp(0, 1 << 50)))
    });
    let mut labels = object.at("metadata.labels").labels();
    labels.set(ustr(HOSTNAME_LABEL), labels.get(ustr(HOSTNAME_LABEL)).or(Some(name)));
    Ok(Node {
        name,
        pool: 0,
        zone: None,
        allocatable: cpu_and_memory(|name| amount(name).unwrap_or(0)),
        max_pods: amount("pods").unwrap_or(110).min(u32::MAX.into()) as u32,
        extended: others.filter_map(|name| Some((ustr(name), amount(name)?))).chain(storage).collect(),
        labels,
        taints,
        images: images.collect(),
        present: true,
    })
}

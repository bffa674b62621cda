//! A pod template, as admission leaves its pods.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    Build,
    container::{container, environment_sources, volume_sources},
    placement::{Neighbours, host_ports, placement},
    resources::{self, PodResources},
};
use crate::{
    input::{
        api::is_balancer_gate,
        field::{Field, FieldMut},
        object::{CONTAINER_LISTS, Key, compact},
        plan::{Plan, State},
    },
    model::{
        Claim, Dependency, Kind, Labels, NoteKind, Requirement, RestartPolicy, Role, Selector, Template, TemplateId,
        Time, Ustr, WorkloadId, limits, push, ustr,
    },
};

pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// The objects that admission consults.
pub struct Surroundings {
    /// By namespace: each one's name, how many steps came before it, and itself.
    ranges: HashMap<Ustr, Vec<(Ustr, usize, Value)>>,
    priorities: Vec<Value>,
    namespaces: Vec<(Ustr, Labels)>,
}

impl Surroundings {
    pub fn new(plan: &Plan) -> Self {
        let mut namespaces: IndexMap<_, _> =
            plan.workloads.keys().map(|key| (key.namespace, Labels::default())).collect();
        namespaces.extend(
            plan.all("Namespace")
                .map(|(state, _)| (state.object.key.name, state.object.value().at("metadata.labels").labels())),
        );
        namespaces.iter_mut().for_each(|(name, labels)| labels.set(ustr("kubernetes.io/metadata.name"), Some(*name)));
        Self {
            ranges: plan
                .all("LimitRange")
                .map(|(state, _)| {
                    (state.object.key.namespace, (state.object.key.name, state.since, state.object.value()))
                })
                .into_group_map(),
            priorities: plan.all("PriorityClass").map(|(state, _)| state.object.value()).collect(),
            namespaces: namespaces.into_iter().collect(),
        }
    }

    fn ranges(&self, namespace: Ustr, since: usize) -> Vec<&Value> {
        let standing = self.ranges.get(&namespace).into_iter().flatten().filter(|(_, from, _)| *from <= since);
        standing.map(|(name, _, range)| (*name, range)).collect::<IndexMap<_, _>>().into_values().collect()
    }

    /// The priority and whether it preempts, unless the class is unknown.
    fn priority(&self, pod: &Value) -> Option<(i64, bool)> {
        let name = pod["priorityClassName"].text();
        let is_its = |class: &&Value| {
            if name.is_empty() { class["globalDefault"].is_true() } else { class.at("metadata.name") == name }
        };
        match (self.priorities.iter().rfind(is_its), name) {
            _ if pod["priority"].is_set() => Some((pod["priority"].whole(), pod["preemptionPolicy"] != "Never")),
            (Some(class), _) => Some((class["value"].whole(), class["preemptionPolicy"] != "Never")),
            (None, "system-node-critical") => Some((2_000_001_000, true)),
            (None, "system-cluster-critical") => Some((2_000_000_000, true)),
            (None, name) => name.is_empty().then_some((0, true)),
        }
    }
}

/// The workload that a template belongs to.
pub struct Owner<'a> {
    pub id: Option<WorkloadId>,
    pub kind: Kind,
    pub selector: &'a Selector,
    pub claim_templates: &'a [Value],
}

/// Ten characters that stand for the template's content.
fn hash_of(template: &mut Value) -> Ustr {
    const LETTERS: &[u8] = b"456789bcdf";
    template.sort_all_objects();
    let digest = Sha256::digest(compact(template));
    ustr(
        &digest.iter().take(10).map(|byte| char::from(LETTERS[usize::from(*byte) % LETTERS.len()])).collect::<String>(),
    )
}

/// `value` has `metadata` and `spec`, with defaults. Equal templates of one owner are one.
pub fn add(build: &mut Build, state: &State, mut value: Value, owner: Option<Owner>) -> TemplateId {
    let (key, workload) = (state.object.key, owner.as_ref().and_then(|owner| owner.id));
    let hash = hash_of(&mut value);
    if let Some(known) = build.templates.get(&(workload, key.namespace, hash)) {
        return *known;
    }
    let (labels, siblings) = identity(value.at("metadata.labels").labels(), key, hash, owner.as_ref());
    let ranges = build.surroundings.ranges(key.namespace, state.since);
    for list in CONTAINER_LISTS {
        value.reach("spec").each_mut(list).for_each(|container| resources::fill(container, &ranges));
    }
    let (pod, totals) = (&value["spec"], PodResources(&value["spec"]));
    let (refusal, requests, qos) = (totals.refusal(&ranges), totals.requests(), totals.qos());
    let neighbours =
        Neighbours { pod, namespace: key.namespace, labels: &labels, namespaces: &build.surroundings.namespaces };
    let (affinities, spreads) = (neighbours.affinities(), neighbours.spreads());
    let (priority, preempts) = build.surroundings.priority(pod).unwrap_or_else(|| {
        build
            .note(NoteKind::Assumed, format!("the PriorityClass {} exists, with priority 0", pod["priorityClassName"]));
        (0, true)
    });
    let rules = placement(pod, owner.as_ref().is_some_and(|owner| owner.kind == Kind::DaemonSet), qos);
    let placement =
        *build.placements.entry(rules).or_insert_with_key(|rules| push(&mut build.scenario.placements, rules.clone()));
    let inits = pod["initContainers"]
        .items()
        .iter()
        .map(|value| (value, if value["restartPolicy"] == "Always" { Role::Sidecar } else { Role::Init }));
    let all = inits.chain(pod["containers"].items().iter().map(|value| (value, Role::App)));
    let containers = all
        .map(|(value, role)| container(value, role, pod, dependencies(build, state, environment_sources(value))))
        .collect();
    let has_volume = |source: &str| pod["volumes"].items().iter().any(|volume| volume[source].is_set());
    let template = Template {
        origin: state.object.origin,
        namespace: key.namespace,
        labels,
        hash,
        workload,
        siblings,
        containers,
        main: pod["initContainers"].items().len(),
        requests,
        scoring_extra: totals.scored() - requests,
        limits: totals.limits(),
        extended: totals.extended(),
        qos,
        placement,
        node_name: pod["nodeName"].word_if_any(),
        affinities,
        spreads,
        host_ports: host_ports(pod),
        priority: priority as i32,
        preempts,
        scheduling_gated: !pod["schedulingGates"].items().is_empty(),
        grace: pod["terminationGracePeriodSeconds"].seconds().unwrap_or(Time::seconds(30)).min(limits::DURATION),
        restart: pod["restartPolicy"].text().parse().unwrap_or(RestartPolicy::Always),
        active_deadline: pod["activeDeadlineSeconds"].seconds(),
        mounts: dependencies(build, state, volume_sources(pod)),
        claims: claims(build, key, pod, owner.map_or(&[], |owner| owner.claim_templates)),
        has_empty_dir: has_volume("emptyDir"),
        has_host_path: has_volume("hostPath"),
        balancer_gate: pod["readinessGates"].items().iter().any(is_balancer_gate),
        deletion_cost: value.at("metadata.annotations")[DELETION_COST].text().parse().unwrap_or(0),
        refusal,
        unstated: totals.unstated(),
        services: Vec::new(),
        budgets: Vec::new(),
    };
    let id = push(&mut build.scenario.templates, template);
    build.templates.insert((workload, key.namespace, hash), id);
    id
}

/// The labels with those that the controller adds, and the selector of the pods that count as siblings.
fn identity(mut labels: Labels, key: Key, hash: Ustr, owner: Option<&Owner>) -> (Labels, Option<Selector>) {
    let Some(owner) = owner else { return (labels, None) };
    let (added, value): (&[&str], _) = match owner.kind {
        Kind::Deployment => (&["pod-template-hash"], hash),
        Kind::Rollout if key.kind == "Deployment" => (&["pod-template-hash"], hash),
        Kind::Rollout => (&["rollouts-pod-template-hash"], hash),
        Kind::StatefulSet | Kind::DaemonSet => (&["controller-revision-hash"], hash),
        Kind::Job | Kind::CronJob => (&["job-name", "batch.kubernetes.io/job-name"], key.name),
        Kind::ReplicaSet | Kind::ReplicationController => (&[], hash),
    };
    added.iter().for_each(|label| labels.set(ustr(label), Some(value)));
    let mut siblings = owner.selector.clone();
    if owner.kind.owns_replica_sets() {
        siblings.0.push(Requirement::equals(ustr(added[0]), hash));
    }
    (labels, (owner.kind != Kind::DaemonSet && !owner.kind.is_batch()).then_some(siblings))
}

fn dependencies(build: &mut Build, state: &State, sources: Vec<(&'static str, &str)>) -> Vec<Dependency> {
    let dependency = |(kind, name): (&'static str, &str)| {
        let key = Key::new(kind, state.object.key.namespace, name);
        let exists = build.plan.presence_of(key);
        build.plan.switches[exists] |= state.given;
        if state.given && !build.latest.contains_key(&key) {
            build.assumed.existing.insert(key);
        }
        Dependency { kind, name: key.name, exists }
    };
    sources.into_iter().map(dependency).collect()
}

fn claims(build: &Build, owner: Key, pod: &Value, claim_templates: &[Value]) -> Vec<Claim> {
    let claim = |name: String, object: &Value, per_ordinal| {
        let allows = |mode: &str| object.at("spec.accessModes").items().iter().any(|allowed| allowed == mode);
        let is_exclusive = allows("ReadWriteOncePod")
            || allows("ReadWriteOnce") && !allows("ReadWriteMany") && !allows("ReadOnlyMany");
        is_exclusive.then(|| Claim {
            name: ustr(&format!("{}/{name}", owner.namespace)),
            per_ordinal,
            single_pod: allows("ReadWriteOncePod"),
        })
    };
    let names =
        pod["volumes"].items().iter().filter_map(|volume| volume.at("persistentVolumeClaim.claimName").as_str());
    let shared = names.filter_map(|name| {
        claim(name.into(), &build.latest.get(&Key::new("PersistentVolumeClaim", owner.namespace, name))?.value(), false)
    });
    let own = claim_templates
        .iter()
        .filter_map(|object| claim(format!("{}-{}", object.at("metadata.name").text(), owner.name), object, true));
    shared.chain(own).collect()
}

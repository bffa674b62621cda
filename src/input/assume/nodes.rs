//! Nodes on which every pod finds a place, at twice the replicas.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use crate::model::{
    Attraction, GIBIBYTE, HOSTNAME_LABEL, Kind, Labels, Operator, Placement, PodAffinity, PodQuery, Requirement,
    Resources, STANDARD_NODE_LABELS, Scenario, Template, TemplateId, TemplateIndex, Time, Ustr, ZONE_LABEL, counted,
    cpu_text, limits, memory_text, ustr, with_ids,
};

const LEAST_NODES: u64 = 3;
const LEAST_NODE: Resources = Resources { cpu: 4_000, memory: 16 * GIBIBYTE };
/// Leaves room for DaemonSets within the usual 110.
const PODS_PER_NODE: u64 = 80;

/// The pools, and notes on what is assumed. A required affinity to pods that are not in the input is dropped.
pub fn nodes(scenario: &mut Scenario) -> (Vec<Value>, Vec<String>) {
    let mut notes = drop_foreign_affinities(scenario);
    let needs = Needs::of(scenario);
    let count =
        needs.nodes.max(needs.zones).max(needs.pods.div_ceil(PODS_PER_NODE)).clamp(LEAST_NODES, limits::NODES as u64);
    let pool = |(index, shape): (usize, &Shape)| {
        let count = if shape.name.is_some() { 1 } else { count };
        let sharing = if needs.together { 1 } else { count };
        let amount = |name: &str, least: i64, unit: i64| {
            (needs.on_each(ustr(name), sharing).max(least) + unit - 1) / unit * unit
        };
        let zones = if shape.zones.is_empty() {
            (1..=needs.zones.max(3)).map(|number| format!("zone-{number}")).collect_vec()
        } else {
            shape.zones.iter().map(Ustr::to_string).collect()
        };
        let mut labels: IndexMap<&str, &str> =
            needs.topology_keys.iter().map(|key| (key.as_str(), "domain-{n}")).collect();
        labels.extend(
            shape
                .labels
                .iter()
                .map(|(key, value)| (key.as_str(), value.as_str()))
                .filter(|(key, _)| ![HOSTNAME_LABEL, ZONE_LABEL].contains(key)),
        );
        labels.retain(|key, value| !STANDARD_NODE_LABELS.contains(&(*key, *value)));
        let others =
            needs.amounts.keys().filter(|name| !matches!(name.as_str(), "cpu" | "memory" | "ephemeral-storage"));
        let resources: IndexMap<_, _> = others.map(|name| (name.as_str(), needs.on_each(*name, sharing))).collect();
        let pods = needs.pods.div_ceil(sharing) + needs.daemons;
        let unnamed = if index == 0 { "node".into() } else { format!("pool{index}") };
        let mut pool = json!({
            "name": shape.name.map_or(unnamed, |name| name.to_string()),
            "count": shape.name.is_none().then_some(count),
            "cpu": amount("cpu", LEAST_NODE.cpu, 1_000) / 1_000,
            "memory": memory_text(amount("memory", LEAST_NODE.memory, GIBIBYTE)),
            "pods": (pods > 110).then_some(pods),
            "zones": zones,
            "labels": (!labels.is_empty()).then_some(labels),
            "resources": (!resources.is_empty()).then_some(resources),
        });
        crate::input::field::tidy(&mut pool);
        pool
    };
    let pools: Vec<Value> = shapes(scenario).iter().enumerate().map(pool).collect();
    let total: u64 = pools.iter().map(|pool| pool["count"].as_u64().unwrap_or(1)).sum();
    let size = format!(
        "{} CPUs and {}",
        cpu_text(pools[0]["cpu"].as_i64().unwrap_or_default() * 1_000),
        pools[0]["memory"].as_str().unwrap_or_default()
    );
    notes.insert(0, format!("{} of {size}, with room for every pod", counted(total as f64, "node")));
    (pools, notes)
}

fn drop_foreign_affinities(scenario: &mut Scenario) -> Vec<String> {
    let is_required = |term: &PodAffinity| term.attraction == Attraction::Required;
    let index = TemplateIndex::new(&scenario.templates);
    let terms = scenario.templates.iter().flat_map(|template| &template.affinities).filter(|term| is_required(term));
    let selectors = terms.map(|term| &term.pods.selector);
    let unmet: FxHashSet<_> =
        selectors.filter(|selector| index.matching(None, selector).next().is_none()).cloned().collect();
    let mut notes = Vec::new();
    for template in &mut scenario.templates {
        let foreign =
            template.affinities.extract_if(.., |term| is_required(term) && unmet.contains(&term.pods.selector));
        notes.extend(foreign.map(|term| format!("pods with {} run on every node", term.pods.selector)));
    }
    notes
}

#[derive(Default)]
struct Needs {
    pods: u64,
    daemons: u64,
    nodes: u64,
    zones: u64,
    /// Whether affinities may draw all pods to one node.
    together: bool,
    topology_keys: IndexSet<Ustr>,
    /// Of each resource: the sum, the largest pod, and what DaemonSets take on each node.
    amounts: IndexMap<Ustr, [i64; 3]>,
}

impl Needs {
    fn of(scenario: &Scenario) -> Self {
        let mut sizes = scenario.largest_sizes();
        scenario
            .hpas
            .iter()
            .filter(|hpa| hpa.measures())
            .for_each(|hpa| sizes[hpa.target] = sizes[hpa.target].max(u64::from(hpa.max).min(limits::PODS)));
        let mut counts: Vec<u64> =
            scenario.templates.iter().map(|template| template.workload.map_or(0, |id| sizes[id])).collect();
        scenario.bare_pods.iter().for_each(|pod| counts[pod.template] += 1);
        // The old pods and the new may all be there at once.
        for workload in &scenario.workloads {
            let template = scenario.versions[workload.latest].template;
            counts[template] *=
                if workload.initial.is_some_and(|first| scenario.versions[first].template != template) { 1 } else { 2 };
        }
        let (mut needs, index) = (Self::default(), TemplateIndex::new(&scenario.templates));
        let on_ports: u64 = scenario
            .templates
            .iter()
            .zip(&counts)
            .filter(|(template, _)| !template.host_ports.is_empty())
            .map(|(_, count)| count)
            .sum();
        for (id, template) in with_ids::<TemplateId, _>(&scenario.templates) {
            let is_daemon = template.workload.is_some_and(|id| scenario.workloads[id].kind == Kind::DaemonSet);
            needs.add(template.requests, &template.extended, counts[id], is_daemon);
            needs.add_topology(template, |query| {
                let shunned = index.matching(query.namespaces.as_deref(), &query.selector).collect_vec();
                shunned.iter().map(|other| counts[*other]).sum::<u64>()
                    + if shunned.contains(&id) { 0 } else { counts[id] }
            });
        }
        needs.nodes = needs.nodes.max(on_ports);
        if let Some(arrivals) = &scenario.arrivals {
            let changes = arrivals.pods.iter().flat_map(|pod| {
                [(pod.at, 1, pod.requests), (pod.at + pod.duration + Time::seconds(10), -1, pod.requests)]
            });
            let (mut now, mut peak, mut largest) =
                ((0, Resources::default()), (0, Resources::default()), Resources::default());
            for (_, sign, requests) in changes.sorted_by_key(|(at, sign, _)| (*at, *sign)) {
                now = (now.0 + sign, if sign > 0 { now.1 + requests } else { now.1 - requests });
                (peak, largest) = ((peak.0.max(now.0), peak.1.max(now.1)), largest.max(requests));
            }
            needs.add(largest, &[], 0, false);
            needs.pods += peak.0 as u64;
            [("cpu", peak.1.cpu), ("memory", peak.1.memory)]
                .into_iter()
                .for_each(|(name, sum)| needs.amounts[&ustr(name)][0] += sum.min(1 << 55));
        }
        needs
    }

    fn add(&mut self, requests: Resources, extended: &[(Ustr, i64)], count: u64, is_daemon: bool) {
        (self.pods, self.daemons) = (self.pods + count, self.daemons + 2 * u64::from(is_daemon));
        for (name, amount) in [(ustr("cpu"), requests.cpu), (ustr("memory"), requests.memory)].iter().chain(extended) {
            let [sum, largest, on_each] = self.amounts.entry(*name).or_default();
            *sum = sum.saturating_add(amount.saturating_mul(count as i64)).min(1 << 55);
            *largest = (*largest).max(*amount);
            *on_each = (*on_each + if is_daemon { 2 * amount } else { 0 }).min(1 << 55);
        }
    }

    fn add_topology(&mut self, template: &Template, kept_apart: impl Fn(&PodQuery) -> u64) {
        self.together |= template.affinities.iter().any(|term| term.attraction == Attraction::Required);
        let apart = |term: &PodAffinity| {
            (term.topology_key, if term.attraction == Attraction::Forbidden { kept_apart(&term.pods) } else { 0 })
        };
        for (key, domains) in template
            .affinities
            .iter()
            .map(apart)
            .chain(template.spreads.iter().map(|spread| (spread.topology_key, spread.min_domains.into())))
        {
            let need = if key == ZONE_LABEL { &mut self.zones } else { &mut self.nodes };
            *need = domains.max(*need).min(limits::NODES as u64);
            self.topology_keys.extend((key != ZONE_LABEL && key != HOSTNAME_LABEL).then_some(key));
        }
    }

    /// With room for one pod more, since pods do not pack evenly.
    fn on_each(&self, resource: Ustr, nodes: u64) -> i64 {
        self.amounts.get(&resource).map_or(0, |[sum, largest, daemons]| sum / nodes as i64 + largest + daemons)
    }
}

/// What the nodes of one pool have in common.
#[derive(Clone)]
struct Shape<'a> {
    /// Of a node that some pod asks for by name.
    name: Option<Ustr>,
    labels: Labels,
    zones: Vec<Ustr>,
    serves: Vec<&'a Placement>,
}

impl<'a> Shape<'a> {
    fn new(name: Option<Ustr>) -> Self {
        let labels = STANDARD_NODE_LABELS
            .into_iter()
            .chain([(ZONE_LABEL, "zone-1"), (HOSTNAME_LABEL, name.map_or("node-0", |name| name.as_str()))])
            .collect();
        Self { name, labels, zones: Vec::new(), serves: Vec::new() }
    }

    /// This shape changed to suit the rules too, if those that it serves already allow that.
    fn suiting(&self, rules: &'a Placement) -> Option<Self> {
        let mut shape = self.clone();
        for requirement in requirements(rules) {
            if requirement.key == ZONE_LABEL && requirement.operator == Operator::In && shape.zones.is_empty() {
                shape.zones = requirement.values.to_vec();
            }
            if !requirement.accepts(shape.labels.get(requirement.key)) {
                shape.labels.set(requirement.key, example(requirement));
            }
        }
        shape.serves.push(rules);
        let in_zone = |zone: &Ustr| {
            let mut labels = shape.labels.clone();
            labels.set(ustr(ZONE_LABEL), Some(*zone));
            shape.serves.iter().all(|rules| rules.selects(shape.name.unwrap_or_default(), &labels))
        };
        if shape.zones.is_empty() { in_zone(&ustr("zone-1")) } else { shape.zones.iter().all(in_zone) }.then_some(shape)
    }
}

fn requirements(rules: &Placement) -> impl Iterator<Item = &Requirement> {
    rules.node_selector.0.iter().chain(rules.required.first().into_iter().flat_map(|term| &term.labels.0))
}

/// A value that meets the requirement.
fn example(requirement: &Requirement) -> Option<Ustr> {
    let beside =
        |step: i64| Some(ustr(&requirement.values.first()?.parse::<i64>().ok()?.saturating_add(step).to_string()));
    match requirement.operator {
        Operator::In => requirement.values.first().copied(),
        Operator::Exists => Some(ustr("true")),
        Operator::NotIn => Some(ustr("other")),
        Operator::DoesNotExist => None,
        Operator::Gt => beside(1),
        Operator::Lt => beside(-1),
    }
}

fn shapes(scenario: &Scenario) -> Vec<Shape<'_>> {
    let mut shapes = vec![Shape::new(None)];
    for (id, pinned) in scenario
        .templates
        .iter()
        .map(|template| (template.placement, template.node_name.filter(|name| !name.is_empty())))
        .unique()
    {
        let rules = &scenario.placements[id];
        let by_name = requirements(rules)
            .filter(|term| term.key == HOSTNAME_LABEL)
            .chain(rules.required.first().into_iter().flat_map(|term| &term.fields.0));
        let mut names: Vec<_> = by_name
            .filter(|term| term.operator == Operator::In)
            .flat_map(|term| term.values.iter().copied())
            .chain(pinned)
            .map(Some)
            .collect();
        names.resize(names.len().max(1), None);
        for name in names {
            match shapes
                .iter()
                .enumerate()
                .filter(|(_, shape)| shape.name == name)
                .find_map(|(at, shape)| Some((at, shape.suiting(rules)?)))
            {
                Some((at, shape)) => shapes[at] = shape,
                None if name.is_some() && shapes.iter().any(|shape| shape.name == name) => (),
                None => shapes.extend(Shape::new(name).suiting(rules)),
            }
        }
    }
    shapes
}

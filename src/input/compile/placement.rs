//! A template's rules for its node and its neighbours.

use serde_json::Value;

use crate::{
    input::{field::Field, object::containers},
    model::{
        Attraction, Effect, HostPort, Labels, MEMORY_PRESSURE_TAINT, NodeTerm, Operator, Placement, PodAffinity,
        PodQuery, Qos, Requirement, Selector, Spread, Taint, Time, Toleration, UNREACHABLE_TAINT, UNSCHEDULABLE_TAINT,
        Ustr, ustr,
    },
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
const DEFAULT_TOLERATION: Time = Time::seconds(300);

pub fn placement(pod: &Value, is_daemon: bool, qos: Qos) -> Placement {
    let term = |term: &Value| match (term["matchExpressions"].requirements(), term["matchFields"].requirements()) {
        (labels, fields) if labels.0.is_empty() && fields.0.is_empty() => {
            NodeTerm { labels: Selector::nothing(), fields }
        }
        (labels, fields) => NodeTerm { labels, fields },
    };
    let toleration = |value: &Value| Toleration {
        key: value["key"].word_if_any(),
        value: (value["operator"] != "Exists").then(|| value["value"].word()),
        effect: value["effect"].text().parse().ok(),
        limit: value["tolerationSeconds"].seconds(),
    };
    let nodes = pod.at("affinity.nodeAffinity");
    let mut placement = Placement {
        node_selector: Selector::exactly(&pod["nodeSelector"].labels()),
        required: nodes[REQUIRED]["nodeSelectorTerms"].items().iter().map(term).collect(),
        preferred: nodes[PREFERRED]
            .items()
            .iter()
            .map(|entry| (entry["weight"].whole() as i32, term(&entry["preference"])))
            .collect(),
        tolerations: pod["tolerations"].items().iter().map(toleration).collect(),
    };
    let mut tolerate = |key: &str, effect, limit| {
        if !placement.tolerates(&Taint::new(key, effect)) {
            placement.tolerations.push(Toleration { key: Some(ustr(key)), value: None, effect: Some(effect), limit });
        }
    };
    for key in [NOT_READY_TAINT, UNREACHABLE_TAINT] {
        tolerate(key, Effect::NoExecute, (!is_daemon).then_some(DEFAULT_TOLERATION));
    }
    if is_daemon || qos != Qos::BestEffort {
        tolerate(MEMORY_PRESSURE_TAINT, Effect::NoSchedule, None);
    }
    for key in [UNSCHEDULABLE_TAINT, "node.kubernetes.io/disk-pressure", "node.kubernetes.io/pid-pressure"]
        .into_iter()
        .filter(|_| is_daemon)
    {
        tolerate(key, Effect::NoSchedule, None);
    }
    placement
}

pub fn host_ports(pod: &Value) -> Vec<HostPort> {
    let host_port = |port: &Value| {
        let number = port[if pod["hostNetwork"].is_true() { "containerPort" } else { "hostPort" }].whole() as i32;
        (number > 0).then(|| HostPort {
            port: number,
            protocol: port["protocol"].word(),
            address: port["hostIP"].word_if_any().filter(|address| *address != "0.0.0.0"),
        })
    };
    containers(pod).flat_map(|container| container["ports"].items()).filter_map(host_port).collect()
}

/// The pod whose terms are read.
pub struct Neighbours<'a> {
    pub pod: &'a Value,
    pub namespace: Ustr,
    pub labels: &'a Labels,
    pub namespaces: &'a [(Ustr, Labels)],
}

impl Neighbours<'_> {
    fn query(&self, term: &Value) -> PodQuery {
        let mut selector = term["labelSelector"].selector();
        for (keys, operator) in [("matchLabelKeys", Operator::In), ("mismatchLabelKeys", Operator::NotIn)] {
            let own = |key: &Value| {
                Some(Requirement { operator, ..Requirement::equals(key.word(), self.labels.get(key.word())?) })
            };
            selector.0.extend(term[keys].items().iter().filter_map(own));
        }
        let (chooser, listed) =
            (term["namespaceSelector"].selector(), term["namespaces"].items().iter().map(Field::word));
        let candidates = if term["namespaceSelector"].is_set() { self.namespaces } else { &[] };
        let chosen = candidates.iter().filter(|(_, labels)| chooser.matches(labels)).map(|(name, _)| *name);
        let own =
            (term["namespaceSelector"].is_null() && term["namespaces"].items().is_empty()).then_some(self.namespace);
        PodQuery { namespaces: (!chooser.0.is_empty()).then(|| listed.chain(chosen).chain(own).collect()), selector }
    }

    pub fn affinities(&self) -> Vec<PodAffinity> {
        let affinity = |term: &Value, attraction| PodAffinity {
            pods: self.query(term),
            topology_key: term["topologyKey"].word(),
            attraction,
        };
        let side = |(key, hard, sign): (&str, Attraction, i32)| {
            let terms = &self.pod["affinity"][key];
            let preferred = terms[PREFERRED].items().iter().map(move |entry| {
                affinity(
                    &entry["podAffinityTerm"],
                    Attraction::Preferred(sign * entry["weight"].whole().clamp(0, 100) as i32),
                )
            });
            terms[REQUIRED].items().iter().map(move |term| affinity(term, hard)).chain(preferred)
        };
        [("podAffinity", Attraction::Required, 1), ("podAntiAffinity", Attraction::Forbidden, -1)]
            .into_iter()
            .flat_map(side)
            .collect()
    }

    pub fn spreads(&self) -> Vec<Spread> {
        let spread = |value: &Value| Spread {
            pods: self.query(value),
            topology_key: value["topologyKey"].word(),
            max_skew: value["maxSkew"].count().unwrap_or(1).max(1),
            min_domains: value["minDomains"].count().unwrap_or(1),
            hard: value["whenUnsatisfiable"] == "DoNotSchedule",
            honours_affinity: value["nodeAffinityPolicy"] != "Ignore",
            honours_taints: value["nodeTaintsPolicy"] == "Honor",
            per_revision: value["matchLabelKeys"].items().iter().any(|key| key.text().ends_with("-hash")),
        };
        self.pod["topologySpreadConstraints"].items().iter().map(spread).collect()
    }
}

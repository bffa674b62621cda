//! What a pod asks of its node and of its neighbours.

use super::{Effect, Labels, Selector, Taint, Time, Toleration, Ustr};

/// The rules that look at the node alone. Templates with equal rules share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    pub node_selector: Selector,
    /// Any one must match, unless there are none.
    pub required: Vec<NodeTerm>,
    pub preferred: Vec<(i32, NodeTerm)>,
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    pub labels: Selector,
    /// Requirements on the node's name.
    pub fields: Selector,
}

impl NodeTerm {
    pub fn matches(&self, name: Ustr, labels: &Labels) -> bool {
        self.labels.matches(labels) && self.fields.0.iter().all(|field| field.accepts(Some(name)))
    }
}

impl Placement {
    /// Whether it rules out any node by name or label.
    #[inline]
    pub fn is_selective(&self) -> bool {
        !self.node_selector.0.is_empty() || !self.required.is_empty()
    }

    pub fn selects(&self, name: Ustr, labels: &Labels) -> bool {
        self.node_selector.matches(labels)
            && (self.required.is_empty() || self.required.iter().any(|term| term.matches(name, labels)))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// The first taint that keeps the pod from being scheduled.
    pub fn repelled_by<'t>(&self, taints: &'t [Taint]) -> Option<&'t Taint> {
        taints.iter().find(|taint| taint.effect != Effect::PreferNoSchedule && !self.tolerates(taint))
    }

    /// How long a running pod may stay under these taints.
    pub fn stay_under(&self, taints: &[Taint]) -> Time {
        let stay = |taint| match self.tolerations.iter().find(|toleration| toleration.tolerates(taint)) {
            Some(toleration) => toleration.limit.unwrap_or(Time::NEVER),
            None => Time::ZERO,
        };
        taints.iter().filter(|taint| taint.effect == Effect::NoExecute).map(stay).min().unwrap_or(Time::NEVER)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodQuery {
    /// `None` is every namespace.
    pub namespaces: Option<Vec<Ustr>>,
    pub selector: Selector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Attraction {
    Required,
    Forbidden,
    /// Negative for anti-affinity.
    Preferred(i32),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodAffinity {
    pub pods: PodQuery,
    pub topology_key: Ustr,
    pub attraction: Attraction,
}

#[derive(Clone, Debug)]
pub struct Spread {
    pub pods: PodQuery,
    pub topology_key: Ustr,
    pub max_skew: u32,
    pub min_domains: u32,
    pub hard: bool,
    pub honours_affinity: bool,
    pub honours_taints: bool,
    /// Whether `matchLabelKeys` sets revisions apart.
    pub per_revision: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostPort {
    pub port: i32,
    pub protocol: Ustr,
    /// `None` is every address.
    pub address: Option<Ustr>,
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.port, self.protocol) == (other.port, other.protocol)
            && self.address.zip(other.address).is_none_or(|(mine, theirs)| mine == theirs)
    }
}

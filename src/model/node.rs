//! Nodes, their pools and their taints.

use super::{Labels, NodeId, Resources, Time, Ustr, ustr};

pub const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";
pub const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";
pub const MEMORY_PRESSURE_TAINT: &str = "node.kubernetes.io/memory-pressure";
pub const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";

#[derive(Clone, Debug)]
pub struct Node {
    pub name: Ustr,
    pub pool: usize,
    /// An index into [`Scenario::zones`](super::Scenario::zones).
    pub zone: Option<usize>,
    pub allocatable: Resources,
    pub max_pods: u32,
    /// Every other resource, such as GPUs or ephemeral storage.
    pub extended: Vec<(Ustr, i64)>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// The images that it lists, with their sizes.
    pub images: Vec<(Ustr, i64)>,
    /// False for the nodes that an autoscaler may add later.
    pub present: bool,
}

#[derive(Clone, Debug)]
pub struct Pool {
    pub name: Ustr,
    pub nodes: Vec<NodeId>,
    pub price_per_hour: f64,
    pub autoscale: Option<PoolScaling>,
}

#[derive(Clone, Debug)]
pub struct PoolScaling {
    pub min: u32,
    pub boot: super::Distribution,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString, strum::Display)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Taint {
    pub key: Ustr,
    pub value: Ustr,
    pub effect: Effect,
}

impl Taint {
    pub fn new(key: &str, effect: Effect) -> Self {
        Self { key: ustr(key), value: ustr(""), effect }
    }
}

impl std::str::FromStr for Taint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refusal = || format!("{text:?} is not a taint; write key=value:NoSchedule, PreferNoSchedule or NoExecute");
        let (label, effect) = text.rsplit_once(':').ok_or_else(refusal)?;
        let (key, value) = label.split_once('=').unwrap_or((label, ""));
        Ok(Self { key: ustr(key), value: ustr(value), effect: effect.parse().map_err(|_| refusal())? })
    }
}

/// `None` in the first three fields matches anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Toleration {
    pub key: Option<Ustr>,
    pub value: Option<Ustr>,
    pub effect: Option<Effect>,
    pub limit: Option<Time>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.key.is_none_or(|key| key == taint.key)
            && self.value.is_none_or(|value| value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}

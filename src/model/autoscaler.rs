//! Horizontal and vertical pod autoscalers.

use super::{Origin, Portion, Resources, SwitchId, Time, WorkloadId};

/// The simulated figure that a metric's name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    RequestRate,
    SuccessRate,
    ErrorRate,
    P50Ms,
    P95Ms,
    P99Ms,
    P50Seconds,
    P95Seconds,
    P99Seconds,
}

#[derive(Clone, Debug)]
pub struct Hpa {
    pub origin: Origin,
    pub exists: SwitchId,
    pub target: WorkloadId,
    pub min: u32,
    pub max: u32,
    /// `None` cannot be simulated.
    pub metrics: Vec<Option<Metric>>,
    /// Up, then down.
    pub behavior: Option<[ScalingRules; 2]>,
}

impl Hpa {
    pub fn measures(&self) -> bool {
        self.metrics.iter().any(Option::is_some)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Cpu,
    Memory,
    RequestRate,
}

#[derive(Clone, Copy, Debug)]
pub struct Metric {
    pub measure: Measure,
    pub target: Target,
}

/// Values are in millicores, bytes or thousandths of a request per second.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    Utilization(i64),
    PodAverage(i64),
    /// Of an Object or External metric: the whole, divided by the replicas or as it is.
    TotalPerReplica(i64),
    Total(i64),
}

#[derive(Clone, Debug)]
pub struct ScalingRules {
    pub window: Time,
    pub select: SelectPolicy,
    pub policies: Vec<(Portion, Time)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub enum SelectPolicy {
    Max,
    Min,
    Disabled,
}

#[derive(Clone, Debug)]
pub struct Vpa {
    pub exists: SwitchId,
    pub target: WorkloadId,
    pub mode: VpaMode,
    pub min_replicas: u32,
    pub min_allowed: Resources,
    pub max_allowed: Resources,
    pub controls_cpu: bool,
    pub controls_memory: bool,
    pub scales_limits: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub enum VpaMode {
    Off,
    Initial,
    #[strum(serialize = "Recreate", serialize = "Auto")]
    Recreate,
    InPlaceOrRecreate,
}

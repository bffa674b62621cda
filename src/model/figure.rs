//! The numbers that sum up a run.

use std::ops::Range;

use strum::{EnumCount, VariantArray};

/// In three blocks: those that each workload has, those that each Service has, and those of the whole run alone.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantArray, strum::EnumString, strum::IntoStaticStr, strum::Display,
)]
#[strum(serialize_all = "snake_case")]
pub enum Figure {
    Outcome,
    RolloutSeconds,
    FirstCompleteSeconds,
    MinAvailable,
    MinReady,
    MaxCurrent,
    MaxPods,
    DowntimeSeconds,
    Restarts,
    OomKills,
    Sigkills,
    Evictions,
    Aborts,
    ThrottledRatio,
    PeakCpuRequests,
    PeakMemoryRequests,
    MaxPendingSeconds,
    MaxZoneSkew,
    FinalZoneSkew,
    PodsFinished,

    Requests,
    FailedRequests,
    Availability,
    FailedRefused,
    FailedReset,
    FailedTimeout,
    #[strum(serialize = "failed_5xx")]
    Failed5xx,
    FailedUnreachable,
    P50Ms,
    P99Ms,
    NewVersionRequests,

    MaxNodes,
    Cost,
    FailedSteps,
    EndSeconds,
}

impl Figure {
    pub const OF_WORKLOAD: Range<usize> = 0..Self::Requests as usize;
    pub const OF_SERVICE: Range<usize> = Self::Requests as usize..Self::MaxNodes as usize;

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn higher_is_better(self) -> bool {
        matches!(self, Self::MinAvailable | Self::MinReady | Self::Availability | Self::PodsFinished | Self::Requests)
    }

    /// Whether a change of it can be called better or worse.
    pub fn is_judged(self) -> bool {
        !matches!(self, Self::Requests | Self::NewVersionRequests | Self::EndSeconds)
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, VariantArray, strum::EnumString, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    /// Every workload has all its desired pods updated and available, and no old ones.
    Complete,
    /// Some workload has not, though no progress deadline has passed.
    Incomplete,
    /// A progress deadline stands exceeded.
    DeadlineExceeded,
}

impl Outcome {
    /// Outcomes are stored among the figures, as their rank from best to worst.
    pub(crate) fn code(self) -> f64 {
        f64::from(self as u8)
    }

    pub(crate) fn from_code(code: f64) -> Self {
        Self::VARIANTS[(code as usize).min(2)]
    }
}

/// Whose figure it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Total,
    Workload(super::WorkloadId),
    Service(usize),
}

impl Scope {
    pub fn figures(self) -> &'static [Figure] {
        match self {
            Self::Total => Figure::VARIANTS,
            Self::Workload(_) => &Figure::VARIANTS[Figure::OF_WORKLOAD],
            Self::Service(_) => &Figure::VARIANTS[Figure::OF_SERVICE],
        }
    }
}

/// The figures of every scope, in one block. NaN is null.
#[derive(Clone, Debug)]
pub struct Figures {
    workloads: usize,
    values: Box<[f64]>,
}

impl Figures {
    pub fn new(workloads: usize, services: usize) -> Self {
        let size = Figure::COUNT + workloads * Figure::OF_WORKLOAD.len() + services * Figure::OF_SERVICE.len();
        Self { workloads, values: vec![0.0; size].into() }
    }

    pub fn get(&self, scope: Scope, figure: Figure) -> f64 {
        self.values.get(self.index(scope, figure)).copied().unwrap_or(f64::NAN)
    }

    pub fn set(&mut self, scope: Scope, figure: Figure, value: f64) {
        self.values[self.index(scope, figure)] = value;
    }

    fn index(&self, scope: Scope, figure: Figure) -> usize {
        let workloads_end = |count: usize| Figure::COUNT + count * Figure::OF_WORKLOAD.len();
        let start = match scope {
            Scope::Total => 0,
            Scope::Workload(id) => workloads_end(id.0 as usize),
            Scope::Service(index) => {
                workloads_end(self.workloads) + index * Figure::OF_SERVICE.len() - Figure::OF_SERVICE.start
            }
        };
        start + figure as usize
    }
}

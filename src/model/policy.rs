//! Limits on what may be created or evicted.

use super::{Origin, Portion, Resources, SwitchId, TemplateId, Ustr};

/// A PodDisruptionBudget.
#[derive(Clone, Debug)]
pub struct Budget {
    pub origin: Origin,
    pub exists: SwitchId,
    pub rule: BudgetRule,
    pub always_evicts_unready: bool,
    pub templates: Vec<TemplateId>,
}

#[derive(Clone, Copy, Debug)]
pub enum BudgetRule {
    MinAvailable(Portion),
    MaxUnavailable(Portion),
}

/// A ResourceQuota.
#[derive(Clone, Debug)]
pub struct Quota {
    pub origin: Origin,
    pub exists: SwitchId,
    pub namespace: Ustr,
    pub name: Ustr,
    /// Each entry's name as written, what it counts, and its limit.
    pub hard: Vec<(Ustr, Charge, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charge {
    Pods,
    CpuRequests,
    MemoryRequests,
    CpuLimits,
    MemoryLimits,
    Extended(Ustr),
}

impl Charge {
    /// The value that every container must state under such a quota.
    pub fn required_field(self) -> Option<&'static str> {
        match self {
            Self::CpuRequests => Some("requests.cpu"),
            Self::MemoryRequests => Some("requests.memory"),
            Self::CpuLimits => Some("limits.cpu"),
            Self::MemoryLimits => Some("limits.memory"),
            Self::Pods | Self::Extended(_) => None,
        }
    }

    /// What one pod counts for.
    pub fn of(self, requests: Resources, limits: Resources, extended: &[(Ustr, i64)]) -> i64 {
        match self {
            Self::Pods => 1,
            Self::CpuRequests => requests.cpu,
            Self::MemoryRequests => requests.memory,
            Self::CpuLimits => limits.cpu,
            Self::MemoryLimits => limits.memory,
            Self::Extended(name) => extended.iter().find(|(known, _)| *known == name).map_or(0, |(_, amount)| *amount),
        }
    }

    pub fn text(self, amount: i64) -> String {
        match self {
            Self::CpuRequests | Self::CpuLimits => super::cpu_text(amount),
            Self::MemoryRequests | Self::MemoryLimits => super::memory_text(amount),
            Self::Pods | Self::Extended(_) => amount.to_string(),
        }
    }
}

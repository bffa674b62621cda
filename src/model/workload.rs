//! The objects that own pods.

use std::sync::Arc;

use super::{NodeId, Origin, Portion, Selector, ServiceId, TemplateId, Time, Ustr, VersionId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::Display)]
pub enum Kind {
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
    Rollout,
}

impl Kind {
    pub fn is_batch(self) -> bool {
        matches!(self, Self::Job | Self::CronJob)
    }

    /// Whether it has `replicas`, which `kubectl scale` and autoscalers set.
    pub fn has_scale(self) -> bool {
        !self.is_batch() && self != Self::DaemonSet
    }

    pub fn owns_replica_sets(self) -> bool {
        matches!(self, Self::Deployment | Self::Rollout)
    }

    /// Whether a new template replaces its pods.
    pub fn rolls(self) -> bool {
        matches!(self, Self::Deployment | Self::StatefulSet | Self::DaemonSet | Self::Rollout)
    }
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub origin: Origin,
    pub kind: Kind,
    pub namespace: Ustr,
    pub name: Ustr,
    /// As results name it: `deployment/web`.
    pub title: String,
    /// `None` if a step creates it.
    pub initial: Option<VersionId>,
    /// The last version that a step introduced.
    pub latest: VersionId,
    pub changed_by_steps: bool,
    /// Where a dump shows its pods.
    pub placed: Vec<NodeId>,
}

/// A workload's spec, as it stands at first or after an edit.
#[derive(Clone, Debug)]
pub struct Version {
    pub template: TemplateId,
    pub replicas: u32,
    pub selector: Selector,
    pub min_ready: Time,
    pub deadline: Time,
    pub history_limit: u32,
    pub paused: bool,
    pub strategy: Strategy,
}

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub surge: Portion,
    pub unavailable: Portion,
}

impl Bounds {
    pub const DEFAULT: Self = Self { surge: Portion::Percent(25), unavailable: Portion::Percent(25) };

    /// Surge and unavailability in pods. 25% of 10 gives (3, 2); two zeros give (0, 1), or nothing could move.
    pub fn fenceposts(self, replicas: u32) -> (u32, u32) {
        match (self.surge.rounded_up(replicas), self.unavailable.rounded_down(replicas)) {
            (0, 0) => (0, 1),
            both => both,
        }
    }

    pub fn resolve(self, replicas: u32) -> (u32, u32) {
        let (surge, unavailable) = self.fenceposts(replicas);
        (surge, unavailable.min(replicas))
    }
}

#[derive(Clone, Debug)]
pub enum Strategy {
    /// A ReplicaSet or ReplicationController: it keeps a count, and no more.
    Replicate,
    Rolling(Bounds),
    Recreate,
    /// `None` is OnDelete.
    Daemon(Option<Bounds>),
    /// No partition is OnDelete.
    Stateful {
        parallel: bool,
        partition: Option<u32>,
        first_ordinal: u32,
    },
    Batch(Arc<JobSpec>),
    Canary(Arc<Canary>),
    BlueGreen(Arc<BlueGreen>),
}

impl Strategy {
    /// How many of `desired` pods it promises to keep available.
    pub fn floor(&self, desired: u32) -> Option<u32> {
        let unavailable = match self {
            Self::Rolling(bounds) => bounds.resolve(desired).1,
            Self::Canary(canary) => canary.bounds.resolve(desired).1,
            Self::Daemon(Some(bounds)) => bounds.unavailable.rounded_up(desired),
            Self::Stateful { partition: Some(_), .. } => 1,
            Self::BlueGreen(_) => 0,
            _ => return None,
        };
        Some(desired.saturating_sub(unavailable))
    }

    /// Whether some of its old pods stay until someone deletes them, or lowers a partition.
    pub fn waits_for_deletes(&self) -> bool {
        matches!(self, Self::Daemon(None) | Self::Stateful { partition: None | Some(1..), .. })
    }

    pub fn describe(&self, desired: u32) -> String {
        let rolling = |(surge, unavailable)| format!("RollingUpdate, surge {surge}, unavailable {unavailable}");
        match self {
            Self::Replicate => "no rollouts".into(),
            Self::Rolling(bounds) => rolling(bounds.resolve(desired)),
            Self::Recreate => "Recreate".into(),
            Self::Daemon(Some(bounds)) => {
                rolling((bounds.surge.rounded_up(desired), bounds.unavailable.rounded_up(desired)))
            }
            Self::Daemon(None) | Self::Stateful { partition: None, .. } => "OnDelete".into(),
            Self::Stateful { partition: Some(0), .. } => "RollingUpdate, one at a time".into(),
            Self::Stateful { partition: Some(partition), .. } => format!("RollingUpdate, partition {partition}"),
            Self::Batch(job) => format!("parallelism {}", job.parallelism),
            Self::Canary(canary) => format!("canary, {}", super::counted(canary.steps.len() as f64, "step")),
            Self::BlueGreen(_) => "blue-green".into(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct JobSpec {
    pub parallelism: u32,
    pub completions: Option<u32>,
    pub backoff_limit: u32,
    pub active_deadline: Option<Time>,
    /// `podReplacementPolicy: Failed`.
    pub waits_for_termination: bool,
    pub cron: Option<CronSpec>,
}

#[derive(Clone, Debug)]
pub struct CronSpec {
    pub schedule: croner::Cron,
    pub concurrency: Concurrency,
    pub starting_deadline: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub enum Concurrency {
    Allow,
    Forbid,
    Replace,
}

/// What Argo Rollouts' two strategies have in common.
#[derive(Clone, Debug)]
pub struct Switchover {
    /// Services that follow the stable (or active) revision, and the canary (or preview) one.
    pub stable_services: Vec<ServiceId>,
    pub new_services: Vec<ServiceId>,
    pub scale_down_delay: Time,
    pub abort_scale_down_delay: Time,
    pub aborts_at_deadline: bool,
}

#[derive(Clone, Debug)]
pub struct Canary {
    pub bounds: Bounds,
    pub steps: Vec<CanaryStep>,
    pub routed: bool,
    pub dynamic_stable_scale: bool,
    pub min_pods: u32,
    pub background: Vec<Check>,
    pub background_from_step: usize,
    pub switchover: Switchover,
}

#[derive(Clone, Debug)]
pub enum CanaryStep {
    Weight(u32),
    /// `None` follows the traffic weight again.
    Scale(Option<Portion>),
    /// `None` waits for a promotion.
    Pause(Option<Time>),
    Analysis(Vec<Check>),
}

#[derive(Clone, Debug)]
pub struct BlueGreen {
    pub preview_replicas: Option<u32>,
    /// `None` waits for a promotion.
    pub promote_after: Option<Time>,
    pub before_promotion: Vec<Check>,
    pub after_promotion: Vec<Check>,
    pub switchover: Switchover,
}

/// One metric of an analysis.
#[derive(Clone, Debug)]
pub struct Check {
    pub name: Ustr,
    /// `None` cannot be simulated: it takes its time, and passes.
    pub signal: Option<super::Signal>,
    pub success: Option<(super::Comparison, f64)>,
    pub failure: Option<(super::Comparison, f64)>,
    pub initial_delay: Time,
    pub interval: Time,
    /// `None` goes on without end.
    pub count: Option<u32>,
    pub failure_limit: u32,
    pub inconclusive_limit: u32,
}

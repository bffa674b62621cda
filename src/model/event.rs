//! Events, under the reasons that `kubectl get events` shows.

use std::borrow::Cow;

use super::{NodeId, RecordId, TemplateId, Time, WorkloadId};

/// Normal ones come first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    strum::EnumCount,
    strum::VariantNames,
    strum::EnumString,
    strum::IntoStaticStr,
)]
pub enum Reason {
    Step,
    ScalingReplicaSet,
    SuccessfulCreate,
    SuccessfulDelete,
    Scheduled,
    Preempted,
    Pulling,
    Pulled,
    Created,
    Started,
    Killing,
    Completed,
    NodeReady,
    NodeNotSchedulable,
    NodeSchedulable,
    TaintManagerEviction,
    SuccessfulRescale,
    TriggeredScaleUp,
    ScaleDown,
    EvictedByVPA,
    ResizeCompleted,
    RolloutStepCompleted,
    RolloutPaused,
    RolloutCompleted,
    SwitchService,

    FailedStep,
    FailedCreate,
    FailedScheduling,
    FailedMount,
    FailedAttachVolume,
    Failed,
    BackOff,
    Unhealthy,
    OOMKilling,
    Evicted,
    EvictionBlocked,
    NodeNotReady,
    ProgressDeadlineExceeded,
    BackoffLimitExceeded,
    DeadlineExceeded,
    FailedGetResourceMetric,
    RolloutAborted,
}

impl Reason {
    pub fn kind(self) -> &'static str {
        if self < Self::FailedStep { "Normal" } else { "Warning" }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Subject {
    Pod(RecordId),
    Workload(WorkloadId),
    /// The ReplicaSet that a workload keeps for a template.
    ReplicaSet(WorkloadId, TemplateId),
    Node(NodeId),
    Step(usize),
}

#[derive(Clone, Debug)]
pub struct Event {
    pub time: Time,
    pub reason: Reason,
    pub subject: Subject,
    /// Repeats that follow from one another are one event, as in `kubectl get events`.
    pub count: u32,
    pub message: Cow<'static, str>,
}

//! Why things went wrong in a run: the raw material of findings.

use super::TemplateId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    // Counted in failed requests.
    SentToStoppingPod,
    SentBeforeListening,
    SentToCrashedPod,
    SentToDeadNode,
    NoEndpoints,
    CutAtSigterm,
    CutOnPinnedConnection,
    CutBySigkill,
    CutByProxyExit,
    CutByCrash,
    Hung,
    Overloaded,
    ServerError,

    // Counted in seconds that pods waited.
    NoRoom,
    NoMatchingNode,
    HostPortTaken,
    AntiAffinity,
    NoAffinePod,
    SpreadUnsatisfied,
    VolumeHeld,
    QuotaExceeded,
    AdmissionRefused,

    // Counted in occurrences.
    MissingDependency,
    PullFailed,
    KilledWhileStarting,
    KilledByLiveness,
    KilledUnderLoad,
    OomAtStartup,
    OomFromLeak,
    OomFromLoad,
    NodeOutOfMemory,
    Crashed,
    OutlastedGrace,
    UnreadyUnderLoad,
    TurnedUnready,
    NeverReady,
    Preempted,
    EvictionBlocked,
    AwaitsPromotion,
    Aborted,

    // Counted in pods.
    ReplicasReset,
    ScaledMidRollout,
    PendingAtStart,
}

impl Cause {
    pub fn fails_requests(self) -> bool {
        self <= Self::ServerError
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Blame {
    pub template: TemplateId,
    pub container: usize,
    pub cause: Cause,
}

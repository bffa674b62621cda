//! Pod templates, with Kubernetes' defaults and admission already applied.

use super::{
    BudgetId, HostPort, Labels, Origin, PlacementId, PodAffinity, ProgramId, Resources, Selector, ServiceId, Spread,
    SwitchId, Time, Ustr, WorkloadId,
};

/// The fields that a run reads for every pod come first, and `repr(C)` keeps them together in memory.
#[derive(Clone, Debug)]
#[repr(C, align(64))]
pub struct Template {
    /// Init containers and sidecars in their order, then the others.
    pub containers: Vec<Container>,
    pub main: usize,
    pub restart: RestartPolicy,
    pub preempts: bool,
    pub scheduling_gated: bool,
    /// Whether it has a load balancer's readiness gate.
    pub balancer_gate: bool,
    pub priority: i32,
    pub grace: Time,
    pub mounts: Vec<Dependency>,
    pub claims: Vec<Claim>,
    pub active_deadline: Option<Time>,
    pub requests: Resources,
    /// What scoring adds to `requests`, for containers that ask for nothing.
    pub scoring_extra: Resources,
    pub extended: Vec<(Ustr, i64)>,
    pub placement: PlacementId,
    pub deletion_cost: i32,
    /// Its `pod-template-hash`.
    pub hash: Ustr,
    pub node_name: Option<Ustr>,
    /// Why admission refuses its pods, if it does.
    pub refusal: Option<String>,
    pub origin: Origin,
    pub namespace: Ustr,
    pub labels: Labels,
    pub workload: Option<WorkloadId>,
    /// The pods that the owner would count as its own; the scheduler's default spreading uses it.
    pub siblings: Option<Selector>,
    pub limits: Resources,
    pub qos: Qos,
    pub affinities: Vec<PodAffinity>,
    pub spreads: Vec<Spread>,
    pub host_ports: Vec<HostPort>,
    pub has_empty_dir: bool,
    pub has_host_path: bool,
    /// The quota entries, such as `limits.cpu`, that some container leaves out.
    pub unstated: Vec<&'static str>,
    pub services: Vec<ServiceId>,
    pub budgets: Vec<BudgetId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Qos {
    BestEffort,
    Burstable,
    Guaranteed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub enum RestartPolicy {
    Always,
    OnFailure,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub enum PullPolicy {
    Always,
    IfNotPresent,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Init,
    Sidecar,
    App,
}

#[derive(Clone, Debug)]
pub struct Container {
    pub name: Ustr,
    pub image: Ustr,
    pub program: ProgramId,
    pub role: Role,
    pub pull: PullPolicy,
    pub requests: Resources,
    /// Zero is no limit.
    pub limits: Resources,
    /// Each port's number and name.
    pub ports: Vec<(i32, Ustr)>,
    /// Indexed by [`ProbeKind`].
    pub probes: [Option<Probe>; 3],
    pub post_start: Option<Hook>,
    pub pre_stop: Option<Hook>,
    pub environment: Vec<Dependency>,
    /// When it exits by itself, unless its program says so.
    pub assumed_finish: Option<Time>,
}

impl Container {
    /// Zero if its preStop hook is no sleep.
    pub fn pre_stop_sleep(&self) -> Time {
        self.pre_stop.and_then(Hook::sleep).unwrap_or_default()
    }

    pub fn probe(&self, kind: ProbeKind) -> Option<&Probe> {
        self.probes[kind as usize].as_ref()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum ProbeKind {
    Startup,
    Readiness,
    Liveness,
}

impl ProbeKind {
    pub const ALL: [Self; 3] = [Self::Startup, Self::Readiness, Self::Liveness];

    pub fn field(self) -> &'static str {
        ["startupProbe", "readinessProbe", "livenessProbe"][self as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub initial_delay: Time,
    pub period: Time,
    pub timeout: Time,
    pub success_threshold: u32,
    pub failure_threshold: u32,
    pub grace: Option<Time>,
}

impl Probe {
    /// The earliest that it can give up on a container that does not listen.
    pub fn patience(&self) -> Time {
        (self.initial_delay - Time::SECOND).max(Time::ZERO) + self.period * i64::from(self.failure_threshold - 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Sleep(Time),
    /// Takes as long as the program's `hook`.
    Other,
}

impl Hook {
    pub fn sleep(self) -> Option<Time> {
        if let Self::Sleep(time) = self { Some(time) } else { None }
    }
}

/// A ConfigMap, Secret or claim that must exist.
#[derive(Clone, Copy, Debug)]
pub struct Dependency {
    pub kind: &'static str,
    pub name: Ustr,
    pub exists: SwitchId,
}

/// A volume that only one node can have at a time.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// `namespace/name`.
    pub name: Ustr,
    /// A StatefulSet's claim template: each ordinal has its own.
    pub per_ordinal: bool,
    /// ReadWriteOncePod.
    pub single_pod: bool,
}

impl Template {
    /// What scoring counts for a container that leaves out a request.
    pub const SCORED_AS: Resources = Resources { cpu: 100, memory: 200 * super::MEBIBYTE };

    /// The one that serves its requests.
    #[inline]
    pub fn main_container(&self) -> &Container {
        &self.containers[self.main]
    }
}

//! Everything that happened in one run, for files and charts.

use super::{Event, NodeId, Resources, TemplateId, Time, WorkloadId};

#[derive(Clone, Debug, Default)]
pub struct Detail {
    pub end: Time,
    pub timeline: Vec<(Time, WorkloadId, Counts)>,
    pub pods: Vec<PodRecord>,
    pub events: Vec<Event>,
    pub traffic: Vec<TrafficRow>,
    /// The time that each row of `traffic` covers.
    pub traffic_interval: Time,
    pub nodes: Vec<NodeRow>,
    pub usage: Vec<UsageRow>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub desired: i32,
    pub current: i32,
    pub updated: i32,
    pub ready: i32,
    pub available: i32,
    pub pending: i32,
    pub terminating: i32,
}

/// What a pod is doing, in the order in which charts stack it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Activity {
    Available,
    Ready,
    Unready,
    BackOff,
    Starting,
    Pulling,
    Pending,
    #[strum(serialize = "preStop")]
    PreStop,
    Stopping,
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::Display)]
pub enum Mark {
    #[strum(serialize = "SIGTERM")]
    Sigterm,
    #[strum(serialize = "SIGKILL")]
    Sigkill,
    #[strum(serialize = "OOM kill")]
    Oom,
    #[strum(serialize = "crash")]
    Crash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Completed,
    Crashed,
    Terminated,
    Killed,
    OomKilled,
}

impl Exit {
    pub fn code(self) -> u8 {
        [0, 1, 143, 137, 137][self as usize]
    }

    pub fn reason(self) -> &'static str {
        ["Completed", "Error", "Error", "Error", "OOMKilled"][self as usize]
    }
}

#[derive(Clone, Debug, Default)]
pub struct PodRecord {
    pub name: String,
    pub template: TemplateId,
    pub workload: Option<WorkloadId>,
    pub revision: Option<u32>,
    pub node: Option<NodeId>,
    pub created: Time,
    pub scheduled: Option<Time>,
    pub started: Option<Time>,
    pub ready: Option<Time>,
    pub deleted: Option<Time>,
    pub sigterm: Option<Time>,
    pub exited: Option<(Time, Exit)>,
    pub gone: Option<Time>,
    pub evicted: bool,
    pub restarts: u32,
    pub activities: Vec<(Time, Activity)>,
    pub marks: Vec<(Time, Mark)>,
}

#[derive(Clone, Debug, Default)]
pub struct TrafficRow {
    pub time: Time,
    pub served: usize,
    pub requests: u64,
    /// Indexed by [`Failure`](super::Failure).
    pub failed: [u64; 5],
    pub new_version: u64,
    pub old_version: u64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum NodeState {
    Ready,
    Cordoned,
    NotReady,
    Absent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeRow {
    pub time: Time,
    pub node: NodeId,
    pub state: NodeState,
    pub pods: u32,
    pub requested: Resources,
}

/// A sample of the main containers of one workload.
#[derive(Clone, Copy, Debug, Default)]
pub struct UsageRow {
    pub time: Time,
    pub workload: WorkloadId,
    /// In cores.
    pub mean_cpu: f64,
    pub max_cpu: f64,
    pub cpu_limit: f64,
    pub throttled_ratio: f64,
    /// In bytes.
    pub mean_memory: f64,
    pub max_memory: f64,
    pub memory_limit: f64,
}

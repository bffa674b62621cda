//! Pod objects.

use super::SetId;
use crate::model::{Activity, NodeId, RecordId, Resources, Scenario, Template, TemplateId, Time, WorkloadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodChange {
    Created,
    Bound,
    /// The container with this index.
    Started(u16),
    Exited(u16),
    /// What its processes will do, or the CPU they get.
    Replanned,
    /// Its sandbox is gone, so its address no longer answers.
    Unplugged,
    Readiness,
    Available,
    /// Its labels, owner or resources.
    Edited,
    Terminating,
    /// It is gone or finished, and its slot is freed once watchers have seen this.
    Ended(Fate),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Succeeded,
    Failed,
    Evicted,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodName {
    /// The revision of its set when it was made, and how many pods that set had made before.
    Generated(WorkloadId, u32, u32),
    Ordinal(WorkloadId, u32),
    Bare(u32),
    Arrival(u32),
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: PodName,
    pub template: TemplateId,
    pub set: Option<SetId>,
    pub record: RecordId,
    /// Set once the scheduler has chosen, a moment before `bound`.
    pub node: Option<NodeId>,
    /// The only node that a DaemonSet's pod may have.
    pub pinned: Option<NodeId>,
    pub requests: Resources,
    /// Its main container's requests and limits, where they are not the template's.
    pub resized: Option<Box<(Resources, Resources)>>,
    /// Orders pods that are otherwise alike.
    pub uid: u32,
    pub created: Time,
    pub ready_since: Time,
    /// When deletion was asked for, if ever, and with what grace period.
    pub(super) deleted: Time,
    pub grace: Time,
    pub restarts: u32,
    /// What it shows as while it is not Ready. Once it has been Ready that is `Unready`, until a restart.
    pub doing: Activity,
    pub bound: bool,
    pub running: bool,
    pub containers_ready: bool,
    pub gate_closed: bool,
    pub available: bool,
    pub ended: bool,
    pub(super) updated: bool,
}

impl Pod {
    pub fn new(name: PodName, template: TemplateId, scenario: &Scenario, created: Time, uid: u32) -> Self {
        Self {
            name,
            template,
            set: None,
            record: RecordId(0),
            node: None,
            pinned: None,
            requests: scenario.templates[template].requests,
            resized: None,
            uid,
            created,
            ready_since: Time::NEVER,
            deleted: Time::NEVER,
            grace: Time::ZERO,
            restarts: 0,
            doing: Activity::Starting,
            bound: false,
            running: false,
            containers_ready: false,
            gate_closed: false,
            available: false,
            ended: false,
            updated: false,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.containers_ready && !self.gate_closed
    }

    pub fn deleted(&self) -> Option<Time> {
        Some(self.deleted).filter(|at| !at.is_never())
    }

    pub fn is_active(&self) -> bool {
        self.deleted().is_none() && !self.ended
    }

    /// Whether its owner is outside the input.
    pub fn is_owned_elsewhere(&self, scenario: &Scenario) -> bool {
        matches!(self.name, PodName::Bare(index) if scenario.bare_pods[index as usize].owned_elsewhere)
    }

    /// A container's requests and limits.
    pub fn resources(&self, template: &Template, container: usize) -> (Resources, Resources) {
        match &self.resized {
            Some(resized) if container == template.main => **resized,
            _ => (template.containers[container].requests, template.containers[container].limits),
        }
    }

    pub fn resize(&mut self, template: &Template, resources: (Resources, Resources)) {
        self.requests = template.requests - template.main_container().requests + resources.0;
        self.resized = Some(Box::new(resources));
    }

    pub fn name(&self, scenario: &Scenario) -> String {
        match self.name {
            PodName::Generated(id, revision, count) => {
                const LETTERS: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
                // Multiplying by a number coprime to 27^5 scatters the names and keeps them distinct.
                let code = (u64::from(revision) * 2_000_003 + u64::from(count)) * 8_868_091;
                let suffix: String =
                    (0..5).map(|at| char::from(LETTERS[(code / 27_u64.pow(at) % 27) as usize])).collect();
                let workload = &scenario.workloads[id];
                match workload.kind {
                    kind if kind.owns_replica_sets() => {
                        format!("{}-{}-{suffix}", workload.name, scenario.templates[self.template].hash)
                    }
                    _ => format!("{}-{suffix}", workload.name),
                }
            }
            PodName::Ordinal(id, ordinal) => format!("{}-{ordinal}", scenario.workloads[id].name),
            PodName::Bare(index) => scenario.bare_pods[index as usize].name.to_string(),
            PodName::Arrival(index) => {
                scenario.arrivals.as_ref().map(|all| all.pods[index as usize].name.to_string()).unwrap_or_default()
            }
        }
    }
}

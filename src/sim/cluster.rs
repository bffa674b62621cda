//! The cluster's state. Its methods keep the counts and note each change.

mod arena;
mod node;
mod pod;
mod read_ahead;
mod roster;
mod workload;

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::roster::Places;
pub use self::{arena::*, node::*, pod::*, workload::*};
use super::{chance::name_of, process::Process};
use crate::model::{NodeId, Scenario, ServiceId, SwitchId, Ustr, WorkloadId};

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Pod(PodId, PodChange),
    /// A pod left this set without ending.
    Released(SetId),
    Resized(SetId),
    SetStatus(SetId),
    Spec(WorkloadId),
    Status(WorkloadId),
    Node(NodeId, NodeChange),
    Switch(SwitchId),
    Steering(ServiceId),
}

/// Argo Rollouts narrows a Service to one revision, and a router may send a share to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Steering {
    pub hash: Ustr,
    pub canary: Option<(Ustr, u32)>,
}

pub struct Cluster<'a> {
    scenario: &'a Scenario,
    pod_ids: PodIds,
    pub pods: ByPod<Pod>,
    /// By slot.
    places: Vec<Places>,
    /// One for each of a pod's containers, once it has a node.
    pub processes: ByPod<SmallVec<[Process; 1]>>,
    pub sets: Vec<Set>,
    pub workloads: Vec<WorkloadState>,
    workload_names: Vec<u64>,
    pub nodes: Vec<NodeObject<'a>>,
    /// By node. Apart from the nodes, they stay in the cache.
    zones: Vec<Option<u16>>,
    pub switches: Vec<bool>,
    pub steering: FxHashMap<ServiceId, Steering>,
    /// Summed over the workloads.
    pub total: Tally,
    /// Of the pods that belong to no workload.
    pub ownerless: Tally,
    /// For each template, if there are disruption budgets.
    pub by_template: Vec<Tally>,
    pub changes: VecDeque<Change>,
}

impl<'a> Cluster<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let budgeted = if scenario.budgets.is_empty() { 0 } else { scenario.templates.len() };
        Self {
            scenario,
            pod_ids: PodIds::default(),
            pods: ByPod::default(),
            places: Vec::with_capacity(TYPICAL_PODS),
            processes: ByPod::default(),
            sets: Vec::new(),
            workloads: scenario.workloads.iter().map(|_| WorkloadState::new(scenario.zones.len())).collect(),
            workload_names: scenario.workloads.iter().map(|workload| name_of(&workload.title)).collect(),
            nodes: scenario.nodes.iter().map(NodeObject::new).collect(),
            zones: scenario.nodes.iter().map(|node| node.zone.map(|zone| zone as u16)).collect(),
            switches: scenario.switches.clone(),
            steering: FxHashMap::default(),
            total: Tally::default(),
            ownerless: Tally::default(),
            by_template: vec![Tally::default(); budgeted],
            changes: VecDeque::with_capacity(16),
        }
    }

    pub fn switch(&mut self, switch: SwitchId, exists: bool) {
        self.switches[switch] = exists;
        self.changes.push_back(Change::Switch(switch));
    }

    pub fn steer(&mut self, service: ServiceId, steering: Steering) {
        if self.steering.insert(service, steering) != Some(steering) {
            self.changes.push_back(Change::Steering(service));
        }
    }
}

//! Node objects.

use std::borrow::Cow;

use super::{Change, Cluster, PodId};
use crate::model::{Effect, Labels, Node, NodeId, NodeState, Resources, Taint, Time, UNSCHEDULABLE_TAINT, Ustr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeChange {
    /// Its labels or taints.
    Spec,
    Presence,
    /// The machine itself stopped or started, which Kubernetes has yet to notice.
    Power,
}

/// What a pod's coming and going reads is first, and `repr(C)` keeps that on one line of the cache.
#[repr(C, align(64))]
pub struct NodeObject<'a> {
    pub pods: Vec<PodId>,
    pub requested: Resources,
    pub present: bool,
    pub powered: bool,
    pub ready: bool,
    /// A cordon is a taint here.
    pub taints: Vec<Taint>,
    pub labels: Cow<'a, Labels>,
}

impl<'a> NodeObject<'a> {
    pub(super) fn new(node: &'a Node) -> Self {
        Self {
            present: node.present,
            powered: true,
            ready: true,
            labels: Cow::Borrowed(&node.labels),
            taints: node.taints.clone(),
            pods: Vec::new(),
            requested: Resources::default(),
        }
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    pub fn state(&self) -> NodeState {
        match self {
            Self { present: false, .. } => NodeState::Absent,
            Self { ready: false, .. } => NodeState::NotReady,
            _ if self.has_taint(UNSCHEDULABLE_TAINT) => NodeState::Cordoned,
            _ => NodeState::Ready,
        }
    }
}

impl Cluster<'_> {
    pub fn taint(&mut self, node: NodeId, taint: Taint) {
        let taints = &mut self.nodes[node].taints;
        if !taints.contains(&taint) {
            taints.retain(|other| (other.key, other.effect) != (taint.key, taint.effect));
            taints.push(taint);
            self.changes.push_back(Change::Node(node, NodeChange::Spec));
        }
    }

    /// Tells whether there was such a taint.
    pub fn untaint(&mut self, node: NodeId, key: &str, effect: Option<Effect>) -> bool {
        let taints = &mut self.nodes[node].taints;
        let before = taints.len();
        taints.retain(|taint| taint.key != key || effect.is_some_and(|effect| effect != taint.effect));
        let found = taints.len() < before;
        if found {
            self.changes.push_back(Change::Node(node, NodeChange::Spec));
        }
        found
    }

    pub fn label_node(&mut self, node: NodeId, key: Ustr, value: Option<Ustr>) {
        self.nodes[node].labels.to_mut().set(key, value);
        self.changes.push_back(Change::Node(node, NodeChange::Spec));
    }

    pub fn set_powered(&mut self, node: NodeId, powered: bool) {
        if std::mem::replace(&mut self.nodes[node].powered, powered) != powered {
            self.changes.push_back(Change::Node(node, NodeChange::Power));
        }
    }

    pub fn add_node(&mut self, node: NodeId) {
        self.nodes[node].present = true;
        self.changes.push_back(Change::Node(node, NodeChange::Presence));
    }

    /// Its pods go with it, and a node that later takes its name is a fresh one.
    pub fn remove_node(&mut self, node: NodeId, now: Time) {
        self.set_powered(node, false);
        for pod in self.nodes[node].pods.clone() {
            self.delete_pod(pod, now, Some(Time::ZERO));
        }
        self.nodes[node] = NodeObject { present: false, ..NodeObject::new(&self.scenario.nodes[node]) };
        self.changes.push_back(Change::Node(node, NodeChange::Presence));
    }
}

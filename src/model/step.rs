//! What happens to the cluster from outside.

use super::{
    Effect, NodeId, Selector, SwitchId, Taint, Template, TemplateId, Time, Ustr, VersionId, Workload, WorkloadId,
};

#[derive(Clone, Debug)]
pub struct Step {
    pub at: Time,
    pub text: String,
    pub actions: Vec<Action>,
    /// Whether it is a `kubectl` line, which takes a moment to act.
    pub by_kubectl: bool,
    /// How long it waits for what it asked for; `None` returns at once.
    pub waits: Option<Time>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Edit(Edit),
    Scale(WorkloadId, u32),
    DeleteWorkload {
        workload: WorkloadId,
        orphan: bool,
    },
    AwaitRollout(WorkloadId),
    Promote {
        workload: WorkloadId,
        full: bool,
    },
    Abort(WorkloadId),
    Retry(WorkloadId),
    /// An index into [`Scenario::bare_pods`](super::Scenario::bare_pods).
    CreatePod(usize),
    DeletePods {
        pods: PodFilter,
        grace: Option<Time>,
        must_exist: bool,
    },
    /// Pods of each first template get the second, which differs only in labels.
    LabelPods {
        pods: PodFilter,
        templates: Vec<(TemplateId, TemplateId)>,
    },
    Switch(SwitchId, bool),
    Nodes(NodeFilter, NodeAction),
    /// It is known to fail in the state that earlier steps leave.
    Fail(String),
}

/// A change of a workload's spec. An `undo` can fail by chance, so the result is listed for each spec it may meet.
#[derive(Clone, Debug)]
pub struct Edit {
    pub workload: WorkloadId,
    pub versions: Vec<(Option<VersionId>, VersionId)>,
    /// Set only if the edit writes `replicas`, which an autoscaler may have changed.
    pub replicas: Option<u32>,
    pub is_undo: bool,
}

#[derive(Clone, Debug)]
pub struct PodFilter {
    /// `None` is every namespace.
    pub namespace: Option<Ustr>,
    pub selector: Selector,
    pub name: Option<String>,
}

impl PodFilter {
    /// Whether a pod of this template can be meant. Its whole name is known only in a run.
    pub fn may_choose(&self, template: &Template, workloads: &[Workload]) -> bool {
        let owner = || template.workload.map_or("", |id| workloads[id.0 as usize].name.as_str());
        self.namespace.is_none_or(|namespace| namespace == template.namespace)
            && self.selector.matches(&template.labels)
            && self.name.as_ref().is_none_or(|name| name.starts_with(owner()))
    }
}

#[derive(Clone, Debug)]
pub enum NodeFilter {
    Named(Vec<NodeId>),
    Labelled(Selector),
}

#[derive(Clone, Debug)]
pub enum NodeAction {
    Taint(Taint),
    Untaint(Ustr, Option<Effect>),
    Label(Ustr, Option<Ustr>),
    Drain(DrainOptions),
    Fail,
    Restore,
    Delete,
}

#[derive(Clone, Debug, Default)]
pub struct DrainOptions {
    pub ignore_daemon_sets: bool,
    pub delete_empty_dirs: bool,
    pub force: bool,
    pub bypass_budgets: bool,
    pub grace: Option<Time>,
    pub pods: Selector,
}

//! `kubectl drain`: all the nodes are cordoned first, then emptied one after another.

use rand::seq::SliceRandom;

use super::{Failure, POLL};
use crate::{
    model::{Cause, DrainOptions, Kind, NodeId, Reason, Time, counted},
    sim::{
        cluster::PodId,
        context::Context,
        eviction::{self, Refusal},
    },
};

const RETRY: Time = Time::seconds(5);

pub(super) struct Drain<'a> {
    options: &'a DrainOptions,
    nodes: std::vec::IntoIter<NodeId>,
    /// Of the node at hand: its pods that were refused, and those that are leaving.
    refused: Vec<PodId>,
    leaving: Vec<PodId>,
    began: Time,
    next_try: Time,
    failure: Option<Failure>,
}

impl<'a> Drain<'a> {
    pub(super) fn new(options: &'a DrainOptions, nodes: Vec<NodeId>) -> Self {
        Self {
            options,
            nodes: nodes.into_iter(),
            refused: Vec::new(),
            leaving: Vec::new(),
            began: Time::ZERO,
            next_try: Time::ZERO,
            failure: None,
        }
    }

    /// Tells when to look again, if it is not done. The time-out is for each node.
    pub(super) fn go_on(&mut self, cx: &mut Context, timeout: Time) -> Result<Option<Time>, Failure> {
        loop {
            self.leaving.retain(|pod| cx.cluster.pod(*pod).is_some());
            if cx.now >= self.began + timeout
                && (self.refused.is_empty() && !self.leaving.is_empty()
                    || !self.refused.is_empty() && cx.now >= self.next_try)
            {
                self.failure = Some(format!(
                    "timed out after {timeout} with {} left",
                    counted((self.refused.len() + self.leaving.len()) as f64, "pod")
                ));
                (self.refused, self.leaving) = Default::default();
            }
            if !self.refused.is_empty() && cx.now >= self.next_try {
                self.evict(cx);
            }
            if !self.leaving.is_empty() || !self.refused.is_empty() {
                return Ok(Some(if self.leaving.is_empty() { self.next_try } else { cx.now + POLL }));
            }
            let Some(node) = self.nodes.next() else { return self.failure.take().map_or(Ok(None), Err) };
            (self.began, self.next_try) = (cx.now, cx.now);
            match self.pods_to_evict(cx, node) {
                Ok(pods) => self.refused = pods,
                Err(failure) => self.failure = Some(failure),
            }
        }
    }

    fn pods_to_evict(&self, cx: &Context, node: NodeId) -> Result<Vec<PodId>, Failure> {
        let mut pods = Vec::new();
        for &id in
            cx.cluster.nodes[node].pods.iter().filter(|pod| self.options.pods.matches(&cx.template(**pod).labels))
        {
            let kind = cx.cluster.workload_of(id).map(|workload| cx.scenario.workloads[workload].kind);
            let foreign = cx.cluster.pods[id].is_owned_elsewhere(cx.scenario);
            let pinned = kind == Some(Kind::DaemonSet) || foreign && cx.template(id).node_name.is_some();
            let flag = match kind {
                _ if pinned && (self.options.ignore_daemon_sets || foreign) => continue,
                Some(Kind::DaemonSet) => "belongs to a DaemonSet (use --ignore-daemonsets)",
                _ if cx.template(id).has_empty_dir && !self.options.delete_empty_dirs => {
                    "has local storage (use --delete-emptydir-data)"
                }
                None if !foreign && !self.options.force => "has no controller (use --force)",
                _ => {
                    pods.push(id);
                    continue;
                }
            };
            return Err(format!("cannot drain {}: pod {} {flag}", cx.scenario.nodes[node].name, cx.pod_name(id)));
        }
        Ok(pods)
    }

    fn evict(&mut self, cx: &mut Context) {
        self.refused.shuffle(&mut cx.noise);
        let first_try = self.next_try == self.began;
        for pod in std::mem::take(&mut self.refused) {
            if self.options.bypass_budgets {
                cx.delete_pod(pod, self.options.grace);
            }
            match eviction::evict(cx, pod, self.options.grace) {
                Ok(()) => {
                    self.leaving.push(pod);
                    cx.recorder.note_progress(cx.now);
                }
                Err(refusal) => {
                    cx.blame(cx.cluster.pods[pod].template, 0, Cause::EvictionBlocked, 1.0);
                    if first_try {
                        cx.pod_event(
                            Reason::EvictionBlocked,
                            pod,
                            |_| "Cannot evict pod as it would violate the pod's disruption budget",
                        );
                    }
                    match refusal {
                        Refusal::Budget => self.refused.push(pod),
                        Refusal::SeveralBudgets => {
                            self.failure =
                                Some(format!("pod {} has more than one PodDisruptionBudget", cx.pod_name(pod)))
                        }
                    }
                }
            }
        }
        self.next_try = cx.now + RETRY;
    }
}

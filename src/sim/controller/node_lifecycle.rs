//! Noticing that a node has failed, and evicting the pods that do not tolerate a taint.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{
    model::{Activity, Effect, Figure, NodeId, OUT_OF_SERVICE_TAINT, Reason, Subject, Taint, Time, UNREACHABLE_TAINT},
    sim::{cluster::PodId, context::Context, queue::Event},
};

const LEASE_PERIOD: Time = Time::seconds(10);
const MONITOR_PERIOD: Time = Time::seconds(5);
const GRACE: Time = Time::seconds(50);

#[derive(Default)]
struct Zone {
    /// Unready nodes that wait for their NoExecute taint.
    untainted: VecDeque<NodeId>,
    next_taint: Time,
}

#[derive(Default)]
pub struct NodeLifecycle {
    /// Failed nodes, by when they will be noticed.
    unnoticed: BTreeSet<(Time, NodeId)>,
    zones: BTreeMap<Option<usize>, Zone>,
    monitor_phase: Option<Time>,
    /// Until then an eviction is still to come.
    pub busy_until: Time,
}

/// The time between two NoExecute taints in a zone. A zone that is mostly down is more likely cut off than dead.
fn taint_interval(nodes: usize, unready: usize, whole_cluster_down: bool) -> Time {
    match nodes {
        _ if whole_cluster_down => Time::NEVER,
        _ if unready == nodes || unready < 3 || (unready as f64) < 0.55 * nodes as f64 => Time::seconds(10),
        51.. => Time::seconds(100),
        _ => Time::NEVER,
    }
}

impl NodeLifecycle {
    pub fn power_changed(&mut self, cx: &mut Context, node: NodeId) {
        if !cx.cluster.nodes[node].powered {
            let phase = *self.monitor_phase.get_or_insert_with(|| cx.within(MONITOR_PERIOD));
            let noticed = (cx.now - cx.within(LEASE_PERIOD)).next_tick(MONITOR_PERIOD, phase) + GRACE;
            self.unnoticed.insert((noticed, node));
            self.busy_until = self.busy_until.max(noticed);
            return cx.queue.no_later_than(noticed, Event::NodeMonitor);
        }
        self.unnoticed.retain(|(_, failed)| *failed != node);
        if !std::mem::replace(&mut cx.cluster.nodes[node].ready, true) {
            cx.cluster.untaint(node, UNREACHABLE_TAINT, None);
            cx.event(Reason::NodeReady, Subject::Node(node), |_| "Node status is now: NodeReady");
            cx.queue.no_later_than(cx.now, Event::NodeMonitor);
        }
    }

    pub fn monitor(&mut self, cx: &mut Context) {
        while let Some(&(_, node)) = self.unnoticed.first().filter(|(noticed, _)| *noticed <= cx.now) {
            self.unnoticed.pop_first();
            cx.cluster.nodes[node].ready = false;
            cx.cluster.taint(node, Taint::new(UNREACHABLE_TAINT, Effect::NoSchedule));
            cx.event(Reason::NodeNotReady, Subject::Node(node), |_| "Node status is now: NodeNotReady");
            for pod in cx.cluster.nodes[node].pods.clone() {
                cx.cluster
                    .edit_readiness(pod, cx.now, |pod| (pod.containers_ready, pod.doing) = (false, Activity::Unready));
            }
            self.zones.entry(cx.scenario.nodes[node].zone).or_default().untainted.push_back(node);
        }
        let mut sizes = BTreeMap::<_, (usize, usize)>::new();
        for (node, object) in cx.scenario.nodes.iter().zip(&cx.cluster.nodes).filter(|(_, object)| object.present) {
            let size = sizes.entry(node.zone).or_default();
            *size = (size.0 + 1, size.1 + usize::from(!object.ready));
        }
        let all_down = sizes.values().all(|(nodes, unready)| nodes == unready);
        let mut next = self.unnoticed.first().map_or(Time::NEVER, |(noticed, _)| *noticed);
        for (name, zone) in &mut self.zones {
            let (nodes, unready) = sizes.get(name).copied().unwrap_or_default();
            let interval = taint_interval(nodes, unready, all_down);
            zone.untainted.retain(|node| !cx.cluster.nodes[*node].ready);
            if let Some(node) = zone.untainted.pop_front_if(|_| !interval.is_never() && zone.next_taint <= cx.now) {
                cx.cluster.taint(node, Taint::new(UNREACHABLE_TAINT, Effect::NoExecute));
                zone.next_taint = cx.now + interval;
            }
            if !zone.untainted.is_empty() && !interval.is_never() {
                next = next.min(zone.next_taint);
                self.busy_until = self.busy_until.max(zone.next_taint);
            }
        }
        if all_down {
            for node in (0..cx.cluster.nodes.len()).map(NodeId::from) {
                if cx.cluster.untaint(node, UNREACHABLE_TAINT, Some(Effect::NoExecute)) {
                    self.zones.entry(cx.scenario.nodes[node].zone).or_default().untainted.push_back(node);
                }
            }
        }
        cx.queue.no_later_than(next, Event::NodeMonitor);
    }

    pub fn taints_changed(&mut self, cx: &mut Context, node: NodeId) {
        for at in 0..cx.cluster.nodes[node].pods.len() {
            self.time_eviction(cx, cx.cluster.nodes[node].pods[at], node);
        }
    }

    pub fn time_eviction(&mut self, cx: &mut Context, pod: PodId, node: NodeId) {
        let stay = cx.scenario.placements[cx.template(pod).placement].stay_under(&cx.cluster.nodes[node].taints);
        if stay.is_never() {
            return cx.queue.cancel(Event::TaintEviction(pod));
        }
        self.busy_until = self.busy_until.max(cx.now + stay);
        cx.queue.no_later_than(cx.now + stay, Event::TaintEviction(pod));
    }

    pub fn evict(cx: &mut Context, id: PodId) {
        let Some(node) = cx.cluster.pod(id).and_then(|pod| pod.node).map(|node| &cx.cluster.nodes[node]) else {
            return;
        };
        let given_up = !node.ready && node.has_taint(OUT_OF_SERVICE_TAINT);
        if cx.cluster.pods[id].is_active() {
            cx.pod_event(Reason::TaintManagerEviction, id, |cx| {
                format!("Marking for deletion Pod {}", cx.pod_name(id))
            });
            cx.recorder.count(cx.cluster.workload_of(id), Figure::Evictions, 1.0);
        }
        cx.delete_pod(id, given_up.then_some(Time::ZERO));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evictions_slow_down_or_stop_when_most_of_a_zone_is_down() {
        let intervals = [(10, 2, false), (10, 6, false), (100, 60, false), (10, 10, false), (10, 10, true)];
        let seconds = intervals
            .map(|(nodes, unready, all)| Some(taint_interval(nodes, unready, all)).filter(|time| !time.is_never()));
        assert_eq!(seconds, [Some(10), None, Some(100), Some(10), None].map(|seconds| seconds.map(Time::seconds)));
    }
}

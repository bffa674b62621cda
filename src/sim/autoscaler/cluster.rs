//! The cluster autoscaler: nodes for pods that fit nowhere, and none for what fits elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::{
    model::{Effect, Kind, NodeId, Pool, Reason, Resources, Scenario, Subject, Taint, Time},
    sim::{cluster::PodId, context::Context, eviction, queue::Event, scheduler::Scheduler},
};

const SCAN: Time = Time::seconds(10);
const NEW_POD_GRACE: Time = Time::seconds(2);
const EXPENDABLE_PRIORITY: i32 = -10;
const UNNEEDED_FOR: Time = Time::seconds(600);
const COOL_DOWN: Time = Time::seconds(600);
const EVICTION_PATIENCE: Time = Time::seconds(120);
const EMPTY_NODES_AT_ONCE: usize = 10;
const DELETION_TAINT: &str = "ToBeDeletedByClusterAutoscaler";

pub struct ClusterAutoscaler {
    enabled: bool,
    booting: BTreeSet<NodeId>,
    ever_booted: BTreeSet<NodeId>,
    unneeded_since: BTreeMap<NodeId, Time>,
    draining: Option<(NodeId, Time)>,
    last_scale_up: Time,
    /// A scan is queued only after a change, or for a timer.
    next_scan: Time,
}

fn is_daemon(cx: &Context, pod: PodId) -> bool {
    cx.cluster.workload_of(pod).is_some_and(|id| cx.scenario.workloads[id].kind == Kind::DaemonSet)
}

fn movable_pods(cx: &Context, node: NodeId) -> Vec<PodId> {
    cx.cluster.nodes[node].pods.iter().copied().filter(|pod| !is_daemon(cx, *pod)).collect()
}

fn shares(part: Resources, whole: Resources) -> [f64; 2] {
    [part.cpu as f64 / whole.cpu.max(1) as f64, part.memory as f64 / whole.memory.max(1) as f64]
}

impl ClusterAutoscaler {
    pub fn new(scenario: &Scenario) -> Self {
        let enabled = scenario.pools.iter().any(|pool| pool.autoscale.is_some());
        Self {
            enabled,
            booting: BTreeSet::new(),
            ever_booted: BTreeSet::new(),
            unneeded_since: BTreeMap::new(),
            draining: None,
            last_scale_up: Time::ZERO - COOL_DOWN,
            next_scan: Time::NEVER,
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.booting.is_empty() || self.draining.is_some()
    }

    #[inline]
    pub fn cluster_changed(&mut self, cx: &mut Context) {
        if self.enabled && self.next_scan > cx.now + SCAN {
            self.scan_after(cx, cx.now);
        }
    }

    fn scan_after(&mut self, cx: &mut Context, time: Time) {
        self.next_scan = self.next_scan.min(time.next_tick(SCAN, cx.clock_phase));
        cx.queue.no_later_than(self.next_scan, Event::ClusterScan);
    }

    pub fn booted(&mut self, cx: &mut Context, node: NodeId) {
        self.booting.remove(&node);
        cx.cluster.add_node(node);
        // Nodes that come and go for ever must not keep a run going.
        if self.ever_booted.insert(node) {
            cx.recorder.note_progress(cx.now);
        }
        cx.event(Reason::NodeReady, Subject::Node(node), |_| "Node status is now: NodeReady");
    }

    pub fn scan(&mut self, cx: &mut Context, scheduler: &mut Scheduler) {
        self.next_scan = Time::NEVER;
        if scheduler.has_unschedulable() {
            self.scale_up(cx, scheduler);
        }
        self.scale_down(cx, scheduler);
    }

    fn scale_up(&mut self, cx: &mut Context, scheduler: &mut Scheduler) {
        let worthy = |pod: &PodId| cx.template(*pod).priority >= EXPENDABLE_PRIORITY && !is_daemon(cx, *pod);
        let mut pods: Vec<_> = scheduler.unschedulable().filter(worthy).collect();
        if pods.iter().all(|pod| cx.now - cx.cluster.pods[*pod].created < NEW_POD_GRACE) {
            if !pods.is_empty() {
                self.scan_after(cx, cx.now);
            }
            return;
        }
        let mut best: Option<(f64, Vec<NodeId>)> = None;
        for pool in cx.scenario.pools.iter().filter(|pool| pool.autoscale.is_some()) {
            let spare =
                pool.nodes.iter().filter(|node| !cx.cluster.nodes[**node].present && !self.booting.contains(node));
            let nodes = self.booting.iter().chain(spare).copied().collect_vec();
            let Some(size) = pool.nodes.first().map(|node| cx.scenario.nodes[*node].allocatable) else { continue };
            let bulk = |pod: &PodId| shares(cx.cluster.pods[*pod].requests, size).iter().sum::<f64>();
            pods.sort_by(|a, b| {
                bulk(b).total_cmp(&bulk(a)).then(cx.cluster.pods[*a].template.cmp(&cx.cluster.pods[*b].template))
            });
            let placed = pods
                .iter()
                .zip(scheduler.pack(cx, &pods, &nodes))
                .filter_map(|(pod, node)| Some((bulk(pod), node.filter(|node| !self.booting.contains(node))?)));
            let (used, added): (Vec<f64>, Vec<NodeId>) = placed.unzip();
            let added = added.into_iter().unique().collect_vec();
            let waste = 2.0 - used.iter().sum::<f64>() / added.len() as f64;
            if !added.is_empty() && best.as_ref().is_none_or(|(least, _)| waste < *least) {
                best = Some((waste, added));
            }
        }
        for node in best.map(|(_, added)| added).unwrap_or_default() {
            let pool = &cx.scenario.pools[cx.scenario.nodes[node].pool];
            let boot = pool.autoscale.as_ref().map_or(Time::ZERO, |scaling| scaling.boot.time(&mut cx.noise));
            cx.queue.at(cx.now + boot, Event::NodeBooted(node));
            cx.event(Reason::TriggeredScaleUp, Subject::Node(node), |_| {
                format!("Pending pods triggered a scale-up of {}", pool.name)
            });
            self.booting.insert(node);
            self.last_scale_up = cx.now;
            self.scan_after(cx, cx.now);
        }
    }

    fn scale_down(&mut self, cx: &mut Context, scheduler: &mut Scheduler) {
        self.continue_drain(cx);
        let scalable = cx.scenario.pools.iter().filter(|pool| pool.autoscale.is_some()).flat_map(|pool| &pool.nodes);
        let underused = |node: &NodeId| {
            cx.cluster.nodes[*node].present
                && shares(cx.cluster.nodes[*node].requested, cx.scenario.nodes[*node].allocatable)
                    .iter()
                    .all(|share| *share < 0.5)
        };
        let since = |node: NodeId| (node, self.unneeded_since.get(&node).copied().unwrap_or(cx.now));
        self.unneeded_since = scalable.copied().filter(underused).map(since).collect();

        let above_minimum = |pool: &Pool| {
            let staying =
                pool.nodes.iter().filter(|node| cx.cluster.nodes[**node].present && !self.is_draining(**node));
            pool.autoscale.as_ref().map_or(0, |scaling| staying.count().saturating_sub(scaling.min as usize))
        };
        let (mut spare, mut removed) = (cx.scenario.pools.iter().map(above_minimum).collect_vec(), 0);
        for (node, since) in
            self.unneeded_since.clone().into_iter().sorted_by_key(|(node, _)| cx.cluster.nodes[*node].pods.len())
        {
            let due = (since + UNNEEDED_FOR).max(self.last_scale_up + COOL_DOWN);
            let spare = &mut spare[cx.scenario.nodes[node].pool];
            if due > cx.now || removed == EMPTY_NODES_AT_ONCE {
                self.scan_after(cx, (due - Time(1)).max(cx.now));
                continue;
            }
            if self.is_draining(node) || *spare == 0 {
                continue;
            }
            let pods = movable_pods(cx, node);
            if pods.is_empty() {
                remove(cx, node);
                (removed, *spare) = (removed + 1, *spare - 1);
            } else if self.draining.is_none() && can_move(cx, scheduler, node, &pods) {
                cx.cluster.taint(node, Taint::new(DELETION_TAINT, Effect::NoSchedule));
                (self.draining, *spare) = (Some((node, cx.now)), *spare - 1);
                self.continue_drain(cx);
            }
        }
    }

    fn is_draining(&self, node: NodeId) -> bool {
        self.draining.is_some_and(|(draining, _)| draining == node)
    }

    fn continue_drain(&mut self, cx: &mut Context) {
        let Some((node, since)) = self.draining.take() else { return };
        let pods = movable_pods(cx, node);
        let refused = pods.iter().filter(|pod| eviction::evict(cx, **pod, None).is_err()).count();
        if pods.is_empty() {
            remove(cx, node);
        } else if refused > 0 && cx.now >= since + EVICTION_PATIENCE {
            cx.cluster.untaint(node, DELETION_TAINT, None);
            self.unneeded_since.remove(&node);
        } else {
            self.draining = Some((node, since));
            self.scan_after(cx, cx.now);
        }
    }
}

fn can_move(cx: &Context, scheduler: &mut Scheduler, node: NodeId, pods: &[PodId]) -> bool {
    let blocks = |pod: &PodId| {
        let template = cx.template(*pod);
        let unguarded_system_pod = template.namespace == "kube-system" && template.budgets.is_empty();
        cx.cluster.pods[*pod].set.is_none()
            || template.has_empty_dir
            || template.has_host_path
            || unguarded_system_pod
            || eviction::check(cx, *pod).is_err()
    };
    let others = || {
        (0..cx.cluster.nodes.len())
            .map(NodeId::from)
            .filter(|other| *other != node && cx.cluster.nodes[*other].present)
            .collect_vec()
    };
    !pods.iter().any(blocks) && scheduler.pack(cx, pods, &others()).iter().all(Option::is_some)
}

fn remove(cx: &mut Context, node: NodeId) {
    cx.event(Reason::ScaleDown, Subject::Node(node), |_| "Removed by the cluster autoscaler");
    cx.cluster.remove_node(node, cx.now);
}

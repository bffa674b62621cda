//! The workload controllers, and what wakes each of them.

mod daemon_set;
mod deployment;
mod job;
mod node_lifecycle;
mod ownership;
mod progress;
mod ranking;
mod replica_set;
mod rollout;
mod stateful_set;
mod writes;

use self::{
    daemon_set::DaemonSet, deployment::Deployment, job::Jobs, ownership::Orphans, replica_set::ReplicaSets,
    rollout::Rollout, stateful_set::StatefulSet, writes::Api,
};
pub use self::{node_lifecycle::NodeLifecycle, rollout::Command, writes::Write};
use super::{
    admission::Admission,
    client::Client,
    cluster::{PodChange, PodId, SetId},
    context::Context,
    prefetch::prefetch,
    process::Load,
    queue::Event,
};
use crate::model::{Kind, NodeId, Scenario, Time, Workload, WorkloadId, with_ids};

enum Controller {
    /// A bare ReplicaSet or ReplicationController.
    Replicas,
    Deployment(Deployment),
    Rollout(Box<Rollout>),
    Daemon(Box<DaemonSet>),
    Stateful(Box<StatefulSet>),
    Batch(Box<Jobs>),
}

struct Watcher {
    controller: Controller,
    kind: Kind,
    /// Whether a sync is already on its way.
    queued: bool,
}

pub struct Controllers {
    pub admission: Admission,
    watchers: Vec<Watcher>,
    daemon_sets: Vec<WorkloadId>,
    replica_sets: ReplicaSets,
    orphans: Orphans,
    /// One for each kind of workload, which all its objects share.
    clients: [Client; 8],
}

impl Controllers {
    pub fn new(scenario: &Scenario) -> Self {
        let watcher = |workload: &Workload| {
            let controller = match workload.kind {
                Kind::Deployment => Controller::Deployment(Deployment::default()),
                Kind::ReplicaSet | Kind::ReplicationController => Controller::Replicas,
                Kind::Rollout => Controller::Rollout(Box::default()),
                Kind::DaemonSet => Controller::Daemon(Box::new(DaemonSet::new(scenario))),
                Kind::StatefulSet => Controller::Stateful(Box::default()),
                Kind::Job | Kind::CronJob => Controller::Batch(Box::default()),
            };
            Watcher { controller, kind: workload.kind, queued: false }
        };
        let daemon_sets = with_ids(&scenario.workloads).filter(|(_, workload)| workload.kind == Kind::DaemonSet);
        Self {
            admission: Admission::new(scenario),
            watchers: scenario.workloads.iter().map(watcher).collect(),
            daemon_sets: daemon_sets.map(|(id, _)| id).collect(),
            replica_sets: ReplicaSets::new(scenario),
            orphans: Orphans::default(),
            clients: std::array::from_fn(|_| Client::of_controller(scenario.rate_limits)),
        }
    }

    /// Makes the pods that the workload has at 0s.
    pub fn construct(&mut self, cx: &mut Context, id: WorkloadId) {
        let workload = &cx.scenario.workloads[id];
        let Some(version) = workload.initial else { return };
        let autoscaled = cx.scenario.hpas.iter().filter(|hpa| hpa.target == id && cx.cluster.switches[hpa.exists]);
        let replicas = autoscaled
            .fold(cx.scenario.versions[version].replicas, |count, hpa| if count == 0 { 0 } else { count.max(hpa.min) });
        cx.cluster.set_version(id, Some(version));
        cx.cluster.scale(id, replicas);
        if workload.kind.is_batch() {
            return;
        }
        let set = cx.cluster.newest_set(id);
        match &mut self.watchers[id].controller {
            Controller::Daemon(daemon) => daemon.construct(cx, &mut self.admission, id, set),
            Controller::Stateful(stateful) => stateful.construct(cx, &mut self.admission, id, set),
            _ => {
                cx.cluster.sets[set].spec = replicas;
                cx.cluster.sets[set].stamp = deployment::stamp(cx, id);
                self.orphans.offer_to(cx, set);
                for _ in cx.cluster.sets[set].tally.counts.current as u32..replicas {
                    self.admission.create_in(cx, set, None, None);
                }
            }
        }
    }

    /// The state at 0s stands: statuses are as if written long ago.
    pub fn begin(&mut self, cx: &mut Context, load: &mut dyn Load) {
        self.admission.constructing = false;
        for set in &mut cx.cluster.sets {
            set.status = set.observed();
        }
        for id in (0..self.watchers.len()).map(WorkloadId::from) {
            self.spec_changed_quietly(cx, id);
            self.run(cx, load, id);
        }
    }

    pub fn pod_changed(&mut self, cx: &mut Context, pod: PodId, change: PodChange) {
        if let PodChange::Ended(_) = change {
            self.admission.account(cx.scenario, &cx.cluster.pods[pod], -1);
        }
        self.orphans.pod_changed(cx, pod, change);
        let Some(set) = cx.cluster.pods[pod].set.filter(|_| !self.admission.constructing) else { return };
        let id = cx.cluster.sets[set].workload;
        let wakes = match &mut self.watchers[id].controller {
            Controller::Daemon(daemon) => daemon.pod_changed(cx, pod, change),
            Controller::Stateful(stateful) => stateful.pod_changed(cx, id, pod, change),
            Controller::Batch(jobs) => jobs.pod_changed(cx, id, pod, change),
            controller => {
                self.replica_sets.pod_changed(cx, set, pod, change);
                matches!(change, PodChange::Ended(_))
                    && matches!(controller, Controller::Deployment(deployment) if deployment.awaits_old_pods)
            }
        };
        if wakes {
            self.wake(cx, id);
        }
    }

    /// A pod left the set without ending.
    pub fn released(&mut self, cx: &mut Context, set: SetId) {
        let id = cx.cluster.sets[set].workload;
        match self.watchers[id].controller {
            Controller::Daemon(_) | Controller::Stateful(_) | Controller::Batch(_) => self.spec_changed(cx, id),
            _ => self.replica_sets.wake(cx, set),
        }
    }

    pub fn resized(&mut self, cx: &mut Context, set: SetId) {
        self.replica_sets.spec_changed(cx, set);
    }

    pub fn set_replied(&mut self, cx: &mut Context, set: SetId) {
        self.replica_sets.replied(cx, &mut self.admission, set);
    }

    pub fn retry_set(&mut self, cx: &mut Context, set: SetId) {
        self.replica_sets.wake(cx, set);
    }

    pub fn node_changed(&mut self, cx: &mut Context, node: NodeId) {
        for at in 0..self.daemon_sets.len() {
            let id = self.daemon_sets[at];
            if let Controller::Daemon(daemon) = &mut self.watchers[id].controller {
                daemon.look_at(node);
            }
            self.wake(cx, id);
        }
    }

    pub fn spec_changed(&mut self, cx: &mut Context, id: WorkloadId) {
        self.spec_changed_quietly(cx, id);
        self.wake(cx, id);
    }

    fn spec_changed_quietly(&mut self, cx: &mut Context, id: WorkloadId) {
        match &mut self.watchers[id].controller {
            Controller::Daemon(daemon) => daemon.spec_changed(cx, id),
            Controller::Stateful(stateful) => stateful.spec_changed(cx, id),
            Controller::Batch(jobs) => jobs.spec_changed(cx, id),
            Controller::Rollout(rollout) if cx.version(id).is_none() => **rollout = Rollout::default(),
            _ => (),
        }
    }

    pub fn command(&mut self, cx: &mut Context, id: WorkloadId, command: Command) {
        if let Controller::Rollout(rollout) = &mut self.watchers[id].controller {
            rollout.command(cx, id, command);
            self.wake(cx, id);
        }
    }

    /// Queues a sync. Nearly every sync writes a status, so it waits for a token.
    pub fn wake(&mut self, cx: &mut Context, id: WorkloadId) {
        if !std::mem::replace(&mut self.watchers[id].queued, true) {
            let at = match self.watchers[id].controller {
                Controller::Replicas => cx.now,
                _ => self.clients[self.watchers[id].kind as usize].write(cx.now),
            };
            cx.queue.at(at, Event::Sync(id));
        }
    }

    pub fn sync(&mut self, cx: &mut Context, load: &mut dyn Load, id: WorkloadId) {
        self.watchers[id].queued = false;
        self.run(cx, load, id);
    }

    pub fn run(&mut self, cx: &mut Context, load: &mut dyn Load, id: WorkloadId) {
        let Some(version) = cx.version(id) else { return };
        let api =
            &mut Api { client: &mut self.clients[self.watchers[id].kind as usize], admission: &mut self.admission };
        let again = match &mut self.watchers[id].controller {
            Controller::Replicas => {
                let set = replica_set::follow_spec(cx, id, version);
                self.orphans.offer_to(cx, set);
                Time::NEVER
            }
            Controller::Deployment(deployment) => deployment.sync(cx, api.client, id, version),
            Controller::Rollout(rollout) => rollout.sync(cx, load, id, version),
            Controller::Daemon(daemon) => daemon.sync(cx, api, id, version),
            Controller::Stateful(stateful) => stateful.sync(cx, api, id, version),
            Controller::Batch(jobs) => jobs.sync(cx, api, id, version),
        };
        if !again.is_never() && !std::mem::replace(&mut self.watchers[id].queued, true) {
            cx.queue.at(again, Event::Sync(id));
        }
    }

    #[inline(always)]
    pub fn prefetch_watcher(&self, id: WorkloadId) {
        prefetch(&self.watchers[id]);
    }

    pub fn replica_sets(&self) -> &ReplicaSets {
        &self.replica_sets
    }

    pub fn finish(&mut self, cx: &mut Context) {
        self.admission.finish(cx);
        for watcher in &self.watchers {
            if let Controller::Rollout(rollout) = &watcher.controller {
                rollout.finish(cx);
            }
        }
    }
}

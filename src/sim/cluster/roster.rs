//! Pods coming, changing and going, and the lists and counts that follow from that.

use super::{Change, Cluster, Fate, Pod, PodChange, PodId, PodName, Tally};
use crate::{
    model::{Counts, NodeId, Resources, Time, WorkloadId},
    sim::chance::{mix, name_of},
};

/// Where a pod stands in the lists of its set and its node.
///
/// It is kept apart from the pod, because removing one pod from a list moves another, which then need not be read.
#[derive(Clone, Copy, Default)]
pub(super) struct Places {
    pub(super) in_set: u32,
    pub(super) on_node: u32,
}

/// What one pod adds to the counts.
#[derive(Clone, Copy, Default)]
struct Share {
    tally: Tally,
    placed: i32,
}

impl Pod {
    fn share(&self) -> Share {
        let active = self.is_active();
        let flags =
            [true, self.updated, self.is_ready(), self.available, !self.bound].map(|flag| i32::from(flag && active));
        let [current, updated, ready, available, pending] = flags;
        let terminating = i32::from(!active && !self.ended);
        let counts = Counts { desired: 0, current, updated, ready, available, pending, terminating };
        let requested = if self.bound && !self.ended { self.requests } else { Resources::default() };
        Share { tally: Tally { counts, requested }, placed: i32::from(active && self.bound) }
    }
}

impl Tally {
    #[inline(always)]
    fn shift(&mut self, from: &Self, to: &Self) {
        self.counts.current += to.counts.current - from.counts.current;
        self.counts.updated += to.counts.updated - from.counts.updated;
        self.counts.ready += to.counts.ready - from.counts.ready;
        self.counts.available += to.counts.available - from.counts.available;
        self.counts.pending += to.counts.pending - from.counts.pending;
        self.counts.terminating += to.counts.terminating - from.counts.terminating;
        self.requested.cpu += to.requested.cpu - from.requested.cpu;
        self.requested.memory += to.requested.memory - from.requested.memory;
    }
}

impl Cluster<'_> {
    /// The pod, unless it has ended.
    pub fn pod(&self, id: PodId) -> Option<&Pod> {
        self.pods.get(id).filter(|pod| !pod.ended)
    }

    pub fn workload_of(&self, pod: PodId) -> Option<WorkloadId> {
        self.pods[pod].set.map(|set| self.sets[set].workload)
    }

    /// The same for this pod in every variant of a scenario.
    pub fn stable_name(&self, id: PodId) -> u64 {
        match self.pods[id].name {
            PodName::Generated(owner, revision, count) => {
                mix(self.workload_names[owner], u64::from(revision) << 32 | u64::from(count))
            }
            PodName::Ordinal(owner, ordinal) => {
                let hash = name_of(&self.scenario.templates[self.pods[id].template].hash);
                mix(mix(self.workload_names[owner], hash), ordinal.into())
            }
            PodName::Bare(index) => name_of(&self.scenario.bare_pods[index as usize].name),
            PodName::Arrival(index) => index.into(),
        }
    }

    pub fn create_pod(&mut self, pod: Pod) -> PodId {
        let id = self.pod_ids.take();
        self.pods.insert(id, pod);
        if self.places.len() == id.slot() {
            self.places.push(Places::default());
        }
        self.join(id);
        self.note(id, PodChange::Created);
        id
    }

    pub fn bind(&mut self, id: PodId, node: NodeId) {
        self.places[id.slot()].on_node = self.nodes[node].pods.len() as u32;
        self.nodes[node].pods.push(id);
        self.recount(id, |pod| (pod.node, pod.bound) = (Some(node), true));
        self.note(id, PodChange::Bound);
    }

    /// Applies a change to `containers_ready` or `gate_closed`.
    pub fn edit_readiness(&mut self, id: PodId, now: Time, edit: impl FnOnce(&mut Pod)) {
        let waits = self.pods[id].set.is_some_and(|set| self.sets[set].min_ready > Time::ZERO);
        self.recount(id, |pod| {
            let was_ready = pod.is_ready();
            edit(pod);
            if pod.is_ready() != was_ready {
                (pod.ready_since, pod.available) = if was_ready { (Time::NEVER, false) } else { (now, !waits) };
            }
        });
        self.note(id, PodChange::Readiness);
    }

    pub fn make_available(&mut self, id: PodId) {
        self.recount(id, |pod| pod.available = true);
        self.note(id, PodChange::Available);
    }

    pub fn count_restart(&mut self, id: PodId) {
        self.pods[id].restarts += 1;
        if let Some(set) = self.pods[id].set {
            self.sets[set].restarts += 1;
        }
    }

    /// For what decides where the pod is counted: its template, its owner or its size.
    pub fn edit_pod(&mut self, id: PodId, edit: impl FnOnce(&mut Pod)) {
        let owner = self.pods[id].set;
        self.leave(id);
        edit(&mut self.pods[id]);
        self.join(id);
        self.changes.extend(owner.filter(|owner| self.pods[id].set != Some(*owner)).map(Change::Released));
        self.note(id, PodChange::Edited);
    }

    pub fn delete_pod(&mut self, id: PodId, now: Time, grace: Option<Time>) {
        let Some(pod) = self.pod(id) else { return };
        let grace = if pod.bound { grace.unwrap_or(self.scenario.templates[pod.template].grace) } else { Time::ZERO };
        if pod.deleted().is_none() {
            self.recount(id, |pod| (pod.deleted, pod.grace) = (now, grace));
            self.note(id, PodChange::Terminating);
        }
        if grace == Time::ZERO {
            self.end_pod(id, Fate::Deleted);
        }
    }

    pub fn end_pod(&mut self, id: PodId, fate: Fate) {
        self.leave(id);
        let pod = &mut self.pods[id];
        pod.ended = true;
        if let Some(node) = pod.node.filter(|_| pod.bound) {
            let place = self.places[id.slot()].on_node;
            if let Some(moved) = swap_out(&mut self.nodes[node].pods, place) {
                self.places[moved.slot()].on_node = place;
            }
        }
        self.note(id, PodChange::Ended(fate));
    }

    /// Once watchers have seen that it ended.
    pub fn forget_pod(&mut self, id: PodId) {
        self.pods.discard(id);
        self.processes.discard(id);
        self.pod_ids.free(id);
    }

    pub fn note(&mut self, id: PodId, change: PodChange) {
        self.changes.push_back(Change::Pod(id, change));
    }

    fn recount(&mut self, id: PodId, edit: impl FnOnce(&mut Pod)) {
        let pod = &mut self.pods[id];
        let before = pod.share();
        edit(pod);
        let after = pod.share();
        self.shift(id, before, after);
    }

    /// Counts the pod again, after its workload's template has changed.
    pub(super) fn compare_with_template(&mut self, id: PodId) {
        let updated = self.is_updated(id);
        self.recount(id, |pod| pod.updated = updated);
    }

    fn is_updated(&self, id: PodId) -> bool {
        let templates = &self.scenario.templates;
        let version = self.workload_of(id).and_then(|workload| self.workloads[workload].version);
        version.is_some_and(|version| {
            templates[self.scenario.versions[version].template].hash == templates[self.pods[id].template].hash
        })
    }

    fn join(&mut self, id: PodId) {
        let updated = self.is_updated(id);
        let pod = &mut self.pods[id];
        pod.updated = updated;
        if let Some(set) = pod.set {
            self.places[id.slot()].in_set = self.sets[set].pods.len() as u32;
            self.sets[set].pods.push(id);
            self.sets[set].restarts += pod.restarts;
        }
        self.shift(id, Share::default(), self.pods[id].share());
    }

    fn leave(&mut self, id: PodId) {
        self.shift(id, self.pods[id].share(), Share::default());
        let Pod { set: Some(set), restarts, .. } = self.pods[id] else { return };
        let place = self.places[id.slot()].in_set;
        self.sets[set].restarts -= restarts;
        if let Some(moved) = swap_out(&mut self.sets[set].pods, place) {
            self.places[moved.slot()].in_set = place;
        }
    }

    #[inline]
    fn shift(&mut self, id: PodId, from: Share, to: Share) {
        let pod = &self.pods[id];
        if !self.by_template.is_empty() {
            self.by_template[pod.template].shift(&from.tally, &to.tally);
        }
        if let Some(node) = pod.node.filter(|_| from.tally.requested != to.tally.requested) {
            self.nodes[node].requested += to.tally.requested - from.tally.requested;
        }
        let Some(set) = pod.set else { return self.ownerless.shift(&from.tally, &to.tally) };
        let set = &mut self.sets[set];
        let workload = &mut self.workloads[set.workload];
        for tally in [&mut set.tally, &mut workload.tally, &mut self.total] {
            tally.shift(&from.tally, &to.tally);
        }
        if let Some(zone) = pod.node.filter(|_| from.placed != to.placed).and_then(|node| self.zones[node]) {
            workload.by_zone[zone as usize] += to.placed - from.placed;
        }
    }
}

/// Removes the pod at `place`, and returns the one that was moved there.
fn swap_out(pods: &mut Vec<PodId>, place: u32) -> Option<PodId> {
    pods.swap_remove(place as usize);
    pods.get(place as usize).copied()
}

//! Pod objects, and the counts that follow from them.

use super::{Change, Cluster, PodId, SetId, Tally};
use crate::{
    model::{Activity, Counts, NodeId, RecordId, Resources, Scenario, Template, TemplateId, Time, WorkloadId},
    sim::{
        chance::{mix, name_of},
        prefetch::prefetch,
    },
};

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
    deleted: Time,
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
    updated: bool,
}

/// Where a pod stands in the lists of its set and its node.
///
/// It is kept apart from the pod, because removing one pod from a list moves another, which then need not be read.
#[derive(Clone, Copy, Default)]
pub(super) struct Places {
    in_set: u32,
    on_node: u32,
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
        Some(self.deleted).filter(|at| *at != Time::NEVER)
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

/// What one pod adds to the counts.
#[derive(Clone, Copy, Default)]
struct Share {
    tally: Tally,
    placed: i32,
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

    #[inline(always)]
    pub fn prefetch_places(&self, id: PodId) {
        prefetch(&self.places[id.slot()]);
    }

    /// What its end will change in the lists of its set and its node.
    #[inline(always)]
    pub fn prefetch_listings(&self, id: PodId) {
        let (pod, places) = (&self.pods[id], self.places[id.slot()]);
        let in_set = pod.set.map(|set| (&self.sets[set].pods, places.in_set));
        for (pods, place) in in_set.into_iter().chain(pod.node.map(|node| (&self.nodes[node].pods, places.on_node))) {
            prefetch(pods.as_ptr().wrapping_add(place as usize));
            pods.last().into_iter().for_each(|last| prefetch(last));
        }
    }

    /// Only then does it pay to fetch memory ahead of its use.
    pub fn outgrows_cache(&self) -> bool {
        self.pods.len() >= 2_000
    }

    /// The same pods, each of which is fetched from memory with its processes a little before its turn.
    #[inline]
    pub fn read_ahead(&self, pods: impl Iterator<Item = PodId> + Clone) -> impl Iterator<Item = PodId> {
        let mut ahead = pods.clone().take(if self.outgrows_cache() { usize::MAX } else { 0 });
        ahead.by_ref().take(8).for_each(|id| self.prefetch_pod(id));
        pods.inspect(move |_| ahead.next().into_iter().for_each(|id| self.prefetch_pod(id)))
    }

    #[inline(always)]
    pub fn prefetch_pod(&self, id: PodId) {
        self.pods.prefetch(id);
        self.processes.prefetch(id);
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
        if let Some(zone) = pod.node.filter(|_| from.placed != to.placed).and_then(|node| self.nodes[node].zone) {
            workload.by_zone[zone as usize] += to.placed - from.placed;
        }
    }
}

/// Removes the pod at `place`, and returns the one that was moved there.
fn swap_out(pods: &mut Vec<PodId>, place: u32) -> Option<PodId> {
    pods.swap_remove(place as usize);
    pods.get(place as usize).copied()
}

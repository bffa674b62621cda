//! The ReplicaSet controller: keeps each set's count, as fast as its client lets it.
//!
//! A set is blind while it waits for its own writes, and its status is that of before them.

use std::collections::VecDeque;

use rand::RngExt;

use super::{
    ranking::Ranking,
    writes::{Api, Write, Writes},
};
use crate::{
    model::{Scenario, Version, WorkloadId},
    sim::{
        admission::Admission,
        client::{Client, WRITE_LATENCY},
        cluster::{PodChange, PodId, SetId, SetStatus},
        context::Context,
        prefetch::prefetch,
        queue::Event,
    },
};

const BURST: u32 = 500;
const WORKERS: u32 = 5;
/// How often a sync that follows a status write at once outruns its own cache. Fitted to recordings.
const CACHE_LAGS: f64 = 0.35;

/// Creations go in batches of 1, 2, 4 and so on.
#[derive(Clone, Copy, Default)]
struct SlowStart {
    left: u32,
    size: u32,
}

impl SlowStart {
    fn of(wanted: u32) -> Self {
        Self { left: wanted, size: 1 }
    }

    fn next_batch(&mut self, last_failed: bool) -> u32 {
        let batch = if last_failed { 0 } else { self.size.min(self.left) };
        (self.left, self.size) = (self.left - batch, self.size * 2);
        batch
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Idle,
    AwaitingWorker,
    Acting,
    WritingStatus,
}

#[derive(Default)]
struct Sync {
    phase: Phase,
    /// Something changed since this sync began.
    dirty: bool,
    /// The status has yet to show that the last resize was seen.
    unseen_spec: bool,
    must_write: bool,
    shows_failure: bool,
    status: SetStatus,
    creations: SlowStart,
    writes: Writes,
    /// Whether the status write has been sent again after a conflict.
    retried: bool,
    /// Whether this sync began straight after a status write, before its cache could show that.
    outdated: bool,
    ranking: Option<Box<Ranking>>,
}

pub struct ReplicaSets {
    syncs: Vec<Sync>,
    client: Client,
    free_workers: u32,
    waiting: VecDeque<SetId>,
}

impl ReplicaSets {
    pub(super) fn new(scenario: &Scenario) -> Self {
        Self {
            syncs: Vec::new(),
            client: Client::of_controller(scenario.rate_limits),
            free_workers: if scenario.rate_limits { WORKERS } else { u32::MAX },
            waiting: VecDeque::new(),
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, set: SetId) {
        prefetch(self.syncs.as_ptr().wrapping_add(set.0 as usize));
    }

    #[inline(always)]
    pub fn prefetch_writes(&self, set: SetId) {
        self.syncs.get(set.0 as usize).into_iter().for_each(|sync| sync.writes.prefetch());
    }

    #[inline(always)]
    pub fn is_writing(&self, set: SetId) -> bool {
        self.syncs[set].writes.len() > 0
    }

    #[inline(always)]
    pub fn next_writes(&self, set: SetId) -> impl Iterator<Item = Write> {
        self.syncs[set].writes.next()
    }

    #[inline(always)]
    pub fn ranking(&self, set: SetId) -> Option<&Ranking> {
        self.syncs.get(set.0 as usize)?.ranking.as_deref()
    }

    fn sync_of(&mut self, cx: &Context, set: SetId) -> &mut Sync {
        if self.syncs.len() < cx.cluster.sets.len() {
            self.syncs.resize_with(cx.cluster.sets.len(), Sync::default);
        }
        &mut self.syncs[set]
    }

    pub(super) fn spec_changed(&mut self, cx: &mut Context, set: SetId) {
        self.sync_of(cx, set).unseen_spec = true;
        self.wake(cx, set);
    }

    pub(super) fn pod_changed(&mut self, cx: &mut Context, set: SetId, pod: PodId, change: PodChange) {
        // A pod that leaves lowers nobody's rank.
        let concerned = match change {
            PodChange::Bound | PodChange::Edited => &cx.cluster.workloads[cx.cluster.sets[set].workload].sets[..],
            PodChange::Available | PodChange::Terminating | PodChange::Ended(_) => &[],
            _ => std::slice::from_ref(&set),
        };
        for sibling in concerned {
            if let Some(kept) = self.syncs.get_mut(sibling.0 as usize).map(|sync| &mut sync.ranking) {
                // A pod that changed hands may share a node unnoticed.
                kept.take_if(|_| change == PodChange::Edited);
                kept.iter_mut().for_each(|ranking| ranking.pod_changed(cx, pod, change));
            }
        }
        self.wake(cx, set);
    }

    #[inline]
    pub(super) fn wake(&mut self, cx: &mut Context, id: SetId) {
        let free = self.free_workers > 0;
        let (sync, set) = (self.sync_of(cx, id), &cx.cluster.sets[id]);
        let settled =
            set.status == set.observed() && set.status.replicas == set.spec && !sync.unseen_spec && !sync.shows_failure;
        match sync.phase {
            Phase::Idle if settled => sync.outdated = false,
            Phase::Idle if free => self.start(cx, id),
            Phase::Idle => {
                sync.phase = Phase::AwaitingWorker;
                self.waiting.push_back(id);
            }
            Phase::AwaitingWorker => (),
            Phase::Acting | Phase::WritingStatus => sync.dirty = true,
        }
    }

    fn start(&mut self, cx: &mut Context, id: SetId) {
        self.free_workers -= 1;
        let (sync, set) = (&mut self.syncs[id], &cx.cluster.sets[id]);
        (sync.phase, sync.dirty, sync.status) = (Phase::Acting, false, set.observed());
        sync.must_write = std::mem::take(&mut sync.unseen_spec) || sync.status != set.status;
        sync.creations = SlowStart::of(set.spec.saturating_sub(sync.status.replicas).min(BURST));
        let surplus = sync.status.replicas.saturating_sub(set.spec).min(BURST);
        if surplus > 0 {
            let is_emptied = set.spec == 0;
            for victim in
                sync.ranking.get_or_insert_with(|| Box::new(Ranking::new(cx, id))).victims(cx, surplus as usize)
            {
                sync.writes.send(cx, &mut self.client, Write::Delete(victim));
            }
            sync.ranking.take_if(|_| is_emptied);
        }
        self.go_on(cx, id);
    }

    pub(super) fn replied(&mut self, cx: &mut Context, admission: &mut Admission, id: SetId) {
        let sync = &mut self.syncs[id];
        if sync.phase == Phase::WritingStatus {
            // A write from an outdated copy conflicts. The controller reads the set, and writes again.
            sync.retried = (sync.unseen_spec || sync.outdated) && !sync.retried;
            if sync.retried {
                let read = self.client.write(cx.now);
                return cx.queue.at(self.client.write(cx.now).max(read + WRITE_LATENCY), Event::SetReply(id));
            }
            cx.cluster.write_status(id, sync.status);
            sync.outdated = std::mem::replace(&mut sync.dirty, true) && cx.noise.random_bool(CACHE_LAGS);
            if !sync.shows_failure {
                admission.close_refusal(cx, id);
            }
            return self.end(cx, id);
        }
        sync.writes.land(cx, &mut Api { client: &mut self.client, admission }, |_| ());
        self.go_on(cx, id);
    }

    fn go_on(&mut self, cx: &mut Context, set: SetId) {
        let sync = &mut self.syncs[set];
        if sync.writes.len() == 0 {
            for _ in 0..sync.creations.next_batch(sync.writes.refused) {
                sync.writes.send(cx, &mut self.client, Write::Create { set, ordinal: None, pinned: None });
            }
        }
        if sync.writes.len() > 0 {
            return cx.queue.at(sync.writes.next_reply(), Event::SetReply(set));
        }
        if std::mem::replace(&mut sync.shows_failure, sync.writes.refused) != sync.writes.refused || sync.must_write {
            sync.phase = Phase::WritingStatus;
            return cx.queue.at(self.client.write(cx.now), Event::SetReply(set));
        }
        self.end(cx, set);
    }

    fn end(&mut self, cx: &mut Context, set: SetId) {
        let sync = &mut self.syncs[set];
        sync.phase = Phase::Idle;
        cx.queue.no_later_than(sync.writes.retry_time(cx.now), Event::SetRetry(set));
        let dirty = sync.dirty;
        self.free_workers += 1;
        while self.free_workers > 0
            && let Some(next) = self.waiting.pop_front()
        {
            self.syncs[next].phase = Phase::Idle;
            self.wake(cx, next);
        }
        if dirty {
            self.wake(cx, set);
        }
    }
}

/// A bare ReplicaSet is its own only set, and a new template touches none of its pods.
pub(super) fn follow_spec(cx: &mut Context, id: WorkloadId, version: &Version) -> SetId {
    let set = cx.cluster.workloads[id].sets.first().copied().unwrap_or_else(|| cx.cluster.add_set(id));
    let (replicas, own) = (cx.cluster.workloads[id].replicas, &mut cx.cluster.sets[set]);
    (own.template, own.min_ready) = (version.template, version.min_ready);
    let settled = own.status.replicas == replicas && own.status.available == replicas;
    if own.spec != replicas {
        cx.cluster.resize(set, replicas);
    }
    cx.cluster.set_rolled_out(id, settled);
    set
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::cases::{Fields, controller_cases};

    #[test]
    fn slow_start_matches_upstream() {
        for (name, input, expected) in controller_cases("slow_start") {
            let (mut creations, mut calls) = (SlowStart::of(input.count("wanted")), 0);
            while let batch @ 1.. = creations.next_batch(calls > input.count("accepted")) {
                calls += batch;
            }
            assert_eq!(
                (calls.min(input.count("accepted")), calls),
                (expected.count("created"), expected.count("calls")),
                "{name}"
            );
        }
    }
}

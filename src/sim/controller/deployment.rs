//! The Deployment controller. It sees only its ReplicaSets' sizes and statuses, and so no terminating pod.

pub(super) mod sizes;

use self::sizes::Size;
use super::progress::{Progress, Status};
use crate::{
    model::{Reason, Strategy, Subject, Time, Version, WorkloadId},
    sim::{client::Client, cluster::SetId, context::Context, few::few},
};

/// From a resize until the sync that it causes has made the next one.
pub(super) const RESYNC: Time = Time::millis(16);

#[derive(Default)]
pub(super) struct Deployment {
    progress: Progress,
    newest: Option<SetId>,
    /// Recreate waits for every old pod to be gone.
    pub(super) awaits_old_pods: bool,
}

/// Surge and unavailability, in pods.
fn fenceposts(cx: &Context, id: WorkloadId) -> (u32, u32) {
    match cx.version(id).map(|version| &version.strategy) {
        Some(Strategy::Rolling(bounds)) => bounds.resolve(cx.cluster.workloads[id].replicas),
        _ => (0, 0),
    }
}

pub(super) fn stamp(cx: &Context, id: WorkloadId) -> (u32, u32) {
    let replicas = cx.cluster.workloads[id].replicas;
    (replicas, replicas.saturating_add(fenceposts(cx, id).0))
}

pub(super) fn size_of(cx: &Context, set: SetId) -> Size {
    Size { spec: cx.cluster.sets[set].spec, available: cx.cluster.sets[set].status.available }
}

/// Tells whether the size changed.
pub(super) fn resize(cx: &mut Context, id: SetId, spec: u32) -> bool {
    let set = &cx.cluster.sets[id];
    let (workload, template, before) = (set.workload, set.template, set.spec);
    if before == spec {
        return false;
    }
    cx.cluster.sets[id].stamp = stamp(cx, workload);
    cx.cluster.resize(id, spec);
    cx.event(Reason::ScalingReplicaSet, Subject::Workload(workload), |cx| {
        let (name, hash) = (cx.scenario.workloads[workload].name, cx.scenario.templates[template].hash);
        format!(
            "Scaled {} replica set {name}-{hash} from {before} to {spec}",
            if spec > before { "up" } else { "down" }
        )
    });
    true
}

/// Drops the oldest empty revisions beyond the limit.
pub(super) fn prune_history(cx: &mut Context, id: WorkloadId, newest: Option<SetId>, limit: u32) {
    let (sets, own) = (&cx.cluster.sets, &mut cx.cluster.workloads[id].sets);
    if own.len() > limit as usize + 1 {
        let mut old: Vec<_> = own.iter().copied().filter(|set| Some(*set) != newest).collect();
        old.sort_by_key(|set| sets[*set].revision);
        old.truncate(old.len() - limit as usize);
        own.retain(|set| !old.contains(set) || sets[*set].spec > 0 || sets[*set].status.replicas > 0);
    }
}

impl Deployment {
    /// Tells when to sync again.
    pub(super) fn sync(&mut self, cx: &mut Context, client: &mut Client, id: WorkloadId, version: &Version) -> Time {
        let state = &cx.cluster.workloads[id];
        let replicas = state.replicas;
        let active = few(state.sets.iter().copied().filter(|set| cx.cluster.sets[*set].spec > 0));
        let rescaled = active.iter().any(|set| cx.cluster.sets[*set].stamp.0 != replicas);
        let resized = match version.strategy {
            _ if version.paused || rescaled => scale(cx, id, version, &active),
            Strategy::Rolling(_) => self.roll(cx, id, &active),
            _ => self.recreate(cx, id, version, &active),
        };
        let newest = cx.cluster.set_of(id, version.template);
        let status = Status::of(cx, id, newest);
        let complete = status.is_complete(replicas);
        self.progress.update(cx, id, version, status, complete, version.paused);
        if complete || version.paused {
            prune_history(cx, id, newest, version.history_limit);
        }
        if resized || rescaled { client.write(cx.now).max(cx.now + RESYNC) } else { Time::NEVER }
    }

    fn adopt_newest(&mut self, cx: &mut Context, id: WorkloadId) -> SetId {
        let newest = cx.cluster.newest_set(id);
        if self.newest.replace(newest) != Some(newest) && cx.cluster.sets[newest].pods_created == 0 {
            self.progress.restart(cx.now);
        }
        newest
    }

    fn roll(&mut self, cx: &mut Context, id: WorkloadId, active: &[SetId]) -> bool {
        let known = cx.cluster.workloads[id].sets.len();
        let newest = self.adopt_newest(cx, id);
        let (replicas, (surge, unavailable)) = (cx.cluster.workloads[id].replicas, fenceposts(cx, id));
        let total = active.iter().map(|set| cx.cluster.sets[*set].spec).sum();
        let grown = resize(cx, newest, sizes::next_new_size(replicas, surge, total, cx.cluster.sets[newest].spec));
        // The sync that creates the new set goes on; any other ends with a change of its size.
        if grown && known == cx.cluster.workloads[id].sets.len() {
            return true;
        }
        let old = few(active.iter().copied().filter(|set| *set != newest));
        let mut sizes = few(old.iter().map(|set| size_of(cx, *set)));
        sizes::shrink_old(&mut sizes, size_of(cx, newest), replicas - unavailable);
        old.iter().zip(&sizes).fold(grown, |any, (set, size)| resize(cx, *set, size.spec) | any)
    }

    fn recreate(&mut self, cx: &mut Context, id: WorkloadId, version: &Version, active: &[SetId]) -> bool {
        let is_old = |cx: &Context, set: SetId| cx.cluster.sets[set].template != version.template;
        let emptied = active.iter().fold(false, |any, set| (is_old(cx, *set) && resize(cx, *set, 0)) | any);
        self.awaits_old_pods =
            cx.cluster.workloads[id].sets.iter().any(|set| is_old(cx, *set) && !cx.cluster.sets[*set].pods.is_empty());
        if emptied || self.awaits_old_pods {
            return emptied;
        }
        let newest = self.adopt_newest(cx, id);
        resize(cx, newest, cx.cluster.workloads[id].replicas)
    }
}

/// A change of `replicas`, or any sync while paused.
fn scale(cx: &mut Context, id: WorkloadId, version: &Version, active: &[SetId]) -> bool {
    let (newest, (replicas, most)) = (cx.cluster.set_of(id, version.template), stamp(cx, id));
    let saturated = |set: &SetId| {
        let set = &cx.cluster.sets[*set];
        [set.spec, set.stamp.0, set.status.available] == [replicas; 3]
    };
    let resized = match (active, newest.filter(saturated), &version.strategy) {
        ([only], ..) => resize(cx, *only, replicas),
        ([], ..) => {
            newest.or(cx.cluster.workloads[id].sets.last().copied()).is_some_and(|set| resize(cx, set, replicas))
        }
        (_, Some(full), _) => {
            active.iter().filter(|set| **set != full).fold(false, |any, set| resize(cx, *set, 0) | any)
        }
        (_, None, Strategy::Rolling(_)) => {
            let stamped: Vec<_> =
                active.iter().map(|set| (cx.cluster.sets[*set].spec, cx.cluster.sets[*set].stamp.1)).collect();
            let sizes = sizes::in_proportion(&stamped, if replicas == 0 { 0 } else { most });
            active.iter().zip(sizes).fold(false, |any, (set, spec)| resize(cx, *set, spec) | any)
        }
        _ => false,
    };
    active.iter().for_each(|set| cx.cluster.sets[*set].stamp = (replicas, most));
    resized
}

//! The StatefulSet controller: fill ordinals upward, remove surplus downward, then update one pod at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use super::writes::{Api, Write, Writes};
use crate::{
    model::{Strategy, TemplateId, Time, Version, WorkloadId},
    sim::{
        admission::Admission,
        cluster::{PodChange, PodId, PodName, SetId},
        context::Context,
    },
};

const BURST: usize = 500;

#[derive(Default)]
pub(super) struct StatefulSet {
    pods: BTreeMap<u32, PodId>,
    /// Of the wanted ordinals: those without a pod; those missing, terminating or unavailable; those on another
    /// template.
    missing: BTreeSet<u32>,
    unsettled: BTreeSet<u32>,
    outdated: BTreeSet<u32>,
    /// Pods beyond the wanted ordinals that are not yet being deleted.
    surplus: BTreeSet<u32>,
    /// The revision that pods below the partition get.
    current: Option<SetId>,
    writes: Writes,
}

fn ordinals(cx: &Context, id: WorkloadId) -> Range<u32> {
    match cx.version(id).map(|version| &version.strategy) {
        Some(Strategy::Stateful { first_ordinal, .. }) => {
            *first_ordinal..first_ordinal + cx.cluster.workloads[id].replicas
        }
        _ => 0..0,
    }
}

impl StatefulSet {
    pub(super) fn construct(&mut self, cx: &mut Context, admission: &mut Admission, id: WorkloadId, set: SetId) {
        for ordinal in ordinals(cx, id) {
            self.pods.extend(admission.create_in(cx, set, Some(ordinal), None).map(|pod| (ordinal, pod)));
        }
    }

    pub(super) fn spec_changed(&mut self, cx: &Context, id: WorkloadId) {
        let pods = std::mem::take(&mut self.pods);
        let (current, writes) = if cx.version(id).is_some() {
            (self.current, std::mem::take(&mut self.writes))
        } else {
            Default::default()
        };
        *self = Self { pods, current, writes, ..Self::default() };
        for ordinal in self.pods.keys().copied().chain(ordinals(cx, id)).collect::<Vec<_>>() {
            self.classify(cx, id, ordinal);
        }
    }

    pub(super) fn pod_changed(&mut self, cx: &Context, id: WorkloadId, pod: PodId, change: PodChange) -> bool {
        let PodName::Ordinal(_, ordinal) = cx.cluster.pods[pod].name else { return false };
        match change {
            PodChange::Created => drop(self.pods.insert(ordinal, pod)),
            PodChange::Bound | PodChange::Started(_) => return false,
            _ => (),
        }
        self.classify(cx, id, ordinal);
        true
    }

    fn classify(&mut self, cx: &Context, id: WorkloadId, ordinal: u32) {
        let pod = self.pods.get(&ordinal).and_then(|pod| cx.cluster.pod(*pod));
        if pod.is_none() {
            self.pods.remove(&ordinal);
        }
        let (wanted, active) = (ordinals(cx, id).contains(&ordinal), pod.filter(|pod| pod.is_active()));
        let hash = |template: TemplateId| cx.scenario.templates[template].hash;
        let newest = cx.version(id).map(|version| hash(version.template));
        for (group, member) in [
            (&mut self.missing, wanted && pod.is_none()),
            (&mut self.unsettled, wanted && active.is_none_or(|pod| !pod.available)),
            (&mut self.outdated, wanted && active.is_some_and(|pod| Some(hash(pod.template)) != newest)),
            (&mut self.surplus, !wanted && active.is_some()),
        ] {
            if member {
                group.insert(ordinal)
            } else {
                group.remove(&ordinal)
            };
        }
    }

    pub(super) fn sync(&mut self, cx: &mut Context, api: &mut Api, id: WorkloadId, version: &Version) -> Time {
        if let Some(later) = self.writes.wait(cx, api, id, |_| ()) {
            return later;
        }
        let Strategy::Stateful { parallel, partition, .. } = version.strategy else { return Time::NEVER };
        let (newest, wanted) = (cx.cluster.newest_set(id), ordinals(cx, id));
        let (counts, replicas) = (cx.cluster.workloads[id].tally.counts, wanted.len() as i32);
        if [counts.current, counts.updated, counts.ready] == [replicas; 3] {
            self.current = Some(newest);
        }
        let (current, boundary) =
            (*self.current.get_or_insert(newest), wanted.start.saturating_add(partition.unwrap_or(0)));
        let create = |ordinal: &u32| Write::Create {
            set: if *ordinal < boundary { current } else { newest },
            ordinal: Some(*ordinal),
            pinned: None,
        };
        let delete = |ordinal: &u32| Write::Delete(self.pods[ordinal]);
        let next_update = self.outdated.last().filter(|ordinal| partition.is_some() && **ordinal >= boundary);
        let update = next_update.filter(|ordinal| self.unsettled.last().is_none_or(|last| last <= ordinal)).map(delete);
        let surplus_pods = self.pods.len() + self.missing.len() - wanted.len();
        let writes: Vec<_> = match self.unsettled.first() {
            _ if parallel => {
                let creations = self.missing.iter().take(self.writes.batch_limit(BURST)).map(create);
                creations.chain(self.surplus.iter().rev().take(BURST).map(delete)).chain(update).collect()
            }
            Some(first) => self.missing.get(first).map(create).into_iter().collect(),
            // Each surplus pod must be gone before the next goes.
            None if surplus_pods > 0 => {
                self.surplus.last().filter(|_| self.surplus.len() == surplus_pods).map(delete).into_iter().collect()
            }
            None => update.into_iter().collect(),
        };
        writes.into_iter().for_each(|write| self.writes.send(cx, api.client, write));
        let held_back = partition.unwrap_or(0) as i32;
        cx.cluster.set_rolled_out(
            id,
            [counts.current, counts.ready] == [replicas; 2] && counts.updated >= replicas - held_back,
        );
        self.writes.next_reply()
    }
}

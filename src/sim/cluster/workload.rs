//! Workloads, and the sets that hold their pods: one for each ReplicaSet, revision or Job.

use smallvec::{SmallVec, smallvec};

use super::{Change, Cluster, PodId};
use crate::model::{Counts, Resources, TemplateId, Time, VersionId, WorkloadId, ids, push};

ids!(SetId);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub counts: Counts,
    /// Of the pods that have a node.
    pub requested: Resources,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SetStatus {
    pub replicas: u32,
    pub ready: u32,
    pub available: u32,
}

pub struct Set {
    pub workload: WorkloadId,
    pub template: TemplateId,
    pub revision: u32,
    pub spec: u32,
    /// The workload's replicas, and those plus surge, when the set was last resized.
    pub stamp: (u32, u32),
    pub min_ready: Time,
    pub tally: Tally,
    /// What its controller last wrote, which lags behind `tally`.
    pub status: SetStatus,
    /// Terminating pods included.
    pub pods: Vec<PodId>,
    pub pods_created: u32,
    /// Summed over `pods`.
    pub restarts: u32,
}

impl Set {
    pub fn observed(&self) -> SetStatus {
        let Counts { current, ready, available, .. } = self.tally.counts;
        SetStatus { replicas: current as u32, ready: ready as u32, available: available as u32 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// `kubectl rollout status` would succeed.
    RolledOut,
    UnderWay,
    Overdue,
}

pub struct WorkloadState {
    pub version: Option<VersionId>,
    pub replicas: u32,
    /// Oldest first.
    pub sets: SmallVec<[SetId; 4]>,
    pub tally: Tally,
    pub by_zone: SmallVec<[i32; 4]>,
    pub standing: Standing,
    /// What a vertical autoscaler gives its main container: requests, then limits.
    pub recommended: Option<(Resources, Resources)>,
}

impl WorkloadState {
    pub(super) fn new(zones: usize) -> Self {
        Self {
            version: None,
            replicas: 0,
            sets: SmallVec::new(),
            tally: Tally::default(),
            by_zone: smallvec![0; zones],
            standing: Standing::RolledOut,
            recommended: None,
        }
    }
}

impl Cluster<'_> {
    pub fn pods_of(&self, workload: WorkloadId) -> impl Iterator<Item = PodId> + Clone + '_ {
        self.workloads[workload].sets.iter().flat_map(|set| self.sets[*set].pods.iter().copied())
    }

    #[inline(always)]
    pub fn set_of(&self, workload: WorkloadId, template: TemplateId) -> Option<SetId> {
        self.workloads[workload].sets.iter().copied().find(|set| self.sets[*set].template == template)
    }

    /// The set of the workload's template, made if need be, and numbered as the newest revision.
    pub fn newest_set(&mut self, workload: WorkloadId) -> SetId {
        let version = &self.scenario.versions[self.workloads[workload].version.expect("the workload exists")];
        let set = self.set_of(workload, version.template).unwrap_or_else(|| self.add_set(workload));
        let others = self.workloads[workload].sets.iter().filter(|other| **other != set);
        let revision = 1 + others.map(|other| self.sets[*other].revision).max().unwrap_or(0);
        let newest = &mut self.sets[set];
        (newest.revision, newest.min_ready) = (newest.revision.max(revision), version.min_ready);
        set
    }

    pub fn add_set(&mut self, workload: WorkloadId) -> SetId {
        let state = &mut self.workloads[workload];
        let version = &self.scenario.versions[state.version.expect("the workload exists")];
        let set = Set {
            workload,
            template: version.template,
            revision: 1,
            spec: 0,
            stamp: (state.replicas, state.replicas),
            min_ready: version.min_ready,
            tally: Tally::default(),
            status: SetStatus::default(),
            pods: Vec::new(),
            pods_created: 0,
            restarts: 0,
        };
        let id = push(&mut self.sets, set);
        state.sets.push(id);
        id
    }

    pub fn resize(&mut self, set: SetId, spec: u32) {
        self.sets[set].spec = spec;
        self.changes.push_back(Change::Resized(set));
    }

    pub fn write_status(&mut self, set: SetId, status: SetStatus) {
        self.sets[set].status = status;
        self.changes.push_back(Change::SetStatus(set));
    }

    /// `None` deletes the workload, though not its pods.
    pub fn set_version(&mut self, workload: WorkloadId, version: Option<VersionId>) {
        self.workloads[workload].version = version;
        for pod in self.pods_of(workload).collect::<Vec<_>>() {
            self.compare_with_template(pod);
        }
        self.note_new_spec(workload);
    }

    pub fn scale(&mut self, workload: WorkloadId, replicas: u32) {
        self.workloads[workload].replicas = replicas;
        let kind = self.scenario.workloads[workload].kind;
        if kind.has_scale() || self.workloads[workload].version.is_none() {
            self.set_desired(workload, replicas);
        }
        self.note_new_spec(workload);
    }

    pub fn set_desired(&mut self, workload: WorkloadId, desired: u32) {
        let before = std::mem::replace(&mut self.workloads[workload].tally.counts.desired, desired as i32);
        if before != desired as i32 {
            self.total.counts.desired += desired as i32 - before;
            self.changes.push_back(Change::Status(workload));
        }
    }

    pub fn set_standing(&mut self, workload: WorkloadId, standing: Standing) {
        if std::mem::replace(&mut self.workloads[workload].standing, standing) != standing {
            self.changes.push_back(Change::Status(workload));
        }
    }

    pub fn set_rolled_out(&mut self, workload: WorkloadId, rolled_out: bool) {
        self.set_standing(workload, if rolled_out { Standing::RolledOut } else { Standing::UnderWay });
    }

    /// A workload is not rolled out until its controller has seen the new spec.
    fn note_new_spec(&mut self, workload: WorkloadId) {
        let state = &self.workloads[workload];
        if state.version.is_none() || state.standing == Standing::RolledOut {
            self.set_rolled_out(workload, state.version.is_none());
        }
        self.changes.push_back(Change::Spec(workload));
    }
}

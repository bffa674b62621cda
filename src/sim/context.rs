//! What every component is handed along with an event.

use std::borrow::Cow;

use rand_chacha::ChaCha8Rng;

use super::{
    chance,
    cluster::{Cluster, PodId},
    queue::Queue,
    recorder::Recorder,
};
use crate::model::{Blame, Cause, Event, Reason, Scenario, Subject, Template, TemplateId, Time, Version, WorkloadId};

pub struct Context<'a> {
    pub scenario: &'a Scenario,
    pub seed: u64,
    pub now: Time,
    pub cluster: Cluster<'a>,
    pub queue: Queue,
    pub recorder: Recorder,
    pub noise: ChaCha8Rng,
    /// Where the wall clock's whole seconds fall.
    pub clock_phase: Time,
}

impl<'a> Context<'a> {
    #[inline(always)]
    pub fn template(&self, pod: PodId) -> &'a Template {
        &self.scenario.templates[self.cluster.pods[pod].template]
    }

    /// `None` while the workload does not exist.
    pub fn version(&self, workload: WorkloadId) -> Option<&'a Version> {
        self.cluster.workloads[workload].version.map(|version| &self.scenario.versions[version])
    }

    /// Kubernetes stores timestamps in whole seconds.
    pub fn stamp(&self, time: Time) -> Time {
        time.floor_to(Time::SECOND, self.clock_phase)
    }

    pub fn within(&mut self, span: Time) -> Time {
        chance::within(&mut self.noise, span)
    }

    pub fn blame(&mut self, template: TemplateId, container: usize, cause: Cause, amount: f64) {
        self.recorder.blame(Blame { template, container, cause }, amount);
    }

    /// Counts an event. Its message is made only if the run keeps its detail.
    #[inline]
    pub fn event<M: Into<Cow<'static, str>>>(
        &mut self,
        reason: Reason,
        subject: Subject,
        message: impl FnOnce(&Self) -> M,
    ) {
        self.repeated_event(self.now, 1, reason, subject, message);
    }

    #[inline]
    pub fn pod_event<M: Into<Cow<'static, str>>>(
        &mut self,
        reason: Reason,
        pod: PodId,
        message: impl FnOnce(&Self) -> M,
    ) {
        self.event(reason, Subject::Pod(self.cluster.pods[pod].record), message);
    }

    #[inline]
    pub fn repeated_event<M: Into<Cow<'static, str>>>(
        &mut self,
        time: Time,
        count: u32,
        reason: Reason,
        subject: Subject,
        message: impl FnOnce(&Self) -> M,
    ) {
        if self.recorder.count_event(reason, count) {
            let message = message(self).into();
            self.recorder.list_event(Event { time, reason, subject, count, message });
        }
    }

    pub fn pod_name(&self, pod: PodId) -> String {
        self.cluster.pods[pod].name(self.scenario)
    }

    pub fn delete_pod(&mut self, pod: PodId, grace: Option<Time>) {
        self.cluster.delete_pod(pod, self.now, grace);
    }
}

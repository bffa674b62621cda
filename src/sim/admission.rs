//! Creating pods: LimitRange refusals, a vertical autoscaler's webhook, and ResourceQuota.

use indexmap::IndexMap;
use itertools::Itertools;
use rand::Rng;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{
    cluster::{Pod, PodId, PodName, SetId},
    context::Context,
};
use crate::model::{Cause, Charge, NodeId, Quota, Reason, Scenario, Subject, Template, TemplateId, Time, Ustr};

/// Pods at 0s have been there for a while: longer than any warm-up, and too long to rank as young.
pub const INITIAL_AGE: Time = Time::seconds(3_600);

pub struct Admission {
    /// By namespace: each quota's index, and what is used of each of its entries.
    quotas: FxHashMap<Ustr, Vec<(usize, Vec<i64>)>>,
    /// Since when each set has been refused, and why.
    refused: IndexMap<SetId, (Time, Cause), FxBuildHasher>,
    /// While the state at 0s is constructed, nothing is refused.
    pub constructing: bool,
}

fn charge(what: Charge, pod: &Pod, template: &Template) -> i64 {
    let limits = template.limits - template.main_container().limits + pod.resources(template, template.main).1;
    what.of(pod.requests, limits, &template.extended)
}

impl Admission {
    pub fn new(scenario: &Scenario) -> Self {
        let mut quotas = FxHashMap::<_, Vec<_>>::default();
        for (index, quota) in scenario.quotas.iter().enumerate() {
            quotas.entry(quota.namespace).or_default().push((index, vec![0; quota.hard.len()]));
        }
        Self { quotas, refused: IndexMap::default(), constructing: true }
    }

    /// Makes the set's next pod. A refusal is reported as `FailedCreate`.
    pub fn create_in(
        &mut self,
        cx: &mut Context,
        id: SetId,
        ordinal: Option<u32>,
        pinned: Option<NodeId>,
    ) -> Option<PodId> {
        let set = &cx.cluster.sets[id];
        let (workload, template) = (set.workload, set.template);
        let name = ordinal
            .map_or(PodName::Generated(workload, set.revision, set.pods_created), |n| PodName::Ordinal(workload, n));
        let mut pod = self.draft(cx, name, template);
        (pod.set, pod.pinned) = (Some(id), pinned);
        if let Some(resources) = cx.cluster.workloads[workload].recommended {
            pod.resize(&cx.scenario.templates[template], resources);
        }
        let subject = Subject::ReplicaSet(workload, template);
        match self.create(cx, pod) {
            Ok(pod) => {
                cx.cluster.sets[id].pods_created += 1;
                self.close_refusal(cx, id);
                if !self.constructing {
                    cx.event(Reason::SuccessfulCreate, subject, |cx| format!("Created pod: {}", cx.pod_name(pod)));
                }
                Some(pod)
            }
            Err((cause, message)) => {
                self.refused.entry(id).or_insert((cx.now, cause));
                cx.event(Reason::FailedCreate, subject, |_| format!("Error creating: the pod is forbidden: {message}"));
                None
            }
        }
    }

    pub fn draft(&self, cx: &mut Context, name: PodName, template: TemplateId) -> Pod {
        let created = if self.constructing { Time::ZERO - INITIAL_AGE } else { cx.now };
        Pod::new(name, template, cx.scenario, created, cx.noise.next_u32())
    }

    pub fn create(&mut self, cx: &mut Context, pod: Pod) -> Result<PodId, (Cause, String)> {
        let template = &cx.scenario.templates[pod.template];
        if !self.constructing {
            if let Some(refusal) = &template.refusal {
                return Err((Cause::AdmissionRefused, refusal.clone()));
            }
            for (index, used) in self.quotas.get(&template.namespace).into_iter().flatten() {
                let quota = &cx.scenario.quotas[*index];
                if cx.cluster.switches[quota.exists] {
                    check(quota, used, &pod, template)?;
                }
            }
        }
        self.account(cx.scenario, &pod, 1);
        let id = cx.cluster.create_pod(pod);
        cx.recorder.open_record(cx.scenario, &mut cx.cluster, id);
        Ok(id)
    }

    /// Charges the pod to its namespace's quotas, or with -1 releases it. Freed quota wakes nobody.
    pub fn account(&mut self, scenario: &Scenario, pod: &Pod, sign: i64) {
        let template = &scenario.templates[pod.template];
        for (index, used) in self.quotas.get_mut(&template.namespace).into_iter().flatten() {
            for ((_, what, _), used) in scenario.quotas[*index].hard.iter().zip(used) {
                *used += sign * charge(*what, pod, template);
            }
        }
    }

    /// The set no longer waits to create a pod.
    pub fn close_refusal(&mut self, cx: &mut Context, set: SetId) {
        if let Some((since, cause)) = self.refused.swap_remove(&set) {
            cx.blame(cx.cluster.sets[set].template, 0, cause, (cx.now - since).as_seconds());
        }
    }

    pub fn finish(&mut self, cx: &mut Context) {
        while let Some((&set, _)) = self.refused.last() {
            self.close_refusal(cx, set);
        }
    }
}

fn check(quota: &Quota, used: &[i64], pod: &Pod, template: &Template) -> Result<(), (Cause, String)> {
    let required = quota.hard.iter().filter_map(|(_, what, _)| what.required_field());
    let missing = required.filter(|field| template.unstated.contains(field)).join(",");
    if !missing.is_empty() {
        return Err((Cause::AdmissionRefused, format!("failed quota: {}: must specify {missing}", quota.name)));
    }
    for (&(name, what, limit), &used) in quota.hard.iter().zip(used) {
        let wanted = charge(what, pod, template);
        if wanted > 0 && used + wanted > limit {
            let [wanted, used, limit] = [wanted, used, limit].map(|amount| what.text(amount));
            let amounts = format!("requested: {name}={wanted}, used: {name}={used}, limited: {name}={limit}");
            return Err((Cause::QuotaExceeded, format!("exceeded quota: {}, {amounts}", quota.name)));
        }
    }
    Ok(())
}

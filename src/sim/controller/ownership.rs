//! Adoption and release: a pod belongs to the set whose selector it matches.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::{
    model::Kind,
    sim::{
        cluster::{PodChange, PodId, PodName, SetId},
        context::Context,
    },
};

#[derive(Default)]
pub(super) struct Orphans(IndexSet<PodId, FxBuildHasher>);

fn claims(cx: &Context, set: SetId, pod: PodId) -> bool {
    let (set, template) = (&cx.cluster.sets[set], cx.template(pod));
    let own = &cx.scenario.templates[set.template];
    let selector = cx.version(set.workload).map(|version| own.siblings.as_ref().unwrap_or(&version.selector));
    own.namespace == template.namespace && selector.is_some_and(|selector| selector.matches(&template.labels))
}

fn adopts(cx: &Context, set: SetId, pod: PodId) -> bool {
    let kind = cx.scenario.workloads[cx.cluster.sets[set].workload].kind;
    matches!(kind, Kind::Deployment | Kind::Rollout | Kind::ReplicaSet | Kind::ReplicationController)
        && cx.cluster.pods[pod].is_active()
        && claims(cx, set, pod)
}

impl Orphans {
    #[inline]
    pub(super) fn pod_changed(&mut self, cx: &mut Context, id: PodId, change: PodChange) {
        let pod = &cx.cluster.pods[id];
        match (change, pod.set) {
            (PodChange::Edited, Some(set)) if !pod.ended && !claims(cx, set, id) => {
                cx.cluster.edit_pod(id, |pod| pod.set = None)
            }
            (PodChange::Created | PodChange::Edited, None) => self.find_owner(cx, id),
            (PodChange::Ended(_), None) => drop(self.0.swap_remove(&id)),
            _ => (),
        }
    }

    fn find_owner(&mut self, cx: &mut Context, id: PodId) {
        let pod = &cx.cluster.pods[id];
        if matches!(pod.name, PodName::Arrival(_)) || pod.is_owned_elsewhere(cx.scenario) {
            return;
        }
        let mut sets = cx.cluster.workloads.iter().flat_map(|workload| workload.sets.iter().copied());
        match sets.find(|set| adopts(cx, *set, id)) {
            Some(set) => {
                self.0.swap_remove(&id);
                cx.cluster.edit_pod(id, |pod| pod.set = Some(set));
            }
            None => drop(self.0.insert(id)),
        }
    }

    pub(super) fn offer_to(&mut self, cx: &mut Context, set: SetId) {
        self.0.retain(|&pod| {
            let adopted = cx.cluster.pod(pod).is_some() && adopts(cx, set, pod);
            if adopted {
                cx.cluster.edit_pod(pod, |pod| pod.set = Some(set));
            }
            !adopted
        });
    }
}

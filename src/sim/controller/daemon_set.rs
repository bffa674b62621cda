//! The DaemonSet controller. It looks again only at nodes where something changed.

use indexmap::IndexSet;
use rand::RngExt;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::writes::{Api, Write, Writes};
use crate::{
    model::{Bounds, NodeId, Scenario, Strategy, Time, Version, WorkloadId},
    sim::{
        admission::Admission,
        cluster::{PodChange, PodId, SetId},
        context::Context,
    },
};

const BURST: usize = 250;

type Nodes = IndexSet<NodeId, FxBuildHasher>;

#[derive(Clone, Default)]
struct Post {
    pods: SmallVec<[PodId; 2]>,
    eligible: bool,
    /// It uses up one of `maxUnavailable`, or of `maxSurge`.
    in_flight: bool,
    /// The status goes by the oldest pod of a node, terminating or not.
    outdated: bool,
}

pub(super) struct DaemonSet {
    posts: Vec<Post>,
    changed: Nodes,
    /// Nodes whose old pod is available, and waits its turn.
    due: Nodes,
    eligible: u32,
    in_flight: u32,
    outdated: u32,
    writes: Writes,
}

/// Whether the node should get a pod, and whether it may keep one.
fn admits(cx: &Context, version: &Version, id: NodeId) -> (bool, bool) {
    let (template, node, name) =
        (&cx.scenario.templates[version.template], &cx.cluster.nodes[id], cx.scenario.nodes[id].name);
    let placement = &cx.scenario.placements[template.placement];
    let selected =
        node.present && placement.selects(name, &node.labels) && template.node_name.is_none_or(|wanted| wanted == name);
    (
        selected && placement.repelled_by(&node.taints).is_none(),
        selected && placement.stay_under(&node.taints) > Time::ZERO,
    )
}

impl DaemonSet {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let posts = vec![Post::default(); scenario.nodes.len()];
        Self {
            posts,
            changed: Nodes::default(),
            due: Nodes::default(),
            eligible: 0,
            in_flight: 0,
            outdated: 0,
            writes: Writes::default(),
        }
    }

    pub(super) fn construct(&mut self, cx: &mut Context, admission: &mut Admission, id: WorkloadId, set: SetId) {
        let Some(version) = cx.version(id) else { return };
        for node in (0..self.posts.len()).map(NodeId::from) {
            if admits(cx, version, node).0 {
                self.posts[node].pods.extend(admission.create_in(cx, set, None, Some(node)));
            }
        }
    }

    pub(super) fn look_at(&mut self, node: NodeId) {
        self.changed.insert(node);
    }

    pub(super) fn spec_changed(&mut self, cx: &Context, id: WorkloadId) {
        self.changed.extend((0..self.posts.len()).map(NodeId::from));
        if cx.version(id).is_none() {
            self.writes = Writes::default();
        }
    }

    pub(super) fn pod_changed(&mut self, cx: &Context, pod: PodId, change: PodChange) -> bool {
        let Some(node) = cx.cluster.pods[pod].pinned else { return false };
        match change {
            PodChange::Created => self.posts[node].pods.push(pod),
            PodChange::Bound | PodChange::Started(_) => return false,
            _ => (),
        }
        self.look_at(node);
        true
    }

    pub(super) fn sync(&mut self, cx: &mut Context, api: &mut Api, id: WorkloadId, version: &Version) -> Time {
        let changed = &mut self.changed;
        let landed = |write| changed.extend(if let Write::Create { pinned, .. } = write { pinned } else { None });
        if let Some(later) = self.writes.wait(cx, api, id, landed) {
            return later;
        }
        let Strategy::Daemon(rolling) = version.strategy else { return Time::NEVER };
        let (set, limit) = (cx.cluster.newest_set(id), self.writes.batch_limit(BURST));
        let mut unseen = std::mem::take(&mut self.changed);
        unseen.retain(|&node| {
            let write = self.reconcile(cx, version, rolling, set, node);
            let sends = self.writes.len() < limit;
            write.iter().filter(|_| sends).for_each(|write| self.writes.send(cx, api.client, *write));
            write.is_some()
        });
        self.changed = unseen;

        if let Some(Bounds { surge, unavailable }) = rolling {
            let allowed = if surge.is_zero() { unavailable } else { surge }.rounded_up(self.eligible).max(1);
            while self.in_flight < allowed && !self.due.is_empty() && self.writes.len() < limit {
                let Some(node) = self.due.swap_remove_index(cx.noise.random_range(0..self.due.len() as u32) as usize)
                else {
                    break;
                };
                let write = match surge.is_zero() {
                    true => Write::Delete(self.posts[node].pods[0]),
                    false => Write::Create { set, ordinal: None, pinned: Some(node) },
                };
                self.writes.send(cx, api.client, write);
                self.set_in_flight(node, true);
                self.look_at(node);
            }
        }
        cx.cluster.set_desired(id, self.eligible);
        let counts = cx.cluster.workloads[id].tally.counts;
        cx.cluster.set_rolled_out(
            id,
            [counts.current, counts.updated, counts.available] == [self.eligible as i32; 3] && self.outdated == 0,
        );
        self.writes.next_reply()
    }

    fn set_in_flight(&mut self, node: NodeId, in_flight: bool) {
        let was = std::mem::replace(&mut self.posts[node].in_flight, in_flight);
        self.in_flight = self.in_flight + u32::from(in_flight) - u32::from(was);
    }

    /// Brings the node's counts up to date, and tells what it needs regardless of the rollout's limits.
    fn reconcile(
        &mut self,
        cx: &Context,
        version: &Version,
        rolling: Option<Bounds>,
        set: SetId,
        node: NodeId,
    ) -> Option<Write> {
        let (eligible, may_stay) = admits(cx, version, node);
        let post = &mut self.posts[node];
        post.pods.retain(|pod| cx.cluster.pod(*pod).is_some_and(|pod| pod.set.is_some()));
        self.eligible =
            self.eligible + u32::from(eligible) - u32::from(std::mem::replace(&mut post.eligible, eligible));
        let outdated = eligible
            && post.pods.iter().any(|pod| cx.cluster.pods[*pod].set != Some(set) && !cx.cluster.pods[*pod].ended);
        self.outdated =
            self.outdated + u32::from(outdated) - u32::from(std::mem::replace(&mut post.outdated, outdated));
        let active = post.pods.iter().map(|id| (*id, &cx.cluster.pods[*id])).filter(|(_, pod)| pod.is_active());
        let (old, new) = (
            active.clone().find(|(_, pod)| pod.set != Some(set)),
            active.clone().find(|(_, pod)| pod.set == Some(set)),
        );
        let surges = rolling.is_some_and(|bounds| !bounds.surge.is_zero());
        let create = Some(Write::Create { set, ordinal: None, pinned: Some(node) });
        let (write, in_flight, due) = match (old, new) {
            (Some((any, _)), _) | (_, Some((any, _))) if !may_stay => (Some(Write::Delete(any)), false, false),
            (None, None) => {
                (create.filter(|_| eligible && (surges || post.pods.is_empty())), eligible && !surges, false)
            }
            (None, Some((_, new))) => (None, !surges && !new.available, false),
            (Some(_), None) if rolling.is_none() || surges && !eligible => (None, false, false),
            (Some((_, old)), None) if old.available => (None, false, post.pods.len() == 1 || surges),
            (Some((id, _)), None) => (if surges { create } else { Some(Write::Delete(id)) }, true, false),
            (Some((id, old)), Some((_, new))) => {
                ((new.available || !old.is_ready() || !surges).then_some(Write::Delete(id)), !new.available, false)
            }
        };
        // A second old pod is left from a surge that a newer template overtook.
        let extra = active.filter(|(_, pod)| pod.set != Some(set)).nth(1).map(|(id, _)| Write::Delete(id));
        self.set_in_flight(node, in_flight);
        if due {
            self.due.insert(node)
        } else {
            self.due.swap_remove(&node)
        };
        extra.or(write)
    }
}

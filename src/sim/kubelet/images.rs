//! Image pulls: one at a time on a node, cached, and backed off when they fail.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Stage, Turn};
use crate::{
    model::{Activity, Cause, NodeId, PullPolicy, Reason, Time, Ustr},
    sim::chance::{LazyStream, Purpose, mix},
};

/// Asking the registry about an image that is already there.
const REGISTRY_CHECK: Time = Time::millis(400);

#[derive(Default)]
pub(super) struct Images {
    nodes: FxHashMap<NodeId, Store>,
}

#[derive(Default)]
struct Store {
    /// Each image that was pulled, or is queued.
    present: FxHashMap<Ustr, Time>,
    listed: Option<FxHashSet<Ustr>>,
    busy_until: Time,
}

impl Images {
    pub(super) fn forget(&mut self, node: NodeId) {
        self.nodes.remove(&node);
    }
}

impl Turn<'_, '_> {
    /// An image that takes no time to pull needs no bookkeeping.
    fn pulls_instantly(&self, index: usize) -> bool {
        self.program(index).pull.as_ref().is_some_and(|pull| pull.is_zero())
    }

    pub(super) fn cache_image(&mut self, index: usize) {
        if !self.pulls_instantly(index) {
            self.shared
                .images
                .nodes
                .entry(self.node)
                .or_default()
                .present
                .insert(self.template.containers[index].image, Time::ZERO);
        }
    }

    /// Goes on to create the container, or blocks on the pull. False if neither can be done in this sync.
    pub(super) fn fetch_image(&mut self, index: usize, ready_at: Time) -> bool {
        let container = &self.template.containers[index];
        let image = container.image;
        if self.pulls_instantly(index) {
            return self.use_present_image(index, ready_at);
        }
        let pull = &self.program(index).pull;
        let store = self.shared.images.nodes.entry(self.node).or_default();
        let listed = store
            .listed
            .get_or_insert_with(|| self.cx.scenario.nodes[self.node].images.iter().map(|(name, _)| *name).collect());
        let present_at = if listed.contains(&image) { Some(Time::ZERO) } else { store.present.get(&image).copied() };
        let present = present_at.is_some_and(|at| at <= ready_at);
        let pull = match (container.pull, pull) {
            (PullPolicy::IfNotPresent | PullPolicy::Never, _) if present => {
                return self.use_present_image(index, ready_at);
            }
            (PullPolicy::Never, Some(_)) => return self.use_present_image(index, ready_at),
            (_, None) => return self.fail_pull(index),
            (_, Some(pull)) => pull,
        };
        let name = [mix(self.node.0.into(), crate::sim::chance::name_of(&image)), u64::MAX];
        let took = match present_at {
            Some(_) => REGISTRY_CHECK,
            None => pull.time(&mut LazyStream::new(self.cx.seed, Purpose::Start, name)),
        };
        store.busy_until = store.busy_until.max(ready_at) + took;
        let until = store.busy_until;
        store.present.entry(image).or_insert(until);
        self.stop_counting_as_starting();
        self.cx.pod_event(Reason::Pulling, self.id, |_| format!("Pulling image {:?}", image.as_str()));
        self.set_doing(Activity::Pulling);
        self.enter(Stage::Pulling(index as u16), until);
        true
    }

    fn use_present_image(&mut self, index: usize, ready_at: Time) -> bool {
        let image = self.template.containers[index].image;
        self.cx.pod_event(Reason::Pulled, self.id, |_| {
            format!("Container image {:?} already present on machine", image.as_str())
        });
        self.create(index, ready_at)
    }

    pub(super) fn pulled(&mut self, index: usize) {
        let image = self.template.containers[index].image;
        self.cx.pod_event(Reason::Pulled, self.id, |_| format!("Successfully pulled image {:?}", image.as_str()));
        if !self.create(index, self.cx.now) {
            self.launch(index + 1, self.cx.now);
        }
    }

    fn fail_pull(&mut self, index: usize) -> bool {
        let image = self.template.containers[index].image;
        self.cx
            .pod_event(Reason::Failed, self.id, |_| format!("Failed to pull image {:?}: ErrImagePull", image.as_str()));
        self.blame(index, Cause::PullFailed);
        let now = self.cx.now;
        let wait = self.back_off(index).lengthen(now);
        self.retry_after(self.cx.now + wait, || format!("Back-off pulling image {:?}", image.as_str()));
        false
    }
}

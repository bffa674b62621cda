//! What a pod waits for before its sandbox: objects that it mounts, and volumes held by another node.

use rustc_hash::FxHashMap;

use super::{Stage, Turn, delays};
use crate::{
    model::{Activity, Cause, Claim, NodeId, Reason, SwitchId, TemplateId, Time, Ustr},
    sim::{
        cluster::{PodId, PodName},
        context::Context,
    },
};

type Key = (Ustr, Option<u32>);

#[derive(Default)]
pub(super) struct Volumes {
    attachments: FxHashMap<Key, Attachment>,
    /// The pods that lack each ConfigMap, Secret or claim, and since when.
    waiting_for_objects: FxHashMap<SwitchId, Vec<(PodId, Time)>>,
    /// Pods that wait for another node to let go, and since when.
    waiting_for_nodes: Vec<(Key, PodId, TemplateId, Time)>,
}

struct Attachment {
    node: NodeId,
    users: Vec<PodId>,
    /// When it is, or will be, usable on `node`; without users, when the last one left.
    since: Time,
}

impl Volumes {
    pub(super) fn wait_for_object(&mut self, object: SwitchId, pod: PodId, since: Time) {
        self.waiting_for_objects.entry(object).or_default().push((pod, since));
    }

    pub(super) fn take_waiting_for(&mut self, object: SwitchId) -> Vec<(PodId, Time)> {
        self.waiting_for_objects.remove(&object).unwrap_or_default()
    }

    pub(super) fn finish(&mut self, cx: &mut Context) {
        for (_, _, template, since) in self.waiting_for_nodes.drain(..) {
            cx.blame(template, 0, Cause::VolumeHeld, (cx.now - since).as_seconds());
        }
    }
}

impl Turn<'_, '_> {
    fn key(&self, claim: &Claim) -> Key {
        match self.cx.cluster.pods[self.id].name {
            PodName::Ordinal(_, ordinal) if claim.per_ordinal => (claim.name, Some(ordinal)),
            _ => (claim.name, None),
        }
    }

    pub(super) fn mount(&mut self) {
        let now = self.cx.now;
        if let Some(missing) = self.template.mounts.iter().find(|needed| !self.cx.cluster.switches[needed.exists]) {
            let message = |_: &Context| {
                format!("MountVolume.SetUp failed: {} {:?} not found", missing.kind, missing.name.as_str())
            };
            self.cx.pod_event(Reason::FailedMount, self.id, message);
            self.blame(0, Cause::MissingDependency);
            self.shared.volumes.wait_for_object(missing.exists, self.id, now);
            return self.block_until(Time::NEVER);
        }
        for claim in &self.template.claims {
            let key = self.key(claim);
            let held = |held: &Attachment| {
                !held.users.is_empty() && !held.users.contains(&self.id) && (held.node != self.node || claim.single_pod)
            };
            if self.shared.volumes.attachments.get(&key).is_some_and(held) {
                let message = |_: &Context| {
                    format!(
                        "Multi-Attach error for volume {:?}: it is already used by another pod",
                        claim.name.as_str()
                    )
                };
                self.cx.pod_event(Reason::FailedAttachVolume, self.id, message);
                self.shared.volumes.waiting_for_nodes.push((key, self.id, self.cx.cluster.pods[self.id].template, now));
                return self.block_until(Time::NEVER);
            }
        }
        match self.hold_volumes() {
            attached if attached > now => self.block_until(attached),
            _ => self.make_sandbox(),
        }
    }

    fn block_until(&mut self, time: Time) {
        self.stop_counting_as_starting();
        self.set_doing(Activity::Pending);
        self.enter(Stage::Mounting, time);
    }

    /// Takes the pod's volumes for its node, and tells when they are all attached.
    pub(super) fn hold_volumes(&mut self) -> Time {
        let mut attached = Time::ZERO;
        for claim in &self.template.claims {
            let (key, node) = (self.key(claim), self.node);
            let attachment = self.shared.volumes.attachments.entry(key).or_insert(Attachment {
                node,
                users: Vec::new(),
                since: Time::ZERO,
            });
            if attachment.users.is_empty() && attachment.node != node {
                attachment.node = node;
                attachment.since += self.cx.scenario.delays.volume_attach.time(&mut self.cx.noise);
            }
            if !attachment.users.contains(&self.id) {
                attachment.users.push(self.id);
            }
            attached = attached.max(attachment.since);
        }
        attached
    }

    /// Lets go of the pod's volumes, and returns the pods that may now try for them.
    pub(super) fn release_volumes(&mut self) -> Vec<PodId> {
        let mut freed = Vec::new();
        for claim in &self.template.claims {
            let (key, now) = (self.key(claim), self.cx.now);
            let Some(attachment) = self.shared.volumes.attachments.get_mut(&key) else { continue };
            attachment.users.retain(|user| *user != self.id);
            let free = attachment.users.is_empty();
            if free {
                attachment.since = now;
            }
            let released = |(wanted, pod, ..): &mut (Key, PodId, _, _)| *wanted == key && (free || *pod == self.id);
            for (_, pod, template, since) in self.shared.volumes.waiting_for_nodes.extract_if(.., released) {
                self.cx.blame(template, 0, Cause::VolumeHeld, (now - since).as_seconds());
                freed.push(pod);
            }
        }
        freed
    }

    pub(super) fn remount_at(&mut self, time: Time) {
        if self.worker.stage == Stage::Mounting {
            self.worker.stage_until = time;
        }
    }

    /// Finds the first retry after now. Mounts back off from 0.5 s to 122 s; an environment is tried by each
    /// failed sync.
    pub(super) fn retry_dependencies(&mut self, since: Time) {
        let (mut retry, mut mount_wait) = (since, Time::millis(500));
        let mounting = self.worker.stage == Stage::Mounting;
        while retry <= self.cx.now {
            retry += if mounting { mount_wait } else { delays::failed_sync(self.cx) };
            mount_wait = (mount_wait * 2).min(Time::seconds(122));
        }
        if mounting { self.remount_at(retry) } else { self.request_sync(retry) }
    }
}

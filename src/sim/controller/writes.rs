//! A controller's calls to the API server, which take effect as they return.

use std::collections::VecDeque;

use crate::{
    model::{NodeId, Reason, Subject, Time, WorkloadId},
    sim::{
        admission::Admission,
        client::Client,
        cluster::{PodId, SetId},
        context::Context,
        prefetch::prefetch,
        queue::Event,
    },
};

pub(super) struct Api<'t> {
    pub(super) client: &'t mut Client,
    pub(super) admission: &'t mut Admission,
}

#[derive(Clone, Copy)]
pub enum Write {
    Create { set: SetId, ordinal: Option<u32>, pinned: Option<NodeId> },
    Delete(PodId),
}

/// An object gets this many events of each type; the rest never reach the API server.
const EVENT_BURST: u8 = 25;

#[derive(Default)]
pub(super) struct Writes {
    under_way: VecDeque<(Time, Write)>,
    /// Whether a creation was refused since the last call of `retry_time`.
    pub(super) refused: bool,
    failed_syncs: u32,
    /// Normal, then Warning.
    events_sent: [u8; 2],
}

impl Writes {
    pub(super) fn send(&mut self, cx: &Context, client: &mut Client, write: Write) {
        self.under_way.push_back((client.write(cx.now), write));
    }

    pub(super) fn len(&self) -> usize {
        self.under_way.len()
    }

    /// `NEVER` if none is under way.
    pub(super) fn next_reply(&self) -> Time {
        self.under_way.front().map_or(Time::NEVER, |(time, _)| *time)
    }

    /// The next write to land, or where one will be put.
    #[inline(always)]
    pub(super) fn prefetch(&self) {
        prefetch(self.under_way.as_slices().0.as_ptr());
    }

    /// The first to land, and those that land with it.
    pub(super) fn next(&self) -> impl Iterator<Item = Write> {
        let due = self.next_reply();
        self.under_way.iter().take_while(move |(time, _)| *time == due).map(|(_, write)| *write)
    }

    /// Carries out those that are due.
    pub(super) fn land(&mut self, cx: &mut Context, api: &mut Api, mut landed: impl FnMut(Write)) {
        while let Some((_, write)) = self.under_way.pop_front_if(|(time, _)| *time <= cx.now) {
            let done = match write {
                Write::Create { set, ordinal, pinned } => api.admission.create_in(cx, set, ordinal, pinned).is_some(),
                Write::Delete(pod) => {
                    delete(cx, pod);
                    true
                }
            };
            self.refused |= !done;
            let sent = &mut self.events_sent[usize::from(!done)];
            if *sent < EVENT_BURST {
                *sent += 1;
                api.client.write(cx.now);
            }
            landed(write);
        }
        if self.under_way.is_empty() {
            // This rewinds the ring, so that the next write goes where the last one did, which is still in the cache.
            self.under_way.clear();
        }
    }

    /// Ends a sync. One that failed is tried again after 5 ms, doubled for each failure in a row.
    pub(super) fn retry_time(&mut self, now: Time) -> Time {
        if !std::mem::take(&mut self.refused) {
            self.failed_syncs = 0;
            return Time::NEVER;
        }
        self.failed_syncs += 1;
        now + (Time::millis(5) * (1 << (self.failed_syncs - 1).min(20))).min(Time::seconds(1_000))
    }

    /// For a controller that plans its next writes only once all have returned. `Some` tells when to come back instead.
    pub(super) fn wait(
        &mut self,
        cx: &mut Context,
        api: &mut Api,
        id: WorkloadId,
        landed: impl FnMut(Write),
    ) -> Option<Time> {
        let had_writes = !self.under_way.is_empty();
        self.land(cx, api, landed);
        if !self.under_way.is_empty() {
            return Some(self.next_reply());
        }
        if !had_writes {
            return None;
        }
        let retry = self.retry_time(cx.now);
        cx.queue.no_later_than(retry, Event::Recheck(id));
        // After a success it waits for its own changes to come back, which wakes it.
        Some(if retry.is_never() { cx.now } else { Time::NEVER })
    }

    /// While creations fail, slow start gets no further than its first.
    pub(super) fn batch_limit(&self, usual: usize) -> usize {
        if self.failed_syncs > 0 { 1 } else { usual }
    }
}

fn delete(cx: &mut Context, id: PodId) {
    let Some(pod) = cx.cluster.pod(id).filter(|pod| pod.is_active()) else { return };
    if let Some(set) = pod.set.map(|set| &cx.cluster.sets[set]) {
        let subject = Subject::ReplicaSet(set.workload, set.template);
        cx.event(Reason::SuccessfulDelete, subject, |cx| format!("Deleted pod: {}", cx.pod_name(id)));
    }
    cx.delete_pod(id, None);
}

//! Time and events, in order of (time, when they were queued).

mod calendar;
mod entry;
mod wheel;

use std::cmp::Reverse;

use priority_queue::PriorityQueue;
use rustc_hash::FxBuildHasher;

use self::{calendar::Calendar, entry::key};
use super::cluster::{PodId, SetId};
use crate::model::{NodeId, Time, WorkloadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    Step(u32),
    StepWake(u32),
    Arrival,
    Sync(WorkloadId),
    /// A controller's own timer: a deadline, a pause, a schedule.
    Recheck(WorkloadId),
    SetReply(SetId),
    SetRetry(SetId),
    Bind(PodId),
    FlushUnschedulable,
    Kubelet(PodId),
    Available(PodId),
    OpenGate(PodId),
    ActiveDeadline(PodId),
    NodeMonitor,
    TaintEviction(PodId),
    MemoryCheck(NodeId),
    CpuSlice(NodeId),
    TrafficSlice(u32),
    Scrape(u32),
    Hpa(u32),
    Vpa(u32),
    ClusterScan,
    NodeBooted(NodeId),
    Sample,
}

/// The most events that `Queue::preview` shows at a time.
pub const PREVIEW: usize = 32;

type Turn = (Time, u32);

/// Events that never move take a calendar; timers, of which each event has at most one, take a keyed one.
pub struct Queue {
    fixed: Calendar<Event>,
    timers: PriorityQueue<Event, Reverse<Turn>, FxBuildHasher>,
    /// As a key.
    first_timer: u128,
    sequence: u32,
}

impl Queue {
    pub fn new() -> Self {
        let timers = PriorityQueue::with_default_hasher();
        Self { fixed: Calendar::new(), timers, first_timer: u128::MAX, sequence: 0 }
    }

    pub fn at(&mut self, time: Time, event: Event) {
        if !time.is_never() {
            let sequence = self.next_sequence();
            self.fixed.push((time, sequence), event);
        }
    }

    /// Sets the event's timer, unless it is already set for earlier.
    pub fn no_later_than(&mut self, time: Time, event: Event) {
        if !time.is_never() {
            let turn = (time, self.next_sequence());
            self.timers.push_increase(event, Reverse(turn));
            self.first_timer = self.first_timer.min(key(turn));
        }
    }

    pub fn cancel(&mut self, event: Event) {
        if !self.timers.is_empty() && self.timers.remove(&event).is_some() {
            self.note_first_timer();
        }
    }

    #[inline]
    pub fn pop_until(&mut self, end: Time) -> Option<(Time, Event)> {
        if let Some(found) = self.fixed.pop_before(self.first_timer.min(key((end + Time(1), 0)))) {
            return Some(found);
        }
        let (event, Reverse((time, _))) = self.timers.pop_if(|_, turn| turn.0.0 <= end)?;
        self.note_first_timer();
        Some((time, event))
    }

    /// Some events that are about to come, and that it has not shown before.
    #[inline]
    pub fn preview(&mut self) -> Option<impl Iterator<Item = Event>> {
        self.fixed.preview().map(Iterator::copied)
    }

    fn note_first_timer(&mut self) {
        self.first_timer = self.timers.peek().map_or(u128::MAX, |(_, turn)| key(turn.0));
    }

    fn next_sequence(&mut self) -> u32 {
        self.sequence = self.sequence.wrapping_add(1);
        self.sequence
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_keep_their_order_across_both_lanes() {
        let mut queue = Queue::new();
        queue.at(Time::SECOND, Event::Step(0));
        queue.no_later_than(Time::SECOND, Event::Step(1));
        queue.at(Time::SECOND, Event::Step(2));
        queue.no_later_than(Time::seconds(9), Event::Step(1));
        queue.no_later_than(Time::ZERO, Event::Sample);
        queue.cancel(Event::Sample);
        queue.at(Time::seconds(3), Event::Step(3));
        let order: Vec<_> = std::iter::from_fn(|| queue.pop_until(Time::seconds(2))).map(|(_, event)| event).collect();
        assert_eq!(order, [0, 1, 2].map(Event::Step));
    }
}

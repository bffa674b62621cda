//! A priority queue that stays quick with very many events.
//!
//! A few events are simply kept in order. Beyond that, later ones wait unsorted in a wheel, and are sorted a batch at a
//! time when their turn comes. Replies of the API server all take about as long, so they come in order, and wait in a
//! lane that needs no sorting.

use std::collections::{BinaryHeap, VecDeque};

use super::{PREVIEW, Turn, entry::Entry, wheel::Wheel};
use crate::model::Time;

/// An entry is put in its place in a batch only while that is shorter than this.
const SHORT: usize = 64;
/// The lane takes nothing later than this, which would keep all that is sooner out of it.
const SOON: Time = Time::millis(10);

pub(super) struct Calendar<T> {
    lane: VecDeque<Entry<T>>,
    /// In order, with the earliest at the end. All come before any in the wheel.
    batch: Vec<Entry<T>>,
    /// Those that belong in a batch that is not short.
    heap: BinaryHeap<Entry<T>>,
    wheel: Wheel<T>,
    /// The time of the last entry that was taken.
    now: Time,
    /// How many of those that are next in `lane` and in `batch` have been previewed.
    previewed: [usize; 2],
}

impl<T: Copy> Calendar<T> {
    pub(super) fn new() -> Self {
        Self {
            lane: VecDeque::with_capacity(16),
            batch: Vec::with_capacity(32),
            heap: BinaryHeap::new(),
            wheel: Wheel::new(),
            now: Time::ZERO,
            previewed: [0; 2],
        }
    }

    #[inline]
    pub(super) fn push(&mut self, (time, sequence): Turn, item: T) {
        let entry = || Entry { time, sequence, item };
        if time <= self.now + SOON && self.lane.back().is_none_or(|last| last.time <= time) {
            self.lane.push_back(entry());
        } else if !self.wheel.is_empty() && !self.wheel.has_passed(time) {
            self.wheel.push(entry());
        } else if self.batch.len() < SHORT {
            self.insert(entry());
        } else {
            self.overflow(time, sequence, item);
        }
    }

    #[inline(always)]
    fn insert(&mut self, entry: Entry<T>) {
        let mut place = self.batch.len();
        self.batch.push(entry);
        while place > 0 && self.batch[place - 1].time <= entry.time {
            self.batch[place] = self.batch[place - 1];
            place -= 1;
        }
        self.batch[place] = entry;
    }

    #[inline(never)]
    fn overflow(&mut self, time: Time, sequence: u32, item: T) {
        let entry = Entry { time, sequence, item };
        if self.wheel.has_passed(entry.time) {
            return self.heap.push(entry);
        }
        let later = self.batch.partition_point(|other| !self.wheel.has_passed(other.time));
        self.batch.drain(..later).rev().chain([entry]).for_each(|entry| self.wheel.push(entry));
    }

    /// A few entries that are about to come, once all that were shown before from the same line have been taken.
    #[inline]
    pub(super) fn preview(&mut self) -> Option<impl Iterator<Item = &T>> {
        let lines = [self.lane.as_slices().0, &self.batch[self.batch.len().saturating_sub(PREVIEW)..]];
        let mut lines = lines.into_iter().zip(&mut self.previewed);
        let (line, previewed) = lines.find(|(line, previewed)| **previewed == 0 && !line.is_empty())?;
        *previewed = line.len().min(PREVIEW);
        Some(line[..*previewed].iter().map(|entry| &entry.item))
    }

    /// The first entry, if its key is below `limit`.
    #[inline]
    pub(super) fn pop_before(&mut self, limit: u128) -> Option<(Time, T)> {
        let in_heap = self.heap.peek().map_or(limit, |first| first.key().min(limit));
        let rival = self.lane.front().map_or(in_heap, |first| first.key().min(in_heap));
        if self.batch.is_empty() && !self.wheel.is_empty() {
            self.wheel.turn(rival, &mut self.batch);
        }
        let (entry, line) = match self.batch.pop_if(|first| first.key() < rival) {
            Some(entry) => (entry, Some(1)),
            None if rival < in_heap => (self.lane.pop_front()?, Some(0)),
            None if rival < limit => (self.heap.pop()?, None),
            None => return None,
        };
        line.into_iter().for_each(|line| self.previewed[line] = self.previewed[line].saturating_sub(1));
        self.now = entry.time;
        Some((entry.time, entry.item))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::{super::entry::key, *};

    #[test]
    fn gives_the_order_of_a_plain_heap() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        // It fills and empties by turns: a little, so that it often overflows, and a lot.
        for (tide, longest) in [(300, 9_000), (600, 86_400_000), (10_000, 20), (10_000, 9_000)] {
            let (mut calendar, mut plain, mut now) = (Calendar::new(), BinaryHeap::new(), Time::ZERO);
            for sequence in 1..30_000 {
                let wait = Time::millis([0, 1, 8, 300, longest][rng.random_range(0..5)] * rng.random_range(0..9));
                calendar.push((now + wait, sequence), sequence);
                plain.push(std::cmp::Reverse((now + wait, sequence)));
                while rng.random_bool(if sequence % tide < tide / 2 { 0.35 } else { 0.65 }) && !plain.is_empty() {
                    let expected = plain.pop().unwrap().0;
                    assert_eq!(calendar.pop_before(key(expected)), None);
                    assert_eq!(calendar.pop_before(key((Time::NEVER, 0))), Some(expected));
                    now = expected.0;
                }
            }
        }
    }
}

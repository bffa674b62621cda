//! A priority queue that stays quick with very many events.
//!
//! A few events go in a heap. Beyond that, later ones wait unsorted in slots of time, and each slot is sorted when its turn comes.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BinaryHeap},
};

use super::Turn;
use crate::model::Time;

const SMALL_HEAP: usize = 64;
/// A slot covers about 4 ms.
const SLOT_BITS: u32 = 22;
/// Entries that are far ahead share one slot in this many, and are dealt out when it comes up.
const COARSE: i64 = 256;
/// Slots are opened until there are this many entries.
const BATCH: usize = 24;

struct Entry<T> {
    time: Time,
    sequence: u32,
    item: T,
}

impl<T> Entry<T> {
    fn slot(&self) -> i64 {
        self.time.0 >> SLOT_BITS
    }

    fn key(&self) -> u128 {
        key((self.time, self.sequence))
    }
}

fn key((time, sequence): Turn) -> u128 {
    (time.0 as u128) << 32 | u128::from(sequence)
}

/// The earliest is the greatest.
impl<T> Ord for Entry<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.key().cmp(&self.key())
    }
}

impl<T> PartialOrd for Entry<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Entry<T> {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl<T> Eq for Entry<T> {}

pub(super) struct Calendar<T> {
    heap: BinaryHeap<Entry<T>>,
    /// The slots that were opened last, with their earliest entry at the end.
    open: Vec<Entry<T>>,
    open_slot: i64,
    is_fresh: bool,
    slots: BTreeMap<i64, Vec<Entry<T>>>,
}

impl<T> Calendar<T> {
    pub(super) fn new() -> Self {
        Self {
            heap: BinaryHeap::with_capacity(32),
            open: Vec::new(),
            open_slot: 0,
            is_fresh: false,
            slots: BTreeMap::new(),
        }
    }

    #[inline]
    pub(super) fn push(&mut self, (time, sequence): Turn, item: T) {
        let entry = Entry { time, sequence, item };
        if self.heap.len() < SMALL_HEAP && self.slots.is_empty() || entry.slot() <= self.open_slot {
            return self.heap.push(entry);
        }
        let is_far = entry.slot() > self.open_slot + 2 * COARSE;
        self.slots.entry(entry.slot() - if is_far { entry.slot() % COARSE } else { 0 }).or_default().push(entry);
    }

    /// What was opened since the last call, if anything.
    #[inline]
    pub(super) fn newly_opened(&mut self) -> Option<impl Iterator<Item = &T>> {
        std::mem::take(&mut self.is_fresh).then(|| self.open.iter().rev().map(|entry| &entry.item))
    }

    /// The first entry, if it comes before `limit`.
    #[inline]
    pub(super) fn pop_before(&mut self, limit: Turn) -> Option<(Time, T)> {
        let first_in_heap = self.heap.peek().map_or(u128::MAX, Entry::key);
        if self.open.is_empty() && !self.slots.is_empty() {
            self.open_next(first_in_heap.min(key(limit)));
        }
        let entry = match self.open.last().map(Entry::key) {
            Some(first) if first < first_in_heap => self.open.pop_if(|_| first < key(limit)),
            _ if first_in_heap < key(limit) => self.heap.pop(),
            _ => None,
        };
        entry.map(|entry| (entry.time, entry.item))
    }

    fn open_next(&mut self, due: u128) {
        while self.open.len() < BATCH
            && let Some(first) = self
                .slots
                .first_entry()
                .filter(|slot| !self.open.is_empty() || key((Time(*slot.key() << SLOT_BITS), 0)) <= due)
        {
            let (slot, entries) = first.remove_entry();
            self.open_slot = slot;
            for entry in entries {
                if entry.slot() == slot {
                    self.open.push(entry)
                } else {
                    self.slots.entry(entry.slot()).or_default().push(entry)
                }
            }
        }
        self.open.sort_unstable();
        self.is_fresh = !self.open.is_empty();
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn gives_the_order_of_a_plain_heap() {
        let (mut rng, mut calendar, mut plain) =
            (rand_chacha::ChaCha8Rng::seed_from_u64(1), Calendar::new(), BinaryHeap::new());
        let mut now = Time::ZERO;
        for sequence in 1..50_000 {
            let turn =
                (now + Time::millis([0, 1, 8, 300, 9_000][rng.random_range(0..5)] * rng.random_range(0..9)), sequence);
            calendar.push(turn, sequence);
            plain.push(std::cmp::Reverse(turn));
            while rng.random_bool(if sequence % 10_000 < 5_000 { 0.4 } else { 0.6 }) && !plain.is_empty() {
                let expected = plain.pop().unwrap().0;
                assert_eq!(calendar.pop_before(expected), None);
                assert_eq!(calendar.pop_before((Time::NEVER, 0)), Some(expected));
                now = expected.0;
            }
        }
    }
}

//! A priority queue that stays quick with very many events.
//!
//! A few events go in a heap. Beyond that, later ones wait unsorted by page of time. When a page's turn comes it is
//! dealt out into slots, and each slot is sorted when its own turn comes. Replies of the API server all take about
//! as long, so they come in order, and wait in a lane that needs no sorting.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BinaryHeap, VecDeque},
};

use super::{PREVIEW, Turn};
use crate::model::Time;

const SMALL_HEAP: usize = 64;
/// A slot covers about a millisecond, and a page about half a second.
const SLOT_BITS: u32 = 20;
const SLOTS: usize = 512;
/// Slots are opened until there are this many entries.
const BATCH: usize = PREVIEW;
/// The lane takes nothing later than this, which would keep all that is sooner out of it.
const SOON: Time = Time::millis(10);

struct Entry<T> {
    time: Time,
    sequence: u32,
    item: T,
}

impl<T> Entry<T> {
    fn slot(&self) -> u64 {
        self.time.0 as u64 >> SLOT_BITS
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
    /// Any entry may be here, and those before `next_slot` that came late must be.
    heap: BinaryHeap<Entry<T>>,
    lane: VecDeque<Entry<T>>,
    /// The time of the last entry that was taken.
    now: Time,
    /// How many at the front of `lane` and of `open` have been previewed.
    previewed: [usize; 2],
    /// The slots that were opened last, in order.
    open: VecDeque<Entry<T>>,
    next_slot: u64,
    /// The rest of the page that `next_slot` is on, unless that is its first.
    slots: Vec<Vec<Entry<T>>>,
    pages: BTreeMap<u64, Vec<Entry<T>>>,
}

fn page_and_place(slot: u64) -> (u64, usize) {
    (slot / SLOTS as u64, (slot % SLOTS as u64) as usize)
}

impl<T> Calendar<T> {
    pub(super) fn new() -> Self {
        Self {
            heap: BinaryHeap::with_capacity(32),
            lane: VecDeque::with_capacity(16),
            now: Time::ZERO,
            previewed: [0; 2],
            open: VecDeque::new(),
            next_slot: 0,
            slots: Vec::new(),
            pages: BTreeMap::new(),
        }
    }

    fn is_within_a_page(&self) -> bool {
        page_and_place(self.next_slot).1 > 0
    }

    fn has_unopened(&self) -> bool {
        self.is_within_a_page() || !self.pages.is_empty()
    }

    #[inline]
    pub(super) fn push(&mut self, (time, sequence): Turn, item: T) {
        let entry = Entry { time, sequence, item };
        let (page, place) = page_and_place(entry.slot());
        if time <= self.now + SOON && self.lane.back().is_none_or(|last| last.time <= time) {
            self.lane.push_back(entry);
        } else if entry.slot() < self.next_slot || self.heap.len() < SMALL_HEAP && !self.has_unopened() {
            self.heap.push(entry);
        } else if self.is_within_a_page() && page == page_and_place(self.next_slot).0 {
            self.slots[place].push(entry);
        } else {
            self.pages.entry(page).or_default().push(entry);
        }
    }

    /// A few entries that are about to come, once all that were shown before from the same line have been taken.
    #[inline]
    pub(super) fn preview(&mut self) -> Option<impl Iterator<Item = &T>> {
        let mut lines = [&self.lane, &self.open].into_iter().zip(&mut self.previewed);
        let (line, previewed) = lines.find(|(line, previewed)| **previewed == 0 && !line.is_empty())?;
        *previewed = line.len().min(BATCH);
        Some(line.range(..*previewed).map(|entry| &entry.item))
    }

    /// The first entry, if it comes before `limit`.
    #[inline]
    pub(super) fn pop_before(&mut self, limit: Turn) -> Option<(Time, T)> {
        let in_heap = self.heap.peek().map_or(u128::MAX, Entry::key);
        let in_lane = self.lane.front().map_or(u128::MAX, Entry::key);
        let rival = in_heap.min(in_lane).min(key(limit));
        if self.open.len() < BATCH && self.has_unopened() {
            self.open_more(rival);
        }
        let (entry, line) = match self.open.pop_front_if(|first| first.key() < rival) {
            Some(entry) => (entry, Some(1)),
            None if rival == key(limit) => return None,
            None if rival == in_lane => (self.lane.pop_front()?, Some(0)),
            None => (self.heap.pop()?, None),
        };
        line.into_iter().for_each(|line| self.previewed[line] = self.previewed[line].saturating_sub(1));
        self.now = entry.time;
        Some((entry.time, entry.item))
    }

    /// A page is left alone until it may hold the first entry; until then, earlier pages can still come into being.
    fn open_more(&mut self, due: u128) {
        while self.open.len() < BATCH {
            if !self.is_within_a_page() {
                let is_due = |page: u64| key((Time(((page * SLOTS as u64) << SLOT_BITS) as i64), 0)) <= due;
                let first = self.pages.first_entry().filter(|first| self.open.is_empty() && is_due(*first.key()));
                let Some((page, mut entries)) = first.map(|first| first.remove_entry()) else { return };
                self.next_slot = page * SLOTS as u64;
                if entries.len() < BATCH {
                    self.next_slot += SLOTS as u64;
                    return append_in_order(&mut self.open, &mut entries);
                }
                self.slots.resize_with(SLOTS, Vec::new);
                entries.into_iter().for_each(|entry| self.slots[page_and_place(entry.slot()).1].push(entry));
            }
            let place = page_and_place(self.next_slot).1;
            let last = self.slots[place..].iter().position(|slot| !slot.is_empty()).map_or(SLOTS - 1, |at| place + at);
            append_in_order(&mut self.open, &mut self.slots[last]);
            self.next_slot += (last + 1 - place) as u64;
        }
    }
}

/// The entries are in the order of their queuing, so a stable sort by time is enough.
fn append_in_order<T>(open: &mut VecDeque<Entry<T>>, entries: &mut Vec<Entry<T>>) {
    entries.sort_by_key(|entry| entry.time);
    open.extend(entries.drain(..));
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

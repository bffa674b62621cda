//! A timing wheel: entries wait unsorted in buckets of time, which are the wider the further off they are.
//!
//! A time is read as digits. An entry's level is the highest digit in which it differs from the wheel's own position,
//! and that digit is its bucket there. When a wide bucket's turn comes, it is dealt out to the levels below.

use super::{
    PREVIEW,
    entry::{Entry, key},
};
use crate::model::Time;

/// The narrowest buckets cover about a millisecond.
const GRAIN_BITS: usize = 20;
const DIGIT_BITS: usize = 6;
const BUCKETS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = (63 - GRAIN_BITS).div_ceil(DIGIT_BITS);
/// A batch reaches no further than about this, since what is then queued within its span misses the wheel.
const BATCH_SPAN: Time = Time::millis(100);
/// Buckets grow by this many entries, so that none is ever copied and their memory is used again.
const CHUNK: usize = 2 * PREVIEW;

type Chunk<T> = Vec<Entry<T>>;

struct Bucket<T> {
    full: Vec<Chunk<T>>,
    last: Chunk<T>,
}

pub(super) struct Wheel<T> {
    /// By level, then by digit. Each is in the order of queuing.
    buckets: Vec<Bucket<T>>,
    /// Empty chunks. Those that were read last are still in the cache, and are filled first.
    spare: Vec<Chunk<T>>,
    /// A bit for each bucket that holds something, and for each level that has such a one.
    filled: [u64; LEVELS],
    filled_levels: u32,
    /// The start of the last bucket that had its turn.
    position: Time,
    passed_until: Time,
    /// Room for sorting a batch.
    unsorted: Vec<Entry<T>>,
    order: Vec<u64>,
}

fn bits_below(level: usize) -> usize {
    GRAIN_BITS + level * DIGIT_BITS
}

impl<T: Copy> Wheel<T> {
    pub(super) fn new() -> Self {
        Self {
            buckets: Vec::new(),
            spare: Vec::new(),
            filled: [0; LEVELS],
            filled_levels: 0,
            position: Time::ZERO,
            passed_until: Time::ZERO,
            unsorted: Vec::new(),
            order: Vec::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.filled_levels == 0
    }

    pub(super) fn has_passed(&self, time: Time) -> bool {
        time < self.passed_until
    }

    /// The wheel must not have passed its time.
    #[inline(always)]
    pub(super) fn push(&mut self, entry: Entry<T>) {
        let level = ((entry.time.0 ^ self.position.0) as u64 >> GRAIN_BITS | 1).ilog2() as usize / DIGIT_BITS;
        let digit = (entry.time.0 >> bits_below(level)) as usize % BUCKETS;
        match self.buckets.get_mut(level * BUCKETS + digit) {
            Some(Bucket { last, .. }) if last.len() < last.capacity() => last.push(entry),
            _ => self.add_chunk(level * BUCKETS + digit).push(entry),
        }
        self.filled[level] |= 1 << digit;
        self.filled_levels |= 1 << level;
    }

    #[cold]
    fn add_chunk(&mut self, index: usize) -> &mut Chunk<T> {
        if self.buckets.len() <= index {
            self.buckets
                .resize_with((index + 1).next_multiple_of(BUCKETS), || Bucket { full: Vec::new(), last: Vec::new() });
        }
        let Bucket { full, last } = &mut self.buckets[index];
        let fresh = self.spare.pop().unwrap_or_else(|| Vec::with_capacity(CHUNK));
        full.extend(Some(std::mem::replace(last, fresh)).filter(|chunk| !chunk.is_empty()));
        last
    }

    /// Gives the next few entries, with the earliest last, unless none can come before `due`.
    #[inline(never)]
    pub(super) fn turn(&mut self, mut due: u128, batch: &mut Vec<Entry<T>>) {
        let mut first_start = Time::ZERO;
        while !self.is_empty() && self.unsorted.len() < PREVIEW {
            let level = self.filled_levels.trailing_zeros() as usize;
            let (digit, width) = (self.filled[level].trailing_zeros() as usize, 1 << bits_below(level));
            let start = Time(((self.position.0 / width) & -(BUCKETS as i64) | digit as i64) * width);
            if key((start, 0)) > due {
                break;
            }
            self.filled[level] ^= 1 << digit;
            self.filled_levels ^= u32::from(self.filled[level] == 0) << level;
            (self.position, self.passed_until) = (start, start);
            let Bucket { full, last } = &mut self.buckets[level * BUCKETS + digit];
            let is_narrow = level == 0 || Time(width) < BATCH_SPAN && full.is_empty();
            if is_narrow {
                if self.unsorted.is_empty() {
                    (first_start, due) = (start, key((start + BATCH_SPAN, 0)));
                }
                self.passed_until += Time(width);
            }
            for mut chunk in std::mem::take(full).into_iter().chain([std::mem::take(last)]) {
                match is_narrow {
                    true => self.unsorted.append(&mut chunk),
                    false => chunk.drain(..).for_each(|entry| self.push(entry)),
                }
                self.spare.push(chunk);
            }
        }
        self.sort_into(batch, first_start);
    }

    /// A batch spans less than 32 bits of time. Plain numbers sort much faster than entries do, and among equal
    /// times, the place is the order of queuing.
    fn sort_into(&mut self, batch: &mut Vec<Entry<T>>, start: Time) {
        let places = self.unsorted.iter().zip(0..);
        self.order.extend(places.map(|(entry, place): (_, u64)| ((entry.time - start).0 as u64) << 32 | place));
        self.order.sort_unstable();
        batch.extend(self.order.drain(..).rev().map(|rank| self.unsorted[rank as u32 as usize]));
        self.unsorted.clear();
    }
}

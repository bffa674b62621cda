//! Counts of pods by topology domain.

use std::{collections::BTreeMap, ops::Range};

use smallvec::SmallVec;

use super::census::{Domain, NO_DOMAIN};
use crate::sim::prefetch::prefetch;

const WORD_BITS: usize = u64::BITS as usize;
const INLINE_WORDS: usize = 2;

/// Counts packed as tightly as the highest allows. Most workloads have no node with two pods, and take a bit a node.
#[derive(Clone, Default)]
struct Packed {
    /// Those beyond its end are zero.
    words: SmallVec<[u64; INLINE_WORDS]>,
    /// A count has two to this power bits.
    width: u8,
}

impl Packed {
    fn most(&self) -> u64 {
        (1 << (1 << self.width)) - 1
    }

    /// The word, and the bit in it.
    fn place(&self, index: usize) -> (usize, usize) {
        ((index << self.width) / WORD_BITS, (index << self.width) % WORD_BITS)
    }

    #[inline(always)]
    fn get(&self, index: usize) -> u32 {
        let (word, bit) = self.place(index);
        self.words.get(word).map_or(0, |word| (word >> bit & self.most()) as u32)
    }

    #[inline(always)]
    fn set(&mut self, index: usize, count: u32) {
        if u64::from(count) > self.most() || self.place(index).0 >= self.words.len() {
            self.make_room(index, count);
        }
        let ((word, bit), most) = (self.place(index), self.most());
        self.words[word] = self.words[word] & !(most << bit) | u64::from(count) << bit;
    }

    #[cold]
    fn make_room(&mut self, index: usize, count: u32) {
        while u64::from(count) > self.most() {
            let narrow = std::mem::replace(self, Self { words: SmallVec::new(), width: self.width + 1 });
            narrow.each(0..usize::from(NO_DOMAIN), |index, count| self.set(index, count));
        }
        self.words.resize(self.words.len().max((self.place(index).0 + 1).next_power_of_two()), 0);
    }

    /// Passes each count above zero, with its offset in `indexes`.
    #[inline(always)]
    fn each(&self, indexes: Range<usize>, mut visit: impl FnMut(usize, u32)) {
        let ((first, first_bit), (last, end_bit)) = (self.place(indexes.start), self.place(indexes.end));
        for (at, mut word) in (first..=last).zip(self.words.get(first..).unwrap_or_default().iter().copied()) {
            word &= if at == first { u64::MAX << first_bit } else { u64::MAX };
            word &= if at == last { !(u64::MAX << end_bit) } else { u64::MAX };
            while word != 0 {
                let bit = word.trailing_zeros() as usize >> self.width << self.width;
                visit(((at * WORD_BITS + bit) >> self.width) - indexes.start, (word >> bit & self.most()) as u32);
                word &= !(self.most() << bit);
            }
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Counter {
    counts: Packed,
    pub(super) total: u32,
    /// No count is above this.
    pub(super) highest: u32,
    /// How many domains have each count above zero, where a minimum is needed.
    levels: BTreeMap<u32, u32>,
    occupied: u32,
}

impl Counter {
    /// Among few domains the counts grow large, and start with a byte each.
    pub(super) fn among(domains: usize) -> Self {
        let width = if domains <= INLINE_WORDS * size_of::<u64>() { 3 } else { 0 };
        Self { counts: Packed { words: SmallVec::new(), width }, ..Self::default() }
    }

    /// From this domain on, as many as an attempt mostly looks at.
    #[inline(always)]
    pub(super) fn prefetch(&self, domain: Domain) {
        prefetch(self.counts.words.as_ptr().wrapping_add(self.counts.place(domain.into()).0).cast::<[u64; 9]>());
    }

    #[inline(always)]
    pub(super) fn get(&self, domain: Domain) -> u32 {
        self.counts.get(domain.into())
    }

    /// Passes each count above zero, with its domain's offset in `domains`.
    #[inline(always)]
    pub(super) fn each(&self, domains: Range<usize>, visit: impl FnMut(usize, u32)) {
        self.counts.each(domains, visit);
    }

    pub(super) fn add(&mut self, domain: Domain, change: i32, needs_minimum: bool) {
        if domain == NO_DOMAIN {
            return;
        }
        let before = self.get(domain);
        let after = before.wrapping_add_signed(change);
        self.counts.set(domain.into(), after);
        (self.total, self.highest) = (self.total.wrapping_add_signed(change), self.highest.max(after));
        if needs_minimum {
            self.move_level(before, after);
        }
        if self.total == 0 {
            (self.counts.words, self.highest) = (SmallVec::new(), 0);
        }
    }

    fn move_level(&mut self, before: u32, after: u32) {
        self.occupied = self.occupied + u32::from(after > 0) - u32::from(before > 0);
        if after > 0 {
            *self.levels.entry(after).or_default() += 1;
        }
        if let Some(domains) = self.levels.get_mut(&before) {
            *domains -= 1;
            if *domains == 0 {
                self.levels.remove(&before);
            }
        }
    }

    /// The lowest count among so many domains.
    pub(super) fn minimum(&self, domains: u32) -> u32 {
        self.levels.keys().next().copied().filter(|_| self.occupied >= domains).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn counts_as_a_plain_list_does_at_every_width() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let (mut counter, mut plain) = (Counter::default(), [0; 300]);
        for most in [1, 3, 9, 200, 5_000, 900_000].into_iter().flat_map(|most| [most; 200]) {
            let (domain, count) = (rng.random_range(0..300), rng.random_range(0..=most));
            counter.add(domain as Domain, count as i32 - std::mem::replace(&mut plain[domain], count) as i32, true);
            let (start, mut listed) = (rng.random_range(0..300), [0; 300]);
            let end = rng.random_range(start..=300);
            counter.each(start..end, |offset, count| listed[offset] += count);
            assert_eq!(listed[..end - start], plain[start..end]);
            assert!(listed[end - start..].iter().all(|count| *count == 0));
            assert_eq!((counter.get(start as Domain), counter.get(NO_DOMAIN)), (plain[start], 0));
            assert_eq!(Some(counter.minimum(300)), plain.into_iter().min());
        }
    }
}

//! A queue by time for items that mostly arrive in order, which then cost no sorting.

use std::{cmp::Ordering, collections::BinaryHeap};

use crate::model::Time;

#[derive(Clone)]
struct Early<T>(Time, T);

impl<T> Ord for Early<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.cmp(&self.0)
    }
}

impl<T> PartialOrd for Early<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Early<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Early<T> {}

#[derive(Clone)]
pub struct Agenda<T> {
    /// Those before `taken` are dropped when it is full. A ring would cost more for each item.
    in_order: Vec<(Time, T)>,
    taken: usize,
    early: BinaryHeap<Early<T>>,
    first: Time,
    len: u32,
}

impl<T: Copy> Agenda<T> {
    pub fn new() -> Self {
        Self { in_order: Vec::new(), taken: 0, early: BinaryHeap::new(), first: Time::NEVER, len: 0 }
    }

    /// `NEVER` when it is empty.
    pub fn first(&self) -> Time {
        self.first
    }

    pub fn len(&self) -> u32 {
        self.len
    }

    #[inline(always)]
    pub fn push(&mut self, time: Time, item: T) {
        (self.first, self.len) = (self.first.min(time), self.len + 1);
        if self.in_order.last().is_some_and(|(last, _)| time < *last) {
            return self.early.push(Early(time, item));
        }
        if self.in_order.len() == self.in_order.capacity() {
            self.make_room();
        }
        self.in_order.push((time, item));
    }

    #[cold]
    fn make_room(&mut self) {
        self.in_order.drain(..std::mem::take(&mut self.taken));
        self.in_order.reserve(self.in_order.len().max(8));
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        let item = match self.early.peek() {
            Some(early) if early.0 == self.first => self.early.pop()?.1,
            _ => self.in_order.get(self.taken).inspect(|_| self.taken += 1)?.1,
        };
        let next = self.in_order.get(self.taken).map_or(Time::NEVER, |(time, _)| *time);
        (self.first, self.len) = (self.early.peek().map_or(next, |early| early.0.min(next)), self.len - 1);
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn gives_the_earliest_first_in_bounded_room() {
        let (mut rng, mut agenda, mut plain) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), Agenda::new(), Vec::new());
        for now in 0..10_000 {
            let due = Time(now + rng.random_range(0..20));
            agenda.push(due, due);
            plain.push(due);
            plain.sort_unstable();
            while agenda.first() <= Time(now) {
                assert_eq!(agenda.pop(), Some(plain.remove(0)));
            }
            assert_eq!((agenda.len() as usize, agenda.first()), (plain.len(), *plain.first().unwrap_or(&Time::NEVER)));
        }
        assert!(agenda.in_order.capacity() < 100);
    }
}

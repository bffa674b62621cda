//! A queue by time for items that mostly arrive in order, which then cost no sorting.

use std::{
    cmp::Ordering,
    collections::{BinaryHeap, VecDeque},
};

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
    in_order: VecDeque<(Time, T)>,
    early: BinaryHeap<Early<T>>,
    first: Time,
    len: u32,
}

impl<T> Agenda<T> {
    pub fn new() -> Self {
        Self { in_order: VecDeque::new(), early: BinaryHeap::new(), first: Time::NEVER, len: 0 }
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
        match self.in_order.back() {
            Some((last, _)) if time < *last => self.early.push(Early(time, item)),
            _ => self.in_order.push_back((time, item)),
        }
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        let item = match self.early.peek() {
            Some(early) if early.0 == self.first => self.early.pop()?.1,
            _ => self.in_order.pop_front()?.1,
        };
        let next = self.in_order.front().map_or(Time::NEVER, |(time, _)| *time);
        (self.first, self.len) = (self.early.peek().map_or(next, |early| early.0.min(next)), self.len - 1);
        Some(item)
    }
}

//! An item with its turn.

use std::cmp::Ordering;

use super::Turn;
use crate::model::Time;

#[derive(Clone, Copy)]
pub(super) struct Entry<T> {
    pub(super) time: Time,
    pub(super) sequence: u32,
    pub(super) item: T,
}

impl<T> Entry<T> {
    pub(super) fn key(&self) -> u128 {
        key((self.time, self.sequence))
    }
}

/// Turns compare without a branch in this form.
pub(super) fn key((time, sequence): Turn) -> u128 {
    (time.0 as u128) << 64 | u128::from(sequence)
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

//! The states that each object may be in: none once deleted, and several after an undo that may fail.

use indexmap::IndexMap;
use itertools::Either;
use rustc_hash::FxHashMap;

use super::revisions::Draft;
use crate::{input::object::Key, model::Ustr};

#[derive(Default)]
pub(super) struct Drafts {
    states: IndexMap<Key, Vec<Draft>>,
    /// Places in `states`.
    by_namespace: FxHashMap<Ustr, Vec<usize>>,
}

impl Drafts {
    pub fn set(&mut self, key: Key, drafts: Vec<Draft>) {
        if let (place, None) = self.states.insert_full(key, drafts) {
            self.by_namespace.entry(key.namespace).or_default().push(place);
        }
    }

    pub fn has_existed(&self, key: Key) -> bool {
        self.states.contains_key(&key)
    }

    pub fn of(&self, key: Key) -> &[Draft] {
        self.states.get(&key).map_or(&[], Vec::as_slice)
    }

    /// The first state of each object that exists, in the order of the input. `None` is every namespace.
    pub fn within(&self, namespace: Option<Ustr>) -> impl Iterator<Item = &Draft> {
        let places = namespace.map_or(Either::Left(0..self.states.len()), |namespace| {
            Either::Right(self.by_namespace.get(&namespace).into_iter().flatten().copied())
        });
        places.filter_map(|place| self.states[place].first())
    }
}

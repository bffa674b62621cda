//! Tables by pod. The slot of a pod that is gone is used again, under an id that the old one does not match.
//!
//! A pod's place in a table is known without reading the table, so it can be fetched from memory ahead of its use.

use std::{
    num::NonZeroU32,
    ops::{Index, IndexMut},
};

use crate::sim::prefetch::prefetch;

/// Tables grow by this many at a time, so a small run does it once.
pub(super) const TYPICAL_PODS: usize = 24;

const GENERATION_BITS: u32 = 8;
const LAST_GENERATION: u32 = (1 << GENERATION_BITS) - 1;

/// A slot, then a generation that counts from 1. It is small so that an event fits in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodId(NonZeroU32);

impl PodId {
    #[inline(always)]
    pub(super) fn slot(self) -> usize {
        (self.0.get() >> GENERATION_BITS) as usize
    }
}

pub struct ByPod<T> {
    slots: Vec<Option<(PodId, T)>>,
    len: usize,
}

impl<T> Default for ByPod<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), len: 0 }
    }
}

impl<T> ByPod<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn get(&self, id: PodId) -> Option<&T> {
        let (holder, item) = self.slots.get(id.slot())?.as_ref()?;
        (*holder == id).then_some(item)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: PodId) -> Option<&mut T> {
        let (holder, item) = self.slots.get_mut(id.slot())?.as_mut()?;
        (*holder == id).then_some(item)
    }

    #[inline(always)]
    pub fn contains(&self, id: PodId) -> bool {
        self.get(id).is_some()
    }

    #[inline(always)]
    pub fn prefetch(&self, id: PodId) {
        prefetch(self.slots.as_ptr().wrapping_add(id.slot()));
    }

    /// It replaces whatever this pod, or an earlier one in its slot, had here.
    #[inline]
    pub fn insert(&mut self, id: PodId, item: T) {
        if self.slots.len() <= id.slot() {
            self.slots.resize_with((id.slot() + 1).next_multiple_of(TYPICAL_PODS), || None);
        }
        let slot = &mut self.slots[id.slot()];
        self.len += usize::from(slot.is_none());
        *slot = Some((id, item));
    }

    #[inline]
    pub fn remove(&mut self, id: PodId) -> Option<T> {
        let (_, item) = self.slots.get_mut(id.slot())?.take_if(|(holder, _)| *holder == id)?;
        self.len -= 1;
        Some(item)
    }

    /// Unlike `remove`, it copies nothing.
    #[inline]
    pub fn discard(&mut self, id: PodId) {
        if self.contains(id) {
            self.slots[id.slot()] = None;
            self.len -= 1;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (PodId, &T)> {
        self.slots.iter().flatten().map(|(id, item)| (*id, item))
    }
}

impl<T> Index<PodId> for ByPod<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: PodId) -> &T {
        self.get(id).expect("the pod is in the table")
    }
}

impl<T> IndexMut<PodId> for ByPod<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: PodId) -> &mut T {
        self.get_mut(id).expect("the pod is in the table")
    }
}

/// Hands out the ids.
#[derive(Default)]
pub struct PodIds {
    slots: u32,
    freed: Vec<PodId>,
}

impl PodIds {
    pub fn take(&mut self) -> PodId {
        self.freed.pop().unwrap_or_else(|| {
            let first = self.slots.checked_mul(1 << GENERATION_BITS).expect("the limit on pods leaves slots to spare");
            self.slots += 1;
            PodId(NonZeroU32::MIN | first)
        })
    }

    /// A slot that has run out of generations is not used again.
    pub fn free(&mut self, id: PodId) {
        if id.0.get() & LAST_GENERATION < LAST_GENERATION {
            self.freed.push(PodId(id.0.saturating_add(1)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_id_does_not_reach_the_pod_that_took_its_slot() {
        let (mut ids, mut names) = (PodIds::default(), ByPod::default());
        let old = ids.take();
        names.insert(old, "old");
        ids.free(old);
        let new = ids.take();
        assert_eq!((new.slot(), names.get(new)), (old.slot(), None));
        names.insert(new, "new");
        assert_eq!((names.get(old).copied(), names.remove(old), names.len()), (None, None, 1));
        assert_eq!(names.iter().collect::<Vec<_>>(), [(new, &"new")]);
    }

    #[test]
    fn no_id_is_handed_out_twice() {
        let mut ids = PodIds::default();
        let take_and_free = |_| {
            let id = ids.take();
            ids.free(id);
            id
        };
        let all: std::collections::HashSet<_> = (0..1_000).map(take_and_free).collect();
        assert_eq!((all.len(), ids.slots), (1_000, 4));
    }
}

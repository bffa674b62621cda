//! Tables by pod. The slot of a pod that is gone is used again, under an id that the old one does not match.
//!
//! A pod's place in a table is known without reading the table, so it can be fetched from memory ahead of its use.

use std::{
    num::NonZeroU32,
    ops::{Index, IndexMut},
};

use crate::sim::prefetch::prefetch;

/// Tables start at this size, which spares a small run their growing.
const TYPICAL_PODS: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodId {
    slot: u32,
    generation: NonZeroU32,
}

pub struct ByPod<T> {
    slots: Vec<Option<(NonZeroU32, T)>>,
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
        let (generation, item) = self.slots.get(id.slot as usize)?.as_ref()?;
        (*generation == id.generation).then_some(item)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: PodId) -> Option<&mut T> {
        let (generation, item) = self.slots.get_mut(id.slot as usize)?.as_mut()?;
        (*generation == id.generation).then_some(item)
    }

    #[inline(always)]
    pub fn contains(&self, id: PodId) -> bool {
        self.get(id).is_some()
    }

    #[inline(always)]
    pub fn prefetch(&self, id: PodId) {
        prefetch(self.slots.as_ptr().wrapping_add(id.slot as usize));
    }

    /// It replaces whatever this pod, or an earlier one in its slot, had here.
    #[inline]
    pub fn insert(&mut self, id: PodId, item: T) {
        if self.slots.len() <= id.slot as usize {
            self.slots.resize_with(TYPICAL_PODS.max(id.slot as usize + 1), || None);
        }
        let slot = &mut self.slots[id.slot as usize];
        self.len += usize::from(slot.is_none());
        *slot = Some((id.generation, item));
    }

    #[inline]
    pub fn remove(&mut self, id: PodId) -> Option<T> {
        let (_, item) =
            self.slots.get_mut(id.slot as usize)?.take_if(|(generation, _)| *generation == id.generation)?;
        self.len -= 1;
        Some(item)
    }

    pub fn iter(&self) -> impl Iterator<Item = (PodId, &T)> {
        let slots = (0..).zip(&self.slots);
        slots.filter_map(|(slot, held)| held.as_ref().map(|&(generation, ref item)| (PodId { slot, generation }, item)))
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
            self.slots += 1;
            PodId { slot: self.slots - 1, generation: NonZeroU32::MIN }
        })
    }

    pub fn free(&mut self, id: PodId) {
        self.freed.push(PodId { generation: id.generation.saturating_add(1), ..id });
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
        assert_eq!((new.slot, names.get(new)), (old.slot, None));
        names.insert(new, "new");
        assert_eq!((names.get(old).copied(), names.remove(old), names.len()), (None, None, 1));
        assert_eq!(names.iter().collect::<Vec<_>>(), [(new, &"new")]);
    }
}

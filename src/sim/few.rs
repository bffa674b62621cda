//! Short lists that need no allocation.

use smallvec::SmallVec;

/// For so few items, pushing each is much faster than `collect`.
#[inline(always)]
pub fn few<T>(items: impl Iterator<Item = T>) -> SmallVec<[T; 4]> {
    let mut few = SmallVec::new();
    items.for_each(|item| few.push(item));
    few
}

//! Asking for memory without waiting for it.

const CACHE_LINE: usize = 64;

/// The index may be out of range.
#[inline(always)]
pub fn prefetch<T>(items: &[T], index: usize) {
    prefetch_one(items.as_ptr().wrapping_add(index));
}

#[inline(always)]
pub fn prefetch_one<T>(item: *const T) {
    let last = size_of::<T>() - align_of::<T>();
    for line in 0..last.div_ceil(CACHE_LINE) + 1 {
        branches::prefetch_read_data::<_, 0>(item.cast::<u8>().wrapping_add(last.min(line * CACHE_LINE)));
    }
}

//! Asking for memory without waiting for it.

const CACHE_LINE: usize = 64;

/// It is only a hint, so the address need not be valid.
#[inline(always)]
pub fn prefetch<T>(item: *const T) {
    let last = size_of::<T>() - align_of::<T>();
    for line in 0..last.div_ceil(CACHE_LINE) + 1 {
        branches::prefetch_read_data::<_, 0>(item.cast::<u8>().wrapping_add(last.min(line * CACHE_LINE)));
    }
}

/// Only the first lines of something that starts on one.
#[inline(always)]
pub fn prefetch_start<const LINES: usize, T>(item: *const T) {
    (0..LINES).for_each(|line| prefetch(item.cast::<u8>().wrapping_add(line * CACHE_LINE)));
}

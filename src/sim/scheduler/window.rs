//! The nodes that one attempt looks at, and their totals.

use std::ops::Range;

use rand::{Rng, RngExt};

/// The total of a node that was rejected. It stays negative whatever scores are added to it.
pub(super) const UNFIT: i16 = i16::MIN;
/// Where nodes are of so few kinds, such as zones, a pass for each kind is faster than a look-up for each node.
pub(super) const FEW_VALUES: usize = 5;
/// Ties are counted this many nodes at a time, which is much faster than walking them.
const BLOCK: usize = 32;

/// A stretch of the scheduler's order, which may wrap around its end.
///
/// Rejected nodes stay in it, so that the plugins can work on whole slices.
#[derive(Default)]
pub(super) struct Window {
    pub(super) spans: [Range<usize>; 2],
    /// By position. Those outside the spans are left from earlier attempts.
    pub(super) totals: Vec<i16>,
    pub(super) feasible: usize,
}

/// A window has fewer nodes than 16 bits can count.
#[inline(always)]
pub(super) fn count(totals: &[i16], holds: impl Fn(i16) -> bool) -> usize {
    totals.iter().fold(0_u16, |count, total| count + u16::from(holds(*total))).into()
}

impl Window {
    #[inline(always)]
    pub(super) fn spans(&self) -> impl Iterator<Item = Range<usize>> + Clone + use<> {
        self.spans.clone().into_iter().filter(|span| !span.is_empty())
    }

    pub(super) fn feasible_positions(&self) -> impl Iterator<Item = usize> + '_ {
        self.spans().flatten().filter(|position| self.totals[*position] >= 0)
    }

    /// Adds to each feasible node's total.
    pub(super) fn add(&mut self, score: impl Fn(usize) -> i16) {
        for span in self.spans() {
            let feasible = span.clone().zip(&mut self.totals[span]).filter(|(_, total)| **total >= 0);
            feasible.for_each(|(position, total)| *total += score(position));
        }
    }

    /// The position with the highest total. Chance settles a tie.
    pub(super) fn best(&self, rng: &mut impl Rng) -> Option<u32> {
        let parts = self.spans().map(|span| &self.totals[span]);
        let best = parts.clone().fold(0, |best, totals| totals.iter().copied().fold(best, i16::max));
        let ties = |totals: &[i16]| count(totals, |total| total == best);
        let mut skip = match parts.map(ties).sum() {
            ..=1_usize => 0,
            tied => rng.random_range(0..tied as u32) as usize,
        };
        for mut span in self.spans() {
            for block in self.totals[span.clone()].as_chunks::<BLOCK>().0 {
                let Some(rest) = skip.checked_sub(ties(block)) else { break };
                (span.start, skip) = (span.start + BLOCK, rest);
            }
            for (position, _) in span.clone().zip(&self.totals[span]).filter(|(_, total)| **total == best) {
                let Some(rest) = skip.checked_sub(1) else { return Some(position as u32) };
                skip = rest;
            }
        }
        None
    }
}

#[cfg(test)]
impl Window {
    /// Of all the nodes, with a total of zero for each that is feasible.
    pub(super) fn of(feasible: impl IntoIterator<Item = bool>) -> Self {
        let totals: Vec<_> = feasible.into_iter().map(|fits| if fits { 0 } else { UNFIT }).collect();
        Self { spans: [0..totals.len(), 0..0], feasible: count(&totals, |total| total >= 0), totals }
    }

    pub(super) fn scores(&self, weight: i16) -> Vec<i64> {
        self.feasible_positions().map(|position| (self.totals[position] / weight).into()).collect()
    }
}

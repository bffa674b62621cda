//! For each shape of pod, what each node alone makes of it. Only nodes that changed are looked at again.

use std::ops::Range;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{
    ledger::{Applicant, Ledger},
    plugin::{node, resources},
    window::UNFIT,
};
use crate::{
    model::{PlacementId, Resources, TemplateId},
    sim::context::Context,
};

const MOST_SHAPES: usize = 256;

/// The template matters only for extended resources and image locality.
type Key = (PlacementId, Resources, Resources, Option<TemplateId>);

#[derive(Default)]
pub(super) struct Shape {
    /// By position: the sum of the scores that need no normalising.
    scores: Vec<i16>,
    /// A bit for each position that has changed since its score was worked out.
    stale: Vec<u64>,
    /// By position, where any can matter: the weight of preferred node affinity, and soft taints not tolerated.
    pub(super) leanings: Vec<[i32; 2]>,
    seen: u64,
}

#[derive(Default)]
pub(super) struct Shapes {
    known: IndexMap<Key, Shape, FxBuildHasher>,
    next_to_drop: usize,
}

impl Shapes {
    pub(super) fn of(&mut self, cx: &Context, ledger: &Ledger, pod: &Applicant) -> &mut Shape {
        let particular = !pod.template.extended.is_empty() || !ledger.rules.image_holders.is_empty();
        let key =
            (pod.template.placement, pod.requests, pod.template.scoring_extra, particular.then_some(pod.template_id));
        let index = self.known.get_index_of(&key).unwrap_or_else(|| {
            self.next_to_drop = (self.next_to_drop + 1) % MOST_SHAPES;
            let spare =
                if self.known.len() == MOST_SHAPES { self.known.swap_remove_index(self.next_to_drop) } else { None };
            let mut shape = spare.map(|(_, shape)| shape).unwrap_or_default();
            let leans = ledger.rules.has_soft_taints || !cx.scenario.placements[key.0].preferred.is_empty();
            shape.leanings.resize(if leans { ledger.rooms.len() } else { 0 }, [0; 2]);
            shape.seen = u64::MAX;
            self.known.insert_full(key, shape).0
        });
        let shape = &mut self.known[index];
        match ledger.log.since(shape.seen).filter(|changed| changed.len() < ledger.rooms.len()) {
            Some(changed) => changed.iter().for_each(|at| shape.stale[*at as usize / 64] |= 1 << (at % 64)),
            None => {
                shape.scores.resize(ledger.rooms.len(), UNFIT);
                shape.stale.clear();
                shape.stale.resize(ledger.rooms.len() / 64, u64::MAX);
                shape.stale.push((1 << (ledger.rooms.len() % 64)) - 1);
            }
        }
        shape.seen = ledger.log.end();
        shape
    }
}

impl Shape {
    /// Of these positions, as they are now.
    pub(super) fn scores(&mut self, cx: &Context, ledger: &Ledger, pod: &Applicant, positions: Range<usize>) -> &[i16] {
        for word in positions.start / 64..positions.end.div_ceil(64) {
            let mut stale = std::mem::take(&mut self.stale[word]);
            while stale != 0 {
                self.refresh(cx, ledger, pod, word * 64 + stale.trailing_zeros() as usize);
                stale &= stale - 1;
            }
        }
        &self.scores[positions]
    }

    #[inline(always)]
    fn refresh(&mut self, cx: &Context, ledger: &Ledger, pod: &Applicant, position: usize) {
        let room = &ledger.rooms[position];
        let fits = room.present
            && resources::check(cx, ledger, pod, position as u32).is_ok()
            && node::check(cx, ledger, pod, position as u32).is_ok();
        self.scores[position] = UNFIT;
        if fits {
            let images = node::image_score(cx, ledger, pod, position);
            self.scores[position] = (resources::score(room, pod, cx.scenario.packs_nodes) + images) as i16;
            if let Some(leaning) = self.leanings.get_mut(position) {
                *leaning = node::leaning(cx, pod, ledger.rules.order[position]);
            }
        }
    }
}

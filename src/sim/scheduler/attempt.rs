//! One attempt: sample feasible nodes, score them, and take the best.

use std::ops::Range;

use super::{
    ledger::{Applicant, Ledger},
    plugin::{self, Gates, affinity, node, spread},
    shapes::Shapes,
    window::{self, UNFIT, Window},
};
use crate::{model::Resources, sim::context::Context};

#[derive(Default)]
pub(super) struct Search {
    shapes: Shapes,
    next_start: usize,
    window: Window,
    spread: spread::Scratch,
    /// By position, for whichever plugin needs it.
    counts: Vec<i32>,
}

fn nodes_to_find(nodes: u32, percentage: u32) -> u32 {
    let percentage = if percentage == 0 { 50_u32.saturating_sub(nodes / 125).max(5) } else { percentage };
    (nodes * percentage / 100).max(100).min(nodes)
}

impl Search {
    pub(super) fn find_node(&mut self, cx: &mut Context, ledger: &mut Ledger, pod: &Applicant) -> Option<u32> {
        let pinned = pod.pinned.map(|node| ledger.rules.positions[node]);
        let first_choice =
            pinned.or(ledger.nomination(pod.id)).filter(|position| plugin::fits(cx, ledger, pod, *position));
        if pinned.is_some() || first_choice.is_some() {
            return first_choice;
        }
        let rules = &ledger.rules.templates[pod.template_id];
        spread::prefetch(ledger, rules, self.next_start);
        self.sample(cx, ledger, pod);
        if self.window.feasible == 0 {
            return None;
        }
        if self.window.feasible > 1 {
            spread::score(ledger, rules, &mut self.spread, &mut self.window);
            affinity::score(ledger, rules, &mut self.counts, &mut self.window);
        }
        self.window.best(&mut cx.noise)
    }

    /// Goes on from where the last attempt stopped, until enough nodes are feasible or all have been seen.
    fn sample(&mut self, cx: &Context, ledger: &mut Ledger, pod: &Applicant) {
        let nodes = ledger.rooms.len();
        let wanted = nodes_to_find(ledger.present, cx.scenario.percentage_of_nodes_to_score) as usize;
        let (shape, gates) = (self.shapes.of(cx, ledger, pod), Gates::of(ledger, pod));
        let Window { spans, totals, feasible } = &mut self.window;
        totals.resize(nodes, UNFIT);
        self.counts.resize(nodes, 0);
        (*spans, *feasible) = ([self.next_start..self.next_start, 0..0], 0);
        for (span, end) in spans.iter_mut().zip([nodes, self.next_start]) {
            while *feasible < wanted && span.end < end {
                // No more than can all turn out feasible, so that the passes need no other test.
                let stretch = span.end..end.min(span.end + (wanted - *feasible));
                let totals = &mut totals[stretch.clone()];
                totals.copy_from_slice(shape.scores(cx, ledger, pod, stretch.clone()));
                gates.reject(ledger, stretch.clone(), &mut self.counts[stretch.clone()], totals);
                reject_kept(cx, ledger, pod, stretch.clone(), totals);
                *feasible += window::count(totals, |total| total >= 0);
                (span.end, self.next_start) = (stretch.end, if stretch.end < nodes { stretch.end } else { 0 });
            }
        }
        if !shape.leanings.is_empty() && *feasible > 1 {
            node::score_leanings(&shape.leanings, &mut self.window);
        }
    }
}

/// Rejects the nodes that are kept for preemptors, unless the pod fits beside those.
fn reject_kept(cx: &Context, ledger: &mut Ledger, pod: &Applicant, positions: Range<usize>, totals: &mut [i16]) {
    if ledger.nominees.is_empty() {
        return;
    }
    for (position, total) in (positions.start as u32..).zip(totals).filter(|(_, total)| **total >= 0) {
        if ledger.kept.requested(position, pod.template.priority..).is_some()
            && !(ledger.leaves_room(pod, position, Resources::default()) && plugin::fits(cx, ledger, pod, position))
        {
            *total = UNFIT;
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::sim::cases::{Fields, scheduler_cases};

    #[test]
    fn the_sample_size_matches_upstream() {
        for row in scheduler_cases("feasible_nodes_to_find") {
            let percentage =
                row["profile_percent"].as_u64().map_or(row.count("global_percent"), |percent| percent as u32);
            assert_eq!(super::nodes_to_find(row.count("nodes"), percentage), row.count("expected"), "{row}");
        }
    }
}

//! One attempt: sample feasible nodes, score them, and take the best.

use rand::RngExt;

use super::{
    ledger::{Applicant, Ledger},
    plugin::{self, Gates, affinity, node, spread},
    shapes::{STALE, Shapes},
};
use crate::sim::context::Context;

/// Nodes are looked at this many together.
const BLOCK: usize = 32;

#[derive(Default)]
pub(super) struct Search {
    shapes: Shapes,
    next_start: usize,
    /// The feasible positions, and their totals.
    found: Vec<u32>,
    totals: Vec<i16>,
    spread: spread::Scratch,
    raw: Vec<i32>,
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
        self.sample(cx, ledger, pod);
        if self.found.len() <= 1 {
            return self.found.first().copied();
        }
        let rules = &ledger.rules.templates[pod.template_id];
        spread::score(ledger, rules, &self.found, &mut self.spread, &mut self.totals);
        affinity::score(ledger, rules, &self.found, &mut self.raw, &mut self.totals);

        let best = self.totals.iter().copied().fold(0, i16::max);
        let ties =
            |totals: &[i16]| u32::from(totals.iter().fold(0_u16, |count, total| count + u16::from(*total == best)));
        let mut skip = match ties(&self.totals) {
            1 => 0,
            count => cx.noise.random_range(0..count),
        };
        // Counting a block at a time is much faster than walking it.
        let mut blocks = self.found.chunks(BLOCK).zip(self.totals.chunks(BLOCK));
        let (found, totals) =
            blocks.find(|(_, totals)| skip.checked_sub(ties(totals)).inspect(|rest| skip = *rest).is_none())?;
        found.iter().zip(totals).filter(|(_, total)| **total == best).nth(skip as usize).map(|(position, _)| *position)
    }

    fn sample(&mut self, cx: &Context, ledger: &mut Ledger, pod: &Applicant) {
        let (nodes, wanted) =
            (ledger.rooms.len(), nodes_to_find(ledger.present, cx.scenario.percentage_of_nodes_to_score) as usize);
        let (shape, gates) = (self.shapes.of(cx, ledger, pod), Gates::of(ledger, pod));
        let gated = !gates.is_empty() || !ledger.nominees.is_empty();
        self.found.resize(wanted, 0);
        self.totals.resize(wanted, 0);
        let (mut count, mut position, mut unseen) = (0, self.next_start, nodes);
        while count < wanted && unseen > 0 {
            // No more than can all turn out feasible, so that the loop needs no other test.
            let stretch = position..position + (wanted - count).min(unseen).min(nodes - position);
            (position, unseen) = (stretch.end % nodes, unseen - stretch.len());
            let from = count;
            for start in stretch.clone().step_by(BLOCK) {
                let block = start..stretch.end.min(start + BLOCK);
                let mut least = shape.scores[block.clone()].iter().copied().fold(0, i16::min);
                if least == STALE {
                    least = block
                        .clone()
                        .map(|at| {
                            if shape.scores[at] == STALE {
                                shape.refresh(cx, ledger, pod, at)
                            } else {
                                shape.scores[at]
                            }
                        })
                        .fold(0, i16::min);
                }
                let (found, totals, scores) =
                    (&mut self.found[count..], &mut self.totals[count..], &shape.scores[block]);
                if least >= 0 {
                    totals[..scores.len()].copy_from_slice(scores);
                    found[..scores.len()].iter_mut().zip(start as u32..).for_each(|(slot, at)| *slot = at);
                    count += scores.len();
                } else {
                    count += (start as u32..).zip(scores).fold(0, |fitting, (at, score)| {
                        (found[fitting], totals[fitting]) = (at, *score);
                        fitting + usize::from(*score >= 0)
                    });
                }
            }
            if gated {
                for index in from..std::mem::replace(&mut count, from) {
                    let at = self.found[index];
                    (self.found[count], self.totals[count]) = (at, self.totals[index]);
                    // A node that is kept for a preemptor takes the slow way.
                    let is_kept = !ledger.nominees.is_empty() && ledger.nominees.contains_key(&at);
                    count += usize::from(if is_kept {
                        plugin::fits(cx, ledger, pod, at)
                    } else {
                        gates.check(ledger, at).is_ok()
                    });
                }
            }
        }
        self.next_start = position;
        self.found.truncate(count);
        self.totals.truncate(count);
        if !shape.leanings.is_empty() {
            node::score_leanings(
                self.found.iter().map(|position| shape.leanings[*position as usize]),
                &mut self.totals,
            );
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

//! Nodes that look alike to every spread constraint are one class, which is scored once.
//!
//! A class is a number with a digit for each constraint. The highest is the node's own count of matching pods, which
//! is mostly zero: such a node is bare, and its class is below `Classes::bare`.

use crate::sim::scheduler::{
    census::{Census, NO_DOMAIN, Territory},
    window::{FEW_VALUES, Window},
};

const MOST: usize = 256;
const NO_NODE: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Classes {
    /// By position. That of a rejected node means nothing.
    of_nodes: Vec<u16>,
    bare: usize,
    /// By class: the position of one of its feasible nodes.
    examples: Vec<u32>,
}

/// No domain is a digit too, where a node has none.
fn base(territory: &Territory) -> usize {
    territory.bound() + usize::from(territory.outsiders > 0)
}

impl Classes {
    /// False if there are too many classes to gain from.
    pub(super) fn sort<'t>(
        &mut self,
        window: &Window,
        host: Option<Census>,
        others: impl Iterator<Item = &'t Territory> + Clone,
    ) -> bool {
        let partial_host = host.map(|host| host.territory).filter(|territory| territory.outsiders > 0);
        self.bare = others.clone().map(base).fold(1 + usize::from(partial_host.is_some()), usize::saturating_mul);
        let possible = self.bare.saturating_mul(host.map_or(1, |host| host.counter.highest as usize + 1));
        if possible >= window.feasible.min(MOST) {
            return false;
        }
        self.of_nodes.resize(window.totals.len(), 0);
        self.examples.clear();
        self.examples.resize(possible, NO_NODE);
        let mut bare_nodes = window.feasible;
        for span in window.spans() {
            let (classes, totals) = (&mut self.of_nodes[span.clone()], &window.totals[span.clone()]);
            classes.fill(0);
            if let Some(territory) = partial_host {
                append_digit(classes, &territory.domains[span.clone()], 2, |domain| u16::from(domain == NO_DOMAIN));
            }
            for territory in others.clone() {
                let first = u16::from(territory.outsiders > 0);
                let domains = &territory.domains[span.clone()];
                append_digit(classes, domains, base(territory) as u16, |domain| domain.wrapping_add(first));
            }
            let Some(host) = host else { continue };
            host.each_count(span.clone(), |offset, count| {
                if count > 0 && totals[offset] >= 0 {
                    classes[offset] += self.bare as u16 * count as u16;
                    self.examples[usize::from(classes[offset])] = (span.start + offset) as u32;
                    bare_nodes -= 1;
                }
            });
        }
        if bare_nodes > 0 {
            self.find_bare_examples(window);
        }
        true
    }

    fn find_bare_examples(&mut self, window: &Window) {
        let (examples, mut missing) = (&mut self.examples[..self.bare], self.bare);
        for span in window.spans() {
            for ((class, total), position) in
                self.of_nodes[span.clone()].iter().zip(&window.totals[span.clone()]).zip(span)
            {
                if let Some(example @ &mut NO_NODE) = examples.get_mut(usize::from(*class))
                    && *total >= 0
                {
                    (*example, missing) = (position as u32, missing - 1);
                    if missing == 0 {
                        return;
                    }
                }
            }
        }
    }

    /// One feasible node of each class that has any.
    pub(super) fn examples(&self) -> impl Iterator<Item = u32> {
        self.examples.iter().copied().filter(|position| *position != NO_NODE)
    }

    /// Gives each node the score of its class's example.
    pub(super) fn add_scores(
        &mut self,
        window: &mut Window,
        host: Option<Census>,
        examples: impl Iterator<Item = (usize, i16)>,
    ) {
        let mut scores = [0; MOST];
        examples.for_each(|(position, score)| scores[usize::from(self.of_nodes[position])] = score);
        let score_of = |class: u16| scores[usize::from(class) % MOST];
        for span in window.spans() {
            let (totals, classes) = (&mut window.totals[span.clone()], &self.of_nodes[span.clone()]);
            if self.bare > FEW_VALUES {
                totals.iter_mut().zip(classes).for_each(|(total, class)| *total += score_of(*class));
                continue;
            }
            for (bare, &score) in (0..).zip(&scores[..self.bare]).filter(|(_, score)| **score > 0) {
                let nodes = totals.iter_mut().zip(classes);
                nodes.for_each(|(total, class)| *total += if *class == bare { score } else { 0 });
            }
            let Some(host) = host else { continue };
            host.each_count(span, |offset, count| {
                totals[offset] += if count > 0 { score_of(classes[offset]) } else { 0 }
            });
        }
    }
}

/// A node that is absent may have no digit in this base, so the sum may wrap.
fn append_digit(classes: &mut [u16], domains: &[u16], base: u16, digit: impl Fn(u16) -> u16) {
    for (class, domain) in classes.iter_mut().zip(domains) {
        *class = class.wrapping_mul(base).wrapping_add(digit(*domain));
    }
}

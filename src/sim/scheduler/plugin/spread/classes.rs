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

/// Kept between attempts, so that none allocates.
#[derive(Default)]
pub(super) struct Buffers {
    bare_classes: Vec<u16>,
    occupied: Vec<(u16, u16)>,
    examples: Vec<u32>,
}

pub(super) struct Classes<'c> {
    bare: usize,
    /// By position: the class that the node would have if it were bare. That of a rejected node means nothing.
    bare_classes: &'c [u16],
    /// The position and class of each feasible node that is not bare.
    occupied: &'c [(u16, u16)],
    /// By class: the position of one of its feasible nodes.
    examples: &'c [u32],
}

/// No domain is a digit too, where a node has none.
fn base(territory: &Territory) -> usize {
    territory.bound() + usize::from(territory.outsiders > 0)
}

impl<'c> Classes<'c> {
    /// `None` if there are too many classes to gain from.
    pub(super) fn of(
        window: &Window,
        host: Option<Census>,
        others: &[&'c Territory],
        Buffers { bare_classes, occupied, examples }: &'c mut Buffers,
    ) -> Option<Self> {
        let partial_host = host.map(|host| host.territory).filter(|territory| territory.outsiders > 0);
        let bare =
            others.iter().copied().map(base).fold(1 + usize::from(partial_host.is_some()), usize::saturating_mul);
        let possible = bare.saturating_mul(host.map_or(1, |host| host.counter.highest as usize + 1));
        if possible >= window.feasible.min(MOST) {
            return None;
        }
        let bare_classes = match (partial_host, others) {
            (None, [only]) if only.outsiders == 0 => &only.domains,
            _ => combine_digits(window, partial_host, others, bare_classes),
        };
        occupied.clear();
        examples.clear();
        examples.resize(possible, NO_NODE);
        for (host, span) in host.into_iter().flat_map(|host| window.spans().map(move |span| (host, span))) {
            host.each_count(span.clone(), |offset, count| {
                let position = span.start + offset;
                if count > 0 && window.totals[position] >= 0 {
                    let class = bare_classes[position] + bare as u16 * count as u16;
                    occupied.push((position as u16, class));
                    examples[usize::from(class)] = position as u32;
                }
            });
        }
        if occupied.len() < window.feasible {
            find_bare_examples(window, bare_classes, occupied, &mut examples[..bare]);
        }
        Some(Self { bare, bare_classes, occupied, examples })
    }

    /// One feasible node of each class that has any.
    pub(super) fn examples(&self) -> impl Iterator<Item = u32> {
        self.examples.iter().copied().filter(|position| *position != NO_NODE)
    }

    /// Gives each node the score of its class's example. They are in the order of `examples`.
    pub(super) fn add_scores(&self, window: &mut Window, examples: impl Iterator<Item = (usize, i16)>) {
        let (mut scores, mut class) = ([0; MOST], 0);
        for (position, score) in examples {
            class += self.examples[class..].iter().take_while(|example| **example as usize != position).count();
            scores[class] = score;
        }
        let score_of = |class: u16| scores[usize::from(class) % MOST];
        for span in window.spans() {
            let (totals, classes) = (&mut window.totals[span.clone()], &self.bare_classes[span]);
            if self.bare > FEW_VALUES {
                totals.iter_mut().zip(classes).for_each(|(total, class)| *total += score_of(*class));
                continue;
            }
            // All get the score of class 0, and each pass puts two more classes right.
            let mut for_all = scores[0];
            for one in (1..self.bare.max(2) as u16).step_by(2) {
                let (other, gains) = (one + 1, [one, one + 1].map(|class| score_of(class) - scores[0]));
                for (total, &class) in totals.iter_mut().zip(classes) {
                    *total += for_all + i16::from(class == one) * gains[0] + i16::from(class == other) * gains[1];
                }
                for_all = 0;
            }
        }
        for &(position, class) in self.occupied {
            let position = usize::from(position);
            window.totals[position] += score_of(class) - score_of(self.bare_classes[position]);
        }
    }
}

fn combine_digits<'b>(
    window: &Window,
    partial_host: Option<&Territory>,
    others: &[&Territory],
    all: &'b mut Vec<u16>,
) -> &'b [u16] {
    all.resize(window.totals.len(), 0);
    for span in window.spans() {
        let classes = &mut all[span.clone()];
        classes.fill(0);
        if let Some(territory) = partial_host {
            append_digit(classes, &territory.domains[span.clone()], 2, |domain| u16::from(domain == NO_DOMAIN));
        }
        for territory in others {
            let first = u16::from(territory.outsiders > 0);
            let domains = &territory.domains[span.clone()];
            append_digit(classes, domains, base(territory) as u16, |domain| domain.wrapping_add(first));
        }
    }
    all
}

/// A node that is absent may have no digit in this base, so the sum may wrap.
fn append_digit(classes: &mut [u16], domains: &[u16], base: u16, digit: impl Fn(u16) -> u16) {
    for (class, domain) in classes.iter_mut().zip(domains) {
        *class = class.wrapping_mul(base).wrapping_add(digit(*domain));
    }
}

fn find_bare_examples(window: &Window, classes: &[u16], mut occupied: &[(u16, u16)], examples: &mut [u32]) {
    let mut missing = examples.len();
    for position in window.feasible_positions() {
        if let [(next, _), rest @ ..] = occupied
            && usize::from(*next) == position
        {
            occupied = rest;
        } else if let Some(example @ &mut NO_NODE) = examples.get_mut(usize::from(classes[position])) {
            (*example, missing) = (position as u32, missing - 1);
            if missing == 0 {
                return;
            }
        }
    }
}

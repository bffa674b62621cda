//! PodTopologySpread. Terminating pods do not count.

use smallvec::SmallVec;

use super::Gate;
use crate::sim::scheduler::{
    census::{Counter, NO_DOMAIN},
    ledger::Ledger,
    rejection::Rejection,
    rules::{SpreadRule, TemplateRules},
};

const WEIGHT: i16 = 2;

pub(super) fn gate(ledger: &Ledger, rule: &SpreadRule) -> Gate {
    let (counter, territory) = ledger.counter(rule.counter);
    let minimum = if territory.inhabited < rule.min_domains { 0 } else { counter.minimum(territory.inhabited) };
    let allowed = 0..=minimum + rule.max_skew - u32::from(rule.counts_itself);
    Gate { counter: rule.counter, allowed, rejection: Rejection::Skew, outside: Some(Rejection::NoTopologyLabel) }
}

struct Constraint<'c> {
    counter: &'c Counter,
    /// By position.
    domains: &'c [u32],
    /// More than the largest domain.
    bound: usize,
    max_skew: u32,
    per_host: bool,
}

impl Constraint<'_> {
    /// Most often the positions follow one another, and whole slices can be read.
    #[inline(always)]
    fn add_digits(&self, base: u32, positions: &[u32], classes: &mut [u32]) {
        let (first, length) = (positions[0] as usize, positions.len());
        let (mut gathered, mut counts) = ([0; BLOCK], [0; BLOCK]);
        let in_a_row = positions[length - 1] as usize == first + length - 1;
        if !in_a_row {
            gathered
                .iter_mut()
                .zip(positions)
                .for_each(|(domain, position)| *domain = self.domains[*position as usize]);
        }
        let domains = if in_a_row { &self.domains[first..first + length] } else { &gathered[..length] };
        if !self.per_host {
            return classes
                .iter_mut()
                .zip(domains)
                .for_each(|(class, domain)| *class = *class * base + domain.wrapping_add(1));
        }
        let strays =
            domains.iter().zip(0..).fold(0, |strays, (domain, step)| strays | domain ^ domains[0].wrapping_add(step));
        if strays == 0 {
            self.counter.read(domains[0] as usize, &mut counts[..length]);
        } else {
            counts.iter_mut().zip(domains).for_each(|(count, domain)| *count = self.counter.get(*domain));
        }
        classes
            .iter_mut()
            .zip(domains)
            .zip(counts)
            .for_each(|((class, domain), count)| *class = *class * base + u32::from(*domain != NO_DOMAIN) + count);
    }
}

const BLOCK: usize = 64;
const NO_NODE: u32 = u32::MAX;
/// With more possible classes than this, they are numbered afresh.
const MOST_CLASSES: u64 = 1_024;

/// Nodes that look alike to every constraint are one class, which is scored once.
#[derive(Default)]
pub(in crate::sim::scheduler) struct Scratch {
    /// For each node that was found.
    classes: Vec<u32>,
    /// By class: the position of one of its nodes, and its score.
    examples: Vec<u32>,
    scores: Vec<i16>,
    seen: Vec<u32>,
    /// ln(size + 2), by size.
    weights: Vec<f64>,
}

pub(in crate::sim::scheduler) fn score(
    ledger: &Ledger,
    rules: &TemplateRules,
    found: &[u32],
    scratch: &mut Scratch,
    totals: &mut [i16],
) {
    let constraint = |rule: &SpreadRule| {
        let (counter, territory) = ledger.counter(rule.counter);
        Constraint {
            counter,
            domains: &territory.domains,
            bound: territory.bound(),
            max_skew: rule.max_skew,
            per_host: rule.per_host,
        }
    };
    if !rules.soft_spreads.is_empty() {
        scratch.score(
            &rules.soft_spreads.iter().map(constraint).collect::<SmallVec<[_; 2]>>(),
            rules.spreads_by_default,
            found,
            totals,
        );
    }
}

impl Scratch {
    fn score(&mut self, constraints: &[Constraint], by_default: bool, found: &[u32], totals: &mut [i16]) {
        self.classify(constraints, found);
        let mut counted = found.len();
        let is_left_out = |example: u32| {
            example != NO_NODE
                && !by_default
                && constraints.iter().any(|constraint| constraint.domains[example as usize] == NO_DOMAIN)
        };
        if self.examples.iter().any(|example| is_left_out(*example)) {
            self.examples.iter_mut().filter(|example| is_left_out(**example)).for_each(|example| *example = NO_NODE);
            counted = self.classes.iter().filter(|class| self.examples[**class as usize] != NO_NODE).count();
        }
        let mut weigh = |constraint: &Constraint| {
            let size = if constraint.per_host { counted } else { self.distinct_domains(constraint) };
            self.weight(size)
        };
        let weights: SmallVec<[f64; 2]> = constraints.iter().map(&mut weigh).collect();
        let raw = |position: u32| {
            let term = |(constraint, weight): (&Constraint, &f64)| match constraint.domains[position as usize] {
                NO_DOMAIN => 0.0,
                domain => f64::from(constraint.counter.get(domain)) * weight + f64::from(constraint.max_skew - 1),
            };
            (constraints.iter().zip(&weights).map(term).sum::<f64>() + 0.5) as u32
        };
        let (mut least, mut most) = (u32::MAX, 0);
        for example in self.examples.iter_mut().filter(|example| **example != NO_NODE) {
            *example = raw(*example).min(1 << 24);
            (least, most) = (least.min(*example), most.max(*example));
        }
        let normalised = |raw: &u32| {
            if *raw == NO_NODE {
                0
            } else {
                WEIGHT * (100 * (most + least - raw)).checked_div(most).unwrap_or(100) as i16
            }
        };
        self.scores.clear();
        self.scores.extend(self.examples.iter().map(normalised));
        let scores = &self.scores[..];
        totals.iter_mut().zip(&self.classes).for_each(|(total, class)| *total += scores[*class as usize]);
    }

    /// A node's class has a digit for each constraint: its domain, or for one by host its count.
    fn classify(&mut self, constraints: &[Constraint], found: &[u32]) {
        self.classes.clear();
        self.classes.resize(found.len(), 0);
        let mut count = 1;
        for constraint in constraints {
            let base = if constraint.per_host { constraint.counter.highest + 2 } else { constraint.bound as u32 + 1 };
            for (classes, positions) in self.classes.chunks_mut(BLOCK).zip(found.chunks(BLOCK)) {
                constraint.add_digits(base, positions, classes);
            }
            count *= u64::from(base);
            if count > MOST_CLASSES {
                self.seen.clone_from(&self.classes);
                self.seen.sort_unstable();
                self.seen.dedup();
                self.classes
                    .iter_mut()
                    .for_each(|class| *class = self.seen.partition_point(|lower| lower < class) as u32);
                count = self.seen.len() as u64;
            }
        }
        self.examples.clear();
        self.examples.resize(count as usize, NO_NODE);
        let examples = &mut self.examples[..];
        self.classes.iter().zip(found).for_each(|(class, position)| examples[*class as usize] = *position);
    }

    /// Nodes without the label are one domain together.
    fn distinct_domains(&mut self, constraint: &Constraint) -> usize {
        self.seen.clear();
        self.seen.extend(
            self.examples
                .iter()
                .filter(|example| **example != NO_NODE)
                .map(|example| constraint.domains[*example as usize]),
        );
        self.seen.sort_unstable();
        self.seen.chunk_by(|a, b| a == b).count()
    }

    fn weight(&mut self, size: usize) -> f64 {
        while self.weights.len() <= size {
            self.weights.push(libm::log(self.weights.len() as f64 + 2.0));
        }
        self.weights[size]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::cases::{Fields, scheduler_cases};

    #[test]
    fn scores_match_upstream() {
        for row in scheduler_cases("topology_spread_score") {
            let (rows, by_default) = (row.list("constraints"), row.int("system_default") == 1);
            let takes_part = |node: usize| by_default || rows.iter().all(|row| row.ints("domain")[node] >= 0);
            let census = |row: &serde_json::Value| {
                let domains: Vec<u32> = row.ints("domain").into_iter().map(|domain| domain as u32).collect();
                let mut counter = Counter::default();
                for (node, pods) in row.ints("matching").into_iter().enumerate().filter(|(node, _)| takes_part(*node)) {
                    counter.add(domains[node], pods as i32, false);
                }
                (counter, domains)
            };
            let counted: Vec<_> = rows.iter().map(census).collect();
            let constraints: Vec<_> = (rows.iter().zip(&counted))
                .map(|(row, (counter, domains))| Constraint {
                    counter,
                    domains,
                    bound: 16,
                    max_skew: row.count("max_skew"),
                    per_host: row.int("per_host") == 1,
                })
                .collect();
            let found: Vec<u32> =
                (0..).zip(row.ints("feasible")).filter(|(_, feasible)| *feasible == 1).map(|(node, _)| node).collect();
            let mut totals = vec![0; found.len()];
            Scratch::default().score(&constraints, by_default, &found, &mut totals);
            assert_eq!(
                totals.iter().map(|total| i64::from(total / WEIGHT)).collect::<Vec<_>>(),
                row.ints("expected"),
                "{row}"
            );
        }
    }
}

//! PodTopologySpread. Terminating pods do not count.

use smallvec::SmallVec;

use super::Gate;
use crate::sim::scheduler::{
    census::{Counter, NO_DOMAIN},
    ledger::Ledger,
    rejection::Rejection,
    rules::{SpreadRule, TemplateRules},
};

const WEIGHT: i32 = 2;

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

#[derive(Default)]
pub(in crate::sim::scheduler) struct Scratch {
    /// NaN for a node that is left out.
    sums: Vec<f64>,
    raw: Vec<i32>,
    seen: Vec<bool>,
    /// ln(size + 2), by size.
    weights: Vec<f64>,
}

pub(in crate::sim::scheduler) fn score(ledger: &Ledger, rules: &TemplateRules, found: &[u32], scratch: &mut Scratch, totals: &mut [i32]) {
    let constraint = |rule: &SpreadRule| {
        let (counter, territory) = ledger.counter(rule.counter);
        Constraint { counter, domains: &territory.domains, bound: territory.bound(), max_skew: rule.max_skew, per_host: rule.per_host }
    };
    if !rules.soft_spreads.is_empty() {
        scratch.score(&rules.soft_spreads.iter().map(constraint).collect::<SmallVec<[_; 2]>>(), rules.spreads_by_default, found, totals);
    }
}

impl Scratch {
    fn score(&mut self, constraints: &[Constraint], by_default: bool, found: &[u32], totals: &mut [i32]) {
        self.sums.clear();
        self.sums.resize(found.len(), 0.0);
        let mut counted = found.len();
        if !by_default {
            for (sum, at) in self.sums.iter_mut().zip(found) {
                if constraints.iter().any(|constraint| constraint.domains[*at as usize] == NO_DOMAIN) {
                    (*sum, counted) = (f64::NAN, counted - 1);
                }
            }
        }
        for constraint in constraints {
            let size = if constraint.per_host { counted } else { self.distinct_domains(constraint, found) };
            let (weight, slack) = (self.weight(size), f64::from(constraint.max_skew - 1));
            for (sum, at) in self.sums.iter_mut().zip(found) {
                let domain = constraint.domains[*at as usize];
                if domain != NO_DOMAIN {
                    *sum += f64::from(constraint.counter.get(domain)) * weight + slack;
                }
            }
        }
        self.raw.clear();
        self.raw.extend(self.sums.iter().map(|sum| if sum.is_nan() { -1 } else { (sum + 0.5) as i32 }));
        let (least, most) = self.raw.iter().fold((u32::MAX, 0), |(least, most), raw| (least.min(raw.cast_unsigned()), most.max(*raw)));
        let normalised = |raw: i32| WEIGHT * if most == 0 { 100 } else { 100 * (most + least.cast_signed() - raw) / most };
        // Few values occur, and a table of them saves a division for each node.
        let table: SmallVec<[i32; 32]> = (least.cast_signed()..=most).take(32.min(found.len())).map(normalised).collect();
        for (total, raw) in totals.iter_mut().zip(&self.raw) {
            *total += match table.get(raw.wrapping_sub_unsigned(least) as usize) {
                _ if *raw < 0 => 0,
                known => known.copied().unwrap_or_else(|| normalised(*raw)),
            };
        }
    }

    /// Nodes without the label are one domain together.
    fn distinct_domains(&mut self, constraint: &Constraint, found: &[u32]) -> usize {
        self.seen.clear();
        self.seen.resize(constraint.bound + 1, false);
        for (at, _) in found.iter().zip(&self.sums).filter(|(_, sum)| !sum.is_nan()) {
            self.seen[(constraint.domains[*at as usize] as usize).min(constraint.bound)] = true;
        }
        self.seen.iter().filter(|seen| **seen).count()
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
                .map(|(row, (counter, domains))| Constraint { counter, domains, bound: 16, max_skew: row.count("max_skew"), per_host: row.int("per_host") == 1 })
                .collect();
            let found: Vec<u32> = (0..).zip(row.ints("feasible")).filter(|(_, feasible)| *feasible == 1).map(|(node, _)| node).collect();
            let mut totals = vec![0; found.len()];
            Scratch::default().score(&constraints, by_default, &found, &mut totals);
            assert_eq!(totals.iter().map(|total| i64::from(total / WEIGHT)).collect::<Vec<_>>(), row.ints("expected"), "{row}");
        }
    }
}

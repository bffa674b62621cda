//! PodTopologySpread. Terminating pods do not count.

mod classes;

use self::classes::{Buffers, Classes};
use super::Gate;
use crate::sim::{
    few::few,
    scheduler::{
        census::{Census, Domain, NO_DOMAIN},
        ledger::Ledger,
        rejection::Rejection,
        rules::{SpreadRule, TemplateRules},
        window::Window,
    },
};

const WEIGHT: i16 = 2;

pub(super) fn gate(ledger: &Ledger, rule: &SpreadRule) -> Gate {
    let Census { counter, territory } = ledger.census(rule.counter);
    let minimum = if territory.inhabited < rule.min_domains { 0 } else { counter.minimum(territory.inhabited) };
    let allowed = 0..=minimum + rule.max_skew - u32::from(rule.counts_itself);
    Gate { counter: rule.counter, allowed, rejection: Rejection::Skew, outside: Some(Rejection::NoTopologyLabel) }
}

struct Constraint<'c> {
    census: Census<'c>,
    max_skew: u32,
    per_host: bool,
}

impl Constraint<'_> {
    fn domain(&self, position: u32) -> Domain {
        self.census.territory.domains[position as usize]
    }
}

/// A node that is scored, for itself or for its class.
struct Example {
    position: u32,
    raw: u32,
}

#[derive(Default)]
pub(in crate::sim::scheduler) struct Scratch {
    buffers: Buffers,
    scorer: Scorer,
}

#[derive(Default)]
struct Scorer {
    examples: Vec<Example>,
    domains: Vec<Domain>,
    /// ln(size + 2), by size.
    weights: Vec<f64>,
}

/// The counts that scoring will read from this position on.
#[inline(always)]
pub(in crate::sim::scheduler) fn prefetch(ledger: &Ledger, rules: &TemplateRules, position: usize) {
    for rule in rules.soft_spreads.iter().filter(|rule| rule.per_host) {
        ledger.census(rule.counter).counter.prefetch(position as Domain);
    }
}

pub(in crate::sim::scheduler) fn score(
    ledger: &Ledger,
    rules: &TemplateRules,
    scratch: &mut Scratch,
    window: &mut Window,
) {
    let constraint = |rule: &SpreadRule| Constraint {
        census: ledger.census(rule.counter),
        max_skew: rule.max_skew,
        per_host: rule.per_host,
    };
    if !rules.soft_spreads.is_empty() {
        let constraints = few(rules.soft_spreads.iter().map(constraint));
        scratch.score(&constraints, rules.spreads_by_default, window);
    }
}

impl Scratch {
    fn score(&mut self, constraints: &[Constraint], by_default: bool, window: &mut Window) {
        let by_host = constraints.iter().position(|constraint| constraint.per_host);
        let host = by_host.map(|at| constraints[at].census);
        let others = (0..constraints.len()).filter(|at| Some(*at) != by_host);
        let others = few(others.map(|at| constraints[at].census.territory));
        self.scorer.score(constraints, by_default, Classes::of(window, host, &others, &mut self.buffers), window);
    }
}

impl Scorer {
    fn score(&mut self, constraints: &[Constraint], by_default: bool, classes: Option<Classes>, window: &mut Window) {
        let example = |position| Example { position, raw: 0 };
        self.examples.clear();
        match &classes {
            Some(classes) => self.examples.extend(classes.examples().map(example)),
            None => self.examples.extend(window.feasible_positions().map(|at| example(at as u32))),
        }
        let takes_part =
            |position: u32| by_default || constraints.iter().all(|constraint| constraint.domain(position) != NO_DOMAIN);
        let mut hosts = window.feasible;
        if self.examples.extract_if(.., |example| !takes_part(example.position)).count() > 0 {
            hosts = window.feasible_positions().filter(|position| takes_part(*position as u32)).count();
        }
        let (least, most) = self.find_raw_scores(constraints, hosts);
        let scored = self.examples.iter().map(|Example { position, raw }| {
            (*position as usize, WEIGHT * (100 * (most + least - raw)).checked_div(most).unwrap_or(100) as i16)
        });
        match classes {
            Some(classes) => classes.add_scores(window, scored),
            None => scored.for_each(|(position, score)| window.totals[position] += score),
        }
    }

    /// Returns the least and the most.
    fn find_raw_scores(&mut self, constraints: &[Constraint], hosts: usize) -> (u32, u32) {
        let weigh = |constraint: &Constraint| {
            let size = if constraint.per_host { hosts } else { self.distinct_domains(constraint) };
            self.weight(size)
        };
        let weights = few(constraints.iter().map(weigh));
        let (mut least, mut most) = (u32::MAX, 0);
        for Example { position, raw } in &mut self.examples {
            let term = |(constraint, weight): (&Constraint, &f64)| match constraint.domain(*position) {
                NO_DOMAIN => 0.0,
                domain => {
                    f64::from(constraint.census.counter.get(domain)) * weight + f64::from(constraint.max_skew - 1)
                }
            };
            *raw = ((constraints.iter().zip(&weights).map(term).sum::<f64>() + 0.5) as u32).min(1 << 24);
            (least, most) = (least.min(*raw), most.max(*raw));
        }
        (least, most)
    }

    /// Nodes without the label are one domain together.
    fn distinct_domains(&mut self, constraint: &Constraint) -> usize {
        self.domains.clear();
        self.domains.extend(self.examples.iter().map(|example| constraint.domain(example.position)));
        self.domains.sort_unstable();
        self.domains.dedup();
        self.domains.len()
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
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::sim::{
        cases::{Fields, scheduler_cases},
        scheduler::{census::Territory, counter::Counter},
    };

    /// Each node's domain and matching pods, under one constraint.
    struct Layout {
        domains: Vec<i64>,
        pods: Vec<i64>,
        max_skew: u32,
        per_host: bool,
    }

    fn scores(layouts: &[Layout], feasible: &[bool], by_default: bool) -> Vec<i64> {
        let takes_part = |node: &usize| by_default || layouts.iter().all(|layout| layout.domains[*node] >= 0);
        let count = |layout: &Layout| {
            let (territory, mut counter) =
                (Territory::of(layout.domains.iter().map(|domain| *domain as Domain)), Counter::default());
            for node in (0..feasible.len()).filter(takes_part) {
                counter.add(territory.domains[node], layout.pods[node] as i32, false);
            }
            (counter, territory)
        };
        let counted: Vec<_> = layouts.iter().map(count).collect();
        let constraints: Vec<_> = (layouts.iter().zip(&counted))
            .map(|(&Layout { max_skew, per_host, .. }, (counter, territory))| Constraint {
                census: Census { counter, territory },
                max_skew,
                per_host,
            })
            .collect();
        let mut window = Window::of(feasible.iter().copied());
        Scratch::default().score(&constraints, by_default, &mut window);
        window.scores(WEIGHT)
    }

    #[test]
    fn scores_match_upstream() {
        for row in scheduler_cases("topology_spread_score") {
            let layout = |row: &serde_json::Value| Layout {
                domains: row.ints("domain"),
                pods: row.ints("matching"),
                max_skew: row.count("max_skew"),
                per_host: row.int("per_host") == 1,
            };
            let layouts: Vec<_> = row.list("constraints").iter().map(layout).collect();
            let feasible: Vec<_> = row.ints("feasible").iter().map(|feasible| *feasible == 1).collect();
            assert_eq!(scores(&layouts, &feasible, row.int("system_default") == 1), row.ints("expected"), "{row}");
        }
    }

    /// A rejected node with many pods and no zone changes no score, but makes too many classes to share.
    #[test]
    fn shared_classes_score_as_single_nodes_do() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for _ in 0..50 {
            let mut pods: Vec<i64> = (0..100).map(|_| rng.random_range(0..3)).collect();
            let mut zones: Vec<i64> = (0..100).map(|_| rng.random_range(-1..3)).collect();
            let mut feasible: Vec<bool> = (0..100).map(|_| rng.random_bool(0.7)).collect();
            (zones[0], feasible[0]) = (-1, false);
            let [shared, single] = [0, 500].map(|crowd| {
                pods[0] = crowd;
                let by_host = Layout { domains: (0..100).collect(), pods: pods.clone(), max_skew: 3, per_host: true };
                let by_zone = Layout { domains: zones.clone(), pods: pods.clone(), max_skew: 5, per_host: false };
                scores(&[by_host, by_zone], &feasible, true)
            });
            assert_eq!(shared, single);
        }
    }
}

//! Order statistics, intervals, and whether a goal holds. NaN is a null, and sorts as worst.

use serde::{Deserialize, Serialize};

use crate::model::{Figure, Goal, Outcome, Over, rounded};

/// Many figures are compared at once, so a difference must be this many standard errors to count.
const BEYOND_CHANCE: f64 = 3.3;

/// One figure over the runs.
pub struct Spread {
    sorted: Vec<f64>,
}

impl Spread {
    pub fn new(values: impl Iterator<Item = f64>, higher_is_better: bool) -> Self {
        let null = if higher_is_better { f64::NEG_INFINITY } else { f64::INFINITY };
        let mut sorted: Vec<_> = values.map(|value| if value.is_nan() { null } else { value }).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        Self { sorted }
    }

    /// By nearest rank, so always the value of some run.
    pub fn quantile(&self, share: f64) -> f64 {
        let rank = (share * self.sorted.len() as f64 - 1e-9).ceil().max(1.0) as usize;
        self.sorted.get(rank - 1).copied().filter(|value| value.is_finite()).unwrap_or(f64::NAN)
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The median. Of outcomes, the most frequent, or the worse of two that are as frequent.
    pub fn typical(&self, figure: Figure) -> f64 {
        let most_frequent =
            || self.sorted.chunk_by(|a, b| a == b).max_by_key(|equal| equal.len()).map_or(f64::NAN, |equal| equal[0]);
        if figure == Figure::Outcome { most_frequent() } else { self.median() }
    }

    pub fn share(&self, holds: impl Fn(f64) -> bool) -> f64 {
        self.sorted.iter().filter(|value| value.is_finite() && holds(**value)).count() as f64 / self.sorted.len() as f64
    }

    /// Of the values that are not null.
    pub fn moments(&self) -> Moments {
        let values = || self.sorted.iter().filter(|value| value.is_finite());
        let count = values().count() as f64;
        let first = values().next().copied().unwrap_or(f64::NAN);
        let mean = first + values().map(|value| value - first).sum::<f64>() / count;
        Moments {
            count,
            mean,
            deviation: (values().map(|value| (value - mean) * (value - mean)).sum::<f64>() / (count - 1.0).max(1.0))
                .sqrt(),
        }
    }

    /// `74 (68 to 83)`: the median, then p5 and p95 if they differ.
    pub fn describe(&self, show: impl Fn(f64) -> String) -> String {
        match [0.5, 0.05, 0.95].map(|share| show(self.quantile(share))) {
            [median, low, high] if low == high => median,
            [median, low, high] => format!("{median} ({low} to {high})"),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Moments {
    pub count: f64,
    pub mean: f64,
    pub deviation: f64,
}

impl Moments {
    pub fn of_share(share: f64, count: f64) -> Self {
        Self { count, mean: share, deviation: (share * (1.0 - share)).sqrt() }
    }

    /// Latencies come from histograms, whose last digit means little.
    pub fn differs_in(self, figure: Figure, other: Self) -> bool {
        self.differs_from(other)
            && (!figure.name().ends_with("_ms") || (self.mean - other.mean).abs() > 0.01 * self.mean)
    }

    /// Welch's test, with Student's wider bound for few runs. A single run borrows the other side's deviation.
    fn differs_from(self, other: Self) -> bool {
        let variance = |own: Self, other: Self| {
            (if own.count > 1.0 { own.deviation } else { other.deviation }).powi(2) / own.count
        };
        let freedom =
            [self.count, other.count].into_iter().filter(|count| *count > 1.0).fold(f64::INFINITY, f64::min) - 1.0;
        let bound = BEYOND_CHANCE * (1.0 + 3.0 / freedom + 8.0 / freedom.powi(2));
        // Stored figures are rounded.
        let rounding = 1e-6 * self.mean.abs().max(1.0);
        (self.mean - other.mean).abs() > (bound * (variance(self, other) + variance(other, self)).sqrt()).max(rounding)
    }
}

/// Whether a goal held, and what was seen.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The expectation, as it was written.
    pub expectation: String,
    /// Whether it held.
    pub held: bool,
    /// What the runs gave, in words.
    pub observed: String,
    /// A seed in which it did not hold.
    pub seed: Option<u64>,
}

impl Verdict {
    /// Over each run's seed and reading.
    pub(crate) fn of(goal: &Goal, runs: impl Iterator<Item = (u64, f64)> + Clone) -> Self {
        let holds = |value: f64| goal.comparison.holds(value, goal.bound);
        let show = |value: f64| match value {
            _ if value.is_nan() => "null".into(),
            _ if goal.is_outcome => Outcome::from_code(value).to_string(),
            _ => rounded(value),
        };
        let (all, misses) = (runs.clone().count(), runs.clone().filter(|(_, value)| !holds(*value)));
        let (missed, first_miss) = (misses.clone().count(), misses.clone().next());
        let (held, observed) = match (goal.over, first_miss) {
            (Over::EveryRun, None) => (true, format!("in {all} of {all} runs")),
            (Over::EveryRun, Some((seed, value))) => {
                (false, format!("missed in {missed} of {all} runs; seed {seed} has {}", show(value)))
            }
            (Over::Quantile(share), _) => {
                let value = Spread::new(runs.map(|(_, value)| value), goal.higher_is_better).quantile(share);
                (holds(value), format!("it is {}", show(value)))
            }
            (Over::Share(comparison, bound), _) => (
                comparison.holds((all - missed) as f64 / all as f64, bound),
                format!("in {} of {all} runs", all - missed),
            ),
        };
        Self {
            expectation: goal.text.clone(),
            held,
            observed,
            seed: first_miss.filter(|_| !held).map(|(seed, _)| seed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_sorts_as_worst() {
        let values = [3.0, f64::NAN, 1.0, 2.0];
        let (low_is_good, high_is_good) =
            (Spread::new(values.into_iter(), false), Spread::new(values.into_iter(), true));
        assert_eq!((low_is_good.quantile(0.0), low_is_good.median(), high_is_good.quantile(1.0)), (1.0, 2.0, 3.0));
        assert!(low_is_good.quantile(0.95).is_nan() && high_is_good.quantile(0.05).is_nan());
    }

    #[test]
    fn a_difference_counts_only_beyond_chance() {
        let runs = |mean| Moments { count: 100.0, mean, deviation: 10.0 };
        assert!(!runs(50.0).differs_from(runs(53.0)) && runs(50.0).differs_from(runs(56.0)));
        let exact = |mean| Moments { count: 1.0, mean, deviation: 0.0 };
        assert!(!exact(8.0).differs_from(exact(8.0)) && exact(8.0).differs_from(exact(7.0)));
    }
}

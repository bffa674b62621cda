//! Runs seeds on all cores. Results never depend on the number of threads.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Error, Sample};
use crate::{
    input::InputError,
    model::{Run, Scenario, limits, rounded},
    sim::{Keep, Simulator},
};

const USUAL_RUNS: u64 = 100;
/// A pod takes about as long to simulate as this many requests.
const POD_SIZE: f64 = 50.0;
const DEFAULT_WORK: f64 = 5e6;

/// By the input alone, so that no optimisation moves a verdict.
pub fn size(scenario: &Scenario) -> f64 {
    size_with(scenario, scenario.expected_requests())
}

pub fn size_with(scenario: &Scenario, requests: f64) -> f64 {
    POD_SIZE * scenario.expected_pods().max(1) as f64 + requests
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Seeds {
    pub first: u64,
    pub count: u64,
}

impl Seeds {
    /// What is not asked for comes from the scenario, or from its size.
    pub fn choose(scenario: &Scenario, first: Option<u64>, count: Option<u64>) -> Result<Self, InputError> {
        let count =
            count.or(scenario.runs).unwrap_or_else(|| ((DEFAULT_WORK / size(scenario)) as u64).clamp(1, USUAL_RUNS));
        if !(1..=limits::RUNS).contains(&count) {
            return Err(InputError::new(format!(
                "the number of runs must be from 1 to {}",
                rounded(limits::RUNS as f64)
            )));
        }
        Ok(Self { first: first.unwrap_or(scenario.seed), count })
    }

    pub fn nth(self, index: u64) -> u64 {
        self.first.wrapping_add(index)
    }

    pub fn all(self) -> Vec<u64> {
        (0..self.count).map(|index| self.nth(index)).collect()
    }
}

/// Follows the work, and may stop it.
pub trait Watcher: Sync {
    fn expect(&self, _runs: u64) {}
    fn advance(&self) {}
    fn is_stopped(&self) -> bool {
        false
    }
}

impl Watcher for () {}

#[derive(Clone, Copy)]
pub struct Runner<'a>(pub &'a dyn Watcher);

impl Runner<'_> {
    /// What `keep` takes from each run, in order. After a stop, the runs that had not begun are left out.
    pub fn each<T: Send>(
        self,
        scenario: &Scenario,
        seeds: &[u64],
        detail: Keep,
        keep: impl Fn(Run) -> T + Sync,
    ) -> Result<Vec<T>, Error> {
        let simulator = Simulator::new(scenario);
        // The first runaway by seed is the one reported, and later seeds need not be tried.
        let first_runaway = std::sync::atomic::AtomicUsize::new(usize::MAX);
        let run = |(index, seed): (usize, &u64)| {
            let relaxed = std::sync::atomic::Ordering::Relaxed;
            let is_wanted = !self.0.is_stopped() && index < first_runaway.load(relaxed);
            is_wanted.then(|| {
                simulator
                    .run(*seed, detail)
                    .map(&keep)
                    .inspect(|_| self.0.advance())
                    .inspect_err(|_| _ = first_runaway.fetch_min(index, relaxed))
            })
        };
        // Rayon cannot split a batch once it has begun, so a slower core would finish long after the others.
        let results: Vec<_> = seeds.par_iter().with_max_len(1).enumerate().map(run).collect();
        Ok(results.into_iter().flatten().collect::<Result<_, _>>()?)
    }

    pub fn sample(self, scenario: &Arc<Scenario>, seeds: Seeds, detail: Keep) -> Result<Sample, Error> {
        self.0.expect(seeds.count);
        let runs = self.each(scenario, &seeds.all(), detail, |run| run)?;
        if runs.is_empty() { Err(Error::Interrupted) } else { Ok(Sample { scenario: scenario.clone(), seeds, runs }) }
    }
}

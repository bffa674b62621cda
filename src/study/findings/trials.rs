//! The fixed amount of work that fixes and margins may use between them.

use std::{cell::Cell, sync::Arc};

use crate::{
    input::{Project, Setting},
    model::{Figure, Run, Scenario, Scope},
    sim::Keep,
    study::{Runner, Sample, runner::size_with},
};

/// In the units of a scenario's size: requests, and 50 for a pod.
const BUDGET: f64 = 1.2e7;
const WORK_PER_TRIAL: f64 = 2.5e5;
const MOST_SEEDS: usize = 20;
/// However large the scenario, this many trials are made.
const LEAST_TRIALS: u32 = 4;
/// Compiling a workload takes about as long as this many requests.
const WORKLOAD_SIZE: f64 = 1_000.0;

pub struct Trials<'a> {
    pub project: &'a Project,
    /// How many seeds a trial should use.
    pub seeds: usize,
    runner: Runner<'a>,
    spent: Cell<(f64, u32)>,
}

pub struct Trial {
    pub scenario: Arc<Scenario>,
    pub runs: Vec<Run>,
}

impl<'a> Trials<'a> {
    pub fn new(project: &'a Project, sample: &Sample, runner: Runner<'a>) -> Self {
        let size = size_with(&sample.scenario, sample.typical(Scope::Total, Figure::Requests));
        Self {
            project,
            seeds: ((WORK_PER_TRIAL / size) as usize).clamp(2, MOST_SEEDS).min(sample.runs.len()),
            runner,
            spent: Cell::new((0.0, 0)),
        }
    }

    pub fn are_used_up(&self) -> bool {
        let (work, trials) = self.spent.get();
        work > BUDGET && trials >= LEAST_TRIALS || self.runner.0.is_stopped()
    }

    /// `None` if the budget is spent, or Kubernetes would refuse the settings.
    pub fn run(&self, settings: &[Setting], seeds: &[u64]) -> Option<Trial> {
        let scenario = (!self.are_used_up()).then(|| self.project.with(settings).ok())??;
        self.runner.0.expect(seeds.len() as u64);
        let runs = self
            .runner
            .each(&scenario, seeds, Keep::Figures, |run| run)
            .ok()
            .filter(|runs| runs.len() == seeds.len())?;
        let work = runs.iter().map(|run| size_with(&scenario, run.total(Figure::Requests))).sum::<f64>()
            + WORKLOAD_SIZE * scenario.workloads.len() as f64;
        self.spent.set((self.spent.get().0 + work, self.spent.get().1 + 1));
        Some(Trial { scenario, runs })
    }
}

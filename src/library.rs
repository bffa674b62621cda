//! What programs use: a project's simulation, and its results.

use std::{io, path::Path};

use crate::{
    input::{self, InputError, Inputs, Project},
    model::{Figure, Outcome, Scope},
    report::{self, RunResult},
    sim::Keep,
    study::{self, Error, Finding, Runner, Sample, Seeds, Verdict},
};

impl Project {
    /// Reads one scenario, manifest file or folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, InputError> {
        Self::load(Inputs { paths: vec![path.as_ref().into()], ..Inputs::default() })
    }

    /// Simulates the seeds `first_seed`, `first_seed + 1` and so on.
    pub fn simulate(&self, first_seed: u64, runs: u64) -> Result<Results<'_>, Error> {
        let seeds = Seeds::choose(self.scenario(), Some(first_seed), Some(runs))?;
        Ok(Results { project: self, sample: Runner(&()).sample(self.scenario(), seeds, Keep::Figures)? })
    }
}

/// The runs of one project.
///
/// Figures are named as in expectations: `rollout_seconds`, `deployment/web:min_available` or `events.FailedCreate`.
/// `None` is a null, such as the time of a rollout that never completed.
///
/// ```
/// let project = rollsim::Project::open("scenarios/rolling.yaml")?;
/// let results = project.simulate(1, 50)?;
/// assert_eq!(results.values("deployment/web:min_available")?.len(), 50);
/// assert!(results.quantile("rollout_seconds", 0.95)? >= results.median("rollout_seconds")?);
/// # Ok::<(), rollsim::Error>(())
/// ```
pub struct Results<'a> {
    project: &'a Project,
    sample: Sample,
}

fn present(value: f64) -> Option<f64> {
    (!value.is_nan()).then_some(value)
}

impl Results<'_> {
    /// The most frequent outcome.
    pub fn outcome(&self) -> Outcome {
        Outcome::from_code(self.sample.typical(Scope::Total, Figure::Outcome))
    }

    /// The figure in each run, in the order of the seeds.
    pub fn values(&self, figure: &str) -> Result<Vec<Option<f64>>, InputError> {
        let reading = input::reading(figure, &self.sample.scenario).map_err(InputError::new)?;
        Ok(self.sample.runs.iter().map(|run| present(reading.of(run))).collect())
    }

    /// The figure's median.
    pub fn median(&self, figure: &str) -> Result<Option<f64>, InputError> {
        self.quantile(figure, 0.5)
    }

    /// From 0 (the least) to 1 (the most), by nearest rank. A null sorts as worst.
    pub fn quantile(&self, figure: &str, share: f64) -> Result<Option<f64>, InputError> {
        let reading = input::reading(figure, &self.sample.scenario).map_err(InputError::new)?;
        Ok(present(self.sample.spread_of(reading).quantile(share.clamp(0.0, 1.0))))
    }

    /// Whether each of the project's expectations held.
    pub fn expectations(&self) -> Vec<Verdict> {
        self.sample.verdicts()
    }

    /// What harmed the runs, worst first. It tries fixes, which takes more runs.
    pub fn findings(&self) -> Result<Vec<Finding>, InputError> {
        Ok(study::diagnose(self.project, &self.sample, Runner(&()))?.findings)
    }

    /// Writes the files of `rollsim run --no-findings` into `folder`, with or without the charts and the report.
    pub fn write(mut self, folder: impl AsRef<Path>, with_charts: bool) -> io::Result<()> {
        let detail = Some(self.sample.take_detail().map_err(io::Error::other)?);
        let result = RunResult {
            project: self.project,
            sample: self.sample,
            detail,
            diagnosis: None,
            changes: None,
            inputs: "INPUT".into(),
        };
        report::of_run(&result).write(folder.as_ref(), with_charts, &self.project.paths()).map(drop)
    }
}

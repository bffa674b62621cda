//! `rollsim run`.

use std::path::PathBuf;

use super::{Console, Ending, arguments::Simulation, output::Output};
use crate::{
    input::InputError,
    report::{self, RunResult},
    sim::Keep,
    study::{self, Baseline, Seeds},
};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    simulation: Simulation,
    /// An earlier summary.json: show what changed, and exit with 1 on a regression beyond chance
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    #[arg(long, hide = true)]
    shard: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Run {
    pub fn run(self, console: &Console) -> Ending {
        if self.shard.is_some() {
            return Err(InputError::new(
                "only studies have shards; to shard the seeds of one scenario, use rollsim sweep without --vary",
            )
            .into());
        }
        let (project, _) = self.simulation.load(console)?;
        let (scenario, baseline) = (project.scenario(), self.baseline.as_deref().map(Baseline::read).transpose()?);
        let (seeds, folder) =
            (Seeds::choose(scenario, self.simulation.seed, self.simulation.runs)?, self.output.folder(&scenario.name)?);
        let runner = console.runner();
        let mut sample = runner.sample(
            scenario,
            seeds,
            if folder.is_some() && seeds.count == 1 { Keep::Detail } else { Keep::Figures },
        )?;
        let detail = folder.is_some().then(|| sample.take_detail()).transpose()?;
        let diagnosis = (!self.simulation.no_findings && !sample.is_partial())
            .then(|| study::diagnose(&project, &sample, runner))
            .transpose()?;
        let changes = baseline.map(|baseline| baseline.changes(&sample));
        let is_missed = sample.verdicts().iter().any(|verdict| !verdict.held)
            || changes.iter().flatten().any(|change| change.is_regression);
        let result =
            RunResult { project: &project, sample, detail, diagnosis, changes, inputs: self.simulation.input.words() };
        self.output.deliver(console, report::of_run(&result), folder, &project.paths(), is_missed)
    }
}

//! `compare`, `sweep`, `tune`, `merge` and `audit`.

use std::path::PathBuf;

use super::{Console, Ending, arguments::Simulation, output::Output};
use crate::{
    input::{self, Axis, InputError, Project},
    report::{self, SHARD_FILE},
    study::{self, Design, Objective, Purpose, Shard, Table},
};

#[derive(clap::Args)]
struct Study {
    #[command(flatten)]
    simulation: Simulation,
    /// Do part I, from 0, of N; `rollsim merge` joins the parts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    output: Output,
}

impl Study {
    fn run(&self, console: &Console, mut design: Design, name: String, inputs: &[PathBuf]) -> Ending {
        let shard = self.shard.unwrap_or(Shard::WHOLE);
        let (folder, runner) = (
            self.output.folder(&if shard.count > 1 { format!("{name}-shard-{}", shard.index) } else { name })?,
            console.runner(),
        );
        let seeds = design.prepare(self.simulation.seed, self.simulation.runs, runner)?;
        let table = design.run(seeds, shard, runner)?;
        self.output.deliver(
            console,
            report::of_study(&table, self.shard.is_some()),
            folder,
            inputs,
            table.misses_everywhere(),
        )
    }
}

fn axes(texts: &[String]) -> Result<Vec<Axis>, InputError> {
    texts.iter().map(|text| text.parse()).collect()
}

#[derive(clap::Args)]
#[command(
    after_help = "With one scenario it compares its variants, or else rolling, recreate, canary and blue-green.\n\
        Several scenario files are compared with each other."
)]
pub struct Compare {
    #[command(flatten)]
    study: Study,
}

impl Compare {
    pub fn run(self, console: &Console) -> Ending {
        let simulation = &self.study.simulation;
        let (scenarios, shared): (Vec<_>, Vec<_>) =
            simulation.input.paths.iter().cloned().partition(|path| input::holds_scenario(path));
        let load = |scenario: &PathBuf| {
            let mut input = simulation.input.clone();
            input.paths = std::iter::once(scenario).chain(&shared).cloned().collect();
            simulation.finish(Project::load(input.inputs())?, &input, console)
        };
        let projects = if scenarios.len() > 1 {
            scenarios.iter().map(load).collect::<Result<_, _>>()?
        } else {
            vec![simulation.load(console)?]
        };
        let design = Design::comparison(projects.iter().map(|(project, replay)| (project, replay.clone())).collect())?;
        let inputs: Vec<_> = projects.iter().flat_map(|(project, _)| project.paths()).collect();
        self.study.run(console, design, format!("{}-compare", projects[0].0.scenario().name), &inputs)
    }
}

#[derive(clap::Args)]
pub struct Sweep {
    /// A setting and its values: a list (1,25%,50%) or a range (3..12, 100m..1000m:100m). Several make a grid
    #[arg(long, value_name = "NAME=VALUES")]
    vary: Vec<String>,
    #[command(flatten)]
    study: Study,
}

impl Sweep {
    pub fn run(self, console: &Console) -> Ending {
        let (axes, (project, replay)) = (axes(&self.vary)?, self.study.simulation.load(console)?);
        let design = Design::grid(Purpose::Sweep, &project, replay, &axes)?;
        self.study.run(console, design, format!("{}-sweep", project.scenario().name), &project.paths())
    }
}

#[derive(clap::Args)]
#[command(after_help = "Without any expectation, the rollout must complete and no request may fail.")]
pub struct Tune {
    /// A setting to search, and its values; by default maxSurge, maxUnavailable, preStop and grace. Repeatable
    #[arg(long, value_name = "NAME=VALUES")]
    vary: Vec<String>,
    /// The figure to make small, such as max_pods or 'p95(rollout_seconds)'
    #[arg(long, value_name = "FIGURE", default_value = "rollout_seconds")]
    minimize: String,
    /// The figure to make large instead
    #[arg(long, value_name = "FIGURE", conflicts_with = "minimize")]
    maximize: Option<String>,
    #[command(flatten)]
    simulation: Simulation,
    #[command(flatten)]
    output: Output,
}

impl Tune {
    pub fn run(self, console: &Console) -> Ending {
        let (project, replay) = self.simulation.load(console)?;
        let axes = if self.vary.is_empty() { study::default_axes(&project)? } else { axes(&self.vary)? };
        let (design, folder) = (
            Design::grid(Purpose::Tune, &project, replay, &axes)?,
            self.output.folder(&format!("{}-tune", project.scenario().name))?,
        );
        let objective = Objective { maximize: self.maximize.is_some(), text: self.maximize.unwrap_or(self.minimize) };
        let tuning = study::tune(design, objective, (self.simulation.seed, self.simulation.runs), console.runner())?;
        self.output.deliver(console, report::of_tuning(&tuning), folder, &project.paths(), tuning.winner.is_none())
    }
}

#[derive(clap::Args)]
pub struct Merge {
    /// The result folder of each shard
    #[arg(required = true, value_name = "FOLDER")]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Merge {
    pub fn run(self, console: &Console) -> Ending {
        let files: Vec<_> = self.folders.iter().map(|folder| folder.join(SHARD_FILE)).collect();
        let read = |(folder, file): (&PathBuf, &PathBuf)| match file.exists() {
            true => Ok((folder.display().to_string(), input::read_json(file)?)),
            false => Err(InputError::at(
                folder.display().to_string(),
                format!("it has no {SHARD_FILE}, so it is not the result of a study with --shard"),
            )),
        };
        let table = Table::merge(self.folders.iter().zip(&files).map(read).collect::<Result<_, _>>()?)?;
        let folder = self.output.folder(&format!("{}-{}", table.header.name, table.header.purpose))?;
        self.output.deliver(console, report::of_study(&table, false), folder, &files, table.misses_everywhere())
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubectl get nodes,deploy,rs,sts,ds,pods,svc,hpa,pdb -A -o json | rollsim audit -")]
pub struct Audit {
    #[command(flatten)]
    input: super::arguments::Input,
    /// The seed; 1 by default
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Change a setting, as in run. Repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<input::Setting>,
    #[command(flatten)]
    output: Output,
}

impl Audit {
    pub fn run(self, console: &Console) -> Ending {
        let mut project = Project::load(self.input.inputs())?;
        project.set(self.set)?;
        console.warn_of(&project);
        let folder = self.output.folder(&format!("{}-audit", project.scenario().name))?;
        let audit = study::audit(&project, self.seed, console.runner())?;
        self.output.deliver(console, report::of_audit(&project, &audit), folder, &project.paths(), false)
    }
}

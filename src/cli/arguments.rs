//! The arguments that several commands share.

use std::path::PathBuf;

use itertools::Itertools;

use super::Console;
use crate::{
    input::{InputError, Inputs, Project, Setting},
    report::quoted,
};

#[derive(Clone, clap::Args)]
pub struct Input {
    /// A scenario, manifests (YAML or JSON), a folder, or - for standard input. Of two copies of an object, the
    /// later stands
    #[arg(required = true, value_name = "INPUT")]
    pub paths: Vec<PathBuf>,
    /// The manifests to roll out to, applied at 10s
    #[arg(long, value_name = "INPUT")]
    to: Vec<PathBuf>,
    /// Simulate only this workload, such as deployment/web; the others just take up room. Repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    workload: Vec<String>,
    /// The namespace of objects and steps that name none
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
}

impl Input {
    pub fn inputs(&self) -> Inputs {
        Inputs {
            paths: self.paths.clone(),
            to: self.to.clone(),
            workloads: self.workload.clone(),
            namespace: self.namespace.clone(),
        }
    }

    /// As they could be typed again.
    pub fn words(&self) -> String {
        let text = |path: &PathBuf| path.display().to_string();
        let flags = self
            .to
            .iter()
            .map(|path| ("--to", text(path)))
            .chain(self.workload.iter().map(|name| ("--workload", name.clone())))
            .chain(self.namespace.iter().map(|name| ("-n", name.clone())));
        self.paths
            .iter()
            .map(|path| quoted(&text(path)).into_owned())
            .chain(flags.map(|(flag, value)| format!("{flag} {}", quoted(&value))))
            .join(" ")
    }
}

#[derive(clap::Args)]
pub struct Simulation {
    #[command(flatten)]
    pub input: Input,
    /// The first seed; 1 by default
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// How many seeds; 100 by default, or fewer for a large scenario
    #[arg(long, value_name = "N")]
    pub runs: Option<u64>,
    /// Change a setting. Repeatable
    ///
    /// The short names are strategy, replicas, maxSurge, maxUnavailable, minReadySeconds, grace, preStop, cpuRequest,
    /// cpuLimit, memoryRequest, memoryLimit, nodes, rate, startup and endpointsDelay. Anything else is a path, such as
    /// deployment/web:spec.minReadySeconds=5 or scenario:apps[0].request.cpu=4ms. With new: in front, a setting holds
    /// for the new version alone.
    #[arg(long, value_name = "NAME=VALUE")]
    #[allow(rustdoc::broken_intra_doc_links)]
    set: Vec<String>,
    /// Such as 'failed_requests == 0' or 'p95(rollout_seconds) <= 2m'. Repeatable
    #[arg(long, value_name = "FIGURE OP VALUE")]
    expect: Vec<String>,
    /// Simulate only: no causes, fixes or margins
    #[arg(long)]
    pub no_findings: bool,
}

impl Simulation {
    /// The project, and the command that replays one of its runs.
    pub fn load(&self, console: &Console) -> Result<(Project, String), InputError> {
        self.finish(Project::load(self.input.inputs())?, &self.input, console)
    }

    pub fn finish(
        &self,
        mut project: Project,
        input: &Input,
        console: &Console,
    ) -> Result<(Project, String), InputError> {
        project.set(self.set.iter().map(|text| text.parse()).collect::<Result<Vec<Setting>, _>>()?)?;
        self.expect.iter().try_for_each(|line| project.expect(line))?;
        console.warn_of(&project);
        Ok((
            project,
            format!(
                "rollsim run {}{}",
                input.words(),
                self.set.iter().map(|setting| format!(" --set {}", quoted(setting))).join("")
            ),
        ))
    }
}

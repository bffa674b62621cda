//! Arguments in, exit status out.

mod arguments;
mod console;
mod files;
mod output;
mod run;
mod studies;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::console::Console;
use crate::{input::InputError, study};

const EXAMPLES: &str = "\
Examples:
  rollsim run deploy.yaml                      what happens in a rollout?
  rollsim run old.yaml --to new.yaml           what happens in this one?
  helm template ./chart | rollsim run -
  rollsim compare deploy.yaml                  which strategy?
  rollsim sweep scenario.yaml --vary nodes=3..12 --expect 'failed_requests == 0'

Exit status: 0 done; 1 an expectation was missed; 2 bad input or usage; 130 interrupted.";

/// Simulates Kubernetes rollouts from real manifests: what fails, why, and what fixes it.
#[derive(Parser)]
#[command(name = "rollsim", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Threads; all cores by default. Results never depend on it
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
}

#[derive(Subcommand)]
enum Command {
    /// What happens when I roll this out?
    Run(run::Run),
    /// Which strategy, variant or scenario is best?
    Compare(studies::Compare),
    /// What if there were more or fewer nodes, replicas, requests or CPU?
    Sweep(studies::Sweep),
    /// Which settings meet my goal at the least cost?
    Tune(studies::Tune),
    /// One result from the shards of a study
    Merge(studies::Merge),
    /// Which workloads cannot roll, or survive a drain?
    Audit(studies::Audit),
    /// What do my programs really do? Writes a scenario from kubectl's output
    Calibrate(files::Calibrate),
    /// Would the cluster accept this, and what in it is not modelled?
    Validate(files::Validate),
    /// A commented scenario for these manifests, holding the assumed values
    Init(files::Init),
    /// The JSON Schema of a scenario, for editors
    Schema,
    /// A completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy)]
enum Status {
    Done = 0,
    Missed = 1,
    Refused = 2,
    Interrupted = 130,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Study(#[from] study::Error),
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("cannot write the results: {0}")]
    Output(#[from] std::io::Error),
}

type Ending = Result<Status, Failure>;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let (cli, console) = (Cli::parse(), Console::new());
    // The main thread works too, so one job starts no thread.
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(cli.jobs.unwrap_or(0).into()).use_current_thread().build_global();
    let ending = pool
        .map_err(|error| InputError::new(format!("cannot start the threads: {error}; try a lower --jobs")).into())
        .and_then(|()| dispatch(cli.command, &console));
    let status = ending.unwrap_or_else(|failure| {
        console.complain("error", &failure.to_string());
        if matches!(failure, Failure::Study(study::Error::Interrupted)) { Status::Interrupted } else { Status::Refused }
    });
    ExitCode::from(status as u8)
}

fn dispatch(command: Command, console: &Console) -> Ending {
    let print = |text: &str| Ok(console.print(text).map(|()| Status::Done)?);
    match command {
        Command::Run(command) => command.run(console),
        Command::Compare(command) => command.run(console),
        Command::Sweep(command) => command.run(console),
        Command::Tune(command) => command.run(console),
        Command::Merge(command) => command.run(console),
        Command::Audit(command) => command.run(console),
        Command::Calibrate(command) => command.run(console),
        Command::Validate(command) => command.run(console),
        Command::Init(command) => command.run(console),
        Command::Schema => print(&(crate::input::schema() + "\n")),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rollsim", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
    }
}

//! Many runs: the seeds of one scenario, grids of settings, and the search for causes and fixes.

mod audit;
mod baseline;
mod findings;
mod grid;
mod runner;
mod sample;
mod shard;
mod statistics;
mod table;
mod tune;

pub use self::{
    audit::{Audit, Trouble, audit},
    baseline::{Baseline, Change},
    findings::{Diagnosis, Finding, Fix, diagnose},
    grid::Design,
    runner::{Runner, Seeds, Watcher},
    sample::Sample,
    shard::Shard,
    statistics::{Spread, Verdict},
    table::{PointFigures, Purpose, Table},
    tune::{Objective, Tuning, default_axes, tune},
};
use crate::{input::InputError, model::Runaway};

/// Why a simulation gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input, a setting or an expectation cannot be used.
    #[error(transparent)]
    Input(#[from] InputError),
    /// A run passed a limit.
    #[error("{0}")]
    Runaway(String),
    /// It was stopped before any run had finished.
    #[error("interrupted before any run had finished")]
    Interrupted,
}

impl From<Runaway> for Error {
    fn from(runaway: Runaway) -> Self {
        Self::Runaway(runaway.to_string())
    }
}

//! Simulates Kubernetes rollouts from real manifests.
//!
//! Load a [`Project`], change a [`Setting`], simulate it, and read the [`Results`]:
//!
//! ```
//! use rollsim::{Outcome, Project};
//!
//! let mut project = Project::open("scenarios/web.yaml")?;
//! let as_it_is = project.simulate(1, 20)?;
//! assert!(as_it_is.median("failed_requests")? > Some(0.0));
//! assert_eq!(as_it_is.findings()?[0].id, "lost-at-termination");
//!
//! project.set(["preStop=2".parse()?])?;
//! project.expect("failed_requests == 0")?;
//! let changed = project.simulate(1, 20)?;
//! assert_eq!(changed.outcome(), Outcome::Complete);
//! assert!(changed.expectations()[0].held);
//! # Ok::<(), rollsim::Error>(())
//! ```
//!
//! Runs use rayon's current thread pool, and their results do not depend on its size.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod cli;
mod input;
mod library;
mod model;
mod report;
mod sim;
mod study;

#[doc(hidden)]
pub use self::cli::main;
pub use self::{
    input::{InputError, Inputs, Project, Setting},
    library::Results,
    model::Outcome,
    study::{Error, Finding, Fix, Verdict},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The release whose behaviour is simulated.
const KUBERNETES: &str = "1.34";

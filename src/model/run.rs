//! The result of one seed.

use strum::EnumCount;

use super::{Blame, Detail, Figure, Figures, Outcome, Reason, Scope};

#[derive(Clone, Debug)]
pub struct Run {
    pub seed: u64,
    pub figures: Figures,
    pub event_counts: [u32; Reason::COUNT],
    /// Sorted, with the amount of harm in the unit of each cause.
    pub evidence: Vec<(Blame, f64)>,
    /// Kept only when asked for.
    pub detail: Option<Box<Detail>>,
}

impl Run {
    pub fn total(&self, figure: Figure) -> f64 {
        self.figures.get(Scope::Total, figure)
    }

    pub fn outcome(&self) -> Outcome {
        Outcome::from_code(self.total(Figure::Outcome))
    }
}

/// Why a run was given up.
#[derive(Clone, Debug, thiserror::Error)]
#[error("seed {seed} was given up at {at}: {cause}")]
pub struct Runaway {
    pub seed: u64,
    pub at: super::Time,
    pub cause: String,
}

//! What a user requires of the runs.

use super::{Figure, Reason, Run, Scope};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, serde::Serialize, serde::Deserialize)]
pub enum Comparison {
    #[strum(serialize = "==", serialize = "=")]
    Equal,
    #[strum(serialize = "!=")]
    Unequal,
    #[strum(serialize = "<")]
    Less,
    #[strum(serialize = "<=")]
    AtMost,
    #[strum(serialize = ">")]
    Greater,
    #[strum(serialize = ">=")]
    AtLeast,
}

impl Comparison {
    /// A null fails every comparison.
    pub fn holds(self, value: f64, bound: f64) -> bool {
        value.partial_cmp(&bound).is_some_and(|order| match self {
            Self::Equal => order.is_eq(),
            Self::Unequal => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        })
    }
}

/// One number of a run.
#[derive(Clone, Copy, Debug)]
pub enum Reading {
    Figure(Scope, Figure),
    Events(Reason),
}

impl Reading {
    pub fn of(self, run: &Run) -> f64 {
        match self {
            Self::Figure(scope, figure) => run.figures.get(scope, figure),
            Self::Events(reason) => run.event_counts[reason as usize].into(),
        }
    }

    pub fn higher_is_better(self) -> bool {
        matches!(self, Self::Figure(_, figure) if figure.higher_is_better())
    }
}

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub enum Over {
    EveryRun,
    /// From 0 (`min`) to 1 (`max`).
    Quantile(f64),
    /// The share of runs in which it holds is itself compared.
    Share(Comparison, f64),
}

#[derive(Clone, Debug)]
pub struct Expectation {
    pub reading: Reading,
    pub goal: Goal,
}

/// What an expectation asks of its reading.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Goal {
    pub text: String,
    pub comparison: Comparison,
    pub bound: f64,
    pub over: Over,
    pub higher_is_better: bool,
    pub is_outcome: bool,
}

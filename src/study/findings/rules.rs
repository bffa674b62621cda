//! What each finding looks for, and what it proposes.

mod capacity;
mod health;
mod remedies;
mod requests;
mod stalls;

pub use self::stalls::obstacle;
use super::{
    case::{Account, Case, Remedy},
    evidence::{Owner, Seen},
};
use crate::model::Cause;

pub const FAILED: &str = "failed requests";
/// What follows when containers keep failing: the last is that pods are not ready at the end.
const FALLOUT_AND_UNREADINESS: &[Cause] = &[
    Cause::NoEndpoints,
    Cause::Overloaded,
    Cause::SentToCrashedPod,
    Cause::CutByCrash,
    Cause::Hung,
    Cause::NeverReady,
];
/// What follows for requests when pods go missing.
const FALLOUT: &[Cause] = FALLOUT_AND_UNREADINESS.split_last().unwrap().1;

pub struct Rule {
    pub id: &'static str,
    pub title: &'static str,
    pub causes: &'static [Cause],
    /// What follows from it, and gets no finding of its own.
    pub explains: &'static [Cause],
    /// In one run; 0 is none.
    pub harm: fn(&Seen, &Rule) -> f64,
    pub unit: &'static str,
    pub explain: fn(&Case) -> Account,
    /// Whether it is why a workload does not complete.
    pub stalls: bool,
    /// Whether it is an error even if no request fails.
    pub is_grave: bool,
    /// Whether a remedy may bring the rollout to a halt.
    pub may_halt: bool,
    /// Whether it is reported only if a remedy shows that it is the cause.
    pub needs_proof: bool,
    /// The share of the harm that may remain, for a harm that cannot reach 0.
    pub enough: Option<f64>,
}

impl Rule {
    /// Its harm is the sum of its causes' evidence.
    const fn new(
        id: &'static str,
        title: &'static str,
        causes: &'static [Cause],
        unit: &'static str,
        explain: fn(&Case) -> Account,
    ) -> Self {
        Self {
            id,
            title,
            causes,
            explains: &[],
            harm: |seen, rule| seen.sum(rule.causes),
            unit,
            explain,
            stalls: false,
            is_grave: false,
            may_halt: false,
            needs_proof: false,
            enough: None,
        }
    }
}

/// Root causes come before what they lead to.
pub fn all() -> impl Iterator<Item = &'static Rule> {
    [health::RULES, stalls::RULES, capacity::RULES, requests::RULES].into_iter().flatten()
}

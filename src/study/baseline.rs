//! What changed since an earlier `summary.json`.

use std::path::Path;

use serde_json::Value;
use strum::VariantArray;

use super::{Sample, statistics::Moments};
use crate::{
    input::{InputError, read_json},
    model::{Figure, Outcome, Scope},
};

pub struct Baseline(Value);

/// A difference beyond chance.
#[derive(serde::Serialize)]
pub struct Change {
    pub figure: &'static str,
    /// Means over the runs.
    pub before: f64,
    pub after: f64,
    pub is_regression: bool,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let summary = read_json::<Value>(path)?;
        match summary["runs"].is_u64() && summary["spread"].is_object() && summary["outcomes"].is_object() {
            true => Ok(Self(summary)),
            false => Err(InputError::at(path.display().to_string(), "this is not the summary.json of a rollsim run")),
        }
    }

    pub fn changes(&self, sample: &Sample) -> Vec<Change> {
        let runs = self.0["runs"].as_f64().unwrap_or(1.0);
        let change = |&figure: &Figure| {
            let (spread, stored) = (sample.spread(Scope::Total, figure), &self.0["spread"][figure.name()]);
            let (name, before, after) = if figure == Figure::Outcome {
                let incomplete = [
                    self.0["outcomes"]["complete"].as_f64().unwrap_or(0.0),
                    spread.share(|code| code == Outcome::Complete.code()),
                ]
                .map(|share| 1.0 - share);
                (
                    "share of runs not complete",
                    Moments::of_share(incomplete[0], runs),
                    Moments::of_share(incomplete[1], sample.runs.len() as f64),
                )
            } else {
                (
                    figure.name(),
                    Moments {
                        count: stored["count"].as_f64()?,
                        mean: stored["mean"].as_f64()?,
                        deviation: stored["deviation"].as_f64()?,
                    },
                    spread.moments(),
                )
            };
            let is_regression = figure.is_judged() && (after.mean < before.mean) == figure.higher_is_better();
            (after.count > 0.0 && before.differs_in(figure, after)).then_some(Change {
                figure: name,
                before: before.mean,
                after: after.mean,
                is_regression,
            })
        };
        Figure::VARIANTS.iter().filter_map(change).collect()
    }
}

//! Axes with round ticks.

use crate::model::{Time, rounded};

#[derive(Clone, Default)]
pub struct Axis {
    pub range: (f64, f64),
    pub ticks: Vec<(f64, String)>,
    pub label: String,
    pub has_grid: bool,
}

/// 1, 2 or 5 times a power of ten.
fn round_step(least: f64) -> f64 {
    let power = libm::pow(10.0, libm::log10(least).floor());
    [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|step| *step >= least).unwrap_or(10.0 * power)
}

impl Axis {
    fn ticked(end: f64, step: f64, show: impl Fn(f64) -> String) -> Self {
        let ticks =
            (0..=(end / step + 1e-9) as u32).map(|index| f64::from(index) * step).map(|at| (at, show(at))).collect();
        Self { range: (0.0, end), ticks, label: String::new(), has_grid: true }
    }

    pub fn time(end: f64) -> Self {
        const STEPS: [f64; 16] = [
            1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1_800.0, 3_600.0, 7_200.0, 14_400.0,
            43_200.0,
        ];
        let step = STEPS
            .into_iter()
            .find(|step| end / step <= 12.0)
            .unwrap_or_else(|| round_step((end / 86_400.0 / 12.0).max(1.0)) * 86_400.0);
        let show = |at: f64| match at {
            60.0 if end >= 120.0 => "1m".into(),
            60.0..120.0 if end >= 120.0 => format!("1m{}s", at - 60.0),
            _ => Time::from_seconds(at).to_string(),
        };
        Self { has_grid: false, ..Self::ticked(end, if end < 4.0 { round_step(end / 10.0) } else { step }, show) }
    }

    /// From 0, with a little room above `most`.
    pub fn amount(most: f64, show: impl Fn(f64) -> String) -> Self {
        let end = if most > 0.0 { most * 1.15 } else { 1.0 };
        Self::ticked(end, round_step(end / 5.5), show)
    }

    pub fn count(most: f64) -> Self {
        let end = (most * 1.15).max(most + 0.6);
        Self::ticked(end, round_step(end / 6.0).max(1.0), rounded)
    }

    /// The names stand at 0, 1, 2 and so on. Of more than `most`, only some are shown.
    pub fn names(names: &[impl AsRef<str>], most: usize) -> Self {
        let ticks = names
            .iter()
            .enumerate()
            .step_by(names.len().div_ceil(most).max(1))
            .map(|(index, name)| (index as f64, name.as_ref().into()))
            .collect();
        Self { range: (-0.5, names.len() as f64 - 0.5), ticks, label: String::new(), has_grid: false }
    }

    pub fn downwards(self) -> Self {
        Self { range: (self.range.1, self.range.0), ..self }
    }

    pub fn labelled(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }

    /// From 0 at its start to 1 at its end.
    pub fn share(&self, value: f64) -> f64 {
        ((value - self.range.0) / (self.range.1 - self.range.0)).clamp(0.0, 1.0)
    }
}

//! An AnalysisRun. Each measurement judges what the new pods served since the one before.

use crate::{
    model::{Check, Comparison, Signal, Time, Ustr},
    sim::process::Served,
};

pub(super) enum Verdict {
    /// With the time of the next measurement.
    Running(Time),
    Successful,
    Inconclusive,
    Failed(Ustr, f64),
}

#[derive(Default)]
struct Metric {
    next: Time,
    taken: u32,
    failures: u32,
    inconclusive: u32,
    before: Option<(Time, Served)>,
}

pub(super) struct Analysis(Vec<Metric>);

/// `None` if there was nothing to measure.
fn read(signal: Signal, now: &Served, before: &Served, elapsed: Time) -> Option<f64> {
    let (succeeded, failed) = ((now.succeeded - before.succeeded) as f64, (now.failed - before.failed) as f64);
    let latency = |quantile: f64, unit: f64| {
        let mut recent = now.latency.clone()?;
        before.latency.iter().try_for_each(|earlier| recent.subtract(earlier)).ok()?;
        (!recent.is_empty()).then(|| recent.value_at_quantile(quantile) as f64 / unit)
    };
    let value = match signal {
        Signal::RequestRate => (succeeded + failed) / elapsed.as_seconds(),
        Signal::SuccessRate => succeeded / (succeeded + failed),
        Signal::ErrorRate => failed / (succeeded + failed),
        Signal::P50Ms => latency(0.5, 1e3)?,
        Signal::P95Ms => latency(0.95, 1e3)?,
        Signal::P99Ms => latency(0.99, 1e3)?,
        Signal::P50Seconds => latency(0.5, 1e6)?,
        Signal::P95Seconds => latency(0.95, 1e6)?,
        Signal::P99Seconds => latency(0.99, 1e6)?,
    };
    value.is_finite().then_some(value)
}

/// Passed, failed, or `None` for neither.
fn judge(check: &Check, value: f64) -> Option<bool> {
    let holds =
        |condition: Option<(Comparison, f64)>| condition.map(|(comparison, bound)| comparison.holds(value, bound));
    match (holds(check.success), holds(check.failure)) {
        (_, Some(true)) | (Some(false), None) => Some(false),
        (Some(false), Some(false)) => None,
        _ => Some(true),
    }
}

impl Analysis {
    pub(super) fn new(checks: &[Check], now: Time) -> Self {
        Self(checks.iter().map(|check| Metric { next: now + check.initial_delay, ..Metric::default() }).collect())
    }

    pub(super) fn advance(&mut self, checks: &[Check], now: Time, mut served: impl FnMut() -> Served) -> Verdict {
        for (check, metric) in checks.iter().zip(&mut self.0) {
            if metric.next <= now {
                let (latest, (then, before)) = (served(), metric.before.take().unwrap_or_default());
                let value = check.signal.and_then(|signal| read(signal, &latest, &before, now - then));
                let passed = value.map_or(Some(true), |value| judge(check, value));
                metric.taken += 1;
                metric.failures += u32::from(passed == Some(false));
                metric.inconclusive += u32::from(passed.is_none());
                metric.before = Some((now, latest));
                metric.next = if check.count.is_some_and(|count| metric.taken >= count) {
                    Time::NEVER
                } else {
                    now + check.interval
                };
                if metric.failures > check.failure_limit {
                    return Verdict::Failed(check.name, value.unwrap_or(f64::NAN));
                }
            }
            if metric.inconclusive > check.inconclusive_limit {
                return Verdict::Inconclusive;
            }
        }
        self.0
            .iter()
            .map(|metric| metric.next)
            .min()
            .filter(|next| !next.is_never())
            .map_or(Verdict::Successful, Verdict::Running)
    }
}

//! Amounts that vary by chance. Times are in nanoseconds and memory is in bytes.

use std::sync::Arc;

use rand::{Rng, RngExt};
use rand_distr::{Exp1, StandardNormal};

use super::Time;

/// The 99th percentile of the standard normal distribution.
const Z99: f64 = 2.326_347_874;

#[derive(Clone, Debug, PartialEq)]
pub enum Distribution {
    Fixed(f64),
    Uniform { min: f64, max: f64 },
    Exponential { mean: f64 },
    LogNormal { median: f64, sigma: f64 },
    Samples(Arc<[f64]>),
}

impl Default for Distribution {
    fn default() -> Self {
        Self::Fixed(0.0)
    }
}

impl From<Time> for Distribution {
    fn from(time: Time) -> Self {
        Self::Fixed(time.0 as f64)
    }
}

impl Distribution {
    pub fn log_normal(median: f64, p99: f64) -> Self {
        Self::LogNormal { median, sigma: libm::log(p99 / median) / Z99 }
    }

    pub fn between(min: Time, max: Time) -> Self {
        Self::Uniform { min: min.0 as f64, max: max.0 as f64 }
    }

    #[inline(always)]
    pub fn sample(&self, rng: &mut impl Rng) -> f64 {
        match self {
            Self::Fixed(value) => *value,
            Self::Uniform { min, max } => min + (max - min) * rng.random::<f64>(),
            Self::Exponential { mean } => mean * rng.sample::<f64, _>(Exp1),
            Self::LogNormal { median, sigma } => {
                // Single precision is ample for a draw, and three times as fast.
                let doublings = sigma * std::f64::consts::LOG2_E * rng.sample::<f64, _>(StandardNormal);
                median * f64::from(libm::exp2f(doublings as f32))
            }
            Self::Samples(samples) => samples[rng.random_range(0..samples.len() as u32) as usize],
        }
    }

    #[inline(always)]
    pub fn time(&self, rng: &mut impl Rng) -> Time {
        Time::from_nanos(self.sample(rng))
    }

    pub fn mean(&self) -> f64 {
        match self {
            Self::Fixed(value) | Self::Exponential { mean: value } => *value,
            Self::Uniform { min, max } => (min + max) / 2.0,
            Self::LogNormal { median, sigma } => median * libm::exp(sigma * sigma / 2.0),
            Self::Samples(samples) => samples.iter().sum::<f64>() / samples.len() as f64,
        }
    }

    /// The largest value, or the 99th percentile where there is none.
    pub fn high(&self) -> f64 {
        match self {
            Self::Fixed(value) | Self::Uniform { max: value, .. } => *value,
            Self::Exponential { mean } => mean * libm::log(100.0),
            Self::LogNormal { median, sigma } => median * libm::exp(sigma * Z99),
            Self::Samples(samples) => samples.iter().copied().fold(0.0, f64::max),
        }
    }

    pub fn high_time(&self) -> Time {
        Time::from_nanos(self.high())
    }

    pub fn is_zero(&self) -> bool {
        matches!(self, Self::Fixed(0.0))
    }
}

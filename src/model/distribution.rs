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
            Self::LogNormal { median, sigma } => median * f64::from(exp2(doublings(*sigma, rng))),
            Self::Samples(samples) => samples[rng.random_range(0..samples.len() as u32) as usize],
        }
    }

    #[inline(always)]
    pub fn time(&self, rng: &mut impl Rng) -> Time {
        Time::from_nanos(self.sample(rng))
    }

    /// As from `time`, again and again. Each step is taken for all at once, which lets the processor overlap them.
    #[inline]
    pub fn fill_times<const N: usize>(&self, rng: &mut impl Rng, times: &mut [Time; N]) {
        match *self {
            Self::Fixed(_) => times.fill(self.time(rng)),
            Self::LogNormal { median, sigma } => {
                let mut factors = [0.0; N];
                factors.iter_mut().for_each(|factor| *factor = doublings(sigma, rng));
                factors.iter_mut().for_each(|factor| *factor = exp2(*factor));
                for (time, factor) in times.iter_mut().zip(factors) {
                    *time = Time::from_nanos(median * f64::from(factor));
                }
            }
            _ => times.fill_with(|| self.time(rng)),
        }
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

/// How often a log-normal draw doubles its median. Single precision is ample for that.
#[inline(always)]
fn doublings(sigma: f64, rng: &mut impl Rng) -> f32 {
    (sigma * std::f64::consts::LOG2_E * rng.sample::<f64, _>(StandardNormal)) as f32
}

/// Two to this power, by its series. Unlike `libm`'s it has no branch or table, so a loop takes several at a time.
#[inline(always)]
fn exp2(power: f32) -> f32 {
    /// Adding this rounds a number, and leaves it in the low bits as a float's exponent.
    const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
    let power = power.clamp(-126.0, 126.0);
    let whole = power + ROUNDER;
    let rest = (power - (whole - ROUNDER)) * std::f32::consts::LN_2;
    let series =
        [120.0, 24.0, 6.0, 2.0, 1.0, 1.0].iter().fold(1.0 / 720.0, |sum, factorial| sum * rest + 1.0 / factorial);
    series * f32::from_bits(whole.to_bits() << 23)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn powers_of_two_are_right_to_six_digits() {
        for power in (-120_000..120_000).map(|thousandths| thousandths as f32 / 1e3) {
            assert!((f64::from(exp2(power)) / libm::exp2(power.into()) - 1.0).abs() < 1e-6, "{power}");
        }
        assert_eq!(exp2(0.0), 1.0);
        assert!(exp2(1e9).is_finite() && exp2(-1e9) > 0.0);
    }

    #[test]
    fn draws_made_together_are_those_made_one_by_one() {
        let rng = || rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let exponential = Distribution::Exponential { mean: 5e6 };
        for distribution in [Time::SECOND.into(), Distribution::log_normal(2e6, 9e6), exponential] {
            let (mut together, mut alone) = ([Time::ZERO; 50], rng());
            distribution.fill_times(&mut rng(), &mut together);
            assert_eq!(together, [(); 50].map(|()| distribution.time(&mut alone)));
        }
    }
}

//! Moments and spans, in whole nanoseconds.

use std::{
    fmt,
    ops::{Add, AddAssign, Div, Mul, Sub},
    str::FromStr,
};

/// A span, or a moment counted from 0s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    pub const ZERO: Self = Self(0);
    pub const SECOND: Self = Self::seconds(1);
    /// Later than any run, yet small enough that a few of them can be added.
    pub const NEVER: Self = Self(i64::MAX / 8);

    pub const fn seconds(seconds: i64) -> Self {
        let nanos = seconds.saturating_mul(1_000_000_000);
        if nanos < Self::NEVER.0 { Self(nanos) } else { Self::NEVER }
    }

    pub const fn millis(millis: i64) -> Self {
        Self(millis * 1_000_000)
    }

    pub fn from_seconds(seconds: f64) -> Self {
        Self::from_nanos(seconds * 1e9 + 0.5)
    }

    pub fn from_nanos(nanos: f64) -> Self {
        Self((nanos as i64).min(Self::NEVER.0))
    }

    pub fn as_seconds(self) -> f64 {
        self.0 as f64 / 1e9
    }

    pub fn seconds_rounded_up(self) -> i64 {
        self.as_seconds().ceil() as i64
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self::from_nanos(self.0 as f64 * factor)
    }

    pub fn is_never(self) -> bool {
        self.0 >= Self::NEVER.0 / 2
    }

    /// The last moment of the series `phase + k * period` that is not after this one.
    pub fn floor_to(self, period: Self, phase: Self) -> Self {
        Self(self.0 - (self.0 - phase.0).rem_euclid(period.0))
    }

    /// The first moment of the series `phase + k * period` that is after this one.
    pub fn next_tick(self, period: Self, phase: Self) -> Self {
        if period == Self::ZERO { self } else { self.floor_to(period, phase) + period }
    }
}

impl Add for Time {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Time {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sub for Time {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Mul<i64> for Time {
    type Output = Self;
    fn mul(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor).min(Self::NEVER.0))
    }
}

impl Div<i64> for Time {
    type Output = Self;
    fn div(self, divisor: i64) -> Self {
        Self(self.0 / divisor)
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let in_days = |span| jiff::Span::total(&span, jiff::SpanTotal::from(jiff::Unit::Second).days_are_24_hours());
        let seconds = text.parse::<f64>().ok().or_else(|| text.parse().and_then(in_days).ok());
        match seconds {
            Some(seconds) if seconds >= 0.0 && seconds.is_finite() => Ok(Self::from_seconds(seconds)),
            _ => Err(format!("{text:?} is not a duration; write one such as 250ms, 5s or 1m30s")),
        }
    }
}

/// Rounded for reading, in a form that [`FromStr`] takes.
impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (seconds, whole) = (self.as_seconds(), self.as_seconds().round() as i64);
        let pair = |out: &mut fmt::Formatter, large: (i64, &str), small: (i64, &str)| {
            write!(out, "{}{}", large.0, large.1)?;
            if small.0 > 0 { write!(out, "{}{}", small.0, small.1) } else { Ok(()) }
        };
        match whole {
            _ if seconds > 0.0 && seconds < 1.0 => write!(out, "{}ms", super::rounded(seconds * 1e3)),
            ..120 => write!(out, "{}s", super::rounded(seconds)),
            120..3_600 => pair(out, (whole / 60, "m"), (whole % 60, "s")),
            3_600..172_800 => pair(out, (whole / 3_600, "h"), (whole % 3_600 / 60, "m")),
            _ => pair(out, (whole / 86_400, "d"), (whole % 86_400 / 3_600, "h")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_documented_spellings() {
        for (text, millis) in [("250ms", 250), ("1m30s", 90_000), ("1.5", 1_500), ("2.5s", 2_500), ("1d", 86_400_000)] {
            assert_eq!(text.parse(), Ok(Time::millis(millis)), "{text}");
        }
        for text in ["", "-1s", "soon", "NaN", "inf", "5 parsecs"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }

    #[test]
    fn ticks_follow_their_phase_before_zero_too() {
        let (period, phase) = (Time::seconds(10), Time::seconds(3));
        assert_eq!(Time::seconds(-1).floor_to(period, phase), Time::seconds(-7));
        assert_eq!(Time::seconds(3).next_tick(period, phase), Time::seconds(13));
    }
}

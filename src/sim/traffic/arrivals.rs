//! When a route's requests begin.

use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, Exp1};

use super::BATCH;
use crate::model::{Rate, Time};

pub(super) struct Arrivals<'a> {
    pub(super) next: Time,
    ahead: [Time; BATCH],
    taken: usize,
    source: Source<'a>,
}

impl<'a> Arrivals<'a> {
    pub(super) fn new(rate: &'a Rate, rng: ChaCha8Rng) -> Self {
        let source = Source { rate, rng, index: 0, gap: 0.0, level_until: Time::ZERO };
        let mut arrivals = Self { next: Time::ZERO, ahead: [Time::ZERO; BATCH], taken: 0, source };
        arrivals.step();
        arrivals
    }

    #[inline(always)]
    pub(super) fn take_before(&mut self, until: Time) -> Option<Time> {
        Some(self.next).filter(|next| *next < until).inspect(|_| self.step())
    }

    #[inline(always)]
    pub(super) fn step(&mut self) {
        let at = self.taken % BATCH;
        if at == 0 {
            self.source.fill(&mut self.ahead);
        }
        (self.next, self.taken) = (self.ahead[at], self.taken + 1);
    }
}

struct Source<'a> {
    rate: &'a Rate,
    rng: ChaCha8Rng,
    /// The next request of a replay, or the point of a curve that lies ahead.
    index: usize,
    /// While the rate is level: the mean gap in nanoseconds, and until when.
    gap: f64,
    level_until: Time,
}

impl Source<'_> {
    /// Replaces the moments by those that follow them.
    #[inline(never)]
    fn fill(&mut self, moments: &mut [Time; BATCH]) {
        let mut last = moments[BATCH - 1];
        for moment in moments {
            let expected: f64 = Exp1.sample(&mut self.rng);
            let next = last + Time((expected * self.gap + 0.5) as i64);
            last = if next < self.level_until { next } else { self.follow_rate(last, expected) };
            *moment = last;
        }
    }

    /// The moment by which so many more requests are expected.
    #[inline(never)]
    fn follow_rate(&mut self, mut now: Time, mut expected: f64) -> Time {
        let points = match self.rate {
            Rate::Curve(points) => points,
            Rate::Replay(moments) => {
                self.index += 1;
                return moments.get(self.index - 1).copied().unwrap_or(Time::NEVER);
            }
        };
        loop {
            self.index += points[self.index..].iter().take_while(|(at, _)| *at <= now).count();
            let (from, to) = (points[self.index.saturating_sub(1)], points.get(self.index).copied());
            let until = to.map_or(Time::NEVER, |(at, _)| at);
            let slope = to.filter(|_| self.index > 0).map_or(0.0, |to| (to.1 - from.1) / (to.0 - from.0).as_seconds());
            let (rate, span) = (from.1 + slope * (now - from.0).as_seconds(), (until - now).as_seconds());
            let level = slope == 0.0 && rate > 1e-6;
            (self.gap, self.level_until) = if level { (1e9 / rate, until) } else { (0.0, Time::ZERO) };
            let area = span * (rate + slope * span / 2.0);
            if expected < area {
                return now
                    + Time::from_seconds(
                        2.0 * expected / (rate + (rate * rate + 2.0 * slope * expected).max(0.0).sqrt()),
                    );
            }
            if to.is_none() {
                return Time::NEVER;
            }
            (expected, now) = (expected - area, until);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn counts_follow_a_ramp_a_jump_and_a_silence() {
        let points = [(10, 100.0), (110, 900.0), (110, 0.0), (150, 0.0), (150, 500.0)];
        let rate = Rate::Curve(points.map(|(at, rate)| (Time::seconds(at), rate)).into());
        let (mut arrivals, mut count) = (Arrivals::new(&rate, ChaCha8Rng::seed_from_u64(1)), 0.0_f64);
        for until in [10, 60, 110, 150, 200].map(Time::seconds) {
            while arrivals.next < until {
                assert!(!(Time::seconds(110)..Time::seconds(150)).contains(&arrivals.next));
                arrivals.step();
                count += 1.0;
            }
            let expected = rate.expected_requests(until);
            assert!((count - expected).abs() < 4.0 * expected.sqrt(), "{count} by {until}, for {expected}");
        }
    }
}

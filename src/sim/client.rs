//! A component's client for the API server: a token bucket.

use crate::model::Time;

/// From sending a write until watchers have seen it.
pub const WRITE_LATENCY: Time = Time::millis(8);

pub struct Client {
    interval: Time,
    burst: Time,
    /// When the bucket would be full again.
    full_at: Time,
}

impl Client {
    pub fn of_controller(limited: bool) -> Self {
        Self::new(limited, 20, 30)
    }

    pub fn of_scheduler(limited: bool) -> Self {
        Self::new(limited, 50, 100)
    }

    fn new(limited: bool, per_second: i64, burst: i64) -> Self {
        let interval = if limited { Time::SECOND / per_second } else { Time::ZERO };
        Self { interval, burst: interval * (burst - 1), full_at: Time::ZERO }
    }

    fn next_token(&self, now: Time) -> Time {
        now.max(self.full_at - self.burst)
    }

    /// Takes a token, waiting in turn, and tells when the write is done.
    pub fn write(&mut self, now: Time) -> Time {
        let sent = self.next_token(now);
        self.full_at = self.full_at.max(now) + self.interval;
        sent + WRITE_LATENCY
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thousand_binds_take_eighteen_seconds() {
        let mut client = Client::of_scheduler(true);
        let sent: Vec<_> = (0..1_000).map(|_| client.write(Time::ZERO) - WRITE_LATENCY).collect();
        assert_eq!((sent[99], sent[100], sent[999]), (Time::ZERO, Time::millis(20), Time::seconds(18)));
    }
}

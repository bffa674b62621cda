//! CPU quota and weight as the kernel applies them: full speed, then a stall until the next period.

use crate::model::{Qos, Time};

pub const CFS_PERIOD: Time = Time::millis(100);

/// CPU time for each period, from a limit in millicores. No limit is `NEVER`.
pub fn quota(limit: i64) -> Time {
    if limit == 0 { Time::NEVER } else { (CFS_PERIOD / 1_000 * limit).max(Time::millis(1)) }
}

fn shares(request: i64) -> i64 {
    (request * 1_024 / 1_000).clamp(2, 262_144)
}

fn weight_of_shares(shares: i64) -> i64 {
    1 + (shares.clamp(2, 262_144) - 2) * 9_999 / 262_142
}

/// The cgroup v2 weight for a request in millicores.
pub fn weight(request: i64) -> i64 {
    weight_of_shares(shares(request))
}

pub fn oom_score_adjustment(qos: Qos, node_critical: bool, request: i64, capacity: i64) -> i64 {
    match qos {
        _ if node_critical => -997,
        Qos::Guaranteed => -997,
        Qos::BestEffort => 1_000,
        Qos::Burstable => (1_000 - 1_000 * request / capacity.max(1)).clamp(3, 999),
    }
}

/// How long `work` takes on `threads`, from a period's start. 200 ms on 4 threads under 500m: three periods of 50 ms,
/// and 12.5 ms for the rest, so 312.5 ms.
pub fn throttled_duration(work: Time, threads: u32, quota: Time) -> Time {
    let threads = i64::from(threads);
    let whole_periods = if quota >= CFS_PERIOD * threads { 0 } else { (work.0 - 1) / quota.0 };
    CFS_PERIOD * whole_periods + (work - quota * whole_periods) / threads
}

/// The CPU of one container. All its running threads advance alike, so one clock, `work`, serves for them all.
#[derive(Clone, Debug)]
pub struct Cpu {
    /// How much CPU time a thread that had always run would have had by `at`.
    pub work: Time,
    at: Time,
    quota: Time,
    left: Time,
    period_end: Time,
    share: f64,
    /// So many threads fit within its share.
    unhindered: u32,
    pub used: Time,
    pub active_periods: u64,
    pub throttled_periods: u64,
}

impl Cpu {
    pub fn new(now: Time) -> Self {
        Self {
            work: Time::ZERO,
            at: now,
            quota: Time::NEVER,
            left: Time::NEVER,
            period_end: Time::NEVER,
            share: f64::INFINITY,
            unhindered: u32::MAX,
            used: Time::ZERO,
            active_periods: 0,
            throttled_periods: 0,
        }
    }

    /// Takes effect from the last call of `run_until`.
    pub fn constrain(&mut self, quota: Time, share: f64) {
        (self.share, self.unhindered) = (share, share as u32);
        if quota != self.quota {
            (self.quota, self.left) = (quota, quota);
            self.period_end = if quota.is_never() { Time::NEVER } else { self.at };
        }
    }

    pub fn is_limited(&self) -> bool {
        !self.quota.is_never()
    }

    /// The cores that it may keep busy in the long run.
    pub fn sustained_cores(&self) -> f64 {
        self.share.min(self.quota.0 as f64 / CFS_PERIOD.0 as f64)
    }

    /// While the quota is spent, no thread runs before this.
    pub fn stalled_until(&self) -> Time {
        if self.left > Time::ZERO { Time::ZERO } else { self.period_end }
    }

    /// When `threads` will have brought the clock to `work`, or the quota next runs out or is refilled.
    #[inline(always)]
    pub fn next_change(&self, work: Time, threads: u32) -> Time {
        if threads == 0 {
            return Time::NEVER;
        }
        if self.left <= Time::ZERO {
            return self.period_end;
        }
        let (mut needed, count) = ((work - self.work).max(Time::ZERO), i64::from(threads));
        if self.is_limited() && needed * count > self.left {
            needed = (self.left + Time(count - 1)) / count;
        }
        if threads > self.unhindered {
            needed = needed.scaled(f64::from(threads) / self.share) + Time(2);
        }
        (self.at + needed).min(self.period_end)
    }

    /// `now` must not be past `next_change`.
    #[inline(always)]
    pub fn run_until(&mut self, now: Time, threads: u32) {
        if threads > 0 && self.left > Time::ZERO {
            let mut done = now - self.at;
            if threads > self.unhindered {
                done = done.scaled(self.share / f64::from(threads));
            }
            let spent = Time(done.0 * i64::from(threads));
            self.work += done;
            self.used += spent;
            self.left = self.left - spent;
            self.throttled_periods += u64::from(self.left <= Time::ZERO);
        }
        self.at = now;
    }

    /// Starts a new period if the last one is over. Call it only when a thread wants to run.
    #[inline(always)]
    pub fn refill(&mut self) {
        if self.at >= self.period_end {
            // The kernel's timer runs on through one idle period, and counts it.
            let idle = (self.at - self.period_end).0 / CFS_PERIOD.0;
            self.active_periods += 1 + u64::from(idle > 0);
            (self.left, self.period_end) = (self.quota, self.period_end + CFS_PERIOD * (idle + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::cases::{Fields, scheduler_cases};

    #[test]
    fn work_is_stretched_by_whole_periods() {
        assert_eq!(throttled_duration(Time::millis(200), 4, quota(500)), Time(312_500_000));
        assert_eq!(throttled_duration(Time::millis(200), 4, quota(0)), Time::millis(50));
        assert_eq!(throttled_duration(Time::millis(900), 2, quota(3_000)), Time::millis(450));
    }

    #[test]
    fn quota_shares_and_weight_match_upstream() {
        // Upstream also varies the period, which is a kubelet flag; its quota scales with it down to the 1 ms floor.
        for row in scheduler_cases("cpu_quota") {
            let limit = row.int("limit_milli") * row.int("period_us") / 100_000;
            let micros = if row.int("limit_milli") == 0 { 0 } else { quota(limit.max(1)).0 / 1_000 };
            assert_eq!(micros, row.int("expected"), "{row}");
        }
        assert!(quota(0).is_never());
        for row in scheduler_cases("cpu_shares") {
            let request = row["request_milli"].as_i64().unwrap_or(row.int("limit_milli"));
            assert_eq!(shares(request), row["expected"].int("shares"), "{row}");
        }
        for row in scheduler_cases("cpu_weight") {
            assert_eq!(weight_of_shares(row.int("shares")), row.int("expected"), "{row}");
        }
    }
}

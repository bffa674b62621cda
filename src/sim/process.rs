//! The program in a container: when it listens, hangs or dies, and the CPU and memory that it takes.
//!
//! A [`Process`] is a set of moments, worked out when it starts, so that nothing has to tick while it runs.

mod agenda;
mod cgroup;
mod contention;
mod load;
mod server;

use rand::Rng;

pub use self::{cgroup::*, contention::Contention, load::*, server::*};
use crate::model::{Distribution, Exit, ProbeKind, Program, Resources, Time};

/// A program touches its memory just after it starts.
const FIRST_TOUCH: Time = Time::millis(50);

#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub alive: bool,
    /// How it will end, or did.
    pub exit: Exit,
    pub threads: u32,
    pub started: Time,
    pub listens: Time,
    /// From here on it refuses new connections.
    pub closes: Time,
    pub hangs: Time,
    pub turns_unready: Time,
    pub ends: Time,
    pub warm_at: Time,
    pub limits: Resources,
    /// The cores that a contended node leaves it.
    pub share: f32,
    pub idle_cores: f32,
    /// In bytes; the leak is per second.
    pub base: f32,
    pub peak: f32,
    pub leak: f32,
    pub per_request: f32,
    /// Its start-up CPU time: all of it, and what was left at `work_from`.
    work: Time,
    work_left: Time,
    work_from: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Healthy,
    Refused,
    Unhealthy,
    Silent,
}

impl Process {
    pub const NONE: Self = Self {
        alive: false,
        exit: Exit::Completed,
        threads: 1,
        started: Time::NEVER,
        listens: Time::NEVER,
        closes: Time::NEVER,
        hangs: Time::NEVER,
        turns_unready: Time::NEVER,
        ends: Time::NEVER,
        warm_at: Time::ZERO,
        limits: Resources { cpu: 0, memory: 0 },
        share: f32::INFINITY,
        idle_cores: 0.0,
        base: 0.0,
        peak: 0.0,
        leak: 0.0,
        per_request: 0.0,
        work: Time::ZERO,
        work_left: Time::ZERO,
        work_from: Time::ZERO,
    };

    /// A `warm` one stands for a process that is already up at 0s. `finish` applies unless the program has its own.
    pub fn start(
        program: &Program,
        limits: Resources,
        now: Time,
        warm: bool,
        finish: Option<Time>,
        rng: &mut impl Rng,
    ) -> Self {
        let mut process = Self { alive: true, threads: program.threads, started: now, limits, ..Self::NONE };
        (process.work_from, process.listens) = (now, now);
        if !warm {
            process.work_from += program.startup.time(rng);
            process.work = program.startup_cpu.time(rng);
            process.work_left = process.work;
            process.listens = process.startup_end();
            process.warm_at = process.listens + program.warmup.time(rng);
            process.peak = program.startup_peak.sample(rng) as f32;
        }
        process.idle_cores = program.idle_cpu as f32;
        process.base = program.base_memory.sample(rng) as f32;
        process.leak = program.leak.sample(rng) as f32;
        process.per_request = program.memory_per_request.sample(rng) as f32;
        let mut after = |span: &Option<Distribution>| span.as_ref().map(|span| now + span.time(rng));
        process.hangs = after(&program.hang_after).unwrap_or(Time::NEVER);
        process.turns_unready = after(&program.unready_after).unwrap_or(Time::NEVER);
        let crash = after(&program.crash_after);
        let finish = after(&program.finish_after).or(finish.filter(|_| crash.is_none()).map(|span| now + span));
        process.end_by(crash.unwrap_or(Time::NEVER), Exit::Crashed);
        process.end_by(finish.unwrap_or(Time::NEVER), Exit::Completed);
        process.end_by(process.out_of_memory_at(now), Exit::OomKilled);
        process
    }

    pub fn end_by(&mut self, time: Time, exit: Exit) {
        if time < self.ends {
            (self.ends, self.exit) = (time, exit);
        }
    }

    /// What a probe sent at `time` gets, and until when that holds.
    pub fn answer(&self, kind: ProbeKind, time: Time) -> (Answer, Time) {
        let closes = self.closes.min(self.ends);
        let unready = if kind == ProbeKind::Readiness { self.turns_unready } else { Time::NEVER };
        match time {
            _ if time >= closes => (Answer::Refused, Time::NEVER),
            _ if time < self.listens => (Answer::Refused, self.listens),
            _ if time >= self.hangs => (Answer::Silent, closes),
            _ if time >= unready => (Answer::Unhealthy, closes.min(self.hangs)),
            _ => (Answer::Healthy, closes.min(self.hangs).min(unready)),
        }
    }

    /// In bytes, with `open` requests in service.
    pub fn memory(&self, now: Time, open: u32) -> f64 {
        let steady = if now < self.listens { self.base.max(self.peak) } else { self.base };
        f64::from(steady)
            + f64::from(self.leak) * (now - self.started).as_seconds()
            + f64::from(self.per_request) * f64::from(open)
    }

    /// When it passes its limit without any request.
    fn out_of_memory_at(&self, now: Time) -> Time {
        let passes = |steady: f32| match self.limits.memory as f64 - f64::from(steady) {
            _ if self.limits.memory == 0 => Time::NEVER,
            ..0.0 => now + FIRST_TOUCH,
            room if self.leak > 0.0 => {
                now.max(self.started + Time::from_seconds(room / f64::from(self.leak)).max(FIRST_TOUCH))
            }
            _ => Time::NEVER,
        };
        let at_peak = passes(self.base.max(self.peak));
        if now <= self.listens && at_peak <= self.listens.max(self.started + FIRST_TOUCH) {
            at_peak
        } else {
            passes(self.base)
        }
    }

    /// After an in-place resize, or a new share of the node.
    pub fn constrain(&mut self, now: Time, limits: Resources, share: f32) {
        let starting = now < self.listens && self.work_left > Time::ZERO;
        if starting && now > self.work_from {
            (self.work_left, self.work_from) = (self.work - self.startup_done(now), now);
        }
        let memory_changed = limits.memory != self.limits.memory;
        (self.limits, self.share) = (limits, share);
        if starting {
            let listens = self.startup_end();
            (self.warm_at, self.listens) = (self.warm_at + (listens - self.listens), listens);
        }
        if memory_changed && self.exit == Exit::OomKilled {
            self.ends = Time::NEVER;
        }
        self.end_by(self.out_of_memory_at(now), Exit::OomKilled);
    }

    /// The cores that it could use at once.
    pub fn appetite(&self) -> f64 {
        let limit = if self.limits.cpu > 0 { self.limits.cpu as f64 / 1e3 } else { f64::INFINITY };
        limit.min(self.threads.into())
    }

    pub fn is_working_to_start(&self, now: Time) -> bool {
        self.work_left > Time::ZERO && now < self.listens
    }

    fn startup_end(&self) -> Time {
        match f64::from(self.share) {
            _ if self.work_left == Time::ZERO => self.work_from,
            share if share < self.appetite() => self.work_from + self.work_left.scaled(1.0 / share),
            _ => self.work_from + throttled_duration(self.work_left, self.threads, quota(self.limits.cpu)),
        }
    }

    fn startup_done(&self, now: Time) -> Time {
        if self.work_left == Time::ZERO {
            return self.work;
        }
        let part = (now - self.work_from).0 as f64 / (self.listens - self.work_from).0.max(1) as f64;
        self.work - self.work_left.scaled(1.0 - part.clamp(0.0, 1.0))
    }

    /// CPU time so far, apart from requests.
    pub fn cpu_used(&self, now: Time) -> Time {
        self.startup_done(now) + (now - self.started).scaled(f64::from(self.idle_cores).min(self.appetite()))
    }

    /// CFS periods spent on start-up work so far.
    pub fn startup_periods(&self, now: Time) -> u64 {
        let cores = self.appetite().min(self.share.into());
        (self.startup_done(now).0 as f64 / cores / CFS_PERIOD.0 as f64).ceil() as u64
    }

    /// Periods in which it ran out of quota, apart from requests.
    pub fn throttled_periods(&self, now: Time) -> u64 {
        let limit = self.limits.cpu as f64 / 1e3;
        match self.limits.cpu {
            0 => 0,
            _ if f64::from(self.idle_cores) > limit => ((now - self.started).0 / CFS_PERIOD.0) as u64,
            _ if f64::from(self.threads) > limit => (self.startup_done(now).0 / quota(self.limits.cpu).0) as u64,
            _ => 0,
        }
    }
}

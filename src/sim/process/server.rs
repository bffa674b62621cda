//! Requests inside one container: a queue for workers, a queue for threads, CPU time, idle time, the reply.

use std::collections::VecDeque;

use super::{Cpu, Usage, agenda::Agenda};
use crate::model::{Time, limits};

/// Under a limit, the kernel's own work for a request is charged to the quota too: this share, up to this much.
const OVERHEAD: (i64, Time) = (12, Time(800_000));
const REPLIES_AT_ONCE: u64 = 32;
/// The CPU time that answering a probe takes.
const PROBE_WORK: Time = Time::millis(1);

#[derive(Clone, Copy, Debug)]
pub struct Request<T> {
    pub cpu: Time,
    pub wait: Time,
    pub ticket: T,
}

#[derive(Clone)]
pub struct Server<T> {
    pub cpu: Cpu,
    threads: u32,
    workers: u32,
    backlog: usize,
    in_service: u32,
    accepted: u64,
    awaiting_worker: VecDeque<Request<T>>,
    awaiting_thread: VecDeque<Request<T>>,
    /// By the CPU's clock, each with its idle time.
    running: Agenda<(Time, T)>,
    idling: Agenda<T>,
    next_cpu_change: Time,
}

/// Whether a probe can take longer than `timeout` just because `threads` share these `cores` with it.
pub fn starves_probe(threads: u32, cores: f64, timeout: Time) -> bool {
    cores < f64::from(threads) && super::CFS_PERIOD + PROBE_WORK.scaled(f64::from(threads + 1) / cores) > timeout
}

impl<T: Copy> Server<T> {
    pub fn new(now: Time, threads: u32, workers: u32, backlog: u32) -> Self {
        Self {
            cpu: Cpu::new(now),
            threads,
            workers,
            backlog: backlog as usize,
            in_service: 0,
            accepted: 0,
            awaiting_worker: VecDeque::new(),
            awaiting_thread: VecDeque::new(),
            running: Agenda::new(),
            idling: Agenda::new(),
            next_cpu_change: Time::NEVER,
        }
    }

    pub fn usage(&self) -> Usage {
        Usage {
            cpu: self.cpu.used,
            runnable: self.running.len() + self.awaiting_thread.len() as u32,
            open: self.in_service,
            requests: self.accepted,
            active_periods: self.cpu.active_periods,
            throttled_periods: self.cpu.throttled_periods,
        }
    }

    pub fn in_service(&self) -> u32 {
        self.in_service
    }

    #[inline(always)]
    pub fn next_event(&self) -> Time {
        self.next_cpu_change.min(self.next_reply())
    }

    /// Even a reply needs a moment on a core, so it waits out a stall.
    #[inline(always)]
    fn next_reply(&self) -> Time {
        self.idling.first().max(self.cpu.stalled_until())
    }

    /// The server must have been advanced to `now`.
    pub fn constrain(&mut self, now: Time, quota: Time, share: f64) {
        self.cpu.run_until(now, self.running.len());
        self.cpu.constrain(quota, share);
        self.plan_cpu();
    }

    /// The server must have been advanced to `now`. False if even the backlog is full.
    #[inline(always)]
    pub fn accept(&mut self, now: Time, mut request: Request<T>) -> bool {
        if self.cpu.is_limited() {
            request.cpu += (request.cpu / OVERHEAD.0).min(OVERHEAD.1);
        }
        if self.in_service < self.workers {
            self.serve(now, request);
        } else if self.awaiting_worker.len() < self.backlog {
            self.awaiting_worker.push_back(request);
        } else {
            return false;
        }
        self.accepted += 1;
        true
    }

    #[inline(always)]
    fn serve(&mut self, now: Time, request: Request<T>) {
        self.in_service += 1;
        if request.cpu == Time::ZERO {
            self.idling.push(now + request.wait, request.ticket);
        } else if self.running.len() < self.threads {
            self.cpu.run_until(now, self.running.len());
            self.running.push(self.cpu.work + request.cpu, (request.wait, request.ticket));
            self.plan_cpu();
        } else {
            self.awaiting_thread.push_back(request);
        }
    }

    #[inline(always)]
    fn plan_cpu(&mut self) {
        if self.running.len() > 0 {
            self.cpu.refill();
        }
        self.next_cpu_change = self.cpu.next_change(self.running.first(), self.running.len());
    }

    /// Enough for `accept`, if replies can be left for a later `advance`. They can while they hold up no request and
    /// no stall holds them, and taking many at once is much faster.
    #[inline(always)]
    pub fn advance_cpu_alone(&mut self, until: Time) -> bool {
        let can_wait =
            !self.cpu.is_limited() && self.in_service < self.workers && !self.accepted.is_multiple_of(REPLIES_AT_ONCE);
        while can_wait && self.next_cpu_change <= until {
            self.change_cpu();
        }
        can_wait
    }

    /// Passes each reply up to `until`, with its time.
    #[inline(always)]
    pub fn advance(&mut self, until: Time, mut reply: impl FnMut(T, Time)) {
        loop {
            let reply_at = self.next_reply();
            if reply_at <= self.next_cpu_change {
                let Some(ticket) = (reply_at <= until).then(|| self.idling.pop()).flatten() else { return };
                self.in_service -= 1;
                reply(ticket, reply_at);
                if let Some(request) = self.awaiting_worker.pop_front() {
                    self.serve_waiting(reply_at, request);
                }
            } else if self.next_cpu_change <= until {
                self.change_cpu();
            } else {
                return;
            }
        }
    }

    #[inline(never)]
    fn serve_waiting(&mut self, now: Time, request: Request<T>) {
        // Replies held by a stall are all due at its end, so the new period must not begin among them.
        if now == self.cpu.stalled_until() && request.cpu > Time::ZERO {
            self.release_stalled_replies(now);
        }
        self.serve(now, request);
    }

    fn release_stalled_replies(&mut self, now: Time) {
        while self.idling.first() < now
            && let Some(ticket) = self.idling.pop()
        {
            self.idling.push(now, ticket);
        }
    }

    #[inline(always)]
    fn change_cpu(&mut self) {
        let now = self.next_cpu_change;
        self.cpu.run_until(now, self.running.len());
        while self.running.first() <= self.cpu.work
            && let Some((wait, ticket)) = self.running.pop()
        {
            self.idling.push(now + wait, ticket);
            if let Some(next) = self.awaiting_thread.pop_front() {
                self.running.push(self.cpu.work + next.cpu, (next.wait, next.ticket));
            }
        }
        self.plan_cpu();
    }

    /// Empties it, and passes each request that was open.
    pub fn abort(&mut self, now: Time, mut cut: impl FnMut(T)) {
        self.cpu.run_until(now, self.running.len());
        self.awaiting_worker.drain(..).chain(self.awaiting_thread.drain(..)).for_each(|request| cut(request.ticket));
        std::iter::from_fn(|| self.running.pop()).for_each(|(_, ticket)| cut(ticket));
        std::iter::from_fn(|| self.idling.pop()).for_each(cut);
        (self.in_service, self.next_cpu_change) = (0, Time::NEVER);
    }

    /// When the last open request will be answered, if no more come.
    pub fn drained_at(&self, now: Time) -> Time {
        let (mut future, mut last) = (self.clone(), now);
        future.advance(now + limits::DURATION, |_, at| last = at);
        if future.in_service > 0 { Time::NEVER } else { last }
    }

    /// Whether a probe sent now would take longer than `timeout`.
    pub fn delays_probe(&self, now: Time, timeout: Time, needs_worker: bool) -> bool {
        if needs_worker && self.in_service == self.workers {
            let mut future = self.clone();
            future.advance(now + timeout, |_, _| ());
            if future.in_service == self.workers {
                return true;
            }
        }
        starves_probe(self.running.len(), self.cpu.sustained_cores(), timeout)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::sim::process::{CFS_PERIOD, quota};

    const TICK: Time = Time(10_000);

    /// The same rules with no short cut: time moves in small ticks, and each running thread pays for each.
    fn naive(requests: &[(Time, Time, Time)], threads: usize, workers: usize, limit: i64) -> (Vec<Time>, u64) {
        let mut work: Vec<Time> =
            requests.iter().map(|(_, cpu, _)| *cpu + (*cpu / OVERHEAD.0).min(OVERHEAD.1)).collect();
        let (mut replies, mut throttled) = (vec![Time::NEVER; requests.len()], 0);
        let (mut next, mut computing, mut idling) = (0, Vec::new(), Vec::<(usize, Time)>::new());
        let (mut now, mut left) = (Time::ZERO, Time::ZERO);
        while next < requests.len() || computing.len() + idling.len() > 0 {
            if now.0 % CFS_PERIOD.0 == 0 {
                left = quota(limit);
            }
            let stalled = left <= Time::ZERO;
            idling.extract_if(.., |(_, due)| *due <= now && !stalled).for_each(|(index, _)| replies[index] = now);
            while next < requests.len() && requests[next].0 <= now && computing.len() + idling.len() < workers {
                computing.push(next);
                next += 1;
            }
            now += TICK;
            if !stalled {
                for &index in computing.iter().take(threads) {
                    work[index] = work[index] - TICK;
                    left = left - TICK;
                }
                throttled += u64::from(left <= Time::ZERO);
                let done = computing.extract_if(.., |index| work[*index] <= Time::ZERO);
                idling.extend(done.map(|index| (index, now + requests[index].2)));
            }
        }
        (replies, throttled)
    }

    #[test]
    fn agrees_with_a_tick_by_tick_model() {
        for (seed, (threads, workers, limit)) in
            [(1, 50, 200), (2, 3, 300), (8, 50, 250), (4, 4, 5_000)].into_iter().enumerate()
        {
            let mut rng = ChaCha8Rng::seed_from_u64(seed as u64);
            let mut now = Time::ZERO;
            let mut requests = Vec::new();
            for _ in 0..200 {
                now += TICK * rng.random_range(1..9_000);
                requests.push((now, TICK * 12 * rng.random_range(10..80), TICK * rng.random_range(0..3_000)));
            }
            let mut server = Server::new(Time::ZERO, threads, workers, 1_000);
            server.constrain(Time::ZERO, quota(limit), f64::INFINITY);
            let mut replies = vec![Time::NEVER; requests.len()];
            for (ticket, &(at, cpu, wait)) in requests.iter().enumerate() {
                server.advance(at, |ticket, time| replies[ticket] = time);
                assert!(server.accept(at, Request { cpu, wait, ticket }));
            }
            server.advance(Time::seconds(1_000), |ticket, time| replies[ticket] = time);

            let (expected, throttled) = naive(&requests, threads as usize, workers as usize, limit);
            // A tick's rounding can tip a request over a stall, so a few may differ by a period.
            let close = replies.iter().zip(&expected).filter(|(a, b)| (**a - **b).0.abs() <= TICK.0 * 20).count();
            assert!(close >= 197, "{close} of 200 agree with {threads} threads under {limit}m");
            assert!(server.cpu.throttled_periods.abs_diff(throttled) <= 1);
            assert_eq!(throttled > 0, limit < 5_000);
        }
    }
}

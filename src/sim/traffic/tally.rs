//! How each request ended. Memory does not grow with their number.

use std::collections::VecDeque;

use hdrhistogram::Histogram;

use super::backend::Ticket;
use crate::{
    model::{
        Blame, Cause, Failure, Figure, Kind, Route, Scenario, Scope, Template, TemplateId, Time, TrafficRow, with_ids,
    },
    sim::{context::Context, process::Served},
};

/// Rows of `traffic.csv`: for each Service, and in all.
const MOST_ROWS: (i64, i64) = (3_600, 400_000);
/// A row keeps this many latencies as they are, before it takes a histogram.
const EXACT_SAMPLES: usize = 1_024;

fn histogram(significant_digits: u8) -> Histogram<u64> {
    Histogram::new(significant_digits).expect("at most five digits")
}

fn micros(latency: Time) -> u64 {
    latency.0 as u64 / 1_000
}

/// In milliseconds; NaN of nothing.
fn quantile(latencies: &Histogram<u64>, quantile: f64) -> f64 {
    if latencies.is_empty() {
        f64::NAN
    } else {
        latencies.median_equivalent(latencies.value_at_quantile(quantile)) as f64 / 1e3
    }
}

#[derive(Default)]
struct Interval {
    row: TrafficRow,
    samples: Vec<u32>,
    overflow: Option<Box<Histogram<u64>>>,
}

impl Interval {
    fn record(&mut self, micros: u64) {
        self.samples.push(micros.min(u32::MAX.into()) as u32);
        if self.samples.len() == EXACT_SAMPLES {
            self.spill();
        }
    }

    fn spill(&mut self) {
        let overflow = self.overflow.get_or_insert_with(|| Box::new(histogram(2)));
        self.samples.drain(..).for_each(|sample| **overflow += u64::from(sample));
    }

    fn quantile(&mut self, share: f64) -> f64 {
        if self.overflow.is_some() {
            self.spill();
        }
        let rank = ((self.samples.len() as f64 * share).ceil() as usize).saturating_sub(1);
        match &self.overflow {
            Some(overflow) => quantile(overflow, share),
            None if self.samples.is_empty() => f64::NAN,
            None => f64::from(*self.samples.select_nth_unstable(rank).1) / 1e3,
        }
    }
}

/// Of one Service.
struct Book {
    sums: TrafficRow,
    latencies: Histogram<u64>,
    intervals: Vec<Interval>,
    /// Requests that will never be answered, but whose clients still wait: (deadline, start, template, cause).
    lost: VecDeque<(Time, Time, Option<TemplateId>, Cause)>,
}

impl Book {
    /// Changes the sums, and the row for `start` if rows of some `length` are kept.
    #[inline(always)]
    fn count(&mut self, length: Option<Time>, start: Time, change: impl Fn(&mut TrafficRow)) -> Option<&mut Interval> {
        change(&mut self.sums);
        let index = (start.0 / length?.0) as usize;
        if self.intervals.len() <= index {
            self.intervals.resize_with(index + 1, Interval::default);
        }
        change(&mut self.intervals[index].row);
        Some(&mut self.intervals[index])
    }
}

pub(super) struct Tally<'a> {
    scenario: &'a Scenario,
    books: Vec<Book>,
    is_new: Vec<bool>,
    /// By template, where an analysis may ask.
    served: Vec<Served>,
    /// The time that a row covers, if the run keeps its detail.
    interval: Option<Time>,
    /// Failed requests, by Service, template and cause.
    blames: rustc_hash::FxHashMap<(usize, Option<TemplateId>, Cause), f64>,
}

impl<'a> Tally<'a> {
    pub(super) fn new(cx: &Context<'a>) -> Self {
        let scenario = cx.scenario;
        let book = |_| Book {
            sums: TrafficRow::default(),
            latencies: histogram(3),
            intervals: Vec::new(),
            lost: VecDeque::new(),
        };
        let owner = |template: &Template| template.workload.filter(|_| !scenario.routes.is_empty());
        let is_new = |template| {
            owner(template)
                .and_then(|id| scenario.new_template(id))
                .is_some_and(|new| scenario.templates[new].hash == template.hash)
        };
        let analysed = |template| owner(template).is_some_and(|id| scenario.workloads[id].kind == Kind::Rollout);
        let span = scenario
            .routes
            .iter()
            .map(|route| route.rate.span())
            .fold(scenario.nominal_duration(), Time::max)
            .min(scenario.duration.unwrap_or(Time::NEVER));
        let rows = MOST_ROWS.0.min(MOST_ROWS.1 / scenario.served.len().max(1) as i64).max(1);
        let seconds = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1_800, 3_600]
            .into_iter()
            .find(|seconds| Time::seconds(*seconds) * rows >= span);
        let served = scenario
            .templates
            .iter()
            .map(|template| Served { latency: analysed(template).then(|| histogram(2)), ..Served::default() });
        Self {
            scenario,
            books: scenario.served.iter().map(book).collect(),
            is_new: scenario.templates.iter().filter(|_| !scenario.routes.is_empty()).map(is_new).collect(),
            served: if scenario.templates.iter().any(analysed) { served.collect() } else { Vec::new() },
            interval: cx.recorder.detail.is_some().then(|| Time::seconds(seconds.unwrap_or(86_400))),
            blames: Default::default(),
        }
    }

    #[inline(always)]
    pub(super) fn begin(&mut self, route: &Route, now: Time) {
        self.books[route.served].count(self.interval, now, |row| row.requests += 1);
    }

    #[inline(always)]
    pub(super) fn reply(&mut self, route: &Route, ticket: Ticket, at: Time, template: TemplateId) {
        let (latency, is_new) = (at - ticket.start, u64::from(self.is_new[template]));
        if latency > route.timeout {
            return self.fail(route, ticket.start, Some(template), Failure::Timeout, Cause::Overloaded);
        }
        let book = &mut self.books[route.served];
        let interval = book.count(self.interval, ticket.start, |row| {
            (row.new_version, row.old_version) = (row.new_version + is_new, row.old_version + 1 - is_new)
        });
        if ticket.fails() {
            return self.fail(route, ticket.start, Some(template), Failure::ServerError, Cause::ServerError);
        }
        if let Some(interval) = interval {
            interval.record(micros(latency));
        }
        book.latencies += micros(latency);
        if let Some(served) = self.served.get_mut(template.0 as usize) {
            served.succeeded += 1;
            served.latency.iter_mut().for_each(|latencies| *latencies += micros(latency));
        }
    }

    #[inline(never)]
    pub(super) fn fail(
        &mut self,
        route: &Route,
        start: Time,
        template: Option<TemplateId>,
        failure: Failure,
        cause: Cause,
    ) {
        self.count_failure(route.served, start, template, failure, cause);
    }

    fn count_failure(
        &mut self,
        served: usize,
        start: Time,
        template: Option<TemplateId>,
        failure: Failure,
        cause: Cause,
    ) {
        self.books[served].count(self.interval, start, |row| row.failed[failure as usize] += 1);
        *self.blames.entry((served, template, cause)).or_default() += 1.0;
        if let Some(served) = template.and_then(|template| self.served.get_mut(template.0 as usize)) {
            served.failed += 1;
        }
    }

    /// The request gets no answer. It has failed once its time-out has passed, if the run lasts that long.
    #[inline(never)]
    pub(super) fn lose(&mut self, route: &Route, start: Time, template: Option<TemplateId>, cause: Cause, now: Time) {
        self.books[route.served].lost.push_back((start + route.timeout, start, template, cause));
        self.expire(route.served, now);
    }

    fn expire(&mut self, served: usize, now: Time) {
        while let Some((_, start, template, cause)) =
            self.books[served].lost.pop_front_if(|(deadline, ..)| *deadline <= now)
        {
            self.count_failure(served, start, template, Failure::Timeout, cause);
        }
    }

    pub(super) fn served(&mut self, template: TemplateId, now: Time) -> Served {
        (0..self.books.len()).for_each(|served| self.expire(served, now));
        self.served.get(template.0 as usize).cloned().unwrap_or_default()
    }

    pub(super) fn finish(mut self, cx: &mut Context) {
        for served in 0..self.books.len() {
            self.books[served].lost.retain(|(deadline, ..)| *deadline <= cx.now);
            self.expire(served, cx.now);
        }
        for (&(served, template, cause), &requests) in &self.blames {
            let services =
                self.scenario.routes.iter().filter(|route| route.served == served).flat_map(|route| &route.services);
            // Without a pod to blame, the Service's newest pods stand in.
            let newest = || services.flat_map(|service| &self.scenario.services[*service].templates).copied().max();
            if let Some(template) = template.or_else(newest) {
                cx.recorder
                    .blame(Blame { template, container: self.scenario.templates[template].main, cause }, requests);
            }
        }
        let (mut sums, mut latencies) = (TrafficRow::default(), None::<Histogram<u64>>);
        for (served, book) in with_ids::<usize, _>(&self.books) {
            write_figures(cx, Scope::Service(served), &book.sums, Some(&book.latencies));
            (sums.requests, sums.new_version) =
                (sums.requests + book.sums.requests, sums.new_version + book.sums.new_version);
            sums.failed.iter_mut().zip(book.sums.failed).for_each(|(sum, failed)| *sum += failed);
            if self.books.len() > 1 {
                *latencies.get_or_insert_with(|| histogram(3)) += &book.latencies;
            }
        }
        write_figures(cx, Scope::Total, &sums, latencies.as_ref().or(self.books.first().map(|book| &book.latencies)));
        let (Some(detail), Some(length)) = (&mut cx.recorder.detail, self.interval) else { return };
        detail.traffic_interval = length;
        for (served, mut book) in self.books.into_iter().enumerate() {
            book.intervals.resize_with((cx.now.0 as u64).div_ceil(length.0 as u64) as usize, Interval::default);
            for (mut interval, index) in book.intervals.into_iter().zip(0..) {
                let (p50_ms, p99_ms) = (interval.quantile(0.5), interval.quantile(0.99));
                detail.traffic.push(TrafficRow { time: length * index, served, p50_ms, p99_ms, ..interval.row });
            }
        }
        detail.traffic.sort_by_key(|row| row.time);
    }
}

fn write_figures(cx: &mut Context, scope: Scope, sums: &TrafficRow, latencies: Option<&Histogram<u64>>) {
    let (requests, failed) = (sums.requests as f64, sums.failed.iter().sum::<u64>() as f64);
    let kinds = [
        Figure::FailedRefused,
        Figure::FailedReset,
        Figure::FailedTimeout,
        Figure::Failed5xx,
        Figure::FailedUnreachable,
    ];
    let figures = [
        (Figure::Requests, requests),
        (Figure::FailedRequests, failed),
        (Figure::Availability, if requests > 0.0 { 1.0 - failed / requests } else { 0.0 }),
        (Figure::P50Ms, latencies.map_or(f64::NAN, |latencies| quantile(latencies, 0.5))),
        (Figure::P99Ms, latencies.map_or(f64::NAN, |latencies| quantile(latencies, 0.99))),
        (Figure::NewVersionRequests, sums.new_version as f64),
    ];
    for (figure, value) in figures.into_iter().chain(kinds.into_iter().zip(sums.failed.map(|count| count as f64))) {
        cx.recorder.figures.set(scope, figure, value);
    }
}

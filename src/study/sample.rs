//! The runs of one scenario.

use std::sync::Arc;

use itertools::Itertools;

use super::{Error, Runner, Seeds, Spread, Verdict, runner::size};
use crate::{
    model::{Detail, Expectation, Figure, Outcome, Reading, Run, Scenario, Scope, Time},
    sim::{Keep, Simulator},
};

/// The size that may be replayed for the band of the availability chart.
const BAND_WORK: f64 = 6e5;
const BAND_POINTS: i64 = 400;

pub struct Sample {
    pub scenario: Arc<Scenario>,
    pub seeds: Seeds,
    pub runs: Vec<Run>,
}

/// The available pods over time: p5, the median and p95.
pub struct Band {
    pub seeds: usize,
    pub points: Vec<(Time, [f64; 3])>,
}

impl Sample {
    pub fn is_partial(&self) -> bool {
        (self.runs.len() as u64) < self.seeds.count
    }

    pub fn spread(&self, scope: Scope, figure: Figure) -> Spread {
        self.spread_of(Reading::Figure(scope, figure))
    }

    pub fn spread_of(&self, reading: Reading) -> Spread {
        Spread::new(self.runs.iter().map(|run| reading.of(run)), reading.higher_is_better())
    }

    /// The median, or the most frequent outcome.
    pub fn typical(&self, scope: Scope, figure: Figure) -> f64 {
        self.spread(scope, figure).typical(figure)
    }

    /// Each outcome that occurred, with its number of runs and the first of their seeds.
    pub fn outcomes(&self) -> Vec<(Outcome, usize, u64)> {
        let counts = self.runs.iter().map(Run::outcome).counts().into_iter().sorted();
        counts
            .filter_map(|(outcome, count)| {
                Some((outcome, count, self.runs.iter().find(|run| run.outcome() == outcome)?.seed))
            })
            .collect()
    }

    pub fn verdicts(&self) -> Vec<Verdict> {
        let judge = |expected: &Expectation| {
            Verdict::of(&expected.goal, self.runs.iter().map(|run| (run.seed, expected.reading.of(run))))
        };
        self.scenario.expectations.iter().map(judge).collect()
    }

    /// The median by failed requests, then by rollout time.
    pub fn median_run(&self) -> &Run {
        let mut order: Vec<_> = self.runs.iter().collect();
        let time = |run: &Run| run.total(Figure::RolloutSeconds).min(f64::MAX);
        let by_harm = |a: &&Run, b: &&Run| {
            a.total(Figure::FailedRequests)
                .total_cmp(&b.total(Figure::FailedRequests))
                .then(time(a).total_cmp(&time(b)))
                .then(a.seed.cmp(&b.seed))
        };
        order.select_nth_unstable_by((self.runs.len() - 1) / 2, by_harm).1
    }

    /// Everything that happened in the median run, which is replayed unless it was kept.
    pub fn take_detail(&mut self) -> Result<Box<Detail>, Error> {
        let seed = self.median_run().seed;
        match self.runs.iter_mut().find(|run| run.seed == seed).and_then(|run| run.detail.take()) {
            Some(detail) => Ok(detail),
            None => Ok(Simulator::new(&self.scenario).run(seed, Keep::Detail)?.detail.unwrap_or_default()),
        }
    }

    /// Over as many of the seeds as is quick, if that is at least five.
    pub fn band(&self, end: Time) -> Result<Option<Band>, Error> {
        let seeds: Vec<_> =
            self.runs.iter().map(|run| run.seed).take(((BAND_WORK / size(&self.scenario)) as usize).min(100)).collect();
        if seeds.len() < 5 {
            return Ok(None);
        }
        let moments: Vec<_> = (0..=BAND_POINTS).map(|step| end / BAND_POINTS * step).collect();
        let available = |run: Run| {
            let (timeline, mut counts) =
                (run.detail.unwrap_or_default().timeline, vec![0; self.scenario.workloads.len()]);
            let mut changes = timeline.into_iter().peekable();
            let at = |moment: &Time| {
                changes
                    .peeking_take_while(|(time, ..)| time <= moment)
                    .for_each(|(_, workload, now)| counts[workload] = now.available);
                f64::from(counts.iter().sum::<i32>())
            };
            moments.iter().map(at).collect_vec()
        };
        let series = Runner(&()).each(&self.scenario, &seeds, Keep::Detail, available)?;
        let point = |(index, moment): (usize, &Time)| {
            let spread = Spread::new(series.iter().map(|counts| counts[index]), true);
            (*moment, [0.05, 0.5, 0.95].map(|share| spread.quantile(share)))
        };
        Ok(Some(Band { seeds: seeds.len(), points: moments.iter().enumerate().map(point).collect() }))
    }
}

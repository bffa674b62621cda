//! metrics-server: CPU and request rate are means between its last two scrapes.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::{
    model::{Measure, Time, WorkloadId},
    sim::{cluster::PodId, context::Context, process::Load},
};

#[derive(Clone, Copy, Default)]
struct Counters {
    at: Time,
    /// Of the main container; a new one starts its counters anew.
    started: Time,
    cpu: Time,
    main_cpu: Time,
    requests: u64,
}

/// In millicores, bytes, and thousandths of a request per second.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) window_start: Time,
    pub(super) main_cpu: i64,
    pub(super) main_memory: i64,
    cpu: i64,
    memory: i64,
    rate: i64,
}

impl Sample {
    pub(super) fn of(&self, measure: Measure) -> i64 {
        match measure {
            Measure::Cpu => self.cpu,
            Measure::Memory => self.memory,
            Measure::RequestRate => self.rate,
        }
    }
}

/// Entries are kept in the order of the workload's pods, so that most are found without a search.
#[derive(Default)]
pub(super) struct Metrics(IndexMap<PodId, (Counters, Option<Sample>), FxBuildHasher>);

impl Metrics {
    #[inline(always)]
    fn find(&self, pod: PodId, guess: usize) -> Option<usize> {
        if self.0.get_index(guess).is_some_and(|(known, _)| *known == pod) {
            Some(guess)
        } else {
            self.0.get_index_of(&pod)
        }
    }

    /// Each pod with its latest sample.
    pub(super) fn samples(&self, pods: impl Iterator<Item = PodId>) -> impl Iterator<Item = (PodId, Option<&Sample>)> {
        let mut next = 0;
        pods.map(move |pod| {
            let found = self.find(pod, next).inspect(|index| next = index + 1);
            (pod, found.and_then(|index| self.0[index].1.as_ref()))
        })
    }

    pub(super) fn scrape(&mut self, cx: &Context, load: &mut dyn Load, workload: WorkloadId) {
        let (now, mut scraped) = (cx.now, 0);
        for pod in cx.cluster.read_ahead(cx.cluster.pods_of(workload)) {
            let Some(processes) = cx.cluster.processes.get(pod) else { continue };
            let main = &processes[cx.template(pod).main];
            if !main.alive {
                continue;
            }
            let (usage, alive) = (load.usage(pod, now), processes.iter().filter(|process| process.alive));
            let cpu = alive.clone().fold(usage.cpu, |sum, process| sum + process.cpu_used(now));
            let counters = Counters {
                at: now,
                started: main.started,
                cpu,
                main_cpu: usage.cpu + main.cpu_used(now),
                requests: usage.requests,
            };
            // A new container needs two scrapes, or one at least 10 s after its start.
            let since_start = (now - main.started >= Time::seconds(10))
                .then_some(Counters { at: main.started, ..Counters::default() });
            let unseen = || (Counters { started: Time::NEVER, ..counters }, None);
            let index = self.find(pod, scraped).unwrap_or_else(|| self.0.insert_full(pod, unseen()).0);
            self.0.swap_indices(index, scraped);
            let (last, latest) = &mut self.0[scraped];
            let before =
                Some(std::mem::replace(last, counters)).filter(|last| last.started == main.started).or(since_start);
            *latest = before.filter(|before| before.at < now).map(|before| {
                let millis = |amount: f64| (1e3 * amount.max(0.0) / (now - before.at).as_seconds() + 0.5) as i64;
                Sample {
                    window_start: before.at,
                    cpu: millis((cpu - before.cpu).as_seconds()),
                    main_cpu: millis((counters.main_cpu - before.main_cpu).as_seconds()),
                    main_memory: main.memory(now, usage.open) as i64,
                    memory: (alive.map(|process| process.memory(now, 0)).sum::<f64>()
                        + f64::from(main.per_request) * f64::from(usage.open)) as i64,
                    rate: millis(usage.requests.saturating_sub(before.requests) as f64),
                }
            });
            scraped += 1;
        }
        self.0.truncate(scraped);
    }
}

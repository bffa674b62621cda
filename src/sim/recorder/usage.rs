//! Samples CPU and memory for the charts. It only reads, so a run is the same with it and without.

use crate::{
    model::{Time, UsageRow, WorkloadId, with_ids},
    sim::{
        cluster::ByPod,
        context::Context,
        process::{CFS_PERIOD, Load},
        queue::Event,
    },
};

/// About how many samples a run gets, and how many readings of a pod that may take in all.
const SAMPLES: i64 = 400;
const READINGS: i64 = 2_000_000;

#[derive(Default)]
pub struct Sampler {
    last: Time,
    /// Each pod's CPU time and throttled periods at the last sample.
    before: ByPod<(Time, u64)>,
}

impl Sampler {
    pub fn sample(&mut self, cx: &mut Context, load: &mut dyn Load) {
        let elapsed = (cx.now - self.last).max(Time::SECOND).as_seconds();
        let mut rows = Vec::new();
        for (workload, _) in with_ids::<WorkloadId, _>(&cx.scenario.workloads) {
            let (mut row, mut pods) = (UsageRow { time: cx.now, workload, ..UsageRow::default() }, 0.0);
            for pod in cx.cluster.read_ahead(cx.cluster.pods_of(workload)) {
                let main = cx.template(pod).main;
                let Some(process) = cx.cluster.processes.get(pod).map(|all| &all[main]).filter(|process| process.alive)
                else {
                    continue;
                };
                let usage = load.usage(pod, cx.now);
                let used =
                    (process.cpu_used(cx.now) + usage.cpu, process.throttled_periods(cx.now) + usage.throttled_periods);
                let before = self.before.remove(pod).filter(|before| before.0 <= used.0).unwrap_or_default();
                self.before.insert(pod, used);
                let (cpu, memory) = ((used.0 - before.0).as_seconds() / elapsed, process.memory(cx.now, usage.open));
                pods += 1.0;
                row.mean_cpu += cpu;
                row.mean_memory += memory;
                row.throttled_ratio += used.1.saturating_sub(before.1) as f64 * CFS_PERIOD.as_seconds() / elapsed;
                (row.max_cpu, row.max_memory) = (row.max_cpu.max(cpu), row.max_memory.max(memory));
                row.cpu_limit = row.cpu_limit.max(process.limits.cpu as f64 / 1e3);
                row.memory_limit = row.memory_limit.max(process.limits.memory as f64);
            }
            for mean in [&mut row.mean_cpu, &mut row.mean_memory, &mut row.throttled_ratio] {
                *mean /= f64::max(pods, 1.0);
            }
            rows.push(row);
        }
        cx.recorder.detail.iter_mut().for_each(|detail| detail.usage.append(&mut rows));
        let samples = SAMPLES.min(READINGS / (cx.cluster.pods.len() as i64 + 1)).max(10);
        let span = cx.scenario.nominal_duration().max(cx.now);
        self.last = cx.now;
        cx.queue.at(cx.now + (span / samples).max(Time::SECOND), Event::Sample);
    }
}

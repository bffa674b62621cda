//! From samples to the lines of one `apps` entry. Kubernetes stores whole seconds, so single samples are rough.

use itertools::Itertools;

use super::{
    observed::{Life, Observed},
    top::Row,
};
use crate::model::{MEBIBYTE, counted, memory_text};

const MOST_SAMPLES: usize = 20;
/// A later Ready time is more likely a recovery than the first.
const LONGEST_START: f64 = 1_800.0;
/// An OOM kill sooner than this after a start is put down to the start.
const STARTING: f64 = 15.0;

#[derive(Clone, Default)]
pub struct Samples {
    startup: Vec<f64>,
    /// How far a start-up sample may be off, and how many are only an upper bound.
    resolution: f64,
    bounded: usize,
    pub pull: Vec<f64>,
    shutdown: Vec<f64>,
    /// The `onSigterm` that each stop looked like.
    stops: Vec<&'static str>,
    finish: Vec<f64>,
    memory: Vec<f64>,
    cores: Vec<f64>,
    request_cpu: Vec<f64>,
    failures: Failures,
}

#[derive(Clone, Default)]
struct Failures {
    containers: usize,
    restarted: usize,
    restarts: i64,
    crashes: Vec<f64>,
    /// The life until each kill, and the limit.
    oom_kills: Vec<(f64, f64)>,
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn seconds(value: f64) -> String {
    let value = value.max(0.0);
    if value > 0.0 && value < 0.1 {
        format!("{:.2}ms", value * 1e3)
    } else {
        format!("{}s", (value * 100.0).round() / 100.0)
    }
}

/// One value if the samples differ by no more than `resolution`, and otherwise evenly chosen samples.
fn line(key: &str, values: &[f64], resolution: f64, show: fn(f64) -> String, what: &str) -> Option<String> {
    let (least, most) = values.iter().copied().minmax().into_option()?;
    let (sorted, count) =
        (values.iter().copied().sorted_by(f64::total_cmp).collect_vec(), values.len().min(MOST_SAMPLES));
    let chosen = (0..count).map(|index| show(sorted[(2 * index + 1) * sorted.len() / (2 * count)]));
    let value =
        if most - least <= resolution { show(mean(values)) } else { format!("{{samples: [{}]}}", chosen.format(", ")) };
    Some(format!("{key}: {value} # {}: {what}", counted(values.len() as f64, "sample")))
}

impl Samples {
    pub fn add_life(&mut self, life: &Life, deleted: Option<f64>) {
        let wait = life
            .ready
            .zip(life.started)
            .map(|(ready, started)| ready - started)
            .filter(|wait| life.is_main && !life.finishes && (0.0..LONGEST_START).contains(wait));
        if let Some((wait, (delay, period))) = wait.zip(life.probe) {
            // It began to listen at some time in the last period of its probe.
            self.startup.push((wait - period / 2.0).max(0.0));
            self.resolution = self.resolution.max(period + 1.0);
            self.bounded += usize::from(delay > 0.0 && wait <= delay + period);
        }
        for exit in &life.exits {
            let (age, stopping) = (
                exit.finished - exit.started,
                deleted.map(|deleted| exit.finished - deleted).filter(|stopping| *stopping >= 0.0),
            );
            match (stopping, exit.code) {
                _ if exit.is_oom => self.failures.oom_kills.push((age, life.memory_limit)),
                (Some(_), 137) if life.pre_stop >= life.grace => (),
                (Some(stopping), 137) if stopping >= life.grace - 1.0 => self.stops.push("ignore"),
                (Some(stopping), code) if code != 0 && stopping - life.pre_stop <= 1.0 => self.stops.push("exit"),
                (Some(stopping), _) => {
                    self.stops.push("drain");
                    self.shutdown.push(stopping - life.pre_stop);
                }
                (None, 0) if life.finishes => self.finish.push(age),
                // A probe's kill, or the node's restart.
                (None, 0 | 137 | 143 | 255) => (),
                // A crash or two that it got over is no habit.
                (None, _) if life.is_ready && life.restarts <= 2 => (),
                (None, _) => self.failures.crashes.push(age),
            }
        }
        self.failures.containers += 1;
        self.failures.restarted += usize::from(life.restarts > 0 || life.exits.iter().any(|exit| exit.is_oom));
        self.failures.restarts += life.restarts;
    }

    /// `rate` is this pod's share of the requests, where that is known.
    pub fn add_usage(&mut self, row: &Row, rate: Option<f64>) {
        self.memory.push(row.bytes);
        match rate {
            Some(rate) => self.request_cpu.push(row.cores / rate),
            None => self.cores.push(row.cores),
        }
    }

    pub fn joined(mut self, other: &Self, with_failures: bool) -> Self {
        let own = [
            &mut self.startup,
            &mut self.pull,
            &mut self.shutdown,
            &mut self.finish,
            &mut self.memory,
            &mut self.cores,
            &mut self.request_cpu,
        ];
        let others = [
            &other.startup,
            &other.pull,
            &other.shutdown,
            &other.finish,
            &other.memory,
            &other.cores,
            &other.request_cpu,
        ];
        own.into_iter().zip(others).for_each(|(own, others)| own.extend(others));
        self.stops.extend(&other.stops);
        let failures = if with_failures { other.failures.clone() } else { self.failures };
        Self {
            resolution: self.resolution.max(other.resolution),
            bounded: self.bounded + other.bounded,
            failures,
            ..self
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let bound = if self.bounded > 0 {
            format!("; {} only an upper bound, from the first probe", self.bounded)
        } else {
            String::new()
        };
        let (manner, failures) =
            (self.stops.iter().counts().into_iter().max_by_key(|(manner, count)| (*count, *manner)), &self.failures);
        // A failure is written only if most containers showed it.
        let is_usual = failures.restarted * 2 > failures.containers;
        let (early, late): (Vec<_>, Vec<_>) = failures
            .oom_kills
            .iter()
            .copied()
            .filter(|(_, limit)| is_usual && *limit > 0.0)
            .partition(|(age, _)| *age < STARTING);
        let base = if self.memory.is_empty() {
            0.0
        } else if late.is_empty() {
            mean(&self.memory)
        } else {
            self.memory.iter().copied().fold(f64::MAX, f64::min)
        };
        let size = |bytes: f64| memory_text(bytes as i64);
        let memory = [
            line(
                "  base",
                &self.memory.iter().map(|bytes| if late.is_empty() { *bytes } else { base }).collect_vec(),
                base * 0.1 + MEBIBYTE as f64,
                size,
                "kubectl top",
            ),
            line(
                "  startupPeak",
                &early.iter().map(|(_, limit)| limit * 1.2).collect_vec(),
                f64::MAX,
                size,
                "OOM kills at start; a guess, a fifth above the limit",
            ),
            line(
                "  leak",
                &late.iter().map(|(age, limit)| (limit - base).max(0.0) / age).collect_vec(),
                f64::MAX,
                |bytes| format!("{}/s", bytes.round()),
                "the growth that would explain each OOM kill",
            ),
        ];
        let lines = [
            line("pull", &self.pull, 0.05, seconds, "Pulled events"),
            line(
                "startup",
                &self.startup,
                self.resolution,
                seconds,
                &format!("start to Ready, less half a probe period{bound}"),
            ),
            manner.map(|(manner, count)| {
                format!("onSigterm: {manner} # {count} of {}", counted(self.stops.len() as f64, "sample"))
            }),
            line("shutdown", &self.shutdown, 1.0, seconds, "deletion to exit, less any preStop sleep"),
            line("finishAfter", &self.finish, 1.0, seconds, "start to a successful exit"),
            line("crashAfter", &failures.crashes, 1.0, seconds, "start to a failed exit").filter(|_| is_usual),
            line(
                "idleCpu",
                &self.cores,
                f64::MAX,
                |cores| format!("{}m", (cores * 1e3).round()),
                "kubectl top, with no --rate to share it among requests",
            ),
            line(
                "request:\n      cpu",
                &self.request_cpu,
                f64::MAX,
                seconds,
                "kubectl top over the rate, idle use included",
            ),
            memory.iter().any(Option::is_some).then(|| "memory:".into()),
        ];
        let seen = format!(
            "# {} and {} in {} of {}",
            counted(failures.restarts as f64, "restart"),
            counted(failures.oom_kills.len() as f64, "known OOM kill"),
            failures.restarted,
            counted(failures.containers as f64, "container")
        );
        lines.into_iter().chain(memory).flatten().chain((failures.restarted > 0).then_some(seen)).collect()
    }
}

pub fn pod_start(observed: &Observed) -> Option<String> {
    let wait = |life: &Life| {
        Some(
            life.started?
                - life.scheduled?
                - observed.pulls.get(&(life.pod.clone(), life.image.clone())).map_or(0.0, |(_, seconds)| *seconds),
        )
    };
    let waits = observed
        .lives
        .values()
        .filter(|life| life.is_first)
        .filter_map(wait)
        .filter(|wait| (-1.0..120.0).contains(wait))
        .collect_vec();
    line("podStart", &waits, 2.0, seconds, "scheduled to started, less any known pull").filter(|_| waits.len() >= 3)
}

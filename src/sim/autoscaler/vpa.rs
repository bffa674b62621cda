//! The VerticalPodAutoscaler, for a workload's main container. It starts with no history.

use std::collections::BTreeMap;

use super::metrics::Metrics;
use crate::{
    model::{Figure, MEBIBYTE, NodeId, Reason, Resources, Scope, Time, Vpa, VpaMode},
    sim::{
        admission::Admission,
        cluster::{PodChange, PodId},
        context::Context,
        eviction,
        process::Load,
        queue::Event,
    },
};

const PERIOD: Time = Time::seconds(60);
const DAY: Time = Time::seconds(86_400);
const FLOOR: Resources = Resources { cpu: 25, memory: 250 * MEBIBYTE };
const MARGIN: f64 = 1.15;

/// Buckets of 5%, whose samples lose half their weight in a day.
#[derive(Default)]
struct Histogram(BTreeMap<i32, f64>);

impl Histogram {
    fn add(&mut self, value: i64, now: Time) {
        let bucket = (libm::log(value.max(1) as f64) / libm::log(1.05)).ceil() as i32;
        *self.0.entry(bucket).or_default() += libm::exp2(now.as_seconds() / DAY.as_seconds());
    }

    fn quantile(&self, share: f64) -> f64 {
        let mut left = share * self.0.values().sum::<f64>();
        let reached = self.0.iter().find(|(_, weight)| {
            left -= **weight;
            left <= 0.0
        });
        reached.map_or(0.0, |(bucket, _)| libm::pow(1.05, f64::from(*bucket)))
    }
}

pub struct Vertical<'a> {
    index: u32,
    spec: &'a Vpa,
    metrics: Metrics,
    cpu: Histogram,
    /// Memory counts by its peak in each day.
    past_peaks: Histogram,
    peak: i64,
    oom_kills: f64,
}

impl<'a> Vertical<'a> {
    pub fn new(cx: &mut Context<'a>, index: u32) -> Self {
        cx.queue.at(PERIOD, Event::Vpa(index));
        let spec = &cx.scenario.vpas[index as usize];
        Self {
            index,
            spec,
            metrics: Metrics::default(),
            cpu: Histogram::default(),
            past_peaks: Histogram::default(),
            peak: 0,
            oom_kills: 0.0,
        }
    }

    pub fn sync(&mut self, cx: &mut Context, load: &mut dyn Load, admission: &mut Admission) {
        cx.queue.at(cx.now + PERIOD, Event::Vpa(self.index));
        let spec = self.spec;
        let Some(version) =
            cx.version(spec.target).filter(|_| cx.cluster.switches[spec.exists] && spec.mode != VpaMode::Off)
        else {
            return;
        };
        let pods: Vec<_> = cx.cluster.pods_of(spec.target).filter(|pod| cx.cluster.pods[*pod].is_active()).collect();
        let oom_killed = self.observe(cx, load, &pods);
        if self.cpu.0.is_empty() {
            return;
        }
        let template = &cx.scenario.templates[version.template];
        let (declared, days) = (template.main_container(), cx.now.as_seconds() / DAY.as_seconds());
        let estimate = |share: f64, factor: f64| {
            let own = |value: f64, floor: i64, min: i64, max: i64| {
                ((value * MARGIN * factor) as i64).max(floor).max(min).min(max)
            };
            let cpu = own(self.cpu.quantile(share), FLOOR.cpu, spec.min_allowed.cpu, spec.max_allowed.cpu);
            let memory = own(
                self.past_peaks.quantile(share).max(self.peak as f64),
                FLOOR.memory,
                spec.min_allowed.memory,
                spec.max_allowed.memory,
            );
            Resources {
                cpu: if spec.controls_cpu { cpu } else { declared.requests.cpu },
                memory: if spec.controls_memory { memory } else { declared.requests.memory },
            }
        };
        let (lower, target, upper) =
            (estimate(0.5, libm::pow(1.0 + 0.001 / days, -2.0)), estimate(0.9, 1.0), estimate(0.95, 1.0 + 1.0 / days));
        let limit = |limit: i64, was: i64, now: i64| match limit {
            0 => 0,
            _ if spec.scales_limits && was > 0 => (limit as f64 * now as f64 / was as f64) as i64,
            _ => limit.max(now),
        };
        let limits = Resources {
            cpu: limit(declared.limits.cpu, declared.requests.cpu, target.cpu),
            memory: limit(declared.limits.memory, declared.requests.memory, target.memory),
        };
        cx.cluster.workloads[spec.target].recommended = Some((target, limits));

        let state = &cx.cluster.workloads[spec.target];
        if spec.mode == VpaMode::Initial || (pods.len() as u32) < spec.min_replicas {
            return;
        }
        let stopped =
            state.replicas.saturating_sub(pods.iter().filter(|pod| cx.cluster.pods[**pod].running).count() as u32);
        let is_off = |id: &PodId| {
            let (pod, has) =
                (&cx.cluster.pods[*id], cx.cluster.pods[*id].resources(cx.template(*id), cx.template(*id).main).0);
            let outside = has.max(lower) != has || has.max(upper) != upper;
            let drifted = |has: i64, target: i64| (has - target).abs() * 10 >= has;
            let aged =
                cx.now - pod.created >= DAY / 2 && (drifted(has.cpu, target.cpu) || drifted(has.memory, target.memory));
            pod.running && has != target && (outside || aged || oom_killed && pod.restarts > 0)
        };
        let chosen: Vec<_> = pods
            .iter()
            .copied()
            .filter(is_off)
            .take((state.replicas / 2).max(1).saturating_sub(stopped) as usize)
            .collect();
        chosen.into_iter().for_each(|pod| update(cx, admission, pod, spec.mode, (target, limits)));
    }

    /// Tells whether a container was killed for memory since the last look.
    fn observe(&mut self, cx: &Context, load: &mut dyn Load, pods: &[PodId]) -> bool {
        self.metrics.scrape(cx, load, self.spec.target);
        if cx.now.0 % DAY.0 == 0 {
            self.past_peaks.add(std::mem::take(&mut self.peak), cx.now);
        }
        for sample in self.metrics.samples(pods.iter().copied()).filter_map(|(_, sample)| sample) {
            self.cpu.add(sample.main_cpu, cx.now);
            self.peak = self.peak.max(sample.main_memory);
        }
        let kills = cx.recorder.figures.get(Scope::Workload(self.spec.target), Figure::OomKills);
        let killed = std::mem::replace(&mut self.oom_kills, kills) < kills;
        if killed {
            let limits = pods
                .iter()
                .filter(|pod| cx.cluster.pods[**pod].restarts > 0)
                .map(|pod| cx.cluster.pods[*pod].resources(cx.template(*pod), cx.template(*pod).main).1.memory);
            let reached = limits.max().unwrap_or(0);
            self.peak = self.peak.max(reached + (reached / 5).max(100 * MEBIBYTE));
        }
        killed
    }
}

/// In place if the mode and the node's room allow it, and otherwise by eviction.
fn update(cx: &mut Context, admission: &mut Admission, id: PodId, mode: VpaMode, resources: (Resources, Resources)) {
    let (template, mut resized) = (cx.template(id), cx.cluster.pods[id].clone());
    resized.resize(template, resources);
    let fits = |node: NodeId| {
        let requested = cx.cluster.nodes[node].requested - cx.cluster.pods[id].requests + resized.requests;
        requested.fits_in(cx.scenario.nodes[node].allocatable)
    };
    if mode == VpaMode::InPlaceOrRecreate && resized.node.is_some_and(fits) {
        admission.account(cx.scenario, &cx.cluster.pods[id], -1);
        admission.account(cx.scenario, &resized, 1);
        cx.cluster.edit_pod(id, |pod| pod.resize(template, resources));
        let process = &mut cx.cluster.processes[id][template.main];
        process.constrain(cx.now, resources.1, process.share);
        cx.cluster.note(id, PodChange::Replanned);
        cx.pod_event(Reason::ResizeCompleted, id, |_| "Pod resize completed");
    } else if eviction::evict(cx, id, None).is_ok() {
        cx.pod_event(Reason::EvictedByVPA, id, |_| "Pod was evicted to apply a resource recommendation");
    }
}

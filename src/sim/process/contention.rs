//! Containers on a node that cannot give them all the CPU they want share it by weight, anew in each slice.

use rustc_hash::FxHashMap;

use super::{Load, weight};
use crate::{
    model::{NodeId, Scenario, TemplateId, Time},
    sim::{
        cluster::{PodChange, PodId},
        context::Context,
        queue::Event,
    },
};

const BUSY_SLICE: Time = Time::millis(200);
const CALM_SLICE: Time = Time::SECOND;

pub struct Contention {
    /// Whether any program uses CPU at all.
    enabled: bool,
    /// For each serving pod on a watched node: when it was last looked at, its CPU time then, and its rate before.
    seen: FxHashMap<PodId, (Time, Time, f64)>,
}

/// The cores for each unit of weight at which `claims` of (demand, weight) use up `cores`; infinite if all fit.
fn water_level(claims: &mut [(f64, f64)], mut cores: f64) -> f64 {
    claims.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let mut weights: f64 = claims.iter().map(|(_, weight)| weight).sum();
    for (demand, weight) in claims {
        if *demand / *weight > cores / weights {
            return cores / weights;
        }
        (cores, weights) = (cores - *demand, weights - *weight);
    }
    f64::INFINITY
}

fn spends_cpu_on_requests(scenario: &Scenario, template: TemplateId, container: usize) -> bool {
    let template = &scenario.templates[template];
    container == template.main && !scenario.programs[template.main_container().program].request_cpu.is_zero()
}

impl Contention {
    pub fn new(scenario: &Scenario) -> Self {
        Self { enabled: scenario.programs.iter().any(|program| program.uses_cpu()), seen: FxHashMap::default() }
    }

    pub fn process_changed(&mut self, cx: &mut Context, pod: PodId) {
        if let Some(node) = cx.cluster.pods[pod].node.filter(|_| self.enabled) {
            self.seen.remove(&pod);
            cx.queue.no_later_than(cx.now, Event::CpuSlice(node));
        }
    }

    pub fn slice(&mut self, cx: &mut Context, load: &mut dyn Load, node: NodeId) {
        let cores = cx.scenario.nodes[node].allocatable.cpu.max(1) as f64 / 1e3;
        // Each hungry container: its pod, index and whether it serves.
        let (mut hungry, mut most, mut constrained) = (Vec::new(), 0.0, false);
        for pod in cx.cluster.read_ahead(cx.cluster.nodes[node].pods.iter().copied()) {
            let template = cx.cluster.pods[pod].template;
            for (index, process) in
                cx.cluster.processes.get(pod).into_iter().flatten().enumerate().filter(|(_, process)| process.alive)
            {
                let serves = load.reaches(template) && spends_cpu_on_requests(cx.scenario, template, index);
                let varies = serves || process.is_working_to_start(cx.now);
                if varies || process.idle_cores > 0.0 {
                    most += if varies { process.appetite() } else { process.appetite().min(process.idle_cores.into()) };
                    constrained |= process.share.is_finite();
                    hungry.push((pod, index, serves));
                }
            }
        }
        if most <= cores && !constrained {
            return;
        }

        let (mut claims, mut varying) = (Vec::new(), false);
        let request = |pod: PodId, index| cx.cluster.pods[pod].resources(cx.template(pod), index).0.cpu;
        let weights: Vec<_> = hungry.iter().map(|&(pod, index, _)| weight(request(pod, index)) as f64).collect();
        for (&(pod, index, serves), &weight) in hungry.iter().zip(&weights) {
            let process = &cx.cluster.processes[pod][index];
            let demand = match process.is_working_to_start(cx.now) {
                true if cx.now + BUSY_SLICE > process.work_from => f64::INFINITY,
                false if serves => self.demand(cx.now, load, pod, process.share),
                _ => 0.0,
            };
            varying |= serves || process.is_working_to_start(cx.now);
            claims.push(((demand + f64::from(process.idle_cores)).min(process.appetite()), weight));
        }
        let wanted: f64 = claims.iter().map(|(demand, _)| demand).sum();
        let level = water_level(&mut claims, cores);
        for ((pod, index, _), weight) in hungry.into_iter().zip(weights) {
            let share = (level * weight) as f32;
            let process = &mut cx.cluster.processes[pod][index];
            if share != process.share {
                process.constrain(cx.now, process.limits, share);
                cx.cluster.note(pod, PodChange::Replanned);
            }
        }
        if varying {
            cx.queue.no_later_than(
                cx.now + if wanted > 0.7 * cores { BUSY_SLICE } else { CALM_SLICE },
                Event::CpuSlice(node),
            );
        }
    }

    /// What the pod's requests took since the last look. One held back by its share, with work queued, wants
    /// all it can use.
    fn demand(&mut self, now: Time, load: &mut dyn Load, pod: PodId, share: f32) -> f64 {
        let usage = load.usage(pod, now);
        let (then, used, rate) = self.seen.entry(pod).or_insert((now, usage.cpu, 0.0));
        if now - *then >= BUSY_SLICE / 2 {
            (*rate, *then, *used) = ((usage.cpu - *used).as_seconds() / (now - *then).as_seconds(), now, usage.cpu);
        }
        if usage.runnable > 0 && *rate > 0.8 * f64::from(share) { f64::INFINITY } else { *rate }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_the_modest_leave_goes_to_the_rest_by_weight() {
        assert_eq!(super::water_level(&mut [(4.0, 10.0), (0.5, 50.0), (4.0, 20.0)], 2.0), 0.05);
        assert_eq!(super::water_level(&mut [(1.0, 1.0), (0.5, 50.0)], 2.0), f64::INFINITY);
    }
}

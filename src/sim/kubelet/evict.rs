//! A node that runs out of memory: the kubelet evicts a pod at its next check, unless the kernel kills one first.

use crate::{
    model::{
        Cause, Effect, Figure, MEBIBYTE, MEMORY_PRESSURE_TAINT, Node, NodeId, Reason, Role, Scenario, Taint, Template,
        Time,
    },
    sim::{
        cluster::PodId,
        context::Context,
        prefetch::prefetch,
        process::{Load, oom_score_adjustment},
        queue::Event,
    },
};

/// Capacity is allocatable plus this hard eviction threshold.
const THRESHOLD: f64 = (100 * MEBIBYTE) as f64;
const CHECK_PERIOD: Time = Time::seconds(10);
const PRESSURE_LASTS: Time = Time::seconds(300);
const CRITICAL_PRIORITY: i32 = 2_000_000_000;
const NODE_CRITICAL_PRIORITY: i32 = 2_000_001_000;

pub enum Relief {
    Evict(PodId),
    Kill(PodId, usize),
}

#[derive(Clone, Default)]
struct Watch {
    /// The most that its running containers could ever use; while that fits, nothing is watched.
    ceiling: f64,
    allocatable: f64,
    pressure_until: Option<Time>,
    evicting: Option<PodId>,
}

pub struct MemoryWatch {
    nodes: Vec<Watch>,
}

/// The memory request that sets a container's OOM score: a sidecar ranks no worse than the smallest app container.
fn ranking_request(requests: &[(Role, i64)], index: usize, unclaimed: i64) -> i64 {
    let smallest_app = requests.iter().filter(|(role, _)| *role == Role::App).map(|(_, request)| *request).min();
    let (role, own) = requests[index];
    own.max(smallest_app.filter(|_| role == Role::Sidecar).unwrap_or(0)) + unclaimed / requests.len() as i64
}

fn adjustment(template: &Template, index: usize, capacity: f64) -> f64 {
    let requests: Vec<_> =
        template.containers.iter().map(|container| (container.role, container.requests.memory)).collect();
    let claimed: i64 = requests.iter().filter(|(role, _)| *role != Role::Init).map(|(_, request)| request).sum();
    let request = ranking_request(&requests, index, (template.requests.memory - claimed).max(0));
    let critical = template.priority >= NODE_CRITICAL_PRIORITY;
    oom_score_adjustment(template.qos, critical, request, capacity as i64) as f64 * capacity / 1e3
}

impl MemoryWatch {
    pub fn new(scenario: &Scenario) -> Self {
        let watched = scenario.programs.iter().any(|program| program.uses_memory());
        let watch = |node: &Node| Watch { allocatable: node.allocatable.memory as f64, ..Watch::default() };
        Self { nodes: scenario.nodes.iter().filter(|_| watched).map(watch).collect() }
    }

    #[inline(always)]
    pub fn prefetch(&self, node: NodeId) {
        self.nodes.get(node.0 as usize).into_iter().for_each(|watch| prefetch(watch));
    }

    /// A container started (`sign` 1) or exited (-1).
    pub fn process_changed(&mut self, cx: &mut Context, pod: PodId, index: usize, sign: f64) {
        let Some(node) = cx.cluster.pods[pod].node.filter(|_| !self.nodes.is_empty()) else { return };
        let process = &cx.cluster.processes[pod][index];
        let allocatable = self.nodes[node].allocatable;
        let grows = process.leak > 0.0 || process.per_request > 0.0;
        let most = if grows { 2.0 * allocatable } else { process.base.max(process.peak).into() };
        let limit = cx.template(pod).containers[index].limits.memory;
        let watch = &mut self.nodes[node];
        watch.ceiling +=
            sign * if limit > 0 && cx.cluster.pods[pod].resized.is_none() { most.min(limit as f64) } else { most };
        if watch.ceiling > allocatable && sign > 0.0 {
            cx.queue.no_later_than(cx.now, Event::MemoryCheck(node));
        }
    }

    pub fn check(&mut self, cx: &mut Context, load: &mut dyn Load, node: NodeId) -> Option<Relief> {
        let (now, allocatable) = (cx.now, self.nodes[node].allocatable);
        let (mut usage, mut growth, mut varies) = (Vec::new(), 0.0, false);
        for &pod in &cx.cluster.nodes[node].pods {
            for (index, process) in
                cx.cluster.processes.get(pod).into_iter().flatten().enumerate().filter(|(_, process)| process.alive)
            {
                let serves = process.per_request > 0.0
                    && index == cx.template(pod).main
                    && load.reaches(cx.cluster.pods[pod].template);
                usage.push((pod, index, process.memory(now, if serves { load.usage(pod, now).open } else { 0 })));
                (growth, varies) = (growth + f64::from(process.leak), varies || serves);
            }
        }
        let used: f64 = usage.iter().map(|(.., bytes)| bytes).sum();
        let phase = Time(CHECK_PERIOD.0 / 1_000 * (crate::sim::chance::mix(cx.seed, node.0.into()) % 1_000) as i64);
        let watch = &mut self.nodes[node];
        let mut relief = None;
        if used >= allocatable + THRESHOLD {
            let badness = |(pod, index, bytes): &&(PodId, usize, f64)| {
                bytes + adjustment(cx.template(*pod), *index, allocatable + THRESHOLD)
            };
            relief = usage
                .iter()
                .max_by(|a, b| badness(a).total_cmp(&badness(b)))
                .map(|(pod, index, _)| Relief::Kill(*pod, *index));
        } else if used > allocatable && now.floor_to(CHECK_PERIOD, phase) == now {
            watch.pressure_until = Some(now + PRESSURE_LASTS);
            cx.cluster.taint(node, Taint::new(MEMORY_PRESSURE_TAINT, Effect::NoSchedule));
            if watch.evicting.is_none_or(|pod| cx.cluster.pod(pod).is_none()) {
                watch.evicting = first_to_evict(cx, &usage).inspect(|pod| report_eviction(cx, *pod));
                relief = watch.evicting.map(Relief::Evict);
            }
        }
        if watch.pressure_until.take_if(|until| *until <= now).is_some() {
            cx.cluster.untaint(node, MEMORY_PRESSURE_TAINT, None);
        }

        let reaches = |level: f64| {
            if used >= level { now } else { now + Time::from_seconds((level - used) / growth) + Time::millis(1) }
        };
        let by_kubelet = reaches(allocatable + 1.0).next_tick(CHECK_PERIOD, phase);
        let by_requests = if varies && watch.ceiling > allocatable { now + Time::SECOND } else { Time::NEVER };
        let next = by_kubelet
            .min(reaches(allocatable + THRESHOLD))
            .min(by_requests)
            .min(watch.pressure_until.unwrap_or(Time::NEVER));
        cx.queue.no_later_than(next, Event::MemoryCheck(node));
        relief
    }
}

/// Those above their request first, then lower priority, then the larger excess. QoS is no key.
fn first_to_evict(cx: &Context, usage: &[(PodId, usize, f64)]) -> Option<PodId> {
    let pods = usage
        .chunk_by(|a, b| a.0 == b.0)
        .map(|parts| (parts[0].0, parts.iter().map(|(.., bytes)| *bytes as i64).sum::<i64>()));
    let rank = |(pod, bytes): &(PodId, i64)| {
        let excess = bytes - cx.cluster.pods[*pod].requests.memory;
        (excess <= 0, cx.template(*pod).priority, -excess)
    };
    pods.filter(|(pod, _)| cx.template(*pod).priority < CRITICAL_PRIORITY).min_by_key(rank).map(|(pod, _)| pod)
}

fn report_eviction(cx: &mut Context, pod: PodId) {
    let class = ["BestEffort", "Burstable", "Guaranteed"][cx.template(pod).qos as usize];
    cx.pod_event(Reason::Evicted, pod, |_| format!("The node was low on resource: memory. The pod is {class}."));
    cx.recorder.count(cx.cluster.workload_of(pod), Figure::Evictions, 1.0);
    cx.blame(cx.cluster.pods[pod].template, cx.template(pod).main, Cause::NodeOutOfMemory, 1.0);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::Qos,
        sim::cases::{Fields, scheduler_cases},
    };

    #[test]
    fn oom_scores_match_upstream() {
        for row in scheduler_cases("oom_score_adj") {
            let of = |key, role| row.ints(key).into_iter().map(move |request| (role, request));
            let requests: Vec<_> =
                of("app", Role::App).chain(of("sidecar", Role::Sidecar)).chain(of("init", Role::Init)).collect();
            let steady = requests.iter().filter(|(role, _)| *role != Role::Init);
            let claimed = steady
                .clone()
                .map(|(_, request)| request)
                .sum::<i64>()
                .max(row.ints("init").into_iter().max().unwrap_or(0));
            let unclaimed = (row.int("pod_request") - claimed).max(0);
            let qos = [Qos::BestEffort, Qos::Burstable, Qos::Guaranteed][row.int("qos") as usize];
            let score = |index| {
                oom_score_adjustment(
                    qos,
                    row.int("node_critical") == 1,
                    ranking_request(&requests, index, unclaimed),
                    row.int("capacity"),
                )
            };
            assert_eq!((0..steady.count()).map(score).collect::<Vec<_>>(), row.ints("expected"), "{row}");
        }
    }
}

//! The HorizontalPodAutoscaler.

mod limits;
mod replicas;

use self::{
    limits::History,
    replicas::{Reading, State},
};
use super::metrics::{Metrics, Sample};
use crate::{
    model::{Activity, Cause, Hpa, Measure, Metric, Reason, Role, Subject, Target, Time},
    sim::{
        cluster::{PodId, Standing},
        context::Context,
        process::Load,
        queue::Event,
    },
};

const PERIOD: Time = Time::seconds(15);
const CPU_INITIALIZATION: Time = Time::seconds(300);
const INITIAL_READINESS_DELAY: Time = Time::seconds(30);

pub struct Horizontal<'a> {
    index: u32,
    /// It syncs at this time and every period after.
    phase: Time,
    spec: &'a Hpa,
    metrics: Metrics,
    history: History,
    complained: bool,
}

impl<'a> Horizontal<'a> {
    pub(super) fn new(cx: &mut Context<'a>, index: u32) -> Self {
        let spec = &cx.scenario.hpas[index as usize];
        let (sync, scrape) = (cx.within(PERIOD), cx.within(PERIOD));
        cx.queue.at(sync, Event::Hpa(index));
        if spec.measures() {
            cx.queue.at(scrape, Event::Scrape(index));
        }
        Self { index, phase: sync, spec, metrics: Metrics::default(), history: History::default(), complained: false }
    }

    pub(super) fn wake(&self, cx: &mut Context) {
        cx.queue.no_later_than(cx.now.next_tick(PERIOD, self.phase), Event::Hpa(self.index));
    }

    pub fn scrape(&mut self, cx: &mut Context, load: &mut dyn Load) {
        cx.queue.at(cx.now + PERIOD, Event::Scrape(self.index));
        self.metrics.scrape(cx, load, self.spec.target);
    }

    pub fn sync(&mut self, cx: &mut Context) {
        if self.spec.measures() {
            cx.queue.at(cx.now + PERIOD, Event::Hpa(self.index));
        }
        let (spec, current) = (self.spec, cx.cluster.workloads[self.spec.target].replicas);
        let Some(version) = cx.version(spec.target).filter(|_| current > 0 && cx.cluster.switches[spec.exists]) else {
            return;
        };
        let (desired, why) = if (spec.min..=spec.max).contains(&current) {
            let proposals: Vec<_> = spec.metrics.iter().map(|metric| self.propose(cx, (*metric)?, current)).collect();
            // A metric that fails lets the others scale up, but not down.
            let least = if proposals.contains(&None) { current } else { 0 };
            let Some(proposal) = proposals.into_iter().flatten().max().filter(|proposal| *proposal >= least) else {
                return;
            };
            let desired = self.history.limit(spec, current, proposal, cx.now);
            (desired, if desired > current { "a metric is above its target" } else { "All metrics below target" })
        } else {
            (current.clamp(spec.min, spec.max), "the count is outside minReplicas and maxReplicas")
        };
        if desired != current {
            if cx.cluster.workloads[spec.target].tally.counts.updated
                < cx.cluster.workloads[spec.target].tally.counts.current
                && cx.cluster.workloads[spec.target].standing != Standing::RolledOut
            {
                cx.blame(version.template, 0, Cause::ScaledMidRollout, current.abs_diff(desired).into());
            }
            self.history.note_scaling(cx.now, i64::from(desired) - i64::from(current));
            cx.cluster.scale(spec.target, desired);
            cx.event(Reason::SuccessfulRescale, Subject::Workload(spec.target), |_| {
                format!("New size: {desired}; reason: {why}")
            });
        }
    }

    fn propose(&mut self, cx: &mut Context, metric: Metric, current: u32) -> Option<u32> {
        let active = cx.cluster.pods_of(self.spec.target).filter(|pod| cx.cluster.pods[*pod].is_active());
        let readings: Vec<_> =
            self.metrics.samples(active).map(|(pod, sample)| Self::read(cx, pod, sample, metric.measure)).collect();
        if matches!(metric.target, Target::Utilization(_)) && readings.iter().any(|reading| reading.request == 0) {
            if !std::mem::replace(&mut self.complained, true) {
                let message = "failed to get utilization: a container has no request for that resource";
                cx.event(Reason::FailedGetResourceMetric, Subject::Workload(self.spec.target), |_| message);
            }
            return None;
        }
        replicas::propose(current, metric.target, &readings)
    }

    fn read(cx: &Context, id: PodId, sample: Option<&Sample>, measure: Measure) -> Reading {
        let (pod, template) = (&cx.cluster.pods[id], cx.template(id));
        let containers = (0..template.containers.len()).filter(|index| template.containers[*index].role != Role::Init);
        let requests = containers
            .map(|index| pod.resources(template, index).0)
            .map(|wanted| if measure == Measure::Cpu { wanted.cpu } else { wanted.memory });
        let state = match sample {
            _ if !pod.running => State::Unready,
            None => State::Missing,
            Some(_) if measure != Measure::Cpu => State::Ready,
            Some(sample) if cx.now < pod.created + CPU_INITIALIZATION => {
                if sample.window_start < pod.ready_since {
                    State::Unready
                } else {
                    State::Ready
                }
            }
            // Later, only a pod that has never been Ready is left out.
            Some(_) if pod.doing != Activity::Unready && cx.now > pod.created + INITIAL_READINESS_DELAY => {
                State::Unready
            }
            Some(_) => State::Ready,
        };
        let request = if requests.clone().any(|request| request == 0) { 0 } else { requests.sum() };
        Reading { state, request, usage: sample.map_or(0, |sample| sample.of(measure)) }
    }
}

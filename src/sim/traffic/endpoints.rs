//! Which pods a route sends new connections to. It lags behind the pods.

use std::collections::VecDeque;

use indexmap::IndexMap;
use rand::{Rng, RngExt};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{
    model::{Route, ServiceId, TemplateId, Time, Via},
    sim::{cluster::PodId, context::Context, queue::Event},
};

/// From a pod's change until its EndpointSlice has reached the proxy.
const SLICE_LATENCY: Time = Time::millis(15);
/// In a cluster with other Services, the chance that one of them has just used up the proxy's sync.
const BUSY_ELSEWHERE: f64 = 0.5;

/// The lists of a route. `Draining` pods are terminating, yet still Ready.
#[derive(Clone, Copy, PartialEq, Eq)]
enum List {
    Ready,
    Canary,
    Draining,
}

#[derive(Clone, Copy)]
enum Update {
    Pod(PodId, TemplateId, Option<List>),
    CanaryWeight(u32),
}

/// The last sync of each kind of proxy, which may still be to come, and how long it takes to land.
#[derive(Default)]
pub(super) struct Pacing([Option<(Time, Time)>; 3]);

impl Pacing {
    /// An idle proxy syncs at once, with the one change that woke it. The next changes wait out its period.
    fn sync_for_a_change(&mut self, cx: &mut Context, via: Via) -> (Time, Time) {
        let (now, period) = (cx.now + SLICE_LATENCY, via.sync_period());
        let sync = match self.0[via as usize] {
            Some(pending) if pending.0 > now => return pending,
            Some((last, _)) if last + period > now => last + period,
            _ if cx.noise.random_bool(BUSY_ELSEWHERE) => now + cx.within(period),
            _ => now,
        };
        *self.0[via as usize].insert((sync, via.latency(false).time(&mut cx.noise)))
    }
}

#[derive(Default)]
pub(super) struct Endpoints {
    lists: [IndexMap<PodId, TemplateId, FxBuildHasher>; 3],
    canary_weight: u32,
    turn: usize,
    updates: VecDeque<(Time, Update)>,
    /// What the last update of each pod said, and when it lands.
    announced: FxHashMap<PodId, (Option<List>, Time)>,
    announced_weight: u32,
}

fn list_for(cx: &Context, route: &Route, id: PodId) -> Option<List> {
    let pod = cx.cluster.pod(id)?;
    let template = &cx.scenario.templates[pod.template];
    let exists = |service: &&ServiceId| cx.cluster.switches[cx.scenario.services[**service].exists];
    let service = *route.services.iter().find(exists).filter(|service| template.services.contains(service))?;
    let side = match cx.cluster.steering.get(&service) {
        Some(steering) if steering.hash != template.hash => {
            steering.canary.filter(|(hash, _)| *hash == template.hash).map(|_| List::Canary)?
        }
        _ => List::Ready,
    };
    match pod.deleted() {
        _ if cx.scenario.services[service].publishes_unready => Some(side),
        _ if !pod.containers_ready => None,
        None => Some(side),
        Some(_) => (route.via == Via::KubeProxy && side == List::Ready).then_some(List::Draining),
    }
}

impl Endpoints {
    /// Announces what has changed for these pods, as one change. Without `pacing` it lands at once.
    pub(super) fn relist(&mut self, cx: &mut Context, route: &Route, pods: &[PodId], mut pacing: Option<&mut Pacing>) {
        let (mut sync, mut landings) = (None, [None; 2]);
        let mut landing = |cx: &mut Context, adding: bool| {
            let Some(pacing) = pacing.as_mut() else { return cx.now };
            *landings[usize::from(adding)].get_or_insert_with(|| {
                match if adding { &route.add_delay } else { &route.remove_delay } {
                    Some(given) => cx.now + given.time(&mut cx.noise),
                    None => {
                        let (start, latency) = *sync.get_or_insert_with(|| pacing.sync_for_a_change(cx, route.via));
                        // A proxy swaps its whole table at once. A cloud balancer adds and
                        // removes each target by itself.
                        start
                            + if route.via == Via::AwsAlb {
                                route.via.latency(adding).time(&mut cx.noise)
                            } else {
                                latency
                            }
                    }
                }
            })
        };
        let changes: Vec<_> = pods
            .iter()
            .map(|id| (*id, list_for(cx, route, *id), self.announced.get(id).copied().unwrap_or_default()))
            .collect();
        // A switch of the whole Service must leave no gap between the old pods and the new.
        let switches =
            pods.len() > 1 && changes.iter().any(|(_, list, (before, _))| list.is_some() && before.is_none());
        for (id, list, (before, lands)) in changes {
            if list != before {
                let adding = matches!(list, Some(List::Ready | List::Canary));
                let own =
                    if switches && !adding { landing(cx, true).max(landing(cx, false)) } else { landing(cx, adding) };
                let (at, pod) = (own.max(lands), &cx.cluster.pods[id]);
                self.queue(at, Update::Pod(id, pod.template, list));
                self.announced.insert(id, (list, at));
                if adding && pod.gate_closed {
                    cx.queue.at(at, Event::OpenGate(id));
                }
            }
            if cx.cluster.pods[id].ended {
                self.announced.remove(&id);
            }
        }
        let weight = route
            .services
            .iter()
            .find_map(|service| cx.cluster.steering.get(service)?.canary)
            .map_or(0, |(_, weight)| weight);
        if std::mem::replace(&mut self.announced_weight, weight) != weight {
            self.queue(landing(cx, true), Update::CanaryWeight(weight));
        }
    }

    fn queue(&mut self, at: Time, update: Update) {
        self.updates.insert(self.updates.partition_point(|(other, _)| *other <= at), (at, update));
    }

    pub(super) fn next_update(&self) -> Time {
        self.updates.front().map_or(Time::NEVER, |(at, _)| *at)
    }

    pub(super) fn apply_until(&mut self, now: Time) {
        while let Some((_, update)) = self.updates.pop_front_if(|(at, _)| *at <= now) {
            match update {
                Update::CanaryWeight(weight) => self.canary_weight = weight,
                Update::Pod(pod, template, list) => {
                    self.lists.iter_mut().for_each(|list| _ = list.swap_remove(&pod));
                    list.into_iter().for_each(|list| _ = self.lists[list as usize].insert(pod, template));
                }
            }
        }
    }

    pub(super) fn is_ready(&self, pod: PodId) -> bool {
        self.lists[..2].iter().any(|list| list.contains_key(&pod))
    }

    /// A pod that is not among those `tried`.
    #[inline(always)]
    pub(super) fn pick(&mut self, via: Via, tried: &[PodId], rng: &mut impl Rng) -> Option<(PodId, TemplateId)> {
        let [ready, canary, draining] = &self.lists;
        let list = match self.canary_weight {
            weight @ 1.. if !canary.is_empty() && (ready.is_empty() || rng.random_range(0..100) < weight) => canary,
            _ if ready.is_empty() => draining,
            _ => ready,
        };
        if list.len() <= tried.len() && list.keys().all(|pod| tried.contains(pod)) {
            return None;
        }
        loop {
            self.turn = if via == Via::KubeProxy {
                rng.random_range(0..list.len() as u32) as usize
            } else {
                (self.turn + 1) % list.len()
            };
            let (pod, template) = list.get_index(self.turn)?;
            if !tried.contains(pod) {
                return Some((*pod, *template));
            }
        }
    }
}

//! Requests. They never pass through the main queue: routes that share pods form a group, which runs in a tight
//! loop up to the present whenever one of those pods is read or changed.

mod arrivals;
mod backend;
mod connections;
mod demand;
mod endpoints;
mod group;
mod tally;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::{backend::Backend, endpoints::Pacing, group::Group, tally::Tally};
use super::{
    cluster::{ByPod, PodChange, PodId},
    context::Context,
    process::{Load, Served, Usage},
    queue::Event,
};
use crate::model::{NodeId, Scenario, SwitchId, TemplateId, Time, with_ids};

/// How late the kubelet may learn of a container that its requests drove out of memory.
const SLICE: Time = Time::millis(250);
/// Chance is drawn for this many requests at once, since draws that are made together overlap in the processor.
const BATCH: usize = 64;

type Backends = ByPod<Backend>;

/// Which routes share pods.
pub struct Groups {
    routes: Vec<Vec<usize>>,
    /// By the switch of each state of a Service.
    of_service: FxHashMap<SwitchId, Vec<u32>>,
    of_template: Vec<Option<u32>>,
}

impl Groups {
    pub fn new(scenario: &Scenario) -> Self {
        let (mut routes, mut of_template) = (Vec::<Vec<usize>>::new(), vec![None; scenario.templates.len()]);
        let templates = |route: usize| {
            scenario.routes[route].services.iter().flat_map(|service| &scenario.services[*service].templates)
        };
        for route in 0..scenario.routes.len() {
            let joined: SmallVec<[u32; 4]> = templates(route).filter_map(|template| of_template[*template]).collect();
            let mut members: Vec<_> =
                joined.iter().flat_map(|group| std::mem::take(&mut routes[*group as usize])).collect();
            members.push(route);
            members
                .iter()
                .flat_map(|member| templates(*member))
                .for_each(|template| of_template[*template] = Some(routes.len() as u32));
            routes.push(members);
        }
        let mut of_service = FxHashMap::<_, Vec<_>>::default();
        for (members, group) in routes.iter().zip(0..) {
            for service in members.iter().flat_map(|route| &scenario.routes[*route].services).unique() {
                of_service.entry(scenario.services[*service].exists).or_default().push(group);
            }
        }
        Self { routes, of_service, of_template }
    }
}

pub struct Traffic<'a> {
    sharing: &'a Groups,
    groups: Vec<Group<'a>>,
    backends: Backends,
    tally: Tally<'a>,
    pacing: Pacing,
}

impl<'a> Traffic<'a> {
    pub fn new(cx: &mut Context<'a>, groups: &'a Groups) -> Self {
        for (template, group) in with_ids::<TemplateId, _>(&groups.of_template) {
            let template = &cx.scenario.templates[template];
            let main = template.main_container();
            if let Some(group) = group
                .filter(|_| main.limits.memory > 0 && !cx.scenario.programs[main.program].memory_per_request.is_zero())
            {
                cx.queue.no_later_than(SLICE, Event::TrafficSlice(group));
            }
        }
        Self {
            sharing: groups,
            groups: groups.routes.iter().map(|routes| Group::new(cx, routes)).collect(),
            backends: Backends::default(),
            tally: Tally::new(cx),
            pacing: Pacing::default(),
        }
    }

    /// Brings the group up to `now`.
    fn catch_up(&mut self, group: u32, now: Time) -> &mut Group<'a> {
        let group = &mut self.groups[group as usize];
        group.advance(now, &mut self.backends, &mut self.tally);
        group
    }

    fn caught_up_backend(&mut self, pod: PodId, now: Time) -> Option<&mut Backend> {
        let group = self.backends.get(pod)?.group;
        self.catch_up(group, now);
        self.groups[group as usize].collect_replies(pod, now, &mut self.backends, &mut self.tally);
        self.backends.get_mut(pod)
    }

    /// While `constructing`, routes use a pod at once.
    #[inline]
    pub fn pod_changed(&mut self, cx: &mut Context<'a>, pod: PodId, change: PodChange, constructing: bool) {
        if !self.groups.is_empty()
            && !matches!(change, PodChange::Created | PodChange::Available)
            && cx.cluster.pods[pod].bound
        {
            self.follow(cx, pod, change, constructing);
        }
    }

    fn follow(&mut self, cx: &mut Context<'a>, id: PodId, change: PodChange, constructing: bool) {
        let template = cx.cluster.pods[id].template;
        if let Some(group) = self.sharing.of_template[template].filter(|_| !self.backends.contains(id)) {
            self.backends.insert(id, Backend::new(template, group));
            self.groups[group as usize].pods.insert(id);
            cx.cluster.pods[id].gate_closed =
                cx.template(id).balancer_gate && !constructing && change == PodChange::Bound;
        }
        let Some(group) = self.caught_up_backend(id, cx.now).map(|backend| backend.group) else { return };
        let (group, backend) = (&mut self.groups[group as usize], &mut self.backends[id]);
        if let Some(cut) = backend.follow(cx, id, change) {
            group.cut(id, backend, cut, cx.now, &mut self.tally);
        }
        group.watch(id, backend);
        if matches!(
            change,
            PodChange::Readiness | PodChange::Terminating | PodChange::Edited | PodChange::Ended(_) | PodChange::Bound
        ) {
            group.relist(cx, &[id], (!constructing).then_some(&mut self.pacing));
        }
        if let PodChange::Ended(_) = change {
            group.pods.swap_remove(&id);
            self.backends.remove(id);
        }
    }

    pub fn power_changed(&mut self, cx: &Context, node: NodeId) {
        let powered = cx.cluster.nodes[node].powered;
        for &pod in &cx.cluster.nodes[node].pods {
            if let Some(group) = self.caught_up_backend(pod, cx.now).map(|backend| backend.group) {
                let cut = self.backends[pod].set_powered(powered);
                self.groups[group as usize].cut(pod, &mut self.backends[pod], cut, cx.now, &mut self.tally);
            }
        }
    }

    /// After a Service, or where it is steered, changed.
    /// `switch` may be that of any other object.
    pub fn service_changed(&mut self, cx: &mut Context<'a>, switch: SwitchId, constructing: bool) {
        for &group in self.sharing.of_service.get(&switch).into_iter().flatten() {
            let pods: Vec<_> = self.catch_up(group, cx.now).pods.iter().copied().collect();
            self.groups[group as usize].relist(cx, &pods, (!constructing).then_some(&mut self.pacing));
        }
    }

    /// Tells which pods' main containers ran out of memory in the slice, and when.
    pub fn slice(&mut self, cx: &mut Context, group: u32) -> Vec<(PodId, Time)> {
        cx.queue.no_later_than(cx.now + SLICE, Event::TrafficSlice(group));
        std::mem::take(&mut self.catch_up(group, cx.now).out_of_memory)
    }

    pub fn finish(mut self, cx: &mut Context) {
        for group in &mut self.groups {
            group.finish(cx.now, &mut self.backends, &mut self.tally);
        }
        self.tally.finish(cx);
    }
}

impl Load for Traffic<'_> {
    fn reaches(&self, template: TemplateId) -> bool {
        !self.groups.is_empty() && self.sharing.of_template[template].is_some()
    }

    fn usage(&mut self, pod: PodId, now: Time) -> Usage {
        self.caught_up_backend(pod, now).map(|backend| backend.server.usage()).unwrap_or_default()
    }

    fn drained_at(&mut self, pod: PodId, now: Time) -> Time {
        self.caught_up_backend(pod, now).map_or(now, |backend| backend.server.drained_at(now))
    }

    fn delays_probe(&mut self, pod: PodId, now: Time, timeout: Time) -> bool {
        self.caught_up_backend(pod, now).is_some_and(|backend| backend.delays_probe(now, timeout))
    }

    fn served(&mut self, template: TemplateId, now: Time) -> Served {
        if let Some(group) = self.sharing.of_template[template] {
            self.catch_up(group, now);
            self.groups[group as usize].collect_all(now, &mut self.backends, &mut self.tally);
        }
        self.tally.served(template, now)
    }
}

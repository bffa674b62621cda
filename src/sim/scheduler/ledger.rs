//! The scheduler's own picture of the nodes: bound pods, and those assumed to be.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{
    Rules,
    census::{Census, CounterId, Territory},
    counter::Counter,
    tiers::Tiers,
};
use crate::{
    model::{NodeId, Resources, Template, TemplateId, Ustr},
    sim::{
        cluster::{ByPod, PodId},
        context::Context,
        prefetch::prefetch,
    },
};

/// A pod that wants a node.
pub(super) struct Applicant<'a> {
    pub(super) id: PodId,
    pub(super) template_id: TemplateId,
    pub(super) template: &'a Template,
    pub(super) requests: Resources,
    pub(super) pinned: Option<NodeId>,
    /// Any node without taints will do.
    pub(super) indifferent: bool,
    /// Off for a made-up pod, which stands for several templates.
    pub(super) heeds_other_pods: bool,
}

/// Pods of one class fit the same nodes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Class {
    pub(super) template: TemplateId,
    pub(super) requests: Resources,
    pub(super) pinned: Option<NodeId>,
    /// They have preempted, and wait for their victims.
    pub(super) nominated: bool,
}

impl<'a> Applicant<'a> {
    pub(super) fn of(cx: &Context<'a>, id: PodId) -> Self {
        let (pod, template) = (&cx.cluster.pods[id], cx.template(id));
        let indifferent = pod.pinned.is_none() && !cx.scenario.placements[template.placement].is_selective();
        Self {
            id,
            template_id: pod.template,
            template,
            requests: pod.requests,
            pinned: pod.pinned,
            indifferent,
            heeds_other_pods: true,
        }
    }

    pub(super) fn class(&self) -> Class {
        Class { template: self.template_id, requests: self.requests, pinned: self.pinned, nominated: false }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Seat {
    pub(super) position: u32,
    pub(super) template: TemplateId,
    pub(super) priority: i32,
    requests: Resources,
    live: bool,
}

impl Seat {
    fn of(cx: &Context, id: PodId, position: u32) -> Self {
        let (pod, priority) = (&cx.cluster.pods[id], cx.template(id).priority);
        Self { position, template: pod.template, priority, requests: pod.requests, live: pod.deleted().is_none() }
    }
}

/// Preemptors that are alike, and for which one node is kept.
pub(super) struct Nominees {
    seat: Seat,
    pub(super) pods: SmallVec<[PodId; 2]>,
}

#[derive(Clone)]
pub(super) struct Room {
    pub(super) allocatable: Resources,
    pub(super) requested: Resources,
    /// What scoring counts on top, for containers that request nothing.
    pub(super) scoring_extra: Resources,
    pub(super) free_pods: i32,
    pub(super) present: bool,
    /// It has no taint.
    pub(super) open: bool,
}

/// The positions whose room changed, newest last. Only the recent ones are kept.
#[derive(Default)]
pub(super) struct ChangeLog {
    dropped: u64,
    recent: Vec<u32>,
}

impl ChangeLog {
    pub(super) fn end(&self) -> u64 {
        self.dropped + self.recent.len() as u64
    }

    pub(super) fn since(&self, mark: u64) -> Option<&[u32]> {
        self.recent.get(mark.checked_sub(self.dropped)? as usize..)
    }

    fn push(&mut self, position: u32, nodes: usize) {
        if self.recent.len() >= 2 * nodes + 64 {
            self.dropped += self.recent.drain(..nodes + 32).len() as u64;
        }
        self.recent.push(position);
    }
}

pub(super) struct Ledger<'a> {
    pub(super) rules: &'a Rules,
    /// By position.
    pub(super) rooms: Vec<Room>,
    pub(super) present: u32,
    pub(super) extended: FxHashMap<(u32, Ustr), i64>,
    pub(super) tiers: Tiers,
    pub(super) log: ChangeLog,
    /// Preemptors, by the position that is kept for them.
    pub(super) nominees: FxHashMap<u32, Vec<Nominees>>,
    /// What they request.
    pub(super) kept: Tiers,
    nominations: ByPod<u32>,
    /// Preemptors that have lost their node to a more important one, and have yet to notice.
    pub(super) displaced: Vec<PodId>,
    pub(super) seats: ByPod<Seat>,
    counters: Vec<Counter>,
    territories: Cow<'a, [Territory]>,
}

impl<'a> Ledger<'a> {
    pub(super) fn new(cx: &Context, rules: &'a Rules) -> Self {
        let room = |id: &NodeId| {
            let node = &cx.scenario.nodes[*id];
            let none = Resources::default();
            Room {
                allocatable: node.allocatable,
                requested: none,
                scoring_extra: none,
                free_pods: node.max_pods as i32,
                present: node.present,
                open: node.taints.is_empty(),
            }
        };
        Self {
            rules,
            rooms: rules.order.iter().map(room).collect(),
            present: cx.scenario.nodes.iter().filter(|node| node.present).count() as u32,
            extended: FxHashMap::default(),
            tiers: Tiers::new(rules),
            log: ChangeLog { dropped: 0, recent: Vec::with_capacity(64) },
            nominees: FxHashMap::default(),
            kept: Tiers::new(rules),
            nominations: ByPod::default(),
            displaced: Vec::new(),
            seats: ByPod::default(),
            counters: rules.counters.iter().map(|spec| Counter::among(rules.territories[spec.scope].bound())).collect(),
            territories: Cow::Borrowed(&rules.territories),
        }
    }

    #[inline]
    pub(super) fn census(&self, id: CounterId) -> Census<'_> {
        Census { counter: &self.counters[id], territory: &self.territories[self.rules.counters[id].scope] }
    }

    #[inline(always)]
    pub(super) fn prefetch_counters(&self, template: TemplateId) {
        self.rules.templates[template].feeds.iter().for_each(|id| prefetch(&self.counters[*id]));
    }

    #[inline(always)]
    pub(super) fn prefetch_domains(&self, seat: &Seat) {
        let feeds = self.rules.templates[seat.template].feeds.iter().map(|id| self.census(*id));
        feeds.for_each(|census| census.counter.prefetch(census.territory.domains[seat.position as usize]));
    }

    pub(super) fn seat(&mut self, cx: &Context, id: PodId, position: u32) {
        self.reseat(cx, id, Seat::of(cx, id, position));
    }

    pub(super) fn reseat(&mut self, cx: &Context, id: PodId, seat: Seat) {
        self.seats.insert(id, seat);
        self.account(cx, &seat, 1);
    }

    pub(super) fn unseat(&mut self, cx: &Context, id: PodId) -> Option<Seat> {
        let seat = *self.seats.get(id)?;
        self.seats.discard(id);
        self.account(cx, &seat, -1);
        Some(seat)
    }

    /// Tells whether a hard spread constraint counted the pod.
    pub(super) fn stop_counting_as_live(&mut self, id: PodId) -> bool {
        let Some(seat) = self.seats.get_mut(id).filter(|seat| seat.live) else { return false };
        seat.live = false;
        let seat = *seat;
        self.feed(&seat, -1, |_, live_only| live_only);
        self.rules.templates[seat.template].feeds.iter().any(|counter| self.rules.counters[*counter].needs_minimum)
    }

    fn account(&mut self, cx: &Context, seat: &Seat, count: i32) {
        self.take_room(cx, seat, count);
        self.tiers.add(seat.position, seat.priority, count, seat.requests);
        self.log.push(seat.position, self.rooms.len());
        self.feed(seat, count, |_, live_only| seat.live || !live_only);
    }

    /// Adds so many of the seat, as far as the filters for `pod` can tell. The caller must undo it.
    pub(super) fn suppose(&mut self, cx: &Context, pod: &Applicant, seat: &Seat, count: i32) {
        let rules = &self.rules.templates[pod.template_id];
        let read = || rules.gate_counters().chain(rules.ports);
        self.take_room(cx, seat, count);
        if read().next().is_some() {
            self.feed(seat, count, |counter, live_only| (seat.live || !live_only) && read().any(|id| id == counter));
        }
    }

    #[inline]
    fn take_room(&mut self, cx: &Context, seat: &Seat, count: i32) {
        let (template, room) = (&cx.scenario.templates[seat.template], &mut self.rooms[seat.position as usize]);
        room.requested += seat.requests.times(count);
        room.scoring_extra += template.scoring_extra.times(count);
        room.free_pods -= count;
        for &(name, amount) in &template.extended {
            *self.extended.entry((seat.position, name)).or_default() += amount * i64::from(count);
        }
    }

    fn feed(&mut self, seat: &Seat, count: i32, applies: impl Fn(CounterId, bool) -> bool) {
        for &id in &self.rules.templates[seat.template].feeds {
            let spec = self.rules.counters[id];
            if applies(id, spec.live_only) {
                self.counters[id].add(
                    self.territories[spec.scope].domains[seat.position as usize],
                    count,
                    spec.needs_minimum,
                );
            }
        }
    }

    /// After the node's labels, taints or presence changed.
    pub(super) fn refresh_node(&mut self, cx: &Context, position: u32) {
        let (id, rules, at) = (self.rules.order[position as usize], self.rules, position as usize);
        let (node, was_present) = (&cx.cluster.nodes[id], self.rooms[at].present);
        let domains: Vec<_> =
            rules.scopes.iter().map(|scope| scope.domain(cx.scenario, rules, id, &node.labels, &node.taints)).collect();
        let moved = self.territories.iter().zip(&domains).any(|(territory, domain)| territory.domains[at] != *domain);
        let residents = if moved { self.seats_at(cx, position) } else { Vec::new() };
        residents.iter().for_each(|seat| self.account(cx, seat, -1));
        if moved || was_present != node.present {
            for (territory, domain) in self.territories.to_mut().iter_mut().zip(domains) {
                territory.count_node(position, -i32::from(was_present));
                territory.assign(at, domain);
                territory.count_node(position, i32::from(node.present));
            }
        }
        residents.iter().for_each(|seat| self.account(cx, seat, 1));
        self.present = self.present + u32::from(node.present) - u32::from(was_present);
        (self.rooms[at].present, self.rooms[at].open) = (node.present, node.taints.is_empty());
        self.log.push(position, self.rooms.len());
    }

    fn seats_at(&self, cx: &Context, position: u32) -> Vec<Seat> {
        let node = self.rules.order[position as usize];
        let bound: Vec<_> =
            cx.cluster.nodes[node].pods.iter().filter_map(|pod| self.seats.get(*pod)).copied().collect();
        let taken = cx.scenario.nodes[node].max_pods as i32 - self.rooms[position as usize].free_pods;
        if bound.len() as i32 == taken {
            return bound;
        }
        // The node does not list pods whose binding is still under way.
        self.seats.iter().map(|(_, seat)| *seat).filter(|seat| seat.position == position).collect()
    }

    pub(super) fn nomination(&self, id: PodId) -> Option<u32> {
        self.nominations.get(id).copied()
    }

    /// The other preemptors that the node is kept for, unless they matter less: a seat, and how many take it.
    pub(super) fn nominees_ahead(&self, pod: &Applicant, position: u32) -> impl Iterator<Item = (Seat, i32)> {
        let ahead = self
            .nominees
            .get(&position)
            .into_iter()
            .flatten()
            .filter(|group| group.seat.priority >= pod.template.priority);
        ahead.map(|group| (group.seat, group.pods.iter().filter(|other| **other != pod.id).count() as i32))
    }

    /// A quick first check: false if CPU or memory is short beside the nominees, even once `freed` has gone.
    #[inline]
    pub(super) fn leaves_room(&self, pod: &Applicant, position: u32, freed: Resources) -> bool {
        let room = &self.rooms[position as usize];
        let kept = self.kept.requested(position, pod.template.priority..).unwrap_or_default();
        pod.requests.fits_in((room.allocatable - room.requested + freed - kept).max(Resources::default()))
            || self.nomination(pod.id) == Some(position)
    }

    /// Returns the position that was kept for the pod.
    pub(super) fn withdraw(&mut self, id: PodId) -> Option<u32> {
        let position = self.nominations.remove(id)?;
        let groups = self.nominees.get_mut(&position)?;
        let Nominees { seat, pods } = groups.iter_mut().find(|group| group.pods.contains(&id))?;
        pods.retain(|other| *other != id);
        self.kept.add(position, seat.priority, -1, seat.requests);
        groups.retain(|group| !group.pods.is_empty());
        if groups.is_empty() {
            self.nominees.remove(&position);
        }
        Some(position)
    }

    /// Keeps the node for the pod, which must have no other. Preemptors of lower priority lose it.
    pub(super) fn nominate(&mut self, cx: &Context, pod: &Applicant, position: u32) {
        let (seat, groups) = (Seat::of(cx, pod.id, position), self.nominees.entry(position).or_default());
        for lower in groups.extract_if(.., |group| group.seat.priority < seat.priority) {
            self.kept.add(position, lower.seat.priority, -(lower.pods.len() as i32), lower.seat.requests);
            lower.pods.iter().for_each(|displaced| self.nominations.discard(*displaced));
            self.displaced.extend(lower.pods);
        }
        self.kept.add(position, seat.priority, 1, seat.requests);
        match groups.iter_mut().find(|group| group.seat == seat) {
            Some(group) => group.pods.push(pod.id),
            None => groups.push(Nominees { seat, pods: smallvec![pod.id] }),
        }
        self.nominations.insert(pod.id, position);
    }
}

//! The scheduler's queue. Pods that fit nowhere are parked by class, and one pod speaks for each.
//!
//! Back-off only orders work in a busy scheduler, and attempts take no time here, so a woken pod is tried at once.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{
    backlog::{Backlog, Need, Place},
    census::CounterId,
    ledger::{Applicant, Class, Ledger},
    preemption::Outcome,
    rejection::Diagnosis,
};
use crate::{
    model::{Cause, Reason, TemplateId, Time},
    sim::{
        client::Client,
        cluster::{ByPod, PodId},
        context::Context,
    },
};

/// A change that may help a parked pod.
#[derive(Clone, Copy)]
pub(super) enum Hint {
    Freed(u32, TemplateId),
    Seated(TemplateId),
    /// A pod on this node can be a victim from now on.
    Bound(u32),
    Node(u32),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    place: Place,
    pub(super) pod: PodId,
    was_parked: bool,
    /// The node that it was woken for, and that goes to the next taker after this turn.
    offer: Option<u32>,
}

const FRONT: Place = (i32::MAX, Reverse(0));

struct Parked {
    class: Class,
    ticket: u64,
    since: Time,
    cause: Cause,
}

struct Group {
    /// With the ticket that each had when it joined; those that have left since are skipped.
    pods: VecDeque<(PodId, u64)>,
    priority: i32,
    diagnosis: Diagnosis,
    outcome: Outcome,
    /// Its last attempt failed, and nothing that could help has happened since.
    hopeless: bool,
    need: Need,
    in_backlog: Option<Place>,
}

type Classes = IndexSet<Class, FxBuildHasher>;

#[derive(Default)]
pub(super) struct Waiting {
    active: BinaryHeap<Turn>,
    tickets: u64,
    parked: ByPod<Parked>,
    groups: IndexMap<Class, Group, FxBuildHasher>,
    /// A class that may go anywhere is here while it is hopeless. Otherwise its first pod has a turn coming.
    backlog: Backlog,
    /// These keep classes that have no parked pod any more. Only its own node concerns a pinned pod.
    pinned_at: FxHashMap<u32, Classes>,
    readers: IndexMap<CounterId, Classes, FxBuildHasher>,
}

impl Turn {
    fn of_parked(pod: PodId, priority: i32, ticket: u64) -> Self {
        Self { place: (priority, Reverse(ticket)), pod, was_parked: true, offer: None }
    }

    fn ticket(&self) -> u64 {
        self.place.1.0
    }
}

impl Group {
    fn first(&mut self, parked: &ByPod<Parked>) -> Option<Turn> {
        while self.pods.pop_front_if(|(pod, ticket)| parked.get(*pod).is_none_or(|now| now.ticket != *ticket)).is_some()
        {
        }
        self.pods.front().map(|&(pod, ticket)| Turn::of_parked(pod, self.priority, ticket))
    }
}

impl Waiting {
    pub(super) fn add(&mut self, pod: PodId, priority: i32) {
        self.tickets += 1;
        self.active.push(Turn { place: (priority, Reverse(self.tickets)), pod, was_parked: false, offer: None });
    }

    #[inline]
    pub(super) fn has_active(&self) -> bool {
        !self.active.is_empty()
    }

    #[inline]
    pub(super) fn next(&mut self) -> Option<Turn> {
        self.active.pop()
    }

    /// A pod that was woken twice may have been placed, or have changed class, in its first turn.
    #[inline]
    pub(super) fn is_current(&self, turn: &Turn) -> bool {
        !turn.was_parked || self.parked.get(turn.pod).is_some_and(|parked| parked.ticket == turn.ticket())
    }

    #[inline]
    pub(super) fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    pub(super) fn parked(&self) -> impl Iterator<Item = PodId> + '_ {
        self.parked.iter().map(|(pod, _)| pod)
    }

    #[inline]
    pub(super) fn is_known_hopeless(&self, turn: &Turn, pod: &Applicant) -> bool {
        // A terminating pod stops counting for spread without waking anyone, but a new pod would notice.
        self.has_parked()
            && !turn.was_parked
            && pod.template.spreads.is_empty()
            && self.groups.get(&pod.class()).is_some_and(|group| group.hopeless)
    }

    #[inline]
    pub(super) fn placed(&mut self, cx: &mut Context, turn: &Turn) {
        if turn.was_parked {
            self.remove(cx, turn.pod);
        }
    }

    pub(super) fn remove(&mut self, cx: &mut Context, pod: PodId) {
        let Some(Parked { class, since, cause, .. }) = self.parked.remove(pod) else {
            return self.active.retain(|turn| turn.pod != pod);
        };
        cx.blame(class.template, 0, cause, (cx.now - since).as_seconds());
        self.move_up(class);
    }

    /// A pod has left the class. The next takes its turn, unless that is known to fail.
    fn move_up(&mut self, class: Class) {
        let group = &mut self.groups[&class];
        if !group.hopeless {
            self.active.extend(group.first(&self.parked));
        }
        self.refile(class);
    }

    /// After the class's hope or its first pod may have changed.
    fn refile(&mut self, class: Class) {
        let group = &mut self.groups[&class];
        group.in_backlog.take().into_iter().for_each(|place| self.backlog.remove(group.need, place));
        match group.first(&self.parked) {
            None => _ = self.groups.swap_remove(&class),
            Some(first) if group.hopeless && class.pinned.is_none() => {
                group.in_backlog = Some(first.place);
                self.backlog.insert(group.need, first.place, first.pod, class.requests);
            }
            Some(_) => (),
        }
    }

    /// Without an `outcome` the pod was not tried, since its class is known to fail.
    pub(super) fn park(
        &mut self,
        cx: &mut Context,
        ledger: &Ledger,
        client: &mut Client,
        turn: &Turn,
        pod: &Applicant,
        outcome: Option<Outcome>,
    ) {
        let before = self.parked.get(pod.id).map(|parked| parked.class);
        let nominated = matches!(outcome, Some(Outcome::Nominated | Outcome::AwaitingVictims));
        let class = Class { nominated, ..pod.class() };
        let group = self.groups.entry(class).or_insert_with(|| {
            match pod.pinned {
                Some(node) => _ = self.pinned_at.entry(ledger.rules.positions[node]).or_default().insert(class),
                None => (ledger.rules.templates[class.template].gate_counters())
                    .for_each(|counter| _ = self.readers.entry(counter).or_default().insert(class)),
            }
            Group {
                pods: VecDeque::new(),
                priority: turn.place.0,
                diagnosis: Diagnosis::default(),
                outcome: Outcome::Futile,
                hopeless: true,
                need: Need::of(ledger, pod, class),
                in_backlog: None,
            }
        });
        (group.outcome, group.hopeless) = (outcome.unwrap_or(group.outcome), true);
        // Only new pods read it, and one that preempts brings its own.
        if outcome.is_some() && before.is_none_or(|before| before != class && !nominated) {
            group.diagnosis = Diagnosis::of(cx, ledger, pod);
        }
        match before {
            None => {
                client.write(cx.now);
                cx.pod_event(Reason::FailedScheduling, pod.id, |_| group.diagnosis.message(group.outcome));
                let cause = group.diagnosis.cause();
                self.parked.insert(pod.id, Parked { class, ticket: turn.ticket(), since: cx.now, cause });
                group.pods.push_back((pod.id, turn.ticket()));
            }
            Some(before) if before != class => {
                self.tickets += 1;
                (self.parked[pod.id].class, self.parked[pod.id].ticket) = (class, self.tickets);
                group.pods.push_back((pod.id, self.tickets));
                self.move_up(before);
            }
            Some(_) => (),
        }
        self.refile(class);
    }

    pub(super) fn wake_pod(&mut self, cx: &Context, pod: PodId) {
        let turn = |parked: &Parked| Turn::of_parked(pod, cx.template(pod).priority, parked.ticket);
        self.active.extend(self.parked.get(pod).map(turn));
    }

    pub(super) fn wake_all(&mut self) {
        let hopeless = self.groups.iter().filter(|(_, group)| group.hopeless);
        for class in hopeless.map(|(class, _)| *class).collect_vec() {
            self.wake_class(class, None);
        }
    }

    fn wake_class(&mut self, class: Class, offer: Option<u32>) {
        let group = &mut self.groups[&class];
        group.hopeless = false;
        self.active.extend(group.first(&self.parked).map(|turn| Turn { offer, ..turn }));
        self.refile(class);
    }

    pub(super) fn wake(&mut self, cx: &Context, ledger: &mut Ledger, hint: Hint) {
        let rules = ledger.rules;
        let fed_by = |template: TemplateId| Some(&rules.templates[template].feeds[..]);
        // The node that has changed, and the counters: `None` is any of them.
        let (position, feeds) = match hint {
            Hint::Freed(position, template) => (Some(position), fed_by(template)),
            Hint::Seated(template) => (None, fed_by(template)),
            Hint::Bound(position) => (Some(position), Some(&[][..])),
            Hint::Node(position) => (Some(position), None),
        };
        let nominees = position.and_then(|position| ledger.nominees.get(&position)).into_iter().flatten();
        nominees.flat_map(|group| &group.pods).for_each(|pod| self.wake_pod(cx, *pod));
        let mut classes: Vec<Class> = match feeds {
            Some(feeds) => feeds.iter().filter_map(|counter| self.readers.get(counter)).flatten().copied().collect(),
            None => self.readers.values().flatten().copied().collect(),
        };
        classes.extend(position.and_then(|position| self.pinned_at.get(&position)).into_iter().flatten());
        for class in classes.into_iter().unique() {
            let Some(group) = self.groups.get_mut(&class) else { continue };
            let Some(first) = group.first(&self.parked).filter(|first| cx.cluster.pods.contains(first.pod)) else {
                continue;
            };
            let mut reads = rules.templates[class.template].gate_counters();
            if reads.any(|counter| feeds.is_none_or(|feeds| feeds.contains(&counter)))
                || position
                    .is_some_and(|position| group.need.is_open(cx, ledger, &Applicant::of(cx, first.pod), position))
            {
                self.wake_class(class, None);
            }
        }
        position.into_iter().for_each(|position| self.offer(cx, ledger, position, FRONT));
    }

    /// A node goes to one class at a time, since the first mostly fills it.
    fn offer(&mut self, cx: &Context, ledger: &mut Ledger, position: u32, ahead: Place) {
        if let Some(pod) = self.backlog.taker(cx, ledger, position, ahead) {
            self.wake_class(self.parked[pod].class, Some(position));
        }
    }

    /// Once the turn is over.
    #[inline]
    pub(super) fn pass_on(&mut self, cx: &Context, ledger: &mut Ledger, turn: &Turn) {
        turn.offer.into_iter().for_each(|position| self.offer(cx, ledger, position, turn.place));
    }

    pub(super) fn finish(&mut self, cx: &mut Context) {
        for (_, parked) in self.parked.iter() {
            cx.blame(parked.class.template, 0, parked.cause, (cx.now - parked.since).as_seconds());
        }
    }
}

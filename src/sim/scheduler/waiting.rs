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
    backlog::{self, Backlog, Need, Place},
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
    /// A class that may go anywhere is in the backlog while it is hopeless, and otherwise among the hopeful.
    backlog: Backlog,
    hopeful: Classes,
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
    pub(super) fn next(&mut self) -> Option<Turn> {
        self.active.pop()
    }

    /// A pod that was woken twice may have been placed or sent to the back in its first turn.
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

    /// The next of its class takes its turn.
    pub(super) fn remove(&mut self, cx: &mut Context, pod: PodId) {
        let Some(Parked { class, since, cause, .. }) = self.parked.remove(pod) else {
            return self.active.retain(|turn| turn.pod != pod);
        };
        cx.blame(class.0, 0, cause, (cx.now - since).as_seconds());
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
        self.hopeful.swap_remove(&class);
        match group.first(&self.parked) {
            None => _ = self.groups.swap_remove(&class),
            Some(_) if class.2.is_some() => (),
            Some(first) if group.hopeless => {
                group.in_backlog = Some(first.place);
                self.backlog.insert(group.need, first.place, first.pod, class.1);
            }
            Some(_) => _ = self.hopeful.insert(class),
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
        let class = self.parked.get(pod.id).map_or(pod.class(), |parked| parked.class);
        let group = self.groups.entry(class).or_insert_with(|| {
            match pod.pinned {
                Some(node) => _ = self.pinned_at.entry(ledger.rules.positions[node]).or_default().insert(class),
                None => (ledger.rules.templates[class.0].gate_counters())
                    .for_each(|counter| _ = self.readers.entry(counter).or_default().insert(class)),
            }
            Group {
                pods: VecDeque::new(),
                priority: turn.place.0,
                diagnosis: Diagnosis::default(),
                outcome: Outcome::Futile,
                hopeless: true,
                need: Need::of(pod),
                in_backlog: None,
            }
        });
        if let Some(outcome) = outcome {
            (group.outcome, group.hopeless) = (outcome, matches!(outcome, Outcome::Futile | Outcome::Forbidden));
            if !turn.was_parked {
                group.diagnosis = Diagnosis::of(cx, ledger, pod);
            }
        }
        if !turn.was_parked {
            client.write(cx.now);
            cx.pod_event(Reason::FailedScheduling, pod.id, |_| group.diagnosis.message(group.outcome));
            self.parked
                .insert(pod.id, Parked { class, ticket: turn.ticket(), since: cx.now, cause: group.diagnosis.cause() });
            group.pods.push_back((pod.id, turn.ticket()));
        } else if !group.hopeless {
            // A preemptor goes to the back, so that the others of its class get their turn.
            self.tickets += 1;
            self.parked[pod.id].ticket = self.tickets;
            group.pods.push_back((pod.id, self.tickets));
            self.active.extend(group.first(&self.parked).filter(|_| outcome == Some(Outcome::Nominated)));
        }
        self.refile(class);
    }

    pub(super) fn wake_all(&mut self) {
        for class in self.groups.keys().copied().collect::<Vec<_>>() {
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
        let (position, template) = match hint {
            Hint::Freed(position, template) => (Some(position), Some(template)),
            Hint::Seated(template) => (None, Some(template)),
            Hint::Node(position) => (Some(position), None),
        };
        let feeds = template.map(|template| &rules.templates[template].feeds);
        if position.is_none() && feeds.is_some_and(|feeds| feeds.is_empty()) {
            return;
        }
        let nominees = position.and_then(|position| ledger.nominees.get(&position)).into_iter().flatten();
        for &pod in nominees.flat_map(|group| &group.pods) {
            let turn = |parked: &Parked| Turn::of_parked(pod, cx.template(pod).priority, parked.ticket);
            self.active.extend(self.parked.get(pod).map(turn));
        }
        let mut classes: Vec<Class> = match feeds {
            Some(feeds) => feeds.iter().filter_map(|counter| self.readers.get(counter)).flatten().copied().collect(),
            None => self.readers.values().flatten().copied().collect(),
        };
        if let Some(position) = position {
            classes.extend(self.hopeful.iter().chain(self.pinned_at.get(&position).into_iter().flatten()));
        }
        for class in classes.into_iter().unique() {
            let first = self.groups.get_mut(&class).and_then(|group| group.first(&self.parked));
            let Some(first) = first.filter(|first| cx.cluster.pods.contains(first.pod)) else { continue };
            let mut reads = rules.templates[class.0].gate_counters();
            if reads.any(|counter| feeds.is_none_or(|feeds| feeds.contains(&counter)))
                || position
                    .is_some_and(|position| backlog::is_open(cx, ledger, &Applicant::of(cx, first.pod), position))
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
            cx.blame(parked.class.0, 0, parked.cause, (cx.now - parked.since).as_seconds());
        }
    }
}

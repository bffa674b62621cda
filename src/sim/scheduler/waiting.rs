//! The scheduler's queue. Pods that fit nowhere are parked by class, and one pod speaks for each.
//!
//! Back-off only orders work in a busy scheduler, and attempts take no time here, so a woken pod is tried at once.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{
    ledger::{Applicant, Class, Ledger},
    plugin,
    preemption::{self, Outcome},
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
    priority: i32,
    ticket: Reverse<u64>,
    pub(super) pod: PodId,
    was_parked: bool,
}

struct Parked {
    class: Class,
    ticket: u64,
    since: Time,
    cause: Cause,
}

struct Group {
    /// With the ticket that each had when it joined; those that have left since are skipped.
    pods: VecDeque<(PodId, u64)>,
    size: usize,
    priority: i32,
    diagnosis: Diagnosis,
    outcome: Outcome,
    /// Its last attempt failed, and nothing that could help has happened since.
    hopeless: bool,
}

#[derive(Default)]
pub(super) struct Waiting {
    active: BinaryHeap<Turn>,
    tickets: u64,
    parked: ByPod<Parked>,
    /// Those that may go anywhere, then those pinned to a node, which only that node concerns.
    groups: [IndexMap<Class, Group, FxBuildHasher>; 2],
    pinned_at: rustc_hash::FxHashMap<u32, Vec<Class>>,
}

fn shelf(class: &Class) -> usize {
    usize::from(class.2.is_some())
}

impl Group {
    fn first(&mut self, parked: &ByPod<Parked>) -> Option<Turn> {
        while self.pods.pop_front_if(|(pod, ticket)| parked.get(*pod).is_none_or(|now| now.ticket != *ticket)).is_some()
        {
        }
        self.pods.front().map(|&(pod, ticket)| Turn {
            priority: self.priority,
            ticket: Reverse(ticket),
            pod,
            was_parked: true,
        })
    }
}

impl Waiting {
    pub(super) fn add(&mut self, pod: PodId, priority: i32) {
        self.tickets += 1;
        self.active.push(Turn { priority, ticket: Reverse(self.tickets), pod, was_parked: false });
    }

    #[inline]
    pub(super) fn next(&mut self) -> Option<Turn> {
        let current = |turn: &Turn| {
            !turn.was_parked || self.parked.get(turn.pod).is_some_and(|parked| parked.ticket == turn.ticket.0)
        };
        std::iter::from_fn(|| self.active.pop()).find(current)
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
            && self.groups[shelf(&pod.class())].get(&pod.class()).is_some_and(|group| group.hopeless)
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
        let groups = &mut self.groups[shelf(&class)];
        let group = &mut groups[&class];
        group.size -= 1;
        if group.size == 0 {
            groups.swap_remove(&class);
        } else if !group.hopeless {
            self.active.extend(group.first(&self.parked));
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
        let group = self.groups[shelf(&class)].entry(class).or_insert_with(|| {
            let here = pod.pinned.map(|node| self.pinned_at.entry(ledger.rules.positions[node]).or_default());
            here.filter(|here| !here.contains(&class)).into_iter().for_each(|here| here.push(class));
            Group {
                pods: VecDeque::new(),
                size: 0,
                priority: turn.priority,
                diagnosis: Diagnosis::default(),
                outcome: Outcome::Futile,
                hopeless: true,
            }
        });
        if let Some(outcome) = outcome {
            (group.outcome, group.hopeless) = (outcome, matches!(outcome, Outcome::Futile | Outcome::Forbidden));
            if !turn.was_parked {
                group.diagnosis = Diagnosis::of(cx, ledger, pod);
            }
        }
        if !turn.was_parked {
            group.size += 1;
            client.write(cx.now);
            cx.pod_event(Reason::FailedScheduling, pod.id, |_| group.diagnosis.message(group.outcome));
            self.parked
                .insert(pod.id, Parked { class, ticket: turn.ticket.0, since: cx.now, cause: group.diagnosis.cause() });
            group.pods.push_back((pod.id, turn.ticket.0));
        } else if !group.hopeless {
            // A preemptor goes to the back, so that the others of its class get their turn.
            self.tickets += 1;
            self.parked[pod.id].ticket = self.tickets;
            group.pods.push_back((pod.id, self.tickets));
            self.active.extend(group.first(&self.parked).filter(|_| outcome == Some(Outcome::Nominated)));
        }
    }

    pub(super) fn wake_all(&mut self) {
        for group in self.groups.iter_mut().flat_map(IndexMap::values_mut) {
            group.hopeless = false;
            self.active.extend(group.first(&self.parked));
        }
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
            let turn = |parked: &Parked| Turn {
                priority: cx.template(pod).priority,
                ticket: Reverse(parked.ticket),
                pod,
                was_parked: true,
            };
            self.active.extend(self.parked.get(pod).map(turn));
        }
        let mut consider = |class: &Class, group: &mut Group| {
            let mut reads = rules.templates[class.0].gate_counters();
            let concerned = reads.any(|counter| feeds.is_none_or(|feeds| feeds.contains(&counter)));
            let Some(turn) = group
                .first(&self.parked)
                .filter(|turn| (concerned || position.is_some()) && cx.cluster.pods.contains(turn.pod))
            else {
                return;
            };
            let pod = Applicant::of(cx, turn.pod);
            let opens = |position: u32| {
                plugin::fits(cx, ledger, &pod, position)
                    || preemption::may_preempt(ledger, &pod)
                        && preemption::candidate(cx, ledger, &pod, position).is_some()
            };
            if concerned || position.is_some_and(opens) {
                group.hopeless = false;
                self.active.push(turn);
            }
        };
        self.groups[0].iter_mut().for_each(|(class, group)| consider(class, group));
        for class in position.and_then(|position| self.pinned_at.get(&position)).into_iter().flatten() {
            self.groups[1].get_mut(class).into_iter().for_each(|group| consider(class, group));
        }
    }

    pub(super) fn finish(&mut self, cx: &mut Context) {
        for (_, parked) in self.parked.iter() {
            cx.blame(parked.class.0, 0, parked.cause, (cx.now - parked.since).as_seconds());
        }
    }
}

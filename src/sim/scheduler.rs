//! kube-scheduler's default profile. An attempt takes no time; its binding waits for the client.

mod attempt;
mod backlog;
mod census;
mod counter;
mod ledger;
mod plugin;
mod preemption;
mod rejection;
mod rules;
mod shapes;
mod tiers;
mod waiting;
mod window;

pub use self::rules::Rules;
use self::{
    attempt::Search,
    ledger::{Applicant, Ledger},
    waiting::{Hint, Turn, Waiting},
};
use super::{
    client::Client,
    cluster::{ByPod, PodChange, PodId},
    context::Context,
    prefetch::prefetch,
    queue::Event,
};
use crate::model::{NodeId, Reason, TemplateId, Time};

/// Pods that nothing has woken are tried again after 300 to 330 s.
const FLUSH_AFTER: Time = Time::seconds(315);

pub struct Scheduler<'a> {
    ledger: Ledger<'a>,
    search: Search,
    waiting: Waiting,
    client: Client,
    /// Pods that were preempted, and have yet to go.
    victims: ByPod<()>,
    /// Nodes that a preemptor gave up. That wakes nobody, but the next pod to end anywhere does.
    given_up: Vec<u32>,
    /// While the state at 0s is constructed, pods are bound at once and preempt nothing.
    pub constructing: bool,
}

impl<'a> Scheduler<'a> {
    pub fn new(cx: &Context, rules: &'a Rules) -> Self {
        Self {
            ledger: Ledger::new(cx, rules),
            search: Search::default(),
            waiting: Waiting::default(),
            client: Client::of_scheduler(cx.scenario.rate_limits),
            victims: ByPod::default(),
            given_up: Vec::new(),
            constructing: true,
        }
    }

    #[inline]
    pub fn pod_changed(&mut self, cx: &mut Context, id: PodId, change: PodChange) {
        match change {
            PodChange::Created => self.enqueue(cx, id),
            PodChange::Terminating => {
                let was_live = self.ledger.stop_counting_as_live(id);
                if was_live && self.waiting.has_parked() {
                    cx.queue.no_later_than(cx.now + FLUSH_AFTER, Event::FlushUnschedulable);
                }
            }
            PodChange::Edited => match self.ledger.unseat(cx, id) {
                Some(seat) => {
                    self.ledger.seat(cx, id, seat.position);
                    self.waiting.wake_all();
                }
                None => self.waiting.wake_pod(cx, id),
            },
            PodChange::Ended(_) => match self.ledger.unseat(cx, id) {
                Some(seat) => {
                    self.hint(cx, Hint::Freed(seat.position, seat.template));
                    while let Some(position) = self.given_up.pop() {
                        self.hint(cx, Hint::Node(position));
                    }
                    self.ledger.displaced.drain(..).for_each(|pod| self.waiting.wake_pod(cx, pod));
                }
                None => {
                    self.waiting.remove(cx, id);
                    if let Some(position) = self.ledger.withdraw(id) {
                        self.hint(cx, Hint::Node(position));
                    }
                }
            },
            _ => (),
        }
    }

    #[inline(always)]
    pub fn prefetch_seat(&self, pod: PodId) {
        self.ledger.seats.prefetch(pod);
    }

    #[inline(always)]
    pub fn prefetch_room(&self, pod: PodId) {
        self.ledger.seats.get(pod).into_iter().for_each(|seat| prefetch(&self.ledger.rooms[seat.position as usize]));
    }

    #[inline(always)]
    pub fn prefetch_rules(&self, template: TemplateId) {
        prefetch(&self.ledger.rules.templates[template]);
    }

    #[inline(always)]
    pub fn prefetch_counters(&self, template: TemplateId) {
        self.ledger.prefetch_counters(template);
    }

    #[inline(always)]
    pub fn prefetch_domains(&self, pod: PodId) {
        self.ledger.seats.get(pod).into_iter().for_each(|seat| self.ledger.prefetch_domains(seat));
    }

    fn enqueue(&mut self, cx: &mut Context, id: PodId) {
        let (pod, template) = (&cx.cluster.pods[id], cx.template(id));
        let named = template.node_name.and_then(|name| self.ledger.rules.node_named(name));
        match pod.node.or(named) {
            _ if pod.ended => (),
            Some(node) => {
                self.ledger.seat(cx, id, self.ledger.rules.positions[node]);
                cx.cluster.bind(id, node);
            }
            None if template.scheduling_gated || template.node_name.is_some() => (),
            None => self.waiting.add(id, template.priority),
        }
    }

    pub fn node_changed(&mut self, cx: &mut Context, node: NodeId) {
        let position = self.ledger.rules.positions[node];
        self.ledger.refresh_node(cx, position);
        self.hint(cx, Hint::Node(position));
    }

    pub fn flush(&mut self) {
        self.waiting.wake_all();
    }

    #[inline]
    fn hint(&mut self, cx: &Context, hint: Hint) {
        if self.waiting.has_parked() {
            self.waiting.wake(cx, &mut self.ledger, hint);
        }
    }

    /// Tries the first pod of the queue. False if there is none.
    #[inline]
    pub fn try_next(&mut self, cx: &mut Context) -> bool {
        self.waiting.has_active() && self.take_turn(cx)
    }

    #[inline(never)]
    fn take_turn(&mut self, cx: &mut Context) -> bool {
        let Some(turn) = self.waiting.next() else { return false };
        if self.waiting.is_current(&turn) {
            self.attempt(cx, &turn);
        }
        self.waiting.pass_on(cx, &mut self.ledger, &turn);
        true
    }

    fn attempt(&mut self, cx: &mut Context, turn: &Turn) {
        let (id, applicant) = (turn.pod, Applicant::of(cx, turn.pod));
        let hopeless = self.waiting.is_known_hopeless(turn, &applicant);
        match if hopeless { None } else { self.search.find_node(cx, &mut self.ledger, &applicant) } {
            Some(position) => {
                self.waiting.placed(cx, turn);
                self.assume(cx, id, position);
            }
            None if hopeless => self.waiting.park(cx, &self.ledger, &mut self.client, turn, &applicant, None),
            None => {
                let held = self.ledger.nomination(id);
                let outcome = match self.constructing {
                    true => preemption::Outcome::Futile,
                    false => preemption::preempt(cx, &mut self.ledger, &mut self.victims, &mut self.client, &applicant),
                };
                self.given_up.extend(held.filter(|held| self.ledger.nomination(id) != Some(*held)));
                self.waiting.park(cx, &self.ledger, &mut self.client, turn, &applicant, Some(outcome));
            }
        }
    }

    fn assume(&mut self, cx: &mut Context, id: PodId, position: u32) {
        prefetch(&self.ledger.rooms[position as usize]);
        let (node, nominated) = (self.ledger.rules.order[position as usize], self.ledger.withdraw(id));
        prefetch(&cx.cluster.nodes[node]);
        self.ledger.seat(cx, id, position);
        cx.cluster.pods[id].node = Some(node);
        if self.constructing {
            cx.cluster.bind(id, node);
        } else {
            cx.queue.at(self.client.write(cx.now), Event::Bind(id));
        }
        self.hint(cx, Hint::Seated(cx.cluster.pods[id].template));
        nominated.filter(|held| *held != position).into_iter().for_each(|held| self.hint(cx, Hint::Node(held)));
    }

    pub fn bind(&mut self, cx: &mut Context, id: PodId) {
        let Some(node) = cx.cluster.pod(id).and_then(|pod| pod.node) else { return };
        if !cx.cluster.nodes[node].present {
            self.ledger.unseat(cx, id);
            cx.cluster.pods[id].node = None;
            return self.enqueue(cx, id);
        }
        cx.cluster.bind(id, node);
        if self.ledger.rules.priorities_differ {
            self.hint(cx, Hint::Bound(self.ledger.rules.positions[node]));
        }
        cx.pod_event(Reason::Scheduled, id, |cx| {
            format!(
                "Successfully assigned {}/{} to {}",
                cx.template(id).namespace,
                cx.pod_name(id),
                cx.scenario.nodes[node].name
            )
        });
    }

    /// The pods that fit nowhere and wait for no preemption.
    pub fn unschedulable(&self) -> impl Iterator<Item = PodId> + '_ {
        self.waiting.parked().filter(|pod| self.ledger.nomination(*pod).is_none())
    }

    pub fn has_unschedulable(&self) -> bool {
        self.waiting.has_parked()
    }

    /// Where each of `pods` would go if each took the first of `nodes` that fits, present or not. Nothing changes.
    pub fn pack(&mut self, cx: &Context, pods: &[PodId], nodes: &[NodeId]) -> Vec<Option<NodeId>> {
        let (rules, ledger) = (self.ledger.rules, &mut self.ledger);
        let seats: Vec<_> = pods.iter().map(|pod| ledger.unseat(cx, *pod)).collect();
        let mut last = (None, 0);
        let place = |pod: &PodId| {
            let applicant = Applicant::of(cx, *pod);
            // Nodes that were too full for a pod still are for the next one like it.
            let from = if last.0 == Some(applicant.class()) { last.1 } else { 0 };
            let gates = plugin::Gates::of(ledger, &applicant);
            let fits = |node: &NodeId| plugin::check(cx, ledger, &applicant, &gates, rules.positions[*node]).is_ok();
            last = (Some(applicant.class()), nodes[from..].iter().position(fits).map_or(nodes.len(), |at| from + at));
            nodes.get(last.1).copied().inspect(|node| ledger.seat(cx, *pod, rules.positions[*node]))
        };
        let found = pods.iter().map(place).collect();
        for (pod, seat) in pods.iter().zip(seats) {
            ledger.unseat(cx, *pod);
            seat.into_iter().for_each(|seat| ledger.reseat(cx, *pod, seat));
        }
        found
    }

    pub fn finish(&mut self, cx: &mut Context) {
        self.waiting.finish(cx);
    }
}

//! DefaultPreemption: make room by deleting pods of lower priority. Budgets are a preference here, not a guarantee.

use std::cmp::Reverse;

use rand::RngExt;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    ledger::{Applicant, Ledger, Seat},
    plugin::{self, Gates},
};
use crate::{
    model::{Cause, Figure, Reason, Time},
    sim::{
        client::Client,
        cluster::{ByPod, PodId},
        context::Context,
        eviction,
    },
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Outcome {
    #[default]
    Futile,
    Forbidden,
    Nominated,
    AwaitingVictims,
}

pub(super) struct Candidate {
    position: u32,
    victims: SmallVec<[PodId; 2]>,
    violations: u32,
}

/// The most important is the lowest.
type Importance = (Reverse<i32>, Time, u32);

fn importance(cx: &Context, pod: PodId) -> Importance {
    (Reverse(cx.template(pod).priority), cx.cluster.pods[pod].created, cx.cluster.pods[pod].uid)
}

impl Candidate {
    /// The lowest wins.
    fn harm(&self, cx: &Context) -> impl Ord + use<> {
        let top = self
            .victims
            .iter()
            .map(|victim| importance(cx, *victim))
            .min()
            .map(|(Reverse(priority), started, _)| (priority, started));
        let priorities: i64 =
            self.victims.iter().map(|victim| i64::from(cx.template(*victim).priority) + (1 << 31)).sum();
        (
            self.violations,
            top.map(|(priority, _)| priority),
            priorities,
            self.victims.len(),
            top.map(|(_, started)| Reverse(started)),
        )
    }
}

pub(super) fn may_preempt(ledger: &Ledger, pod: &Applicant) -> bool {
    pod.template.preempts && pod.template.priority > ledger.rules.lowest_priority
}

pub(super) fn candidate(cx: &Context, ledger: &mut Ledger, pod: &Applicant, position: u32) -> Option<Candidate> {
    let freed = ledger.tiers.requested(position, ..pod.template.priority)?;
    if !ledger.leaves_room(pod, position, freed)
        || plugin::check(cx, ledger, pod, &Gates::of(ledger, pod), position)
            .is_err_and(|rejection| !rejection.yields_to_preemption())
    {
        return None;
    }
    let residents = cx.cluster.nodes[ledger.rules.order[position as usize]].pods.iter().copied();
    let resident = |id| {
        let seat = *ledger.seats.get(id).filter(|seat| seat.priority < pod.template.priority)?;
        Some(Resident { id, seat, importance: importance(cx, id), breaks_budget: false })
    };
    let mut lower: SmallVec<[Resident; 16]> = SmallVec::new();
    lower.extend(residents.filter_map(resident));
    lower.iter().for_each(|other| ledger.suppose(cx, pod, &other.seat, -1));
    let helps = !lower.is_empty() && plugin::fits(cx, ledger, pod, position);
    if helps {
        put_in_order_of_reprieve(cx, &mut lower);
        lower.retain(|other| {
            ledger.suppose(cx, pod, &other.seat, 1);
            let must_go = !plugin::fits(cx, ledger, pod, position);
            if must_go {
                ledger.suppose(cx, pod, &other.seat, -1);
            }
            must_go
        });
    }
    lower.iter().for_each(|other| ledger.suppose(cx, pod, &other.seat, 1));
    helps.then(|| Candidate {
        position,
        violations: lower.iter().filter(|other| other.breaks_budget).count() as u32,
        victims: lower.iter().map(|other| other.id).collect(),
    })
}

/// A pod that might have to make room.
struct Resident {
    id: PodId,
    seat: Seat,
    importance: Importance,
    breaks_budget: bool,
}

/// Those whose loss would break a budget are spared first, and then the more important.
fn put_in_order_of_reprieve(cx: &Context, residents: &mut [Resident]) {
    residents.sort_by_key(|other| other.importance);
    let mut allowed = FxHashMap::default();
    for other in &mut *residents {
        for budget in eviction::budgets_of(cx, other.seat.template) {
            let left = allowed.entry(budget).or_insert_with(|| i64::from(eviction::status(cx, budget).allowed));
            *left -= 1;
            other.breaks_budget |= *left < 0;
        }
    }
    residents.sort_by_key(|other| !other.breaks_budget);
}

pub(super) fn preempt(
    cx: &mut Context,
    ledger: &mut Ledger,
    dying: &mut ByPod<()>,
    client: &mut Client,
    pod: &Applicant,
) -> Outcome {
    if !may_preempt(ledger, pod) {
        return if pod.template.preempts { Outcome::Futile } else { Outcome::Forbidden };
    }
    let nominated =
        ledger.nomination(pod.id).filter(|position| plugin::node::check(cx, ledger, pod, *position).is_ok());
    let mut neighbours =
        nominated.iter().flat_map(|position| &cx.cluster.nodes[ledger.rules.order[*position as usize]].pods);
    if neighbours.any(|other| dying.contains(*other) && cx.template(*other).priority < pod.template.priority) {
        return Outcome::AwaitingVictims;
    }
    let nodes = ledger.rooms.len() as u32;
    let (first, count) = pod
        .pinned
        .map_or_else(|| (cx.noise.random_range(0..nodes.max(1)), nodes), |node| (ledger.rules.positions[node], 1));
    let (enough, mut candidates) = ((ledger.present as usize / 10).max(100), Vec::new());
    for position in (first..first + count).map(|position| position % nodes) {
        candidates.extend(candidate(cx, ledger, pod, position));
        if candidates.len() >= enough && candidates.iter().any(|candidate| candidate.violations == 0) {
            break;
        }
    }
    let best = candidates.into_iter().min_by_key(|candidate| candidate.harm(cx));
    ledger.withdraw(pod.id);
    let Some(Candidate { position, victims, .. }) = best else { return Outcome::Futile };
    ledger.nominate(cx, pod, position);
    for victim in victims {
        dying.insert(victim, ());
        if cx.cluster.pods[victim].is_active() {
            client.write(cx.now);
            let node = cx.scenario.nodes[ledger.rules.order[position as usize]].name;
            cx.pod_event(Reason::Preempted, victim, |cx| {
                format!("Preempted by pod {} on node {node}", cx.pod_name(pod.id))
            });
            cx.blame(cx.cluster.pods[victim].template, 0, Cause::Preempted, 1.0);
            cx.recorder.count(cx.cluster.workload_of(victim), Figure::Evictions, 1.0);
            cx.delete_pod(victim, None);
        }
    }
    Outcome::Nominated
}

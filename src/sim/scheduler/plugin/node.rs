//! The plugins that look at the node alone: NodeUnschedulable, TaintToleration, NodeAffinity and ImageLocality.

use crate::{
    model::{Effect, MEBIBYTE, NodeId, UNSCHEDULABLE_TAINT},
    sim::{
        context::Context,
        scheduler::{
            ledger::{Applicant, Ledger},
            rejection::Rejection,
            window::Window,
        },
    },
};

const TAINT_WEIGHT: i16 = 3;
const AFFINITY_WEIGHT: i16 = 2;

#[inline(always)]
pub(in crate::sim::scheduler) fn check(
    cx: &Context,
    ledger: &Ledger,
    pod: &Applicant,
    position: u32,
) -> Result<(), Rejection> {
    if pod.indifferent && ledger.rooms[position as usize].open {
        return Ok(());
    }
    check_labels_and_taints(cx, pod, ledger.rules.order[position as usize])
}

fn check_labels_and_taints(cx: &Context, pod: &Applicant, id: NodeId) -> Result<(), Rejection> {
    let placement = &cx.scenario.placements[pod.template.placement];
    if pod.pinned.is_some_and(|pinned| pinned != id) {
        return Err(Rejection::NotPinnedHere);
    }
    let node = &cx.cluster.nodes[id];
    if placement.repelled_by(&node.taints).is_some() {
        let cordoned = node.taints.iter().any(|taint| taint.key == UNSCHEDULABLE_TAINT && !placement.tolerates(taint));
        return Err(if cordoned { Rejection::Cordoned } else { Rejection::Taint });
    }
    placement.selects(cx.scenario.nodes[id].name, &node.labels).then_some(()).ok_or(Rejection::Selector)
}

/// The weight of the preferred terms that the node matches, and its soft taints that the pod does not tolerate.
pub(in crate::sim::scheduler) fn leaning(cx: &Context, pod: &Applicant, id: NodeId) -> [i32; 2] {
    let (node, placement) = (&cx.cluster.nodes[id], &cx.scenario.placements[pod.template.placement]);
    let matched = placement.preferred.iter().filter(|(_, term)| term.matches(cx.scenario.nodes[id].name, &node.labels));
    let disliked =
        node.taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule && !placement.tolerates(taint));
    [matched.map(|(weight, _)| weight).sum(), disliked.count() as i32]
}

pub(in crate::sim::scheduler) fn score_leanings(leanings: &[[i32; 2]], window: &mut Window) {
    let feasible = window.feasible_positions().map(|position| leanings[position]);
    let most = feasible.fold([1, 1], |most, leaning| [most[0].max(leaning[0]), most[1].max(leaning[1])]);
    window.add(|position| {
        let [liked, disliked] = [0, 1].map(|side| (100 * leanings[position][side] / most[side]) as i16);
        AFFINITY_WEIGHT * liked + TAINT_WEIGHT * (100 - disliked)
    });
}

#[inline(always)]
pub(in crate::sim::scheduler) fn image_score(cx: &Context, ledger: &Ledger, pod: &Applicant, position: usize) -> i64 {
    if ledger.rules.image_holders.is_empty() {
        return 0;
    }
    let id = ledger.rules.order[position];
    let listed = pod
        .template
        .containers
        .iter()
        .filter_map(|container| cx.scenario.nodes[id].images.iter().find(|(image, _)| *image == container.image));
    let sum: i64 = listed
        .map(|(image, size)| {
            (*size as f64 * f64::from(ledger.rules.image_holders[image]) / f64::from(ledger.present)) as i64
        })
        .sum();
    let (least, most) = (23 * MEBIBYTE, pod.template.containers.len() as i64 * 1_000 * MEBIBYTE);
    100 * (sum.clamp(least, most) - least) / (most - least)
}

#[cfg(test)]
mod tests {
    use crate::sim::cases::{Fields, scheduler_cases};

    #[test]
    fn taint_scores_match_upstream() {
        for row in scheduler_cases("taint_score") {
            let leanings: Vec<_> = row.ints("untolerated").iter().map(|taints| [0, *taints as i32]).collect();
            let mut window = super::Window::of(vec![true; leanings.len()]);
            super::score_leanings(&leanings, &mut window);
            assert_eq!(window.scores(super::TAINT_WEIGHT), row.ints("expected"), "{row}");
        }
    }
}

//! The plugins that look at the node alone: NodeUnschedulable, TaintToleration, NodeAffinity and ImageLocality.

use crate::{
    model::{Effect, MEBIBYTE, NodeId, UNSCHEDULABLE_TAINT},
    sim::{
        context::Context,
        scheduler::{
            ledger::{Applicant, Ledger},
            rejection::Rejection,
        },
    },
};

const TAINT_WEIGHT: i32 = 3;
const AFFINITY_WEIGHT: i32 = 2;

#[inline]
pub(in crate::sim::scheduler) fn check(
    cx: &Context,
    ledger: &Ledger,
    pod: &Applicant,
    position: u32,
) -> Result<(), Rejection> {
    let (id, placement) = (ledger.rules.order[position as usize], &cx.scenario.placements[pod.template.placement]);
    if pod.pinned.is_some_and(|pinned| pinned != id) {
        return Err(Rejection::NotPinnedHere);
    }
    let node = &cx.cluster.nodes[id];
    if !ledger.rooms[position as usize].open && placement.repelled_by(&node.taints).is_some() {
        let cordoned = node.taints.iter().any(|taint| taint.key == UNSCHEDULABLE_TAINT && !placement.tolerates(taint));
        return Err(if cordoned { Rejection::Cordoned } else { Rejection::Taint });
    }
    let indifferent = placement.node_selector.0.is_empty() && placement.required.is_empty();
    if indifferent || placement.selects(cx.scenario.nodes[id].name, &node.labels) {
        Ok(())
    } else {
        Err(Rejection::Selector)
    }
}

/// The weight of the preferred terms that the node matches, and its soft taints that the pod does not tolerate.
pub(in crate::sim::scheduler) fn leaning(cx: &Context, pod: &Applicant, id: NodeId) -> [i32; 2] {
    let (node, placement) = (&cx.cluster.nodes[id], &cx.scenario.placements[pod.template.placement]);
    let matched = placement.preferred.iter().filter(|(_, term)| term.matches(cx.scenario.nodes[id].name, &node.labels));
    let disliked =
        node.taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule && !placement.tolerates(taint));
    [matched.map(|(weight, _)| weight).sum(), disliked.count() as i32]
}

pub(in crate::sim::scheduler) fn score_leanings(leanings: impl Iterator<Item = [i32; 2]> + Clone, totals: &mut [i16]) {
    let most = leanings.clone().fold([1, 1], |most, leaning| [most[0].max(leaning[0]), most[1].max(leaning[1])]);
    for (total, [liked, disliked]) in totals.iter_mut().zip(leanings) {
        *total += (AFFINITY_WEIGHT * (100 * liked / most[0]) + TAINT_WEIGHT * (100 - 100 * disliked / most[1])) as i16;
    }
}

#[inline]
pub(in crate::sim::scheduler) fn image_score(cx: &Context, ledger: &Ledger, pod: &Applicant, id: NodeId) -> i64 {
    if ledger.rules.image_holders.is_empty() {
        return 0;
    }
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
            let (taints, mut totals) = (row.ints("untolerated"), vec![0; row.list("untolerated").len()]);
            super::score_leanings(taints.iter().map(|taints| [0, *taints as i32]), &mut totals);
            assert_eq!(
                totals.iter().map(|total| i64::from(i32::from(*total) / super::TAINT_WEIGHT)).collect::<Vec<_>>(),
                row.ints("expected"),
                "{row}"
            );
        }
    }
}

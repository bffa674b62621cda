//! InterPodAffinity. Terminating pods count.

use super::Gate;
use crate::sim::scheduler::{ledger::Ledger, rejection::Rejection, rules::TemplateRules, window::Window};

const WEIGHT: i16 = 2;

pub(super) fn gates<'r>(ledger: &Ledger, rules: &'r TemplateRules) -> impl Iterator<Item = Gate> + 'r {
    // The first pod of a group that is drawn to itself has to go somewhere.
    let first =
        rules.satisfies_itself && rules.required.iter().all(|counter| ledger.census(*counter).counter.total == 0);
    let allowed = u32::from(!first)..=u32::MAX;
    let required = rules.required.iter().map(move |&counter| Gate {
        counter,
        allowed: allowed.clone(),
        rejection: Rejection::Affinity,
        outside: Some(Rejection::Affinity),
    });
    let forbidden = rules.forbidden.iter().map(|counter| Gate::none_of(*counter, Rejection::AntiAffinity));
    required.chain(forbidden).chain(rules.shunned_by.iter().map(|counter| Gate::none_of(*counter, Rejection::Shunned)))
}

/// `raw` is room to work in, by position.
pub(in crate::sim::scheduler) fn score(ledger: &Ledger, rules: &TemplateRules, raw: &mut [i32], window: &mut Window) {
    let terms = rules.preferences.iter().map(|(counter, weight)| (ledger.census(*counter), weight));
    let terms = terms.filter(|(census, _)| census.counter.total > 0);
    if terms.clone().next().is_none() {
        return;
    }
    for span in window.spans() {
        let raw = &mut raw[span.clone()];
        raw.fill(0);
        for (census, weight) in terms.clone() {
            census.each_count(span.clone(), |offset, count| raw[offset] += weight * count as i32);
        }
    }
    let feasible = window.feasible_positions().map(|position| raw[position]);
    let (least, most) = feasible.fold((i32::MAX, i32::MIN), |(least, most), raw| (least.min(raw), most.max(raw)));
    if least < most {
        window.add(|position| WEIGHT * (100.0 * (f64::from(raw[position] - least) / f64::from(most - least))) as i16);
    }
}

//! PodDisruptionBudgets and the eviction API. Rollouts never come here.

use super::{cluster::PodId, context::Context};
use crate::model::{BudgetId, BudgetRule, Figure, Portion, TemplateId, Time, WorkloadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetStatus {
    pub expected: u32,
    pub healthy: u32,
    pub desired_healthy: u32,
    pub allowed: u32,
}

/// `scale` is the replicas of the pods' controllers, or `None` if one of those has no scale.
fn status_of(rule: BudgetRule, pods: u32, healthy: u32, scale: Option<u32>) -> BudgetStatus {
    let (expected, desired_healthy) = match (rule, scale) {
        (BudgetRule::MinAvailable(Portion::Count(count)), _) => (pods, count),
        (BudgetRule::MinAvailable(share), Some(scale)) => (scale, share.rounded_up(scale)),
        (BudgetRule::MaxUnavailable(portion), Some(scale)) => (scale, scale.saturating_sub(portion.rounded_up(scale))),
        (_, None) => (0, 0),
    };
    let allowed = if expected == 0 { 0 } else { healthy.saturating_sub(desired_healthy) };
    BudgetStatus { expected, healthy, desired_healthy, allowed }
}

pub fn status(cx: &Context, budget: BudgetId) -> BudgetStatus {
    let budget = &cx.scenario.budgets[budget];
    let (mut pods, mut healthy, mut owners) = (0, 0, Vec::new());
    for &template in &budget.templates {
        let counts = cx.cluster.by_template[template].counts;
        pods += counts.current + counts.terminating;
        healthy += counts.ready;
        owners.extend(cx.scenario.templates[template].workload.filter(|_| counts.current + counts.terminating > 0));
    }
    owners.sort_unstable();
    owners.dedup();
    let scale = |owner: &WorkloadId| {
        cx.scenario.workloads[*owner].kind.has_scale().then(|| cx.cluster.workloads[*owner].replicas)
    };
    status_of(budget.rule, pods as u32, healthy as u32, owners.iter().map(scale).sum())
}

pub fn budgets_of<'c>(cx: &'c Context, template: TemplateId) -> impl Iterator<Item = BudgetId> + 'c {
    let exists = |budget: &BudgetId| cx.cluster.switches[cx.scenario.budgets[*budget].exists];
    cx.scenario.templates[template].budgets.iter().copied().filter(exists)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// HTTP 429: worth another try.
    Budget,
    /// HTTP 500.
    SeveralBudgets,
}

pub fn check(cx: &Context, id: PodId) -> Result<(), Refusal> {
    let Some(pod) = cx.cluster.pod(id).filter(|pod| pod.running && pod.is_active()) else { return Ok(()) };
    let mut budgets = budgets_of(cx, pod.template);
    let Some(budget) = budgets.next() else { return Ok(()) };
    if budgets.next().is_some() {
        return Err(Refusal::SeveralBudgets);
    }
    let status = status(cx, budget);
    let spares_unready = cx.scenario.budgets[budget].always_evicts_unready
        || status.healthy >= status.desired_healthy && status.desired_healthy > 0;
    if status.allowed > 0 || !pod.is_ready() && spares_unready { Ok(()) } else { Err(Refusal::Budget) }
}

pub fn evict(cx: &mut Context, id: PodId, grace: Option<Time>) -> Result<(), Refusal> {
    check(cx, id)?;
    if cx.cluster.pod(id).is_some_and(|pod| pod.is_active()) {
        cx.recorder.count(cx.cluster.workload_of(id), Figure::Evictions, 1.0);
        cx.delete_pod(id, grace);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::cases::{Fields, controller_cases};

    #[test]
    fn budget_status_matches_upstream() {
        for (name, input, expected) in controller_cases("pdb_status") {
            let rule = match input["min_available"].is_null() {
                true => BudgetRule::MaxUnavailable(input.portion("max_unavailable")),
                false => BudgetRule::MinAvailable(input.portion("min_available")),
            };
            let scale = if input.count("pods") == 0 { 0 } else { input.count("owner_replicas") };
            let status = status_of(rule, input.count("pods"), input.count("healthy"), Some(scale));
            let wanted = ["expected_pods", "desired_healthy", "allowed"].map(|key| expected.count(key));
            assert_eq!([status.expected, status.desired_healthy, status.allowed], wanted, "{name}");
        }
    }
}

//! The evidence about one workload, as rules read it.

use std::collections::BTreeMap;

use crate::model::{
    Blame, Cause, Figure, Outcome, Route, Run, Scenario, Scope, Template, TemplateId, Version, WorkloadId,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Workload(WorkloadId),
    /// Pods without a workload.
    Pods(TemplateId),
}

impl Owner {
    pub fn of(scenario: &Scenario, template: TemplateId) -> Self {
        scenario.templates[template].workload.map_or(Self::Pods(template), Self::Workload)
    }

    pub fn title(self, scenario: &Scenario) -> String {
        match self {
            Self::Workload(id) => scenario.workloads[id].title.clone(),
            Self::Pods(template) => scenario
                .bare_pods
                .iter()
                .find(|pod| pod.template == template)
                .map_or("arrivals".into(), |pod| format!("pod/{}", pod.name)),
        }
    }

    pub fn template(self, scenario: &Scenario) -> TemplateId {
        match self {
            Self::Workload(id) => scenario.versions[scenario.workloads[id].latest].template,
            Self::Pods(template) => template,
        }
    }
}

pub type Evidence = Vec<(Blame, f64)>;

/// For every workload, and the other pods that have any: the evidence of each run.
pub fn by_owner(scenario: &Scenario, runs: &[Run]) -> BTreeMap<Owner, Vec<Evidence>> {
    let mut owners: BTreeMap<_, _> =
        (0..scenario.workloads.len()).map(|id| (Owner::Workload(id.into()), vec![Vec::new(); runs.len()])).collect();
    let tenants: rustc_hash::FxHashSet<_> =
        scenario.bare_pods.iter().filter(|pod| pod.owned_elsewhere).map(|pod| pod.template).collect();
    for (index, run) in runs.iter().enumerate() {
        for entry in run.evidence.iter().filter(|(blame, _)| !tenants.contains(&blame.template)) {
            owners.entry(Owner::of(scenario, entry.0.template)).or_insert_with(|| vec![Vec::new(); runs.len()])[index]
                .push(*entry);
        }
    }
    owners
}

/// One owner in one run.
pub struct Seen<'a> {
    pub scenario: &'a Scenario,
    pub run: &'a Run,
    pub owner: Owner,
    pub evidence: &'a [(Blame, f64)],
    /// The causes that an earlier rule accounts for.
    pub explained: &'a [Cause],
    /// Whether a remedy is being tried, so that a harm is wanted even below its threshold.
    pub is_trial: bool,
}

impl Seen<'_> {
    pub fn sum_where(&self, holds: impl Fn(&Blame) -> bool) -> f64 {
        self.evidence
            .iter()
            .filter(|(blame, _)| holds(blame))
            .map(|(_, amount)| amount)
            .fold(0.0, |sum, amount| sum + amount)
    }

    pub fn sum(&self, causes: &[Cause]) -> f64 {
        self.sum_where(|blame| causes.contains(&blame.cause) && !self.explained.contains(&blame.cause))
    }

    pub fn failures(&self, causes: &[Cause]) -> f64 {
        self.sum_where(|blame| {
            blame.cause.fails_requests() && causes.contains(&blame.cause) && !self.explained.contains(&blame.cause)
        })
    }

    pub fn all_failures(&self) -> f64 {
        self.sum_where(|blame| blame.cause.fails_requests())
    }

    pub fn figure(&self, figure: Figure) -> f64 {
        match self.owner {
            Owner::Workload(id) => self.run.figures.get(Scope::Workload(id), figure),
            Owner::Pods(_) if figure == Figure::MaxPendingSeconds => self.run.total(figure),
            Owner::Pods(_) => 0.0,
        }
    }

    pub fn is_stuck(&self) -> bool {
        self.figure(Figure::Outcome) != Outcome::Complete.code()
            || self.run.total(Figure::FailedSteps) > 0.0
                && self.sum_where(|blame| blame.cause == Cause::EvictionBlocked) > 0.0
    }

    pub fn version(&self) -> Option<&Version> {
        if let Owner::Workload(id) = self.owner {
            Some(&self.scenario.versions[self.scenario.workloads[id].latest])
        } else {
            None
        }
    }

    /// `None` too if a step creates it.
    pub fn first_version(&self) -> Option<&Version> {
        let Owner::Workload(id) = self.owner else { return None };
        self.scenario.workloads[id].initial.map(|first| &self.scenario.versions[first])
    }

    pub fn template(&self) -> &Template {
        &self.scenario.templates[self.owner.template(self.scenario)]
    }

    /// Whether steps gave it a template that it did not start with.
    pub fn was_rolled(&self) -> bool {
        self.first_version().is_some()
            && matches!(self.owner, Owner::Workload(id) if self.scenario.new_template(id).is_some())
    }

    /// The 99th percentile of its Services' latency.
    pub fn tail_latency(&self) -> f64 {
        routes(self.scenario, self.template())
            .map(|route| self.run.figures.get(Scope::Service(route.served), Figure::P99Ms))
            .fold(0.0, f64::max)
    }
}

pub fn routes<'s>(scenario: &'s Scenario, template: &'s Template) -> impl Iterator<Item = &'s Route> {
    scenario.routes.iter().filter(|route| route.services.iter().any(|service| template.services.contains(service)))
}

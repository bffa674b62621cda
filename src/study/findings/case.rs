//! The evidence about one workload, as rules read it.

use std::collections::BTreeMap;

use crate::{
    input::{Project, Setting},
    model::{
        Blame, Cause, Container, Figure, Kind, Origin, Outcome, Program, Role, Route, Run, Scenario, Scope, Template,
        TemplateId, Time, Version, WorkloadId,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Workload(WorkloadId),
    /// Pods without a workload.
    Pods(TemplateId),
}

impl Owner {
    fn of(scenario: &Scenario, template: TemplateId) -> Self {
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

    fn template(self, scenario: &Scenario) -> TemplateId {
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

    pub fn template(&self) -> &Template {
        &self.scenario.templates[self.owner.template(self.scenario)]
    }

    /// Whether steps gave it a template that it did not start with.
    pub fn was_rolled(&self) -> bool {
        matches!(self.owner, Owner::Workload(id) if self.scenario.workloads[id].initial.is_some() && self.scenario.new_template(id).is_some())
    }

    /// The 99th percentile of its Services' latency.
    pub fn tail_latency(&self) -> f64 {
        routes(self.scenario, self.template())
            .map(|route| self.run.figures.get(Scope::Service(route.served), Figure::P99Ms))
            .fold(0.0, f64::max)
    }
}

fn routes<'s>(scenario: &'s Scenario, template: &'s Template) -> impl Iterator<Item = &'s Route> {
    scenario.routes.iter().filter(|route| route.services.iter().any(|service| template.services.contains(service)))
}

/// A change to try.
#[derive(Clone)]
pub struct Remedy {
    pub change: String,
    pub settings: Vec<Setting>,
}

/// What a rule has to say about a case.
pub struct Account {
    pub cause: String,
    pub place: (Origin, String),
    /// The smallest first.
    pub remedies: Vec<Remedy>,
    /// For when none of them works.
    pub advice: &'static str,
}

/// One owner in the run that harmed it most, with the container that is most to blame.
pub struct Case<'a> {
    pub project: &'a Project,
    pub scenario: &'a Scenario,
    pub run: &'a Run,
    pub owner: Owner,
    pub title: String,
    pub cause: Option<Cause>,
    pub template: &'a Template,
    pub index: usize,
    pub container: &'a Container,
    pub program: &'a Program,
    pub replicas: u32,
}

pub fn whole_seconds(time: Time) -> i64 {
    time.as_seconds().ceil() as i64
}

impl<'a> Case<'a> {
    pub fn new(project: &'a Project, scenario: &'a Scenario, run: &'a Run, owner: Owner, causes: &[Cause]) -> Self {
        let own = run
            .evidence
            .iter()
            .filter(|(blame, _)| causes.contains(&blame.cause) && Owner::of(scenario, blame.template) == owner);
        let blame = own.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(blame, _)| *blame);
        let template = &scenario.templates[blame.map_or(owner.template(scenario), |blame| blame.template)];
        let index = blame.map_or(template.main, |blame| blame.container).min(template.containers.len() - 1);
        let (container, cause) = (&template.containers[index], blame.map(|blame| blame.cause));
        let replicas =
            if let Owner::Workload(id) = owner { scenario.versions[scenario.workloads[id].latest].replicas } else { 1 };
        Self {
            project,
            scenario,
            run,
            owner,
            title: owner.title(scenario),
            cause,
            template,
            index,
            container,
            program: &scenario.programs[container.program],
            replicas,
        }
    }

    pub fn seen(&self) -> Seen<'a> {
        Seen {
            scenario: self.scenario,
            run: self.run,
            owner: self.owner,
            evidence: &[],
            explained: &[],
            is_trial: false,
        }
    }

    pub fn kind(&self) -> Option<Kind> {
        if let Owner::Workload(id) = self.owner { Some(self.scenario.workloads[id].kind) } else { None }
    }

    /// The path of a field of the pod's spec.
    pub fn in_pod(&self, field: &str) -> String {
        match self.kind() {
            None => format!("spec.{field}"),
            Some(Kind::CronJob) => format!("spec.jobTemplate.spec.template.spec.{field}"),
            Some(_) => format!("spec.template.spec.{field}"),
        }
    }

    pub fn in_container_at(&self, index: usize, field: &str) -> String {
        let inits = self.template.containers.iter().filter(|container| container.role != Role::App).count();
        self.in_pod(&if index < inits {
            format!("initContainers[{index}].{field}")
        } else {
            format!("containers[{}].{field}", index - inits)
        })
    }

    pub fn in_container(&self, field: &str) -> String {
        self.in_container_at(self.index, field)
    }

    /// A field of the container as its manifest has it.
    pub fn written(&self, field: &str) -> serde_json::Value {
        let pointer = format!("/{}", self.in_container(field).replace(['.', '['], "/").replace(']', ""));
        self.project.manifest(&self.title).pointer(&pointer).cloned().unwrap_or_default()
    }

    pub fn routes(&self) -> impl Iterator<Item = &'a Route> {
        routes(self.scenario, self.template)
    }

    pub fn routing_lag(&self) -> Time {
        self.routes().map(Route::removal_lag).max().unwrap_or_default()
    }

    pub fn main_program(&self) -> &'a Program {
        &self.scenario.programs[self.template.containers[self.template.main].program]
    }

    pub fn longest_request(&self) -> Time {
        self.main_program().request_wait.high_time() + self.main_program().request_cpu.high_time()
    }

    /// Each name is a setting of this owner, unless it has a prefix of its own or is one of the scenario's.
    pub fn remedy<N: AsRef<str>, V: ToString>(
        &self,
        change: impl Into<String>,
        settings: impl IntoIterator<Item = (N, V)>,
    ) -> Remedy {
        let setting = |(name, value): (N, V)| {
            let is_whole = name.as_ref().contains(':') || name.as_ref() == "nodes";
            Setting::new(
                &if is_whole { name.as_ref().into() } else { format!("{}:{}", self.title, name.as_ref()) },
                &value.to_string(),
            )
            .ok()
        };
        Remedy {
            change: change.into(),
            settings: settings.into_iter().map(setting).collect::<Option<_>>().unwrap_or_default(),
        }
    }

    pub fn account(
        &self,
        path: impl Into<String>,
        cause: impl Into<String>,
        remedies: impl IntoIterator<Item = Remedy>,
        advice: &'static str,
    ) -> Account {
        let remedies = remedies.into_iter().filter(|remedy| !remedy.settings.is_empty()).collect();
        Account { cause: cause.into(), place: (self.template.origin, path.into()), remedies, advice }
    }
}

//! What a rule explains, and what it proposes.

use super::evidence::{Owner, Seen, routes};
use crate::{
    input::{Project, Setting},
    model::{Cause, Container, Kind, Origin, Program, Role, Route, Run, Scenario, Template, Time},
};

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
        &self.scenario.programs[self.template.main_container().program]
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

//! Everything that a run needs but its seed.

use std::sync::Arc;

use super::{
    Budget, Distribution, Expectation, Hpa, Node, NodeId, Origin, Placement, Pool, Program, Quota, Resources, Route,
    Service, Step, Template, TemplateId, Time, Ustr, Version, VersionId, Vpa, Workload, WorkloadId,
};

#[derive(Clone, Debug, Default)]
pub struct Scenario {
    pub name: String,
    pub seed: u64,
    pub runs: Option<u64>,
    pub duration: Option<Time>,
    /// Without a duration, no run ends before this.
    pub min_duration: Time,
    pub nodes: Vec<Node>,
    pub pools: Vec<Pool>,
    pub zones: Vec<Ustr>,
    pub delays: Delays,
    pub packs_nodes: bool,
    /// 0 is kube-scheduler's adaptive default.
    pub percentage_of_nodes_to_score: u32,
    pub rate_limits: bool,
    pub programs: Vec<Program>,
    pub placements: Vec<Placement>,
    pub templates: Vec<Template>,
    pub versions: Vec<Version>,
    pub workloads: Vec<Workload>,
    pub bare_pods: Vec<BarePod>,
    pub arrivals: Option<Arrivals>,
    /// Whether each object that steps can create, change or delete exists at 0s.
    pub switches: Vec<bool>,
    pub services: Vec<Service>,
    pub budgets: Vec<Budget>,
    pub quotas: Vec<Quota>,
    pub hpas: Vec<Hpa>,
    pub vpas: Vec<Vpa>,
    pub routes: Vec<Route>,
    /// The names of the Services that get traffic.
    pub served: Vec<String>,
    pub steps: Vec<Step>,
    pub expectations: Vec<Expectation>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, Default)]
pub struct Delays {
    /// `None` is the kubelet's default, fitted to recordings.
    pub pod_start: Option<Distribution>,
    pub pod_stop: Option<Distribution>,
    pub relist: Time,
    pub volume_attach: Distribution,
}

#[derive(Clone, Debug)]
pub struct BarePod {
    pub name: Ustr,
    pub template: TemplateId,
    pub node: Option<NodeId>,
    /// False if a step creates it.
    pub at_start: bool,
    /// How many workloads come before it in the input.
    pub position: usize,
    /// Whether something outside the input owns it.
    pub owned_elsewhere: bool,
}

#[derive(Clone, Debug)]
pub struct Arrivals {
    pub template: TemplateId,
    /// In order of time.
    pub pods: Arc<[Arrival]>,
}

#[derive(Clone, Debug)]
pub struct Arrival {
    pub name: compact_str::CompactString,
    pub at: Time,
    pub requests: Resources,
    pub duration: Time,
}

/// Something that the user should know about how the input was read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Note {
    pub kind: NoteKind,
    pub text: String,
    /// The object and the path in it that it is about.
    pub place: Option<(Origin, String)>,
    /// The setting that replaces what it assumes.
    pub overridden_by: Option<&'static str>,
}

impl Note {
    pub fn new(kind: NoteKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), place: None, overridden_by: None }
    }

    pub fn at(self, origin: Origin, path: impl Into<String>) -> Self {
        Self { place: Some((origin, path.into())), ..self }
    }

    pub fn unless_set(self, setting: &'static str) -> Self {
        Self { overridden_by: Some(setting), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
pub enum NoteKind {
    Assumed,
    #[strum(serialize = "Not modelled")]
    NotModelled,
    Warning,
}

impl Scenario {
    pub fn first_step(&self) -> Time {
        self.steps.first().map_or(Time::ZERO, |step| step.at)
    }

    #[inline]
    pub fn template_of(&self, version: VersionId) -> &Template {
        &self.templates[self.versions[version].template]
    }

    /// The template that the workload's last step introduced, if that is not the one it started with.
    pub fn new_template(&self, id: WorkloadId) -> Option<TemplateId> {
        let workload = &self.workloads[id];
        let latest = self.versions[workload.latest].template;
        workload.initial.is_none_or(|first| self.versions[first].template != latest).then_some(latest)
    }

    /// The duration, or a nominal one for estimates.
    pub fn nominal_duration(&self) -> Time {
        let last_step = self.steps.last().map_or(Time::ZERO, |step| step.at);
        self.duration.unwrap_or((last_step + Time::seconds(120)).max(self.earliest_end()))
    }

    /// A run with no set duration lasts at least as long as its traffic changes.
    pub fn earliest_end(&self) -> Time {
        self.routes.iter().map(|route| route.rate.span()).fold(self.min_duration, Time::max)
    }

    pub fn expected_requests(&self) -> f64 {
        self.routes.iter().map(|route| route.rate.expected_requests(self.nominal_duration())).sum()
    }

    /// The most pods that the input asks of each workload.
    pub fn largest_sizes(&self) -> Vec<u64> {
        let mut sizes = vec![0_u64; self.workloads.len()];
        let mut raise = |workload: WorkloadId, size: u32| sizes[workload] = sizes[workload].max(size.into());
        for version in &self.versions {
            let size = match &version.strategy {
                super::Strategy::Daemon(_) => self.nodes.len() as u32,
                super::Strategy::Batch(job) => job.parallelism.min(job.completions.unwrap_or(u32::MAX)),
                _ => version.replicas,
            };
            self.templates[version.template].workload.into_iter().for_each(|workload| raise(workload, size));
        }
        for action in self.steps.iter().flat_map(|step| &step.actions) {
            match action {
                super::Action::Scale(workload, replicas) => raise(*workload, *replicas),
                super::Action::Edit(edit) => raise(edit.workload, edit.replicas.unwrap_or_default()),
                _ => (),
            }
        }
        self.hpas.iter().for_each(|hpa| raise(hpa.target, hpa.min));
        sizes
    }

    pub fn expected_pods(&self) -> u64 {
        let arrivals = self.arrivals.as_ref().map_or(0, |arrivals| arrivals.pods.len());
        self.largest_sizes().iter().sum::<u64>() + (self.bare_pods.len() + arrivals) as u64
    }
}

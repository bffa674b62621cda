//! From the objects' JSON and the scenario document to the model.

mod argo;
mod autoscalers;
mod container;
mod ingress;
mod nodes;
mod placement;
mod pods;
mod policies;
mod programs;
mod resources;
mod services;
mod steps;
mod template;
mod traffic;
mod workloads;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::{
    assume::Assumed,
    editor::{Editor, Subject, Subjects},
    error::{Checked, Fault, InputError, require},
    expectation,
    field::{Field, FieldMut},
    object::{Key, Object},
    plan::{self, Plan},
    project::Project,
    setting::Setting,
    spec::{Scoring, Spec, Varying},
    strict::decode_exactly,
};
use crate::model::{
    Delays, Kind, Note, NoteKind, Placement, PlacementId, Scenario, ServiceId, SwitchId, TemplateId, Time, Ustr,
    WorkloadId, limits, rounded,
};

pub struct Compiled {
    pub scenario: Scenario,
    pub assumed: Assumed,
    pub subjects: Subjects,
}

/// What the parts of one compilation share.
struct Build<'a> {
    project: &'a Project,
    spec: &'a Spec,
    plan: Plan,
    scenario: Scenario,
    assumed: Assumed,
    /// The last state of each object that is neither a workload nor a pod.
    latest: FxHashMap<Key, Object>,
    surroundings: template::Surroundings,
    templates: FxHashMap<(Option<WorkloadId>, Ustr, Ustr), TemplateId>,
    placements: FxHashMap<Placement, PlacementId>,
    /// The states of each Service.
    services: IndexMap<Key, Vec<ServiceId>>,
    /// Bare pods by index, with the node that a dump shows them on.
    dumped_nodes: Vec<(usize, Option<Ustr>)>,
    /// DaemonSets that are left out, and take up room on each node.
    daemon_tenants: Vec<(Ustr, TemplateId)>,
}

impl Build<'_> {
    fn note(&mut self, kind: NoteKind, text: impl Into<String>) {
        self.scenario.notes.push(Note::new(kind, text));
    }

    fn note_on(&mut self, kind: NoteKind, object: &Object, path: &str, text: &str) {
        self.scenario.notes.push(Note::new(kind, format!("{}: {text}", object.key)).at(object.origin, path));
    }

    fn refuse(&self, path: impl Into<String>, cause: impl Into<String>) -> InputError {
        self.project.shelf.error(&Fault::new(path, cause))
    }

    /// Every state of the objects of this kind, with its defaults.
    fn stored(&self, kind: &str) -> Vec<(Object, Value, SwitchId)> {
        self.plan.all(kind).map(|(state, exists)| (state.object.clone(), state.object.stored(), *exists)).collect()
    }
}

/// The first compilation of a project also works out what it assumes, and what settings will need to know.
pub fn compile(project: &Project, settings: &[Setting], is_first: bool) -> Result<Compiled, InputError> {
    let editor = Editor::new(project.settings.iter().chain(settings), &project.subjects)?;
    let mut document = project.spec.clone();
    if editor.any(Setting::edits_nodes) && !project.assumed.nodes.is_empty() {
        *document.reach("cluster.nodes") = project.assumed.nodes.clone().into();
    }
    editor.edit_scenario(&mut document)?;
    let spec: Spec = decode_exactly(&document).and_then(checked).map_err(|fault| project.shelf.error(&fault))?;
    let plan = plan::plan(project, &editor, &spec.steps)?;
    editor.check_use()?;

    let latest = plan.others.iter().map(|(state, _)| (state.object.key, state.object.clone())).collect();
    let (surroundings, scenario) = (template::Surroundings::new(&plan), frame(&spec));
    let (assumed, templates, placements, services, dumped_nodes, daemon_tenants) = Default::default();
    let mut build = Build {
        project,
        spec: &spec,
        plan,
        scenario,
        assumed,
        latest,
        surroundings,
        templates,
        placements,
        services,
        dumped_nodes,
        daemon_tenants,
    };
    workloads::add(&mut build);
    pods::add(&mut build)?;
    let node_steps = steps::add(&mut build);
    check_size(&build)?;
    services::add(&mut build);
    policies::add(&mut build);
    argo::add_strategies(&mut build);
    programs::add(&mut build)?;
    traffic::add(&mut build, is_first)?;
    autoscalers::add(&mut build);
    nodes::add(&mut build)?;
    pods::place(&mut build);
    steps::aim_at_nodes(&mut build, node_steps)?;
    check_size(&build)?;
    for (index, line) in spec.expect.iter().chain(&project.expectations).enumerate() {
        let expectation = expectation::parse(line, &build.scenario)
            .map_err(|cause| build.refuse(format!("expect[{index}]"), cause))?;
        build.scenario.expectations.push(expectation);
    }
    let subjects = if is_first { subjects(&build) } else { Subjects::new() };
    build.scenario.switches = build.plan.switches;
    Ok(Compiled { scenario: build.scenario, assumed: build.assumed, subjects })
}

fn checked(spec: Spec) -> Checked<Spec> {
    let too_late = format!("must be within the limit of {}", limits::DURATION);
    require(spec.duration.as_ref().is_none_or(|duration| duration.0 > Time::ZERO), "duration", "must be above 0")?;
    for (path, span) in [
        ("duration", &spec.duration),
        ("minDuration", &spec.min_duration),
        ("cluster.delays.relist", &spec.cluster.delays.relist),
    ] {
        require(span.as_ref().is_none_or(|span| span.0 <= limits::DURATION), path, &too_late)?;
    }
    require(
        spec.runs.is_none_or(|runs| (1..=limits::RUNS).contains(&runs)),
        "runs",
        &format!("must be from 1 to {}", limits::RUNS),
    )?;
    require(
        spec.cluster.scheduler.percentage_of_nodes_to_score <= 100,
        "cluster.scheduler.percentageOfNodesToScore",
        "must be from 0 to 100",
    )?;
    for (index, step) in spec.steps.iter().enumerate() {
        require(step.at.0 <= limits::DURATION, "at", &too_late)
            .map_err(|fault| fault.within(&format!("steps[{index}]")))?;
    }
    spec.apps
        .iter()
        .enumerate()
        .try_for_each(|(index, app)| app.check().map_err(|fault| fault.within(&format!("apps[{index}]"))))?;
    Ok(spec)
}

/// The scenario's own settings, with no objects yet.
fn frame(spec: &Spec) -> Scenario {
    let (delays, drawn) =
        (&spec.cluster.delays, |delay: &Option<Varying<_>>| delay.as_ref().map(|delay| delay.0.clone()));
    Scenario {
        name: spec.metadata.get("name").map(Field::spelling).unwrap_or_default(),
        seed: spec.seed.unwrap_or(1),
        runs: spec.runs,
        duration: spec.duration.as_ref().map(|duration| duration.0),
        min_duration: spec.min_duration.as_ref().map_or(Time::ZERO, |duration| duration.0),
        delays: Delays {
            pod_start: drawn(&delays.pod_start),
            pod_stop: drawn(&delays.pod_stop),
            relist: delays.relist.as_ref().map_or(Time::SECOND, |period| period.0),
            volume_attach: drawn(&delays.volume_attach).unwrap_or(Time::seconds(10).into()),
        },
        packs_nodes: spec.cluster.scheduler.scoring == Scoring::MostAllocated,
        percentage_of_nodes_to_score: spec.cluster.scheduler.percentage_of_nodes_to_score,
        rate_limits: spec.cluster.rate_limits != Some(false),
        ..Scenario::default()
    }
}

fn check_size(build: &Build) -> Result<(), InputError> {
    let pods = build.scenario.expected_pods();
    if pods <= limits::PODS {
        return Ok(());
    }
    let cause =
        format!("the input asks for {} pods, and the limit is {}", rounded(pods as f64), rounded(limits::PODS as f64));
    let largest = build.scenario.workloads.iter().zip(build.scenario.largest_sizes()).max_by_key(|(_, size)| *size);
    Err(largest.map_or(InputError::new(&cause), |(workload, _)| {
        build.project.shelf.sources.error(workload.origin, &Fault::new("spec.replicas", &cause))
    }))
}

fn subjects(build: &Build) -> Subjects {
    let (scenario, tracks) = (&build.scenario, &build.plan.workloads);
    let is_running = |index: usize| {
        scenario.versions[tracks[index].latest].replicas > 0
            || !scenario.workloads[index].kind.rolls()
            || scenario.workloads[index].kind == Kind::DaemonSet
    };
    let is_rolled = |index: usize| tracks[index].changed && is_running(index);
    let any_rolled = (0..tracks.len()).any(is_rolled);
    let subject = |(key, manifest): (&Key, &Object)| {
        let mut subject = Subject {
            manifest: manifest.clone(),
            is_default_target: false,
            main_container: Ustr::default(),
            images: Default::default(),
            service: None,
        };
        if let Some((index, _, track)) = tracks.get_full(key) {
            let templates =
                [track.initial.unwrap_or(track.latest), track.latest].map(|version| scenario.template_of(version));
            subject.is_default_target = is_rolled(index) || !any_rolled;
            subject.main_container = templates[1].main_container().name;
            subject.images = templates.map(|template| template.main_container().image);
            subject.service = templates[1].services.first().map(|service| scenario.services[*service].name);
        }
        (*key, subject)
    };
    build.plan.manifests.iter().map(subject).collect()
}

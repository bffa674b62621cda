//! Plays the steps over the objects' JSON, so that every state that an object can reach is known before a run.

mod commands;
mod drafts;
mod revisions;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde_json::Value;

use self::{drafts::Drafts, revisions::Draft};
use super::{
    api,
    editor::Editor,
    error::{Fault, InputError},
    field::{Field, FieldMut},
    kubectl::{Command, Verb},
    object::{Key, Object},
    project::Project,
    spec::StepSpec,
};
use crate::model::{
    Action, NodeAction, PodFilter, Requirement, Selector, Step, SwitchId, Time, Ustr, VersionId, WorkloadId,
    ZONE_LABEL, push, ustr,
};

/// An action, or what becomes one when the nodes and the templates are known.
pub enum Planned {
    Ready(Action),
    Nodes(Vec<Ustr>, Selector, NodeAction),
    Relabel(PodFilter, Vec<(String, Option<String>)>),
}

pub struct PlannedStep {
    /// Its place in the scenario.
    pub index: usize,
    pub step: Step,
    pub actions: Vec<Planned>,
}

/// One state of an object.
pub struct State {
    pub object: Object,
    /// How many steps came before it.
    pub since: usize,
    /// Whether it is from the first manifests or `--to`.
    pub given: bool,
}

#[derive(Default)]
pub struct Track {
    pub initial: Option<VersionId>,
    pub latest: VersionId,
    pub changed: bool,
}

#[derive(Default)]
pub struct Plan {
    pub workloads: IndexMap<Key, Track>,
    pub versions: Vec<(WorkloadId, State)>,
    /// Each with how many workloads come before it.
    pub pods: Vec<(State, usize)>,
    /// Workloads that `--workload` leaves out. They only take up room.
    pub tenants: Vec<Object>,
    pub others: Vec<(State, SwitchId)>,
    pub switches: Vec<bool>,
    /// Of the objects that pods wait for.
    pub presence: FxHashMap<Key, SwitchId>,
    pub steps: Vec<PlannedStep>,
    /// The last manifest of each object, without settings.
    pub manifests: IndexMap<Key, Object>,
}

impl Plan {
    pub fn presence_of(&mut self, key: Key) -> SwitchId {
        *self.presence.entry(key).or_insert_with(|| push(&mut self.switches, false))
    }

    pub fn all<'p>(&'p self, kind: &'p str) -> impl DoubleEndedIterator<Item = &'p (State, SwitchId)> {
        self.others.iter().filter(move |(state, _)| state.object.key.kind == kind)
    }
}

fn is_awaited_by_pods(key: Key) -> bool {
    matches!(key.kind.as_str(), "ConfigMap" | "Secret" | "PersistentVolumeClaim")
}

/// Why a step cannot go on.
enum Stop {
    /// It could never work.
    Never(String),
    /// It fails in the state that earlier steps leave.
    Now(String),
    Invalid(InputError),
}

impl From<InputError> for Stop {
    fn from(error: InputError) -> Self {
        Self::Invalid(error)
    }
}

struct Planner<'a> {
    project: &'a Project,
    editor: &'a Editor<'a>,
    plan: Plan,
    drafts: Drafts,
    /// Each Rollout with a `workloadRef`, after the Deployment that it names.
    borrowers: Vec<(Key, Key)>,
    commands: Vec<Option<std::sync::Arc<Command>>>,
    actions: Vec<Planned>,
    now: Time,
    /// How many steps have begun.
    begun: usize,
    given: bool,
}

pub fn plan(project: &Project, editor: &Editor, steps: &[StepSpec]) -> Result<Plan, InputError> {
    let shelf = &project.shelf;
    let read = |(index, step): (usize, &StepSpec)| {
        step.run.as_ref().map(|line| shelf.command(index, line, step.stdin.as_deref())).transpose()
    };
    let commands = steps.iter().enumerate().map(read).collect::<Result<_, _>>()?;
    let (plan, drafts, borrowers, actions) = Default::default();
    let mut planner =
        Planner { project, editor, plan, drafts, borrowers, commands, actions, now: Time::ZERO, begun: 0, given: true };
    for object in project.objects.values() {
        match planner.begin(object) {
            Ok(()) => (),
            Err(Stop::Invalid(error)) => return Err(error),
            Err(Stop::Never(cause) | Stop::Now(cause)) => {
                return Err(shelf.sources.error(object.origin, &Fault::new("", cause)));
            }
        }
    }
    let mut order: Vec<_> = steps.iter().enumerate().collect();
    order.sort_by_key(|(_, step)| step.at.0);
    order.into_iter().try_for_each(|(index, step)| planner.play(index, step))?;
    Ok(planner.plan)
}

impl Planner<'_> {
    fn is_tenant(&self, key: Key) -> bool {
        let is_lender = || {
            self.project.focus.iter().any(|rollout| {
                rollout.kind == "Rollout"
                    && self
                        .project
                        .objects
                        .get(rollout)
                        .is_some_and(|object| lender(*rollout, &object.value()) == Some(key))
            })
        };
        key.workload_kind().is_some()
            && !self.project.focus.is_empty()
            && !self.project.focus.contains(&key)
            && !is_lender()
    }

    fn begin(&mut self, manifest: &Object) -> Result<(), Stop> {
        let key = manifest.key;
        if self.project.live.owner(key, true).is_some_and(|owner| self.project.objects.contains_key(&owner)) {
            return Ok(());
        } else if self.is_tenant(key) {
            self.plan.tenants.push(manifest.clone());
            return Ok(());
        }
        self.plan.manifests.insert(key, manifest.clone());
        let mut object = manifest.clone();
        if self.editor.touches(key) || key.kind == "Rollout" {
            let mut value = manifest.value();
            self.borrow_template(key, &mut value)?;
            self.editor.edit(key, &mut value, |setting| !setting.new_only)?;
            object = manifest.with(&value);
            self.admit(&object, value)?;
        }
        let draft = self.record(Draft::new(object.clone(), Some(object)));
        if let Some(version) = draft.version {
            self.plan.workloads[&key].initial = Some(version);
        }
        self.drafts.set(key, vec![draft]);
        Ok(())
    }

    fn admit(&self, object: &Object, value: Value) -> Result<Value, Stop> {
        api::admit(value, &mut Vec::new()).map_err(|fault| match self.begun {
            0 => Stop::Invalid(self.project.shelf.sources.error(object.origin, &fault)),
            _ => Stop::Never(format!("{} would be invalid: {fault}", object.key)),
        })
    }

    /// Gives a Rollout the template of the Deployment that it names.
    fn borrow_template(&mut self, key: Key, rollout: &mut Value) -> Result<(), Stop> {
        let Some(lender) = lender(key, rollout) else { return Ok(()) };
        let current = self.drafts.of(lender).first().map(|draft| &draft.live);
        let deployment = current
            .or(self.project.objects.get(&lender))
            .ok_or_else(|| Stop::Never(format!("its workloadRef names {lender}, which is not in the input")))?
            .stored();
        rollout.default_to("spec.selector", deployment.at("spec.selector").clone());
        *rollout.reach("spec.template") = deployment.at("spec.template").clone();
        if !self.borrowers.contains(&(lender, key)) {
            self.borrowers.push((lender, key));
        }
        Ok(())
    }

    /// Enters the draft's state into the plan.
    fn record(&mut self, mut draft: Draft) -> Draft {
        let (key, plan) = (draft.live.key, &mut self.plan);
        let state = State { object: draft.live.clone(), since: self.begun, given: self.given };
        if key.workload_kind().is_some() {
            let entry = plan.workloads.entry(key);
            let version = push(&mut plan.versions, (entry.index().into(), state));
            let track = entry.or_default();
            (track.latest, track.changed, draft.version) = (version, self.begun > 0, Some(version));
        } else if key.kind == "Pod" {
            self.actions.extend((self.begun > 0).then_some(Planned::Ready(Action::CreatePod(plan.pods.len()))));
            plan.pods.push((state, plan.workloads.len()));
        } else {
            let switch = if is_awaited_by_pods(key) { plan.presence_of(key) } else { push(&mut plan.switches, false) };
            plan.others.push((state, switch));
            match draft.switch.replace(switch).filter(|earlier| *earlier != switch) {
                _ if self.begun == 0 => plan.switches[switch] = true,
                earlier => {
                    let flips =
                        [Some(Action::Switch(switch, true)), earlier.map(|earlier| Action::Switch(earlier, false))];
                    self.actions.extend(flips.into_iter().flatten().map(Planned::Ready));
                }
            }
        }
        draft
    }

    fn play(&mut self, index: usize, spec: &StepSpec) -> Result<(), InputError> {
        let shelf = &self.project.shelf;
        let refuse = |cause: String| shelf.error(&Fault::new(format!("steps[{index}]"), cause));
        (self.now, self.begun) = (spec.at.0, self.begun + 1);
        let mut step = Step {
            at: self.now,
            text: String::new(),
            actions: Vec::new(),
            by_kubectl: spec.run.is_some(),
            waits: None,
        };
        let mut on_nodes = |key: &str, name: &str, action| {
            step.text = format!("{key} {name}");
            let (names, zone) = if key == "failZone" {
                (vec![], vec![Requirement::equals(ustr(ZONE_LABEL), ustr(name))])
            } else {
                (vec![ustr(name)], vec![])
            };
            self.actions.push(Planned::Nodes(names, Selector(zone), action));
        };
        match (self.commands[index].clone(), &spec.fail_node, &spec.fail_zone, &spec.restore_node) {
            (None, Some(node), None, None) => on_nodes("failNode", &node.0, NodeAction::Fail),
            (None, None, Some(zone), None) => on_nodes("failZone", &zone.0, NodeAction::Fail),
            (None, None, None, Some(node)) => on_nodes("restoreNode", &node.0, NodeAction::Restore),
            (Some(command), None, None, None) => {
                (step.text, step.waits) = (command.text.clone(), command.waits);
                self.given =
                    matches!(&command.verb, Verb::Write(..)) && self.project.release_step.as_ref() == spec.run.as_ref();
                match self.run(&command) {
                    Ok(()) => (),
                    Err(Stop::Now(why)) => self.actions.push(Planned::Ready(Action::Fail(why))),
                    Err(Stop::Never(cause)) => return Err(refuse(cause)),
                    Err(Stop::Invalid(error)) => return Err(error),
                }
            }
            _ => return Err(refuse("a step takes exactly one of run, failNode, failZone and restoreNode".into())),
        }
        self.plan.steps.push(PlannedStep { index, step, actions: std::mem::take(&mut self.actions) });
        Ok(())
    }
}

pub fn lender(key: Key, rollout: &Value) -> Option<Key> {
    rollout
        .at("spec.workloadRef.name")
        .as_str()
        .filter(|_| key.kind == "Rollout")
        .map(|name| Key::new("Deployment", key.namespace, name))
}

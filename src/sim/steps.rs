//! The scenario's steps, and its arrivals: what happens to the cluster from outside.

mod drain;
mod nodes;

use std::collections::BTreeMap;

use self::drain::Drain;
use super::{
    cluster::{PodId, PodName, Standing},
    context::Context,
    controller::{Command, Controllers},
    queue::Event,
};
use crate::model::{Action, Cause, Edit, Figure, PodFilter, Reason, Scenario, Subject, Template, Time, WorkloadId};

/// From starting kubectl until the API server has its write.
const KUBECTL_LATENCY: Time = Time::millis(125);
const POLL: Time = Time::SECOND;

/// What a step that has not returned waits for.
enum Wait<'a> {
    Gone(Vec<PodId>),
    RolledOut(WorkloadId),
    Drained(Drain<'a>),
}

#[derive(Default)]
pub struct Steps<'a> {
    waits: BTreeMap<u32, Vec<Wait<'a>>>,
    arrived: usize,
}

type Failure = String;

impl<'a> Steps<'a> {
    pub fn schedule(cx: &mut Context) {
        for (step, index) in cx.scenario.steps.iter().zip(0..) {
            cx.queue.at(step.at + if step.by_kubectl { KUBECTL_LATENCY } else { Time::ZERO }, Event::Step(index));
        }
        if let Some(first) = cx.scenario.arrivals.as_ref().and_then(|arrivals| arrivals.pods.first()) {
            cx.queue.at(first.at, Event::Arrival);
        }
    }

    pub fn are_waiting(&self) -> bool {
        !self.waits.is_empty()
    }

    pub fn arrive(&mut self, cx: &mut Context, controllers: &mut Controllers) {
        let Some(arrivals) = &cx.scenario.arrivals else { return };
        let mut pod = controllers.admission.draft(cx, PodName::Arrival(self.arrived as u32), arrivals.template);
        pod.requests = arrivals.pods[self.arrived].requests;
        if controllers.admission.create(cx, pod).is_err() {
            cx.recorder.count_event(Reason::FailedCreate, 1);
            cx.blame(arrivals.template, 0, Cause::AdmissionRefused, 1.0);
        }
        self.arrived += 1;
        arrivals.pods.get(self.arrived).into_iter().for_each(|next| cx.queue.at(next.at, Event::Arrival));
    }

    pub fn run(&mut self, cx: &mut Context<'a>, controllers: &mut Controllers, index: u32) {
        let (step, mut waits) = (&cx.scenario.steps[index as usize], Vec::new());
        cx.event(Reason::Step, Subject::Step(index as usize), |_| step.text.clone());
        let results: Vec<_> =
            step.actions.iter().map(|action| act(cx, controllers, action).map(|wait| waits.extend(wait))).collect();
        if let Some(Err(failure)) = results.into_iter().find(Result::is_err) {
            return fail(cx, index, failure);
        }
        if step.waits.is_some() && !waits.is_empty() {
            self.waits.insert(index, waits);
            self.poll(cx, index);
        }
    }

    pub fn poll(&mut self, cx: &mut Context, index: u32) {
        let (step, Some(mut waits)) = (&cx.scenario.steps[index as usize], self.waits.remove(&index)) else { return };
        let (timeout, mut next, mut failure) = (step.waits.unwrap_or(Time::NEVER), Time::NEVER, None);
        let timed_out = cx.now >= step.at + timeout;
        waits.retain_mut(|wait| {
            let again = match wait {
                Wait::Drained(drain) => drain.go_on(cx, timeout),
                Wait::RolledOut(id) if cx.cluster.workloads[*id].standing == Standing::Overdue => {
                    Err("the rollout exceeded its progress deadline".into())
                }
                Wait::RolledOut(id) if cx.cluster.workloads[*id].standing == Standing::RolledOut => Ok(None),
                Wait::Gone(pods) if pods.iter().all(|pod| cx.cluster.pod(*pod).is_none()) => Ok(None),
                _ if timed_out => Err("timed out waiting for the condition".into()),
                _ => Ok(Some(cx.now + POLL)),
            };
            again.map_err(|why| failure = Some(why)).ok().flatten().inspect(|at| next = next.min(*at)).is_some()
        });
        if let Some(failure) = failure {
            fail(cx, index, failure);
        } else if !waits.is_empty() {
            self.waits.insert(index, waits);
            cx.queue.at(next, Event::StepWake(index));
        }
    }

    pub fn finish(&mut self, cx: &mut Context) {
        for index in std::mem::take(&mut self.waits).into_keys() {
            fail(cx, index, "it had not returned when the run ended".into());
        }
    }
}

fn fail(cx: &mut Context, index: u32, why: Failure) {
    cx.recorder.count(None, Figure::FailedSteps, 1.0);
    cx.event(Reason::FailedStep, Subject::Step(index as usize), |cx| {
        format!("{}: {why}", cx.scenario.steps[index as usize].text)
    });
}

fn act<'a>(
    cx: &mut Context<'a>,
    controllers: &mut Controllers,
    action: &'a Action,
) -> Result<Option<Wait<'a>>, Failure> {
    match action {
        Action::Edit(edit) => apply_edit(cx, edit)?,
        Action::Scale(id, replicas) => cx.cluster.scale(*id, *replicas),
        Action::DeleteWorkload { workload, orphan } => delete_workload(cx, *workload, *orphan),
        Action::AwaitRollout(id) => return Ok(Some(Wait::RolledOut(*id))),
        Action::Promote { workload, full } => controllers.command(cx, *workload, Command::Promote { full: *full }),
        Action::Abort(id) => controllers.command(cx, *id, Command::Abort),
        Action::Retry(id) => controllers.command(cx, *id, Command::Retry),
        Action::CreatePod(index) => create_bare_pod(cx, controllers, *index)?,
        Action::DeletePods { pods, grace, must_exist } => {
            let chosen = choose(cx, pods, *must_exist)?;
            chosen.iter().for_each(|pod| cx.delete_pod(*pod, *grace));
            return Ok(Some(Wait::Gone(chosen)));
        }
        Action::LabelPods { pods, templates } => {
            for pod in choose(cx, pods, true)? {
                if let Some(&(_, relabelled)) =
                    templates.iter().find(|(from, _)| *from == cx.cluster.pods[pod].template)
                {
                    cx.cluster.edit_pod(pod, |pod| pod.template = relabelled);
                }
            }
        }
        Action::Switch(switch, exists) => cx.cluster.switch(*switch, *exists),
        Action::Nodes(filter, action) => return Ok(nodes::act(cx, filter, action)?.map(Wait::Drained)),
        Action::Fail(why) => return Err(why.clone()),
    }
    Ok(None)
}

pub fn create_bare_pod(cx: &mut Context, controllers: &mut Controllers, index: usize) -> Result<(), Failure> {
    let bare = &cx.scenario.bare_pods[index];
    let mut pod = controllers.admission.draft(cx, PodName::Bare(index as u32), bare.template);
    pod.node = bare.node;
    controllers
        .admission
        .create(cx, pod)
        .map(drop)
        .map_err(|(_, why)| format!("pod {:?} is forbidden: {why}", bare.name.as_str()))
}

fn apply_edit(cx: &mut Context, edit: &Edit) -> Result<(), Failure> {
    let (id, scenario): (_, &Scenario) = (edit.workload, cx.scenario);
    let state = &cx.cluster.workloads[id];
    let (_, version) = *edit
        .versions
        .iter()
        .find(|(from, _)| *from == state.version)
        .ok_or("it does not apply to the object as it is now")?;
    let template = scenario.versions[version].template;
    if edit.is_undo && cx.cluster.set_of(id, template).is_none() {
        return Err("no rollout history found".into());
    }
    let (before, existed) = (state.replicas, state.version.is_some());
    cx.cluster.set_version(id, Some(version));
    if let Some(replicas) = edit.replicas.or((!existed).then_some(scenario.versions[version].replicas)) {
        if replicas < before && scenario.hpas.iter().any(|hpa| hpa.target == id && cx.cluster.switches[hpa.exists]) {
            cx.blame(template, 0, Cause::ReplicasReset, (before - replicas).into());
        }
        cx.cluster.scale(id, replicas);
    }
    Ok(())
}

fn delete_workload(cx: &mut Context, id: WorkloadId, orphan: bool) {
    let pods: Vec<_> = cx.cluster.pods_of(id).collect();
    cx.cluster.set_version(id, None);
    cx.cluster.scale(id, 0);
    for set in std::mem::take(&mut cx.cluster.workloads[id].sets) {
        cx.cluster.sets[set].spec = 0;
    }
    for pod in pods {
        if orphan { cx.cluster.edit_pod(pod, |pod| pod.set = None) } else { cx.delete_pod(pod, None) }
    }
}

fn choose(cx: &Context, filter: &PodFilter, must_exist: bool) -> Result<Vec<PodId>, Failure> {
    let fits = |template: &Template| filter.may_choose(template, &cx.scenario.workloads);
    let templates: Vec<bool> = cx.scenario.templates.iter().map(fits).collect();
    let matching = cx.cluster.pods.iter().filter(|(_, pod)| !pod.ended && templates[pod.template]);
    let named = matching.filter(|(_, pod)| filter.name.as_ref().is_none_or(|name| *name == pod.name(cx.scenario)));
    let chosen: Vec<_> = named.map(|(id, _)| id).collect();
    match &filter.name {
        Some(name) if chosen.is_empty() && must_exist => Err(format!("pod {name:?} not found")),
        _ => Ok(chosen),
    }
}

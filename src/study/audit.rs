//! Which workloads cannot roll, or do not survive the drain of a node.
//!
//! Each restart and each drain is tried from the cluster's present state. Where that would take long, several
//! are tried in one run, one well after the other.

use itertools::Itertools;
use rayon::prelude::*;

use super::{Error, Runner, findings::obstacle};
use crate::{
    input::Project,
    model::{
        Action, Cause, DrainOptions, Figure, Kind, NodeAction, NodeFilter, NodeId, Outcome, Run, Scenario, Scope, Step,
        Time, UNSCHEDULABLE_TAINT, WorkloadId, ustr, with_ids,
    },
    sim::Keep,
};

/// The pods that all the runs of one kind may construct between them.
const POD_BUDGET: u64 = 2_000_000;
const TURN: Time = Time::seconds(1_200);
const DRAIN_TIMEOUT: Time = Time::seconds(600);

#[derive(Clone, serde::Serialize)]
pub struct Trouble {
    /// 0 is none, 1 is downtime, and 2 is no end.
    pub severity: u8,
    pub text: String,
    pub downtime_seconds: f64,
}

#[derive(serde::Serialize)]
pub struct Entry {
    pub workload: String,
    pub pods: f64,
    pub rollout: Trouble,
    pub drain: Trouble,
}

#[derive(serde::Serialize)]
pub struct Audit {
    pub seed: u64,
    pub nodes: usize,
    /// How many restarts, and how many drains, shared a run.
    pub turns: [usize; 2],
    /// Whether pod autoscalers or CronJobs were kept from acting.
    pub held_still: bool,
    /// Worst first.
    pub workloads: Vec<Entry>,
}

impl Trouble {
    fn new(severity: u8, text: impl Into<String>) -> Self {
        Self { severity, text: text.into(), downtime_seconds: 0.0 }
    }

    fn or_downtime(self, seconds: f64) -> Self {
        let down = Self {
            severity: 1,
            text: format!("no pod is ready for {}", Time::from_seconds(seconds)),
            downtime_seconds: seconds,
        };
        if self.severity == 0 && seconds > 0.0 { down } else { Self { downtime_seconds: seconds, ..self } }
    }

    fn weight(&self) -> (u8, i64) {
        (self.severity, self.downtime_seconds as i64)
    }
}

pub fn audit(project: &Project, seed: Option<u64>, runner: Runner) -> Result<Audit, Error> {
    let mut base = Scenario::clone(&*project.restarting()?);
    let restarts = std::mem::take(&mut base.steps).into_iter().flat_map(|step| step.actions);
    let restarts = restarts
        .filter_map(|action| if let Action::Edit(edit) = &action { Some((edit.workload, action)) } else { None })
        .collect_vec();
    (base.routes, base.served, base.duration, base.expectations, base.arrivals) = Default::default();
    let held_still = hold_still(&mut base);
    let (seed, most_runs) = (seed.unwrap_or(base.seed), (POD_BUDGET / base.expected_pods().max(1)).max(1) as usize);
    let nodes = with_ids::<NodeId, _>(&base.nodes).filter(|(_, node)| node.present).map(|(id, _)| id).collect_vec();
    let turns = [restarts.len(), nodes.len()].map(|count| count.div_ceil(most_runs).max(1));
    runner.0.expect((restarts.len().div_ceil(turns[0]) + nodes.len().div_ceil(turns[1]) + 1) as u64);
    let play = |steps: Vec<Step>| {
        runner
            .each(&Scenario { steps, ..base.clone() }, &[seed], Keep::Figures, |run| run)?
            .pop()
            .ok_or(Error::Interrupted)
    };
    let step = |turn: usize, delay: Time, action, waits| Step {
        at: TURN * turn as i64 + delay,
        text: String::new(),
        actions: vec![action],
        by_kubectl: true,
        waits,
    };

    let quiet = play(Vec::new())?;
    let mut entries =
        with_ids(&base.workloads).map(|(id, workload)| entry(&base, &quiet, id, &workload.title)).collect_vec();
    let rolled = restarts.par_chunks(turns[0]).with_max_len(1).map(|group| {
        let run = play(
            group
                .iter()
                .enumerate()
                .map(|(turn, (_, action))| step(turn, Time::SECOND, action.clone(), None))
                .collect(),
        )?;
        Ok(group.iter().map(|(id, _)| (*id, after_restart(&base, &run, *id, group.len() == 1))).collect_vec())
    });
    for (id, trouble) in rolled.collect::<Result<Vec<_>, Error>>()?.into_iter().flatten() {
        entries[id].rollout = trouble;
    }
    let drained = nodes.par_chunks(turns[1]).with_max_len(1).map(|group| {
        let options =
            DrainOptions { ignore_daemon_sets: true, delete_empty_dirs: true, force: true, ..DrainOptions::default() };
        let steps = group.iter().enumerate().flat_map(|(turn, node)| {
            let on_node = |action| Action::Nodes(NodeFilter::Named(vec![*node]), action);
            let uncordon = step(
                turn,
                TURN - Time::seconds(300),
                on_node(NodeAction::Untaint(ustr(UNSCHEDULABLE_TAINT), None)),
                None,
            );
            [step(turn, Time::SECOND, on_node(NodeAction::Drain(options.clone())), Some(DRAIN_TIMEOUT)), uncordon]
        });
        let (run, place) = (
            play(steps.collect())?,
            if let [node] = group { format!(" ({})", base.nodes[*node].name) } else { String::new() },
        );
        let troubles = (0..base.workloads.len())
            .map(WorkloadId::from)
            .map(|id| (id, after_drain(&base, &run, &quiet, id)))
            .filter(|(_, trouble)| trouble.severity > 0);
        Ok(troubles.map(|(id, trouble)| (id, Trouble { text: trouble.text + &place, ..trouble })).collect_vec())
    });
    for (id, trouble) in drained.collect::<Result<Vec<_>, Error>>()?.into_iter().flatten() {
        if trouble.weight() > entries[id].drain.weight() {
            entries[id].drain = trouble;
        }
    }
    let lasting = entries
        .into_iter()
        .zip(&base.workloads)
        .filter(|(_, workload)| !workload.kind.is_batch() && workload.initial.is_some())
        .map(|(entry, _)| entry);
    let workloads = lasting
        .sorted_by_key(|entry| {
            std::cmp::Reverse((
                entry.rollout.weight().max(entry.drain.weight()).0,
                entry.rollout.weight(),
                entry.drain.weight(),
            ))
        })
        .collect();
    Ok(Audit { seed, nodes: nodes.len(), turns, held_still, workloads })
}

/// Without traffic, autoscalers would shrink each workload before its turn came, and what CronJobs happened to be
/// running would depend on that turn. Tells whether there were any.
fn hold_still(scenario: &mut Scenario) -> bool {
    let mut held = !std::mem::take(&mut scenario.vpas).is_empty();
    for hpa in &mut scenario.hpas {
        held |= hpa.measures();
        hpa.metrics.clear();
    }
    for cron_job in scenario.workloads.iter_mut().filter(|workload| workload.kind == Kind::CronJob) {
        held |= cron_job.initial.take().is_some();
    }
    held
}

fn entry(scenario: &Scenario, quiet: &Run, id: WorkloadId, title: &str) -> Entry {
    let drain = if scenario.workloads[id].kind == Kind::DaemonSet { "stays on its node" } else { "survives" };
    Entry {
        workload: title.into(),
        pods: quiet.figures.get(Scope::Workload(id), Figure::MaxCurrent),
        rollout: Trouble::new(0, "has no rollout, or is paused"),
        drain: Trouble::new(0, drain),
    }
}

fn evidence<'r>(scenario: &'r Scenario, run: &'r Run, id: WorkloadId) -> impl Iterator<Item = (Cause, f64)> + 'r {
    run.evidence
        .iter()
        .filter(move |(blame, _)| scenario.templates[blame.template].workload == Some(id))
        .map(|(blame, amount)| (blame.cause, *amount))
}

fn chief_obstacle(scenario: &Scenario, run: &Run, id: WorkloadId) -> Option<&'static str> {
    evidence(scenario, run, id)
        .filter_map(|(cause, amount)| Some((obstacle(cause)?, amount)))
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(text, _)| text)
}

fn after_restart(scenario: &Scenario, run: &Run, id: WorkloadId, is_alone: bool) -> Trouble {
    let figure = |figure| run.figures.get(Scope::Workload(id), figure);
    let is_manual = evidence(scenario, run, id).any(|(cause, _)| cause == Cause::AwaitsPromotion)
        || scenario.versions[scenario.workloads[id].latest].strategy.waits_for_deletes();
    let trouble = match chief_obstacle(scenario, run, id) {
        _ if figure(Figure::Outcome) == Outcome::Complete.code() => Trouble::new(
            0,
            if is_alone {
                format!("rolls in {}", Time::from_seconds(figure(Figure::RolloutSeconds)))
            } else {
                "rolls".into()
            },
        ),
        None if is_manual => Trouble::new(0, "waits for a person"),
        obstacle => Trouble::new(2, format!("stalls: {}", obstacle.unwrap_or("new pods do not become available"))),
    };
    trouble.or_downtime(figure(Figure::DowntimeSeconds))
}

fn after_drain(scenario: &Scenario, run: &Run, quiet: &Run, id: WorkloadId) -> Trouble {
    let [figure, usual] = [run, quiet].map(|run| move |figure| run.figures.get(Scope::Workload(id), figure));
    let refusals: f64 =
        evidence(scenario, run, id).filter(|(cause, _)| *cause == Cause::EvictionBlocked).map(|(_, count)| count).sum();
    // kubectl tries again every 5 s.
    let is_blocked = run.total(Figure::FailedSteps) > 0.0 && refusals * 5.0 >= 0.9 * DRAIN_TIMEOUT.as_seconds();
    let trouble = match () {
        () if scenario.workloads[id].kind.is_batch()
            || usual(Figure::MaxPendingSeconds) > 0.0 && usual(Figure::MinReady) == 0.0 =>
        {
            return Trouble::new(0, "");
        }
        () if is_blocked => Trouble::new(2, "its disruption budget blocks the drain"),
        () if figure(Figure::MaxPendingSeconds) > 300.0
            && figure(Figure::MinReady) < usual(Figure::MinReady)
            && usual(Figure::MaxPendingSeconds) < 1.0 =>
        {
            Trouble::new(
                2,
                format!(
                    "evicted pods stay Pending: {}",
                    chief_obstacle(scenario, run, id).unwrap_or("no node takes them")
                ),
            )
        }
        () => Trouble::new(0, ""),
    };
    trouble.or_downtime(figure(Figure::DowntimeSeconds))
}

//! A study's points, and running them: what `compare`, `sweep` and `tune` have in common.

use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::{
    Error, Purpose, Runner, Seeds, Shard, Table,
    table::{Header, Point, Row},
};
use crate::{
    input::{self, Axis, InputError, Project, STRATEGIES, Setting},
    model::{Expectation, Figure, Note, Scenario, Time, limits, rounded},
    sim::Keep,
};

/// At most this many points are tried for the study's common end.
const PILOTS: usize = 12;

/// One point of a design: an input, with settings.
pub(super) struct Variant {
    pub(super) labels: Vec<String>,
    pub(super) input: usize,
    pub(super) settings: Vec<Setting>,
}

pub struct Design<'a> {
    purpose: Purpose,
    /// Each with the command that runs it.
    pub(super) inputs: Vec<(&'a Project, String)>,
    columns: Vec<String>,
    pub(super) points: Vec<Variant>,
    /// Expectations on top of the input's own.
    pub(super) added: Vec<Expectation>,
    end: Option<Time>,
}

impl<'a> Design<'a> {
    fn new(
        purpose: Purpose,
        inputs: Vec<(&'a Project, String)>,
        columns: Vec<String>,
        points: Vec<Variant>,
    ) -> Result<Self, InputError> {
        let has_goals = inputs.iter().any(|(project, _)| !project.scenario().expectations.is_empty());
        let usual: &[&str] = if purpose == Purpose::Tune {
            &["outcome == complete", "failed_requests == 0"]
        } else {
            &["outcome == complete"]
        };
        let added = usual
            .iter()
            .filter(|_| !has_goals)
            .map(|line| input::expectation(line, inputs[0].0.scenario()).map_err(InputError::new));
        Ok(Self { purpose, added: added.collect::<Result<_, _>>()?, inputs, columns, points, end: None })
    }

    /// Several inputs against each other; or one input's variants, or else its four strategies.
    pub fn comparison(inputs: Vec<(&'a Project, String)>) -> Result<Self, InputError> {
        let points = match &inputs[..] {
            [(project, _)] => {
                let strategies =
                    STRATEGIES.iter().map(|name| Ok((name.to_string(), vec![Setting::new("strategy", name)?])));
                let variants = project.variants()?;
                let has_strategies =
                    project.scenario().workloads.iter().any(|workload| workload.kind.owns_replica_sets());
                if variants.is_empty() && !has_strategies {
                    return Err(InputError::new(
                        "only a Deployment or a Rollout has strategies to compare; give a scenario with `variants`, \
                            several scenarios, or use `sweep --vary`",
                    ));
                }
                let variants =
                    if variants.is_empty() { strategies.collect::<Result<_, InputError>>()? } else { variants };
                variants.iter().try_for_each(|(_, settings)| project.check_names(settings))?;
                variants
                    .into_iter()
                    .map(|(name, settings)| Variant { labels: vec![name], input: 0, settings })
                    .collect()
            }
            _ => {
                let names = inputs.iter().map(|(project, _)| &project.scenario().name).collect_vec();
                let label = |at: usize| {
                    if names.iter().all_unique() { names[at].clone() } else { format!("{} ({})", names[at], at + 1) }
                };
                (0..inputs.len())
                    .map(|at| Variant { labels: vec![label(at)], input: at, settings: Vec::new() })
                    .collect()
            }
        };
        Self::new(Purpose::Compare, inputs, vec!["variant".into()], points)
    }

    /// Every combination, with the last axis turning fastest.
    pub fn grid(purpose: Purpose, project: &'a Project, replay: String, axes: &[Axis]) -> Result<Self, InputError> {
        let size: f64 = axes.iter().map(|axis| axis.values.len() as f64).product();
        if size > limits::GRID_POINTS as f64 {
            return Err(InputError::new(format!(
                "the grid has {} points, and the limit is {}; use fewer or coarser values",
                rounded(size),
                rounded(limits::GRID_POINTS as f64)
            )));
        } else if let Some(name) = axes.iter().map(|axis| &axis.name).duplicates().next() {
            return Err(InputError::new(format!("{name} is varied twice; list its values in one --vary")));
        }
        axes.iter().try_for_each(|axis| project.check_names(&axis.values[..1]))?;
        let combinations = axes
            .iter()
            .map(|axis| axis.values.iter().unique_by(|setting| &setting.text).cloned().collect_vec())
            .multi_cartesian_product();
        let points = combinations
            .map(|settings| Variant {
                labels: settings.iter().map(|setting| setting.text.clone()).collect(),
                input: 0,
                settings,
            })
            .collect();
        Self::new(purpose, vec![(project, replay)], axes.iter().map(|axis| axis.name.clone()).collect(), points)
    }

    fn scenario(&self, point: usize) -> Result<Arc<Scenario>, InputError> {
        let Variant { input, settings, .. } = &self.points[point];
        let mut scenario = self.inputs[*input].0.with(settings)?;
        if self.end.is_some() || !self.added.is_empty() {
            let changed = Arc::make_mut(&mut scenario);
            changed.min_duration = changed.min_duration.max(self.end.unwrap_or_default());
            changed.expectations.extend(self.added.iter().cloned());
        }
        Ok(scenario)
    }

    /// Chooses the seeds, by the largest of a few points, and from one run of each of those the study's common end.
    pub fn prepare(&mut self, first: Option<u64>, count: Option<u64>, runner: Runner) -> Result<Seeds, Error> {
        let last = self.points.len() - 1;
        let pilots = (0..PILOTS).map(|step| last * step / (PILOTS - 1)).dedup().collect_vec();
        let mut scenarios: Vec<_> = pilots.par_iter().filter_map(|point| self.scenario(*point).ok()).collect();
        if scenarios.is_empty() {
            let valid = (0..=last).into_par_iter().find_map_first(|point| self.scenario(point).ok());
            scenarios.push(valid.map_or_else(|| self.scenario(0), Ok)?);
        }
        let mut seeds = Seeds::choose(&scenarios[0], first, count)?;
        for scenario in &scenarios {
            seeds.count = seeds.count.min(Seeds::choose(scenario, first, count)?.count);
        }
        let runs = seeds.count as f64 * self.points.len() as f64;
        if runs > limits::RUNS as f64 && self.purpose != Purpose::Tune {
            let sizes = format!(
                "{} points by {} seeds is {} runs, and the limit is {}",
                rounded(self.points.len() as f64),
                seeds.count,
                rounded(runs),
                rounded(limits::RUNS as f64)
            );
            return Err(InputError::new(format!("{sizes}; use fewer values, or a lower --runs")).into());
        }
        runner.0.expect(scenarios.len() as u64);
        let open_ended = scenarios.par_iter().filter(|scenario| scenario.duration.is_none() && last > 0);
        let ends = open_ended
            .map(|scenario| runner.each(scenario, &[seeds.first], Keep::Figures, |run| run.total(Figure::EndSeconds)))
            .collect::<Vec<_>>();
        let latest = ends.into_iter().flatten_ok().collect::<Result<Vec<_>, _>>()?.into_iter().reduce(f64::max);
        // Later seeds may take a little longer than the first.
        self.end = latest.map(|seconds| Time::seconds((seconds * 0.115).ceil() as i64 * 10).min(limits::DURATION));
        Ok(seeds)
    }

    pub(super) fn table(&self, seeds: Seeds, shard: Shard) -> Table {
        let (first, projects) = (self.inputs[0].0, || self.inputs.iter().map(|(project, _)| *project));
        let goals = |project: &Project| {
            project
                .scenario()
                .expectations
                .iter()
                .chain(&self.added)
                .map(|expectation| expectation.goal.clone())
                .collect()
        };
        let ending =
            self.end.map(|end| format!(" --set scenario:minDuration={}", end.as_seconds())).unwrap_or_default();
        let is_varied = |note: &Note| {
            note.overridden_by.is_some_and(|name| {
                self.points.iter().all(|point| point.settings.iter().any(|setting| setting.name.ends_with(name)))
            })
        };
        let notes = projects()
            .flat_map(Project::notes)
            .filter(|note| !is_varied(note))
            .map(|note| (note.kind.to_string(), note.text));
        let header = Header {
            version: crate::VERSION.into(),
            digest: projects().map(Project::digest).join("+"),
            purpose: self.purpose,
            name: first.scenario().name.clone(),
            seeds,
            columns: self.columns.clone(),
            points: self
                .points
                .iter()
                .map(|Variant { labels, input, settings }| Point {
                    labels: labels.clone(),
                    input: *input,
                    settings: settings.iter().map(Setting::to_string).collect(),
                })
                .collect(),
            goals: projects().map(goals).collect(),
            goals_are_assumed: projects().all(|project| project.scenario().expectations.is_empty()),
            replays: self.inputs.iter().map(|(_, command)| format!("{command}{ending}")).collect(),
            notes: notes.unique().collect(),
        };
        Table { header, shard, partial: false, invalid: Default::default(), rows: Vec::new() }
    }

    /// The shard takes every Nth run, so that dear and cheap points are shared evenly.
    pub fn run(&self, seeds: Seeds, shard: Shard, runner: Runner) -> Result<Table, Error> {
        let mut table = self.table(seeds, shard);
        let own = |point: usize| {
            (0..seeds.count)
                .filter(|run| (point as u64 * seeds.count + run) % shard.count == shard.index)
                .map(|run| seeds.nth(run))
                .collect()
        };
        runner.0.expect((self.points.len() as u64 * seeds.count).div_ceil(shard.count));
        self.fill(&mut table, &(0..self.points.len()).collect_vec(), own, runner)?;
        Ok(table)
    }

    /// Adds the runs of these points to the table.
    pub(super) fn fill(
        &self,
        table: &mut Table,
        points: &[usize],
        seeds: impl Fn(usize) -> Vec<u64> + Sync,
        runner: Runner,
    ) -> Result<(), Error> {
        let run = |&point: &usize| match seeds(point) {
            seeds if seeds.is_empty() || runner.0.is_stopped() => Ok(Vec::new()),
            seeds => {
                let scenario = self.scenario(point)?;
                runner.each(&scenario, &seeds, Keep::Figures, |run| Row::new(point, &run, &scenario))
            }
        };
        let results: Vec<Result<Vec<Row>, Error>> = points.par_iter().with_max_len(1).map(run).collect();
        for (point, result) in points.iter().zip(results) {
            match result {
                Ok(rows) => table.rows.extend(rows),
                Err(Error::Input(reason)) => drop(table.invalid.insert(*point, reason.cause)),
                Err(error) => return Err(error),
            }
        }
        table.rows.sort_by_key(|row| row.point);
        table.partial = runner.0.is_stopped();
        if table.partial && table.rows.is_empty() { Err(Error::Interrupted) } else { Ok(()) }
    }
}

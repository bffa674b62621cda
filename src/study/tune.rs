//! Finds the settings with the best value of a figure, among those that meet the expectations.
//!
//! Every candidate gets a few seeds. Those that miss are dropped, and the better part of the rest get more. The
//! winner must then hold on seeds that played no part in choosing it.

use itertools::Itertools;

use super::{Design, Error, Runner, Seeds, Shard, Spread, Table, grid::Variant};
use crate::{
    input::{self, Axis, InputError, Project},
    model::{Expectation, Figure, Goal, Over, Scenario},
};

const FIRST_SEEDS: u64 = 3;
/// A round keeps at least this many, and otherwise a third.
const FINALISTS: usize = 12;
const CONFIRMATIONS: usize = 8;

pub struct Objective {
    /// A figure, or a statistic of one. Without a statistic it is the median.
    pub text: String,
    pub maximize: bool,
}

pub struct Tuning {
    pub table: Table,
    pub objective: Objective,
    /// What the objective is traded against.
    pub counterweight: Figure,
    /// For each point, the objective and whether it met the expectations on the seeds that it got.
    pub scores: Vec<(f64, bool)>,
    /// The points that nothing beats on both figures, best objective first.
    pub front: Vec<usize>,
    pub winner: Option<Winner>,
}

pub struct Winner {
    pub point: usize,
    pub fresh_seeds: Seeds,
    pub confirmed_score: f64,
    /// Empty if no manifest changes.
    pub manifests: String,
}

/// Surge, unavailability, preStop and grace, with sleeps that reach past the routing's lag.
pub fn default_axes(project: &Project) -> Result<Vec<Axis>, InputError> {
    let scenario: &Scenario = project.scenario();
    let lag = scenario.routes.iter().map(|route| route.removal_lag().seconds_rounded_up()).max();
    let longest = scenario
        .programs
        .iter()
        .map(|program| program.request_wait.high_time() + program.shutdown.high_time())
        .max()
        .unwrap_or_default()
        .seconds_rounded_up();
    let changed = scenario.workloads.iter().filter(|workload| workload.changed_by_steps);
    let grace =
        changed.map(|workload| scenario.template_of(workload.latest).grace.seconds_rounded_up()).max().unwrap_or(30);
    let mut axes = vec!["maxSurge=0,1,25%,50%,100%".to_owned(), "maxUnavailable=0,1,25%,50%".into()];
    // Not every strategy has these two.
    let has_bounds = |bounds: [&str; 2]| {
        bounds
            .iter()
            .map(|text| text.parse())
            .collect::<Result<Vec<_>, _>>()
            .and_then(|settings| project.with(&settings))
            .is_ok()
    };
    axes.retain(|_| has_bounds(["maxSurge=0", "maxUnavailable=1"]));
    if let Some(lag) = lag {
        axes.push(format!("preStop={}", [0, lag, lag + longest + 1, 2 * lag + longest + 3].iter().join(",")));
        axes.push(format!("grace={grace},{}", grace.max(2 * (lag + longest) + 5)));
    }
    axes.iter().map(|axis| axis.parse()).collect()
}

pub fn tune(
    mut design: Design,
    objective: Objective,
    seeds: (Option<u64>, Option<u64>),
    runner: Runner,
) -> Result<Tuning, Error> {
    let project: &Project = design.inputs[0].0;
    let (quantile, figure) = input::statistic(&objective.text).map_err(InputError::new)?;
    let reading = input::reading(figure, project.scenario()).map_err(InputError::new)?;
    let labels = vec![String::new(); design.points[0].labels.len()];
    design.points.insert(0, Variant { labels, input: 0, settings: Vec::new() });
    // The objective is read as one more expectation, which the table does not judge.
    let goals = project.scenario().expectations.len() + design.added.len();
    let seeds = design.prepare(seeds.0, seeds.1, runner)?;
    let mut table = design.table(seeds, Shard::WHOLE);
    let goal = table.header.goals[0][0].clone();
    design.added.push(Expectation { reading, goal });

    let score = |table: &Table, point| {
        Spread::new(table.rows_of(point).iter().map(|row| row.reading(goals)), objective.maximize)
            .quantile(quantile.unwrap_or(0.5))
    };
    let counterweight = if figure.ends_with("rollout_seconds") { Figure::MaxPods } else { Figure::RolloutSeconds };
    let rank = |table: &Table, point: usize| {
        let (sign, median) =
            (if objective.maximize { -1.0 } else { 1.0 }, |figure| table.spread(point, figure).median());
        [sign * score(table, point), median(counterweight), -median(Figure::MinAvailable)]
            .map(|value| value.min(f64::MAX))
    };
    let ranked = |table: &Table, points: Vec<usize>| {
        let keyed = points.into_iter().map(|point| (point, rank(table, point)));
        keyed.sorted_by(|a, b| a.1.partial_cmp(&b.1).unwrap_or(std::cmp::Ordering::Equal)).collect_vec()
    };
    let (mut alive, mut done) = ((0..design.points.len()).collect_vec(), 0);
    while done < seeds.count && !alive.is_empty() && !table.partial {
        let upto = (done * 4).max(FIRST_SEEDS).min(seeds.count);
        runner.0.expect((upto - done) * alive.len() as u64);
        design.fill(&mut table, &alive, |_| (done..upto).map(|run| seeds.nth(run)).collect(), runner)?;
        let hopeful = ranked(&table, alive.into_iter().filter(|point| !is_hopeless(&table, *point)).collect());
        let (front, keep) = (front(&hopeful), FINALISTS.max(hopeful.len() / 3));
        (alive, done) = (
            hopeful
                .iter()
                .enumerate()
                .filter(|(place, (point, _))| *place < keep || front.contains(point))
                .map(|(_, (point, _))| *point)
                .sorted()
                .collect(),
            upto,
        );
    }

    let finalists = ranked(&table, alive.into_iter().filter(|point| table.holds(*point)).collect());
    let (fresh_seeds, mut winner) = (Seeds { first: seeds.nth(seeds.count), ..seeds }, None);
    let mut refuted = Vec::new();
    for &(point, _) in finalists.iter().take(if table.partial { 0 } else { CONFIRMATIONS }) {
        let mut fresh = design.table(fresh_seeds, Shard::WHOLE);
        fresh.header.goals[0].truncate(goals);
        runner.0.expect(seeds.count);
        design.fill(&mut fresh, &[point], |_| fresh_seeds.all(), runner)?;
        if fresh.holds(point) && !fresh.partial {
            winner = Some(Winner {
                point,
                fresh_seeds,
                confirmed_score: score(&fresh, point),
                manifests: project.export(&design.points[point].settings)?,
            });
            break;
        }
        refuted.push(point);
    }
    let scores = (0..design.points.len())
        .map(|point| (score(&table, point), table.holds(point) && !refuted.contains(&point)))
        .collect();
    let front = front(&finalists.into_iter().filter(|(point, _)| !refuted.contains(point)).collect_vec());
    Ok(Tuning { table, objective, counterweight, scores, front, winner })
}

/// One miss ends an expectation for every run. A statistic is given up only when every run so far misses it.
fn is_hopeless(table: &Table, point: usize) -> bool {
    let rows = table.rows_of(point);
    let is_lost = |(index, (goal, verdict)): (usize, (&Goal, super::Verdict))| {
        !verdict.held
            && (matches!(goal.over, Over::EveryRun)
                || rows.iter().all(|row| !goal.comparison.holds(row.reading(index), goal.bound)))
    };
    rows.is_empty() || table.goals_of(point).iter().zip(table.verdicts(point)).enumerate().any(is_lost)
}

/// Of points in order of their objective, each that has less of the counterweight than all before it.
fn front(ranked: &[(usize, [f64; 3])]) -> Vec<usize> {
    let mut least = f64::INFINITY;
    let is_lighter = |(_, [_, weight, _]): &&(usize, [f64; 3])| {
        let before = least;
        least = least.min(*weight);
        *weight < before
    };
    ranked.iter().filter(is_lighter).map(|(point, _)| *point).collect()
}

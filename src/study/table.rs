//! The result of a study: a row for each run. It holds all that its reports need, so that shards can be merged.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::{EnumCount, VariantArray};

use super::{Seeds, Shard, Spread, Verdict};
use crate::{
    input::InputError,
    model::{Figure, Goal, Outcome, Run, Scenario, limits, some_of},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Purpose {
    Compare,
    Sweep,
    Tune,
}

/// What is the same in every shard.
#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub version: String,
    pub digest: String,
    pub purpose: Purpose,
    pub name: String,
    pub seeds: Seeds,
    /// The varied names, or `variant`.
    pub columns: Vec<String>,
    pub points: Vec<Point>,
    /// For each input.
    pub goals: Vec<Vec<Goal>>,
    /// Whether the user gave none, and the study asks only for a complete rollout.
    pub goals_are_assumed: bool,
    /// For each input, the command that replays a run, without its seed and the point's settings.
    pub replays: Vec<String>,
    /// Each with its heading.
    pub notes: Vec<(String, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Point {
    pub labels: Vec<String>,
    pub input: usize,
    pub settings: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub point: usize,
    pub seed: u64,
    /// The top-level figures, then the reading of each goal.
    #[serde(deserialize_with = "with_nulls")]
    values: Box<[f64]>,
}

fn with_nulls<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Box<[f64]>, D::Error> {
    Ok(Vec::<Option<f64>>::deserialize(input)?.into_iter().map(|value| value.unwrap_or(f64::NAN)).collect())
}

impl Row {
    pub fn new(point: usize, run: &Run, scenario: &Scenario) -> Self {
        let readings = scenario.expectations.iter().map(|expectation| expectation.reading.of(run));
        Self {
            point,
            seed: run.seed,
            values: Figure::VARIANTS.iter().map(|figure| run.total(*figure)).chain(readings).collect(),
        }
    }

    pub fn figure(&self, figure: Figure) -> f64 {
        self.values.get(figure as usize).copied().unwrap_or(f64::NAN)
    }

    pub fn reading(&self, goal: usize) -> f64 {
        self.values.get(Figure::COUNT + goal).copied().unwrap_or(f64::NAN)
    }
}

/// For each figure of a point: the median, then p5 and p95.
pub struct PointFigures(Vec<[f64; 3]>);

impl PointFigures {
    pub fn get(&self, figure: Figure) -> [f64; 3] {
        self.0[figure as usize]
    }
}

#[derive(Serialize, Deserialize)]
pub struct Table {
    pub header: Header,
    pub shard: Shard,
    /// Whether it was interrupted.
    pub partial: bool,
    /// The points that Kubernetes would reject, with the reason.
    pub invalid: BTreeMap<usize, String>,
    /// By point, then by seed.
    pub rows: Vec<Row>,
}

impl Table {
    pub fn rows_of(&self, point: usize) -> &[Row] {
        &self.rows
            [self.rows.partition_point(|row| row.point < point)..self.rows.partition_point(|row| row.point <= point)]
    }

    pub fn spread(&self, point: usize, figure: Figure) -> Spread {
        Spread::new(self.rows_of(point).iter().map(|row| row.figure(figure)), figure.higher_is_better())
    }

    /// By point.
    pub fn figures(&self) -> Arc<[PointFigures]> {
        let of = |point: usize, figure: Figure| {
            let spread = self.spread(point, figure);
            [spread.typical(figure), spread.quantile(0.05), spread.quantile(0.95)]
        };
        let point = |point| PointFigures(Figure::VARIANTS.iter().map(|figure| of(point, *figure)).collect());
        (0..self.header.points.len()).map(point).collect()
    }

    pub fn goals_in_words(&self) -> String {
        self.header.goals.iter().flatten().map(|goal| &goal.text).unique().join(" and ")
    }

    pub fn complete_share(&self, point: usize) -> f64 {
        self.spread(point, Figure::Outcome).share(|code| code == Outcome::Complete.code())
    }

    pub fn goals_of(&self, point: usize) -> &[Goal] {
        &self.header.goals[self.header.points[point].input]
    }

    pub fn verdicts(&self, point: usize) -> Vec<Verdict> {
        let rows = self.rows_of(point);
        self.goals_of(point)
            .iter()
            .enumerate()
            .map(|(index, goal)| Verdict::of(goal, rows.iter().map(move |row| (row.seed, row.reading(index)))))
            .collect()
    }

    pub fn is_rolled_back(&self, point: usize) -> bool {
        self.spread(point, Figure::Aborts).median() > 0.0
    }

    pub fn holds(&self, point: usize) -> bool {
        !self.rows_of(point).is_empty() && self.verdicts(point).iter().all(|verdict| verdict.held)
    }

    /// Whether the user has expectations, and no point meets them.
    pub fn misses_everywhere(&self) -> bool {
        !self.header.goals_are_assumed
            && self.shard.count == 1
            && !(0..self.header.points.len()).any(|point| self.holds(point))
    }

    pub fn label(&self, point: usize) -> String {
        let labels = &self.header.points[point].labels;
        match self.header.purpose {
            _ if labels.iter().all(String::is_empty) => "as it is".into(),
            Purpose::Compare => labels.join(" "),
            _ => self.header.columns.iter().zip(labels).map(|(name, value)| format!("{name}={value}")).join(" "),
        }
    }

    /// The values of one varied name, in their order.
    pub fn axis(&self, column: usize) -> Vec<&str> {
        self.header.points.iter().map(|point| point.labels[column].as_str()).unique().collect()
    }

    /// One table from all the shards of a study, each with the folder that it came from.
    pub fn merge(shards: Vec<(String, Self)>) -> Result<Self, InputError> {
        let (first_name, first) = shards.first().ok_or_else(|| InputError::new("there are no shards to merge"))?;
        let identity = |table: &Self| {
            let Header { version, digest, seeds, points, goals, .. } = &table.header;
            let settings = points.iter().map(|point| (&point.labels, &point.settings)).collect_vec();
            [
                ("version", serde_json::json!(version)),
                ("input", serde_json::json!(digest)),
                ("seeds", serde_json::json!(seeds)),
                ("number of shards", table.shard.count.into()),
                ("settings", serde_json::json!(settings)),
                ("expectations", serde_json::json!(goals)),
            ]
        };
        let wanted = identity(first);
        for (name, table) in &shards {
            if let Some((aspect, _)) =
                identity(table).into_iter().zip(&wanted).find(|(own, wanted)| own != *wanted).map(|(own, _)| own)
            {
                return Err(InputError::at(
                    name,
                    format!("this shard does not match {first_name}: it differs in its {aspect}"),
                ));
            } else if table.partial {
                return Err(InputError::at(name, format!("shard {} was interrupted; run it again", table.shard)));
            } else if !table.is_sound() {
                return Err(InputError::at(name, "the shard's file is damaged"));
            } else if let Some((twin, _)) =
                shards.iter().find(|(_, other)| other.shard == table.shard && !std::ptr::eq(other, table))
            {
                return Err(InputError::at(name, format!("shard {} is doubled: it is in {twin} too", table.shard)));
            }
        }
        let count = first.shard.count;
        if shards.len() as u64 != count {
            let missing = (0..count).filter(|index| shards.iter().all(|(_, table)| table.shard.index != *index));
            return Err(InputError::new(format!(
                "shards are missing: {}",
                some_of(missing.map(|index| Shard { index, count }), 20)
            )));
        }
        let mut tables =
            shards.into_iter().map(|(_, table)| table).sorted_by_key(|table| table.shard.index).collect_vec();
        let mut whole = Self { shard: Shard::WHOLE, ..tables.remove(0) };
        for table in tables {
            whole.rows.extend(table.rows);
            whole.invalid.extend(table.invalid);
        }
        whole.rows.sort_by_key(|row| (row.point, row.seed.wrapping_sub(whole.header.seeds.first)));
        Ok(whole)
    }

    fn is_sound(&self) -> bool {
        let Header { points, goals, replays, columns, .. } = &self.header;
        let is_whole =
            |point: &Point| point.input < goals.len().min(replays.len()) && point.labels.len() == columns.len();
        let is_counted = self.shard.index < self.shard.count && self.shard.count <= limits::RUNS;
        is_counted
            && !points.is_empty()
            && points.iter().all(is_whole)
            && self
                .rows
                .iter()
                .map(|row| row.point)
                .chain(self.invalid.keys().copied())
                .all(|point| point < points.len())
    }
}

//! A scenario's `apps`, from what `kubectl` shows of running programs.

mod estimate;
mod observed;
mod top;

use std::path::PathBuf;

use indexmap::IndexMap;
use itertools::Itertools;

use self::{
    estimate::Samples,
    observed::{Life, Observed},
};
use super::{
    document::{self, flow},
    error::InputError,
    source::{Sources, files_in},
    spec::{API_VERSION, Frequency, repository},
};
use crate::model::some_of;

/// Each of `rates` is `WORKLOAD=RATE`, or a rate alone if there is one workload.
pub fn calibrate(paths: &[PathBuf], rates: &[String]) -> Result<String, InputError> {
    let (sources, mut observed, mut usage) = (Sources::default(), Observed::default(), Vec::new());
    for path in paths.iter().map(|path| files_in(path)).flatten_ok() {
        let source = sources.read(&path?)?;
        if top::is_table(&source.text) {
            usage.extend(top::read(&source)?);
        } else {
            document::read(&source, |_, object| {
                observed.take(&object);
                Ok(())
            })?;
        }
    }
    let mut images = IndexMap::<String, Samples>::new();
    observed
        .lives
        .values()
        .for_each(|life| images.entry(life.image.clone()).or_default().add_life(life, observed.deleted_at(life)));
    observed.pulls.values().for_each(|(image, seconds)| images.entry(image.clone()).or_default().pull.push(*seconds));
    let rates = rates.iter().map(|text| rate(text, &usage)).collect::<Result<Vec<_>, _>>()?;
    let (lives, pods) = (
        observed.lives.values().into_group_map_by(|life| &life.pod),
        usage.iter().map(|row| &row.pod).unique().counts_by(|pod| top::workload_of(pod)),
    );
    for row in &usage {
        let (workload, own) = (top::workload_of(&row.pod), lives.get(&row.pod).map_or(&[][..], Vec::as_slice));
        let life = own.iter().find(|life| row.container.as_ref().map_or(life.is_main, |name| life.container == *name));
        let image = life.map_or_else(
            || format!("*{}*", row.container.as_deref().filter(|name| name.len() > 4).unwrap_or(workload)),
            |life: &&Life| life.image.clone(),
        );
        let share = rates
            .iter()
            .find(|(name, _)| name == workload)
            .filter(|_| life.is_none_or(|life| life.is_main))
            .map(|(_, rate)| rate / pods[workload] as f64);
        images.entry(image).or_default().add_usage(row, share);
    }
    if images.is_empty() {
        return Err(InputError::new(
            "the input has no started pods, pull events or rows of kubectl top pods to calibrate from",
        ));
    }
    Ok(scenario(&images, &observed))
}

fn rate(text: &str, usage: &[top::Row]) -> Result<(String, f64), InputError> {
    let workloads = usage.iter().map(|row| top::workload_of(&row.pod)).unique().collect_vec();
    let (name, rate) = text.split_once('=').map_or((None, text), |(name, rate)| (name.rsplit('/').next(), rate));
    let refuse = |cause: String| InputError::new(format!("--rate {text}: {cause}"));
    let rate = Frequency::try_from(serde_json::Value::from(rate)).map_err(refuse)?.0;
    match workloads.iter().filter(|workload| name.is_none_or(|name| name == **workload)).exactly_one() {
        _ if rate == 0.0 => Err(refuse("the rate must be above 0".into())),
        _ if workloads.is_empty() => Err(refuse("it needs the output of kubectl top pods too".into())),
        Ok(workload) => Ok((workload.to_string(), rate)),
        Err(_) => Err(refuse(format!("name one of {}, as in NAME={rate}/s", some_of(&workloads, 8)))),
    }
}

fn scenario(images: &IndexMap<String, Samples>, observed: &Observed) -> String {
    let mut lines = vec![
        "# Calibrated from a cluster; each comment says what a value rests on. Add traffic and steps, or run:"
            .to_owned(),
        "#   rollsim run THIS-FILE old.yaml --to new.yaml".into(),
        format!("apiVersion: {API_VERSION}\nkind: Scenario\nmetadata:\n  name: calibrated"),
    ];
    lines.extend(estimate::pod_start(observed).map(|line| format!("cluster:\n  delays:\n    {line}")));
    lines.push("apps:".into());
    let mut entry = |image: &str, samples: &Samples| {
        lines.push(format!("  - image: {}", flow(&image.into())));
        lines.extend(samples.lines().into_iter().map(|line| format!("    {line}")));
    };
    for (name, tags) in
        images.iter().into_group_map_by(|(image, _)| repository(image)).into_iter().sorted_by_key(|(name, _)| *name)
    {
        // A failure of one tag says nothing of the others.
        entry(name, &tags.iter().fold(Samples::default(), |all, (_, samples)| all.joined(samples, tags.len() == 1)));
        tags.iter()
            .filter(|(_, samples)| tags.len() > 1 && !samples.lines().is_empty())
            .for_each(|(image, samples)| entry(image, samples));
    }
    lines.join("\n") + "\n"
}

//! Times the library and the command on each kind of large job, beside a bare queue model on simcore.

mod jobs;
mod queue_model;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use criterion::{
    BenchmarkGroup, Criterion, SamplingMode, Throughput, criterion_group, criterion_main, measurement::WallTime,
};
use rollsim::Project;
use serde_json::Value;

fn group<'c>(criterion: &'c mut Criterion, name: &str) -> BenchmarkGroup<'c, WallTime> {
    let mut group = criterion.benchmark_group(name);
    group
        .sampling_mode(SamplingMode::Flat)
        .sample_size(10)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_secs(1));
    group
}

fn write_input(folder: &Path, objects: &[Value]) -> PathBuf {
    let path = folder.join("in.yaml");
    fs::write(&path, objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>()).unwrap();
    path
}

fn library(criterion: &mut Criterion) {
    let (folder, thread) =
        (tempfile::tempdir().unwrap(), rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap());
    fs::write(folder.path().join("pods.csv"), jobs::arrivals()).unwrap();
    for (name, cases) in [("requests", jobs::requests()), ("load and simulate", jobs::simulations())] {
        let mut group = group(criterion, name);
        if name == "requests" {
            group.throughput(Throughput::Elements((queue_model::RATE * queue_model::SECONDS).into()));
            group.bench_function("simcore", |bencher| bencher.iter(queue_model::mean_latency));
        }
        for (case, seeds, objects) in cases {
            let path = write_input(folder.path(), &objects);
            group.bench_function(case, |bencher| {
                bencher.iter(|| thread.install(|| Project::open(&path).unwrap().simulate(1, seeds).unwrap().outcome()))
            });
        }
        group.finish();
    }
}

fn commands(criterion: &mut Criterion) {
    let (folder, mut group) = (tempfile::tempdir().unwrap(), group(criterion, "whole commands"));
    for (case, options, objects) in jobs::commands() {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rollsim"));
        command.current_dir(&folder).arg("run").arg(write_input(folder.path(), &objects));
        command.args(options.split_whitespace());
        group.bench_function(case, |bencher| bencher.iter(|| assert!(command.output().unwrap().status.success())));
    }
    group.finish();
}

criterion_group!(benches, library, commands);
criterion_main!(benches);

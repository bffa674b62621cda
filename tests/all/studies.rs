//! `compare`, `sweep`, `tune`, shards and baselines.

use serde_json::{Value, json};

use crate::support::{Sandbox, deployment, number, scenario, service, steps};

fn examples() -> Sandbox {
    Sandbox::copying(&[
        "scenarios/web.yaml",
        "scenarios/strategies.yaml",
        "scenarios/capacity.yaml",
        "scenarios/rolling.yaml",
        "scenarios/recreate.yaml",
    ])
}

#[test]
fn a_bare_manifest_compares_four_strategies_to_one_end() {
    let sandbox = examples();
    sandbox.ok("compare web.yaml --runs 10 --no-charts --out out");
    let rows = sandbox.rows("out/compare.csv");
    assert_eq!(
        rows.iter().map(|row| (row.text("variant"), row.text("outcome"))).collect::<Vec<_>>(),
        ["rolling", "recreate", "canary", "blue-green"].map(|name| (name, "complete"))
    );
    assert!(rows.iter().all(|row| row.number("requests") == rows[0].number("requests")));
    assert!(rows[1].number("downtime_seconds") > 5.0 && rows[3].number("max_pods") == 12.0);
}

#[test]
fn variants_and_scenario_files_are_compared_too() {
    let variants = json!({
        "careful": {"maxSurge": 1, "maxUnavailable": 0},
        "same": {"maxSurge": 1, "maxUnavailable": "0%"},
        "fast": {"maxSurge": "100%"},
    });
    let sandbox = examples();
    sandbox.write_objects(
        "in.yaml",
        &[
            scenario(json!({"variants": variants, "steps": steps(&[(5, "rollout restart deployment/web")])})),
            deployment("web", 6),
        ],
    );
    assert!(sandbox.ok("compare in.yaml --no-files").contains("the best: fast"));
    let points = sandbox.summary("compare rolling.yaml recreate.yaml --runs 5")["points"].clone();
    assert_eq!(
        (&points[0]["variant"], &points[1]["variant"], &points[1]["min_available"]),
        (&json!("rolling"), &json!("recreate"), &json!(0))
    );
}

#[test]
fn a_sweep_names_its_boundary_and_its_invalid_points() {
    let sandbox = examples();
    assert!(sandbox.ok("sweep capacity.yaml --vary nodes=4..7 --runs 5 --no-files").contains("needs at least 6 nodes"));
    sandbox.ok("sweep web.yaml --vary cpuLimit=250m,1 --vary replicas=2..3 --runs 3 --out out");
    let rows = sandbox.rows("out/sweep.csv");
    assert_eq!(
        rows.iter().map(|row| row.text("outcome")).collect::<Vec<_>>(),
        ["invalid", "invalid", "complete", "complete"]
    );
    assert!(
        rows[0].text("reason").contains("less than or equal to cpu limit")
            && sandbox.read("out/sweep.csv").starts_with("cpuLimit,replicas,outcome,")
    );
    sandbox.refuses("sweep web.yaml --vary replicas=1..1000 --vary grace=1..1000", &["1,000,000 points"]);
}

#[test]
fn any_run_is_replayed_from_its_row() {
    let sandbox = examples();
    sandbox.ok("sweep web.yaml --vary maxSurge=1,50% --set rate=30/s --runs 4 --no-charts --out out");
    for row in sandbox.rows("out/runs.csv") {
        let replayed = sandbox.summary(&format!("{} --no-findings", row.text("replay").trim_start_matches("rollsim ")));
        ["requests", "failed_requests", "rollout_seconds"]
            .iter()
            .for_each(|figure| assert_eq!(number(&replayed[figure]), row.number(figure), "{figure}"));
    }
}

#[test]
fn merged_shards_are_the_whole_study() {
    let (sandbox, study) = (examples(), "sweep web.yaml --vary cpuLimit=100m,1,2 --runs 7");
    sandbox.ok(&format!("{study} --out whole"));
    (0..3).for_each(|index| drop(sandbox.ok(&format!("{study} --shard {index}/3 --out {index}"))));
    sandbox.ok("merge 2 0 1 --out merged");
    assert!(sandbox.contents("whole") == sandbox.contents("merged"));
    sandbox.ok(&format!("{study} --seed 2 --shard 1/3 --out other"));
    sandbox.refuses("merge 0 2 --out x", &["missing: 1/3"]);
    sandbox.refuses("merge 0 1 1 2 --out x", &["1/3 is doubled"]);
    sandbox.refuses("merge 0 other 2 --out x", &["other", "seeds"]);
    sandbox.refuses("merge whole --out x", &["--shard"]);
}

#[test]
fn tune_writes_manifests_that_meet_the_goal_or_says_that_none_does() {
    let sandbox = Sandbox::with(&[deployment("web", 8), service("web")]);
    let goals = "--expect 'failed_requests == 0' --expect 'max_pods <= 13' --expect 'min_available >= 8'";
    sandbox.ok(&format!("tune in.yaml {goals} --runs 20 --no-charts --out out"));
    sandbox.ok(&format!("run in.yaml out/tuned.yaml {goals} --seed 500 --runs 20 --no-files"));
    let hopeless = sandbox.run("tune in.yaml --expect 'rollout_seconds < 1' --runs 5 --no-files");
    assert!(hopeless.status == 1 && hopeless.out.contains("Nothing that was tried meets the goal"), "{hopeless:?}");
}

#[test]
fn a_baseline_fails_only_a_regression_beyond_chance() {
    let sandbox = examples();
    sandbox.ok("run web.yaml --no-charts --no-findings --out base");
    let against = |flags: &str| {
        sandbox.run(&format!("run web.yaml --no-files --no-findings --json --baseline base/summary.json {flags}"))
    };
    assert_eq!([against("").status, against("--seed 1000").status, against("--seed 2000 --runs 30").status], [0, 0, 0]);
    let worse = against("--set endpointsDelay=5s");
    assert!(
        worse.status == 1 && worse.out.parse::<Value>().unwrap()["changes"].to_string().contains("failed_requests")
    );
}

#[test]
fn expectations_take_statistics_shares_scopes_and_events() {
    let sandbox = examples();
    let cases = [
        ("share(outcome == complete) >= 90%", 0),
        ("p95(deployment/web:rollout_seconds) <= 1m", 0),
        ("web:availability > 95%", 0),
        ("max(peak_memory_requests) <= 3Gi", 0),
        ("events.FailedScheduling == 0", 0),
        ("median(failed_requests) == 0", 1),
        ("faild_requests == 0", 2),
    ];
    for (line, status) in cases {
        assert_eq!(
            sandbox.run(&format!("run web.yaml --runs 10 --no-files --no-findings --expect '{line}'")).status,
            status,
            "{line}"
        );
    }
}

#[cfg(unix)]
#[test]
fn an_interrupted_study_writes_what_it_has() {
    let sandbox = examples();
    let mut child = sandbox
        .command("sweep web.yaml --runs 2000000 --no-charts --out out")
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert!(
        std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success()
    );
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(sandbox.read("out/summary.json").contains("\"partial\": true") && !sandbox.rows("out/runs.csv").is_empty());
}

#[test]
fn a_variant_that_stalls_is_not_the_best_for_losing_no_request() {
    let variants = json!({"rolls": {"maxUnavailable": 1}, "stuck": {"maxUnavailable": 0, "new:cpuRequest": 64}});
    let keys = json!({
        "variants": variants,
        "cluster": {"nodes": [{"name": "node", "count": 3, "cpu": 4, "memory": "8Gi"}]},
        "traffic": [{"service": "web", "rate": 50}],
        "steps": steps(&[(5, "rollout restart deployment/web")]),
    });
    let sandbox = Sandbox::with(&[scenario(keys), deployment("web", 6), service("web")]);
    assert!(sandbox.ok("compare in.yaml --runs 5 --no-files").contains("the best: rolls"));
}

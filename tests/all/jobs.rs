//! Jobs: completions, retries, and pods that are no failures.

use serde_json::{Value, json};

use crate::support::{Sandbox, merged, object, scenario, steps};

fn run(spec: Value, app: Value, lines: &[(u32, &str)]) -> (Sandbox, Value) {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "job", "image": "report"}]});
    let job = object("batch/v1", "Job", "report", merged(json!({"template": {"spec": pod}}), spec));
    let keys = json!({"apps": [merged(json!({"image": "report"}), app)], "steps": steps(lines)});
    let sandbox = Sandbox::with(&[scenario(keys), job]);
    let summary = sandbox.detail("");
    (sandbox, summary)
}

#[test]
fn a_failing_job_waits_longer_each_time_and_gives_up() {
    let (sandbox, summary) = run(json!({"backoffLimit": 3}), json!({"crashAfter": 1}), &[]);
    let pods = sandbox.rows("out/pods.csv");
    let waits: Vec<_> = pods.windows(2).map(|pair| pair[1].number("created") - pair[0].number("exited")).collect();
    assert_eq!(waits.iter().map(|wait| (wait / 10.0) as u32).collect::<Vec<_>>(), [1, 2, 4]);
    assert_eq!(summary["events"]["BackoffLimitExceeded"], 1);
}

#[test]
fn restarts_count_as_failures_only_under_on_failure() {
    for (policy, finished) in [("OnFailure", 0), ("Never", 1)] {
        let pod = json!({
            "restartPolicy": policy,
            "initContainers": [{"name": "sidecar", "image": "report", "restartPolicy": "Always"}],
            "containers": [{"name": "job", "image": "steady"}],
        });
        let job = object("batch/v1", "Job", "report", json!({"backoffLimit": 2, "template": {"spec": pod}}));
        let apps = json!([{"image": "report", "crashAfter": 10}, {"image": "steady", "finishAfter": 200}]);
        let summary = Sandbox::with(&[scenario(json!({"apps": apps})), job]).detail("");
        assert_eq!(summary["events"]["BackoffLimitExceeded"] == 1, finished == 0, "{policy}");
        assert_eq!(summary["pods_finished"], finished, "{policy}");
    }
}

#[test]
fn pods_that_a_suspension_deletes_do_not_count_as_failures() {
    let lines = [
        (10, r#"patch job report -p '{"spec": {"suspend": true}}'"#),
        (60, r#"patch job report -p '{"spec": {"suspend": false}}'"#),
    ];
    let spec = json!({"parallelism": 3, "completions": 3, "backoffLimit": 0});
    let (_, summary) = run(spec, json!({"finishAfter": 30}), &lines);
    assert_eq!((&summary["outcome"], &summary["pods_finished"]), (&json!("complete"), &json!(3)));
}

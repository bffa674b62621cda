//! From what kubectl shows to a scenario, and back to the same rollout.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_within, number};

#[test]
fn a_real_rollout_is_predicted_from_its_own_pods() {
    let sandbox = Sandbox::copying(&[
        "tests/recordings/calibration/web.yaml",
        "tests/recordings/calibration/pods-watch.json",
        "tests/recordings/calibration/recorded.json",
    ]);
    sandbox.ok("calibrate pods-watch.json --out scenario.yaml");
    assert!(sandbox.read("scenario.yaml").contains("shutdown: 4s # 10 samples"));
    sandbox.write("next.yaml", sandbox.read("web.yaml").replace("image: web:v1", "image: web:v2"));
    let (simulated, recorded) = (
        sandbox.summary("run scenario.yaml web.yaml --to next.yaml"),
        sandbox.read("recorded.json").parse::<Value>().unwrap(),
    );
    ["outcome", "min_available", "max_current", "max_pods"]
        .iter()
        .for_each(|figure| assert_eq!(simulated[figure], recorded[figure], "{figure}"));
    assert_within(
        &simulated["rollout_seconds"],
        number(&recorded["rollout_seconds"]) * 0.9..=number(&recorded["rollout_seconds"]) * 1.1,
    );
}

#[test]
fn use_pulls_and_kills_become_their_keys() {
    let killed = json!({"terminated": {"reason": "OOMKilled", "exitCode": 137, "startedAt": "2024-05-01T10:00:00Z", "finishedAt": "2024-05-01T10:01:40Z"}});
    let pod = |name: &str| {
        let spec = json!({"containers": [{"name": "app", "image": "shop/api:v7", "resources": {"limits": {"memory": "200Mi"}}}]});
        json!({
            "kind": "Pod",
            "metadata": {"name": name},
            "spec": spec,
            "status": {"containerStatuses": [{"name": "app", "restartCount": 3, "lastState": killed}]},
        })
    };
    let pulled = json!({
        "kind": "Event",
        "involvedObject": {"name": "a"},
        "message": "Successfully pulled image \"shop/api:v7\" in 3.25s (3.25s including waiting)",
    });
    let sandbox = Sandbox::with(&[pod("api-7d9f5c6b8-x2x4z"), pod("api-7d9f5c6b8-k8m2p"), pulled]);
    sandbox.write("top.txt", "NAME                  CPU(cores)   MEMORY(bytes)\napi-7d9f5c6b8-x2x4z   250m         100Mi\napi-7d9f5c6b8-k8m2p   150m         120Mi\n");
    let scenario = sandbox.ok("calibrate in.yaml top.txt --rate api=100/s");
    for line in [
        "image: shop/api",
        "pull: 3.25s # 1 sample",
        "cpu: 4.00ms # 2 samples",
        "base: 100Mi",
        "leak: 1048576/s # 2 samples",
        "6 restarts",
    ] {
        assert!(scenario.contains(line), "{line}\n{scenario}");
    }
    sandbox.write("scenario.yaml", scenario);
    sandbox.ok("validate scenario.yaml");
}

#[test]
fn a_crash_is_a_habit_only_if_it_recurs_or_lasts() {
    let crash = json!({"exitCode": 1, "startedAt": "2024-05-01T10:00:00Z", "finishedAt": "2024-05-01T10:00:20Z"});
    for (restarts, ready, is_habit) in [(2, true, false), (3, true, true), (1, false, true)] {
        let seen = json!({"name": "app", "ready": ready, "restartCount": restarts, "lastState": {"terminated": crash}});
        let spec = json!({"containers": [{"name": "app", "image": "api:v7"}]});
        let pod =
            json!({"kind": "Pod", "metadata": {"name": "api"}, "spec": spec, "status": {"containerStatuses": [seen]}});
        let scenario = Sandbox::with(&[pod]).ok("calibrate in.yaml");
        assert_eq!(scenario.contains("crashAfter: 20s"), is_habit, "{scenario}");
    }
}

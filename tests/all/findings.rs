//! Each harm gets its finding first, and a fix that works.

use serde_json::{Value, json};

use crate::support::{Sandbox, deployment, entries, merged, object, repository, scenario, service, steps, workload};

fn ids(summary: &Value) -> Vec<&str> {
    summary["findings"].as_array().unwrap().iter().map(|finding| finding["id"].as_str().unwrap()).collect()
}

#[test]
fn the_gallery_of_incidents() {
    let expected = [
        ("anti-affinity-deadlock", "stalled-by-anti-affinity"),
        ("apply-resets-replicas", "apply-resets-replicas"),
        ("balancer-outlasts-prestop", "lost-at-termination"),
        ("budget-blocks-drain", "budget-blocks-drain"),
        ("keep-alive-outlasts-prestop", "pinned-connections"),
        ("liveness-kills-throttled-start", "liveness-kills-start"),
        ("quota-back-off", "stalled-by-quota"),
        ("readiness-fails-under-load", "readiness-cascade"),
        ("scale-down-outruns-ingress", "lost-at-termination"),
        ("sidecar-exits-first", "proxy-exits-first"),
        ("spread-lost-after-rollout", "zone-spread-lost"),
        ("volume-held-by-old-pod", "stalled-by-volume"),
    ];
    let folders = entries(&repository("scenarios/incidents")).into_iter().filter(|path| path.is_dir());
    for (folder, (name, id)) in itertools::zip_eq(folders, expected) {
        let (sandbox, file) =
            (Sandbox::new(), |side: &str| folder.join(side).with_extension("yaml").display().to_string());
        let broken: Value =
            sandbox.ok(&format!("run '{}' --runs 50 --json --no-charts --out out", file("broken"))).parse().unwrap();
        assert_eq!((ids(&broken)[0], &broken["findings"][0]["fix"]["after"]), (id, &json!(0.0)), "{name}");
        assert!(!ids(&sandbox.summary(&format!("run '{}' --runs 50", file("fixed")))).contains(&id), "{name}");
        // One cure is in the client, and one in the manifest that a step applies.
        assert_eq!(sandbox.path("out/fix.yaml").exists(), id != "pinned-connections", "{name}");
        if !matches!(id, "pinned-connections" | "apply-resets-replicas") {
            let mended: Value = sandbox
                .run(&format!("run '{}' out/fix.yaml --runs 20 --json --no-files", file("broken")))
                .out
                .parse()
                .unwrap();
            assert!(!ids(&mended).contains(&id), "{name}");
        }
    }
}

/// A release of `web`, with 4 replicas and 40 requests a second. `keys` go into the scenario.
#[track_caller]
fn finds(id: &str, is_fixed: bool, [app, keys]: [Value; 2], parts: [Value; 3], others: &[Value]) {
    let apps = json!([{"image": "web", "startup": 3, "serveAfterSigterm": 2, "request": {"wait": "20ms"}}, merged(json!({"image": "web"}), app)]);
    let usual = json!({
        "apps": apps,
        "traffic": [{"service": "web", "rate": 40, "timeout": 3}],
        "steps": steps(&[(10, "set image deployment/web app=web:v2")]),
    });
    let [spec, pod, container] = parts;
    let web = workload("Deployment", "web", [merged(json!({"replicas": 4}), spec), pod, container]);
    let summary = Sandbox::with(&[&[scenario(merged(usual, keys)), web, service("web")], others].concat())
        .summary("run in.yaml --runs 6");
    assert_eq!(
        (ids(&summary).first().copied().unwrap_or_default(), summary["findings"][0]["fix"].is_object()),
        (id, is_fixed),
        "{:#}",
        summary["findings"]
    );
}

fn in_container(container: Value) -> [Value; 3] {
    [json!({}), json!({}), container]
}

fn program(app: Value) -> [Value; 2] {
    [app, json!({})]
}

#[test]
fn a_rollout_that_harms_nobody_has_none() {
    finds("", false, program(json!({})), in_container(json!({})), &[]);
    finds(
        "",
        false,
        program(json!({"request": {"cpu": "1ms"}})),
        in_container(
            json!({"lifecycle": {"preStop": {"sleep": {"seconds": 10}}}, "resources": {"limits": {"cpu": 1}}}),
        ),
        &[],
    );
}

#[test]
fn lost_requests() {
    finds("sent-before-ready", true, program(json!({})), in_container(json!({"readinessProbe": null})), &[]);
    finds(
        "lost-at-termination",
        true,
        program(json!({"onSigterm": "exit", "request": {"wait": "2s"}})),
        in_container(json!({})),
        &[],
    );
    finds(
        "cut-by-sigkill",
        true,
        program(json!({"request": {"wait": "2500ms"}})),
        [json!({}), json!({"terminationGracePeriodSeconds": 3}), json!({})],
        &[],
    );
    finds("downtime", true, program(json!({})), [json!({"strategy": {"type": "Recreate"}}), json!({}), json!({})], &[]);
    finds(
        "server-errors",
        true,
        program(json!({"image": "web:v2", "request": {"errors": "50%"}})),
        in_container(json!({})),
        &[],
    );
    finds(
        "service-without-pods",
        true,
        program(json!({})),
        in_container(json!({})),
        &[merged(service("web"), json!({"spec": {"selector": {"app": "wbe"}}}))],
    );
    finds(
        "node-failure",
        false,
        [json!({}), json!({"steps": [{"at": 10, "failNode": "node-0"}]})],
        in_container(json!({})),
        &[],
    );
    let halved = json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "75%"}}});
    finds(
        "overloaded",
        true,
        program(json!({"workers": 1, "startup": 20, "request": {"wait": "50ms"}})),
        [halved, json!({}), json!({})],
        &[],
    );
}

#[test]
fn stalls() {
    let careful = json!({"replicas": 3});
    finds(
        "stalled-by-resources",
        true,
        program(json!({})),
        [careful.clone(), json!({}), json!({"resources": {"requests": {"cpu": 3}}})],
        &[],
    );
    finds(
        "stalled-by-host-port",
        true,
        program(json!({})),
        [careful, json!({}), json!({"ports": [{"containerPort": 80, "hostPort": 80}]})],
        &[],
    );
    finds(
        "image-pull-fails",
        false,
        program(json!({"image": "web:v2", "pull": "never"})),
        in_container(json!({})),
        &[],
    );
    finds("never-ready", false, program(json!({"image": "web:v2", "startup": "1h"})), in_container(json!({})), &[]);
}

#[test]
fn kills() {
    let limited = || in_container(json!({"resources": {"limits": {"memory": "128Mi"}}}));
    finds(
        "oom-at-startup",
        true,
        program(json!({"image": "web:v2", "memory": {"startupPeak": "200Mi"}})),
        limited(),
        &[],
    );
    finds(
        "oom-from-leak",
        false,
        [json!({"memory": {"base": "64Mi", "leak": "1Mi/s"}}), json!({"duration": 200})],
        limited(),
        &[],
    );
    finds(
        "oom-under-load",
        true,
        [json!({"request": {"wait": "2s"}, "memory": {"perRequest": "6Mi"}}), json!({"duration": 100, "steps": []})],
        limited(),
        &[],
    );
    finds(
        "liveness-kills-start",
        true,
        program(json!({"startup": 45})),
        in_container(json!({"livenessProbe": {"tcpSocket": {"port": 80}}})),
        &[],
    );
    finds(
        "bad-release-outruns-min-ready",
        true,
        [json!({"image": "web:v2", "unreadyAfter": 30}), json!({"duration": 200})],
        in_container(json!({})),
        &[],
    );
}

#[test]
fn waste_and_slowness() {
    finds(
        "throttled-tail",
        true,
        program(json!({"threads": 8, "request": {"cpu": "15ms"}})),
        in_container(json!({"resources": {"limits": {"cpu": "250m"}}})),
        &[],
    );
    finds(
        "terminating-pile-up",
        true,
        program(json!({"shutdown": 50})),
        [json!({"replicas": 12}), json!({"terminationGracePeriodSeconds": 90}), json!({})],
        &[],
    );
    let hpa = object(
        "autoscaling/v1",
        "HorizontalPodAutoscaler",
        "web",
        json!({
            "scaleTargetRef": {"kind": "Deployment", "name": "web"},
            "minReplicas": 4,
            "maxReplicas": 20,
            "targetCPUUtilizationPercentage": 60,
        }),
    );
    let warming = json!({"startup": 20, "request": {"cpu": "5ms"}, "warmup": {"for": 60, "cpuFactor": 6}});
    finds(
        "autoscaler-fights-rollout",
        true,
        program(warming),
        [json!({"minReadySeconds": 30}), json!({}), json!({})],
        &[hpa],
    );
}

#[test]
fn a_margin_is_where_the_verdict_changes() {
    let probed = workload(
        "Deployment",
        "web",
        [
            json!({"replicas": 2}),
            json!({}),
            json!({"livenessProbe": {"tcpSocket": {"port": 80}, "initialDelaySeconds": 20}}),
        ],
    );
    let sandbox = Sandbox::with(&[probed, deployment("api", 1)]);
    let margin = sandbox.summary("run in.yaml")["margins"][0].clone();
    assert_eq!((&margin["setting"], &margin["then"]), (&json!("startup"), &json!("liveness-kills-start")));
    let restarts = |seconds: f64| {
        sandbox.summary(&format!("run in.yaml --no-findings --set startup={seconds}"))["restarts"].clone()
    };
    let edge = margin["holds_to"].as_f64().unwrap();
    assert!(restarts(edge) == 0 && restarts(edge + 12.0) != 0, "{margin}");
}

#[test]
fn a_cluster_without_nodes_is_given_one() {
    let pool = json!({"name": "node", "count": 0, "cpu": 4, "memory": "8Gi"});
    let sandbox = Sandbox::with(&[scenario(json!({"cluster": {"nodes": [pool]}})), deployment("web", 2)]);
    let summary = sandbox.summary("run in.yaml --runs 2");
    assert_eq!(
        (ids(&summary), &summary["findings"][0]["fix"]["settings"]),
        (vec!["no-matching-node"], &json!(["nodes=1"]))
    );
    sandbox.ok("run in.yaml --runs 2 --out out");
    sandbox.ok("audit in.yaml --out audit");
}

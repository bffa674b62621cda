//! Autoscalers and Argo Rollouts, end to end.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_within, deployment, number, object, scenario, service, steps, workload};

fn hpa(metric: Value) -> Value {
    object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "web",
        json!({
            "scaleTargetRef": {"kind": "Deployment", "name": "web"},
            "minReplicas": 2,
            "maxReplicas": 30,
            "metrics": [metric],
        }),
    )
}

fn half_the_cpu() -> Value {
    json!({
        "type": "Resource",
        "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}},
    })
}

fn last_desired(sandbox: &Sandbox) -> Value {
    sandbox.rows("out/timeline.csv").last().unwrap().number("desired").into()
}

#[test]
fn an_hpa_settles_where_its_metric_meets_the_target() {
    let on = |name: &str| {
        json!({
            "type": "Pods",
            "pods": {"metric": {"name": name}, "target": {"type": "AverageValue", "averageValue": "20"}},
        })
    };
    // 100 requests a second of 5 ms are 500m, or half of what 10 pods request.
    for (metric, pods) in [(half_the_cpu(), 9.0..=12.0), (on("hits"), 5.0..=6.0), (on("queue_length"), 2.0..=2.0)] {
        let keys = json!({
            "duration": "20m",
            "metrics": {"hits": "request_rate"},
            "apps": [{"image": "web", "request": {"cpu": "5ms"}}],
            "traffic": [{"service": "web", "rate": 100}],
        });
        let sandbox = Sandbox::with(&[scenario(keys), deployment("web", 1), service("web"), hpa(metric.clone())]);
        let summary = sandbox.detail("");
        assert_within(&last_desired(&sandbox), pods);
        assert_eq!(summary["not_modelled"].to_string().contains("queue_length"), metric == on("queue_length"));
    }
}

#[test]
fn nodes_come_for_pending_pods_and_go_when_idle() {
    let pool = json!({
        "name": "node",
        "cpu": 1,
        "memory": "4Gi",
        "autoscale": {"min": 1, "max": 5, "boot": "60s"},
        "price": "1/h",
    });
    let keys = json!({
        "duration": "1h",
        "cluster": {"nodes": [pool]},
        "steps": steps(&[(10, "scale deployment/web --replicas=25"), (300, "scale deployment/web --replicas=2")]),
    });
    let sandbox = Sandbox::with(&[scenario(keys), deployment("web", 2)]);
    let summary = sandbox.detail("");
    assert_eq!((&summary["max_nodes"], &summary["events"]["ScaleDown"].is_number()), (&json!(3), &true));
    assert_within(&summary["max_pending_seconds"], 60.0..=75.0);
    assert_within(&summary["cost"], 1.3..=1.8);
}

#[test]
fn a_drained_node_is_removed_once() {
    let pool = json!({"name": "node", "count": 4, "cpu": 1, "memory": "4Gi", "autoscale": {"min": 1, "max": 4}});
    let sandbox =
        Sandbox::with(&[scenario(json!({"duration": "1h", "cluster": {"nodes": [pool]}})), deployment("web", 4)]);
    assert_eq!(sandbox.detail("")["events"]["ScaleDown"], 3);
}

#[test]
fn a_vpa_raises_requests_to_what_pods_use() {
    for (mode, replaced) in [("Recreate", true), ("InPlaceOrRecreate", false)] {
        let vpa = object(
            "autoscaling.k8s.io/v1",
            "VerticalPodAutoscaler",
            "web",
            json!({"targetRef": {"kind": "Deployment", "name": "web"}, "updatePolicy": {"updateMode": mode}}),
        );
        let sandbox = Sandbox::with(&[
            scenario(
                json!({"duration": "3h", "apps": [{"image": "web", "idleCpu": "600m", "memory": {"base": "500Mi"}}]}),
            ),
            deployment("web", 2),
            vpa,
        ]);
        let summary = sandbox.detail("");
        assert_within(&summary["peak_cpu_requests"], 1.2..=2.4);
        assert_eq!(sandbox.rows("out/pods.csv").len() > 2, replaced, "{mode}");
    }
}

fn argo(strategy: Value, lines: &[(u32, &str)], others: &[Value]) -> (Sandbox, Value) {
    let keys = json!({
        "duration": 200,
        "apps": [{"image": "web", "startup": 2, "serveAfterSigterm": 3}],
        "traffic": [{"service": "web", "rate": 100}],
        "steps": steps(lines),
    });
    let rollout = workload("Rollout", "web", [json!({"replicas": 10, "strategy": strategy}), json!({}), json!({})]);
    let sandbox = Sandbox::with(&[&[scenario(keys), rollout, service("web")], others].concat());
    let summary = sandbox.detail("");
    (sandbox, summary)
}

fn new_share(sandbox: &Sandbox, seconds: std::ops::Range<usize>) -> Value {
    let rows = sandbox.rows("out/traffic.csv");
    let sum = |column| rows[seconds.clone()].iter().map(|row| row.number(column)).sum::<f64>();
    (sum("new_version") / sum("requests")).into()
}

const RELEASE: (u32, &str) = (5, "argo rollouts set image web app=web:v2");

#[test]
fn a_canary_holds_its_weight_until_it_is_promoted_or_aborted() {
    for (router, weight, share) in
        [(Value::Null, 20, 0.17..=0.23), (json!({"nginx": {"stableIngress": "web"}}), 5, 0.035..=0.065)]
    {
        let canary = json!({"canary": {"trafficRouting": router, "steps": [{"setWeight": weight}, {"pause": {}}]}});
        for (verb, outcome, in_the_end) in [("promote", "complete", 1.0), ("abort", "incomplete", 0.0)] {
            let (sandbox, summary) = argo(canary.clone(), &[RELEASE, (80, &format!("argo rollouts {verb} web"))], &[]);
            assert_within(&new_share(&sandbox, 20..80), share.clone());
            assert_eq!(
                (&summary["outcome"], new_share(&sandbox, 150..190), &summary["failed_requests"]),
                (&json!(outcome), json!(in_the_end), &json!(0))
            );
        }
    }
}

#[test]
fn blue_green_switches_at_once_and_keeps_the_old_pods_for_a_while() {
    let strategy =
        json!({"blueGreen": {"activeService": "web", "autoPromotionEnabled": false, "scaleDownDelaySeconds": 40}});
    let (sandbox, summary) = argo(strategy, &[RELEASE, (60, "argo rollouts promote web")], &[]);
    assert_eq!(
        (new_share(&sandbox, 0..60), new_share(&sandbox, 63..190), &summary["max_pods"]),
        (json!(0.0), json!(1.0), &json!(20))
    );
    assert_within(&sandbox.rows("out/pods.csv")[0].number("deleted").into(), 100.0..=102.0);
}

#[test]
fn a_rollout_follows_the_deployment_that_it_names() {
    let spec = json!({
        "replicas": 4,
        "workloadRef": {"kind": "Deployment", "name": "web"},
        "strategy": {"canary": {"steps": [{"setWeight": 25}, {"pause": {"duration": "1m"}}]}},
    });
    let keys = json!({"steps": steps(&[(5, "set image deployment/web app=web:v2")])});
    let summary =
        Sandbox::with(&[scenario(keys), object("argoproj.io/v1alpha1", "Rollout", "web", spec), deployment("web", 0)])
            .detail("");
    assert!(
        number(&summary["workloads"]["rollout/web"]["rollout_seconds"]) > 60.0
            && summary["workloads"]["deployment/web"]["max_pods"] == 0
    );
}

#[test]
fn an_hpa_that_measures_nothing_keeps_the_bounds_whenever_they_or_the_count_change() {
    let lines = [
        (1_000, "scale deployment/web --replicas=40"),
        (2_000, "scale deployment/web --replicas=1"),
        (3_000, r#"patch hpa web -p '{"spec":{"minReplicas":5}}'"#),
    ];
    let keys = json!({"duration": "1h", "steps": steps(&lines)});
    let sandbox = Sandbox::with(&[scenario(keys), deployment("web", 3), hpa(half_the_cpu())]);
    sandbox.detail("");
    let events = sandbox.rows("out/events.csv");
    let rescales: Vec<_> = events.iter().filter(|event| event.text("reason") == "SuccessfulRescale").collect();
    assert_eq!(rescales.len(), lines.len());
    for ((event, (at, _)), size) in rescales.into_iter().zip(lines).zip([30, 2, 5]) {
        assert!(event.text("message").starts_with(&format!("New size: {size};")));
        assert_within(&json!(event.number("time") - f64::from(at)), 0.0..=15.2);
    }
}

#[test]
fn in_an_audit_an_idle_hpa_does_not_make_room_for_a_rollout() {
    let large = [json!({"replicas": 3}), json!({}), json!({"resources": {"requests": {"cpu": 3}}})];
    let keys = json!({"apps": [{"image": "web", "request": {"cpu": "5ms"}}]});
    let summary = Sandbox::with(&[scenario(keys), workload("Deployment", "web", large), hpa(half_the_cpu())])
        .summary("audit in.yaml");
    assert_eq!(summary["audit"][0]["rollout"]["text"], "stalls: no node has room");
    assert!(summary["assumed"].to_string().contains("keep the present counts"));
}

//! Which waiting pod gets room that has come free, and when.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_within, merged, scenario, steps, workload};

fn sized(name: &str, replicas: u32, cpu: &str, pod: Value) -> Value {
    let container = json!({"image": name, "resources": {"requests": {"cpu": cpu}}});
    workload("Deployment", name, [json!({"replicas": replicas}), pod, container])
}

/// Of the workload's newest pod.
fn scheduled_at(sandbox: &Sandbox, name: &str) -> Option<f64> {
    let pods = sandbox.rows("out/pods.csv");
    let pod = pods.iter().rfind(|pod| pod.text("workload").ends_with(&format!("/{name}"))).expect("it has a pod");
    pod.text("scheduled").parse().ok()
}

#[test]
fn a_freed_node_goes_to_those_that_fit_in_their_order() {
    let lines = [
        (1, "scale deployment/first --replicas=1"),
        (2, "scale deployment/too-big --replicas=1"),
        (3, "scale deployment/third --replicas=1"),
        (4, "scale deployment/too-late --replicas=1"),
        (10, "scale deployment/holder --replicas=0"),
    ];
    let nodes = json!([{"name": "node", "cpu": 4, "memory": "8Gi"}]);
    let mut objects = vec![scenario(json!({"duration": 60, "cluster": {"nodes": nodes}, "steps": steps(&lines)}))];
    let waiting = [("too-late", "1"), ("third", "1"), ("too-big", "2"), ("first", "3")];
    objects.extend(waiting.map(|(name, cpu)| sized(name, 0, cpu, json!({}))));
    objects.push(sized("holder", 1, "4", json!({})));
    let sandbox = Sandbox::with(&objects);
    sandbox.detail("");
    assert_eq!(waiting.map(|(name, _)| scheduled_at(&sandbox, name).is_some()), [false, true, false, true]);
}

#[test]
fn a_node_that_a_preemptor_gave_up_is_noticed_when_any_pod_ends() {
    let lines = [
        (10, "scale deployment/urgent --replicas=1"),
        (30, "label node big tier-"),
        (40, "scale deployment/bystander --replicas=0"),
    ];
    let nodes = json!([
        {"name": "big", "cpu": 4, "memory": "8Gi", "labels": {"tier": "fast"}},
        {"name": "tiny", "cpu": "500m", "memory": "8Gi"},
    ]);
    let apps = json!([{"image": "victim", "shutdown": 200}]);
    let sandbox = Sandbox::with(&[
        scenario(json!({"duration": 100, "cluster": {"nodes": nodes}, "apps": apps, "steps": steps(&lines)})),
        sized("victim", 1, "2", json!({"terminationGracePeriodSeconds": 300})),
        sized("bystander", 1, "100m", json!({"nodeName": "tiny"})),
        sized("urgent", 0, "4", json!({"priority": 9, "nodeSelector": {"tier": "fast"}})),
    ]);
    sandbox.detail("");
    assert_within(&json!(scheduled_at(&sandbox, "victim")), 40.0..=45.0);
}

#[test]
fn a_pod_that_loses_the_label_it_was_shunned_for_is_placed() {
    let lines = [(1, "scale deployment/noisy --replicas=1"), (10, "label pods -l app=noisy sound-")];
    let shuns = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"sound": "loud"}}});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [shuns]}});
    let label = json!({"spec": {"template": {"metadata": {"labels": {"sound": "loud"}}}}});
    let nodes = json!([{"name": "node", "cpu": 4, "memory": "8Gi"}]);
    let sandbox = Sandbox::with(&[
        scenario(json!({"duration": 60, "cluster": {"nodes": nodes}, "steps": steps(&lines)})),
        sized("quiet", 1, "1", json!({"affinity": affinity})),
        merged(sized("noisy", 0, "1", json!({})), label),
    ]);
    sandbox.detail("");
    assert_within(&json!(scheduled_at(&sandbox, "noisy")), 10.0..=11.0);
}

#[test]
fn a_victim_whose_binding_was_under_way_is_preempted_once_bound() {
    let lines = [(10, "scale deployment/victim --replicas=1"), (10, "scale deployment/urgent --replicas=1")];
    let cluster = json!({"nodes": [{"name": "node", "cpu": 4, "memory": "8Gi"}], "rateLimits": false});
    let sandbox = Sandbox::with(&[
        scenario(json!({"duration": 60, "cluster": cluster, "steps": steps(&lines)})),
        sized("victim", 0, "3", json!({})),
        sized("urgent", 0, "3", json!({"priority": 9})),
    ]);
    assert_eq!(sandbox.detail("")["evictions"], 1);
    assert_within(&json!(scheduled_at(&sandbox, "urgent")), 10.0..=15.0);
}

//! A dump of a cluster is a scenario.

use serde_json::{Value, json};

use crate::support::{Sandbox, deployment, merged, object, workload};

fn live(object: Value, owner: Option<(&str, &str)>) -> Value {
    let owners = owner.map(
        |(kind, name)| json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1", "controller": true}]),
    );
    merged(object, json!({"metadata": {"uid": "2", "ownerReferences": owners, "managedFields": [{"manager": "x"}]}}))
}

/// The Deployment, its ReplicaSet, and a pod on each of `nodes`.
fn running(deployment: Value, nodes: &[&str]) -> Vec<Value> {
    let name = deployment["metadata"]["name"].as_str().unwrap().to_owned();
    let (set, template) = (format!("{name}-5d9f"), &deployment["spec"]["template"]);
    let pod = |(index, node)| {
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": format!("{set}-{index}")},
            "spec": {"nodeName": node},
            "status": {"phase": "Running"},
        });
        live(merged(template.clone(), pod), Some(("ReplicaSet", &set)))
    };
    let replica_set = live(
        merged(deployment.clone(), json!({"kind": "ReplicaSet", "metadata": {"name": set}})),
        Some(("Deployment", &name)),
    );
    nodes.iter().enumerate().map(pod).chain([replica_set, live(deployment.clone(), None)]).collect()
}

fn cluster() -> Sandbox {
    let node = |name| {
        live(
            json!({
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": name},
                "status": {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"}},
            }),
            None,
        )
    };
    let sized = |name, replicas: u32, cpu| {
        workload(
            "Deployment",
            name,
            [json!({"replicas": replicas}), json!({}), json!({"resources": {"requests": {"cpu": cpu}}})],
        )
    };
    let budget = object(
        "policy/v1",
        "PodDisruptionBudget",
        "guarded",
        json!({"minAvailable": 2, "selector": {"matchLabels": {"app": "guarded"}}}),
    );
    // Of another tenant, the dump has only the pod.
    let tenant = running(sized("tenant", 1, "3"), &["c"]).remove(0);
    let workloads = [
        running(deployment("web", 3), &["b", "b", "c"]),
        running(sized("large", 2, "3"), &["a", "b"]),
        running(deployment("guarded", 2), &["a", "c"]),
        running(deployment("single", 1), &["a"]),
    ];
    let items = [vec![node("a"), node("b"), node("c"), budget, tenant], workloads.concat()].concat();
    let sandbox = Sandbox::new();
    sandbox.write("in.yaml", json!({"apiVersion": "v1", "items": items, "kind": "List"}).to_string());
    sandbox
}

#[test]
fn pods_start_where_they_are_and_tenants_take_their_room() {
    let sandbox = cluster();
    let summary = sandbox.detail("--workload web --workload deployment/large");
    let first: Vec<_> = sandbox
        .rows("out/pods.csv")
        .iter()
        .filter(|pod| pod.text("workload") == "deployment/web" && pod.number("created") == 0.0)
        .map(|pod| pod.text("node").to_owned())
        .collect();
    assert_eq!(first, ["b", "b", "c"]);
    let outcomes: Vec<_> = summary["workloads"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, own)| format!("{name} {}", own["outcome"].as_str().unwrap()))
        .collect();
    assert_eq!(outcomes, ["deployment/web complete", "deployment/large deadline_exceeded"]);
    assert_eq!(sandbox.detail("--workload large --set nodes=4")["outcome"], "complete");
}

#[test]
fn an_audit_ranks_what_cannot_roll_or_survive_a_drain() {
    let audit = cluster().summary("audit in.yaml")["audit"].clone();
    let ranked: Vec<_> = audit
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| {
            format!(
                "{} {} {}",
                entry["workload"].as_str().unwrap(),
                entry["rollout"]["severity"],
                entry["drain"]["severity"]
            )
        })
        .collect();
    assert_eq!(
        ranked,
        ["deployment/large 2 2", "deployment/guarded 0 2", "deployment/single 0 1", "deployment/web 0 0"]
    );
    assert_eq!(audit[0]["rollout"]["text"], "stalls: no node has room");
}

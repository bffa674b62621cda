//! The inputs that are timed, each as its objects.

use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::queue_model;

fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

fn scenario(nodes: u32, keys: Value) -> Value {
    let pool = json!({"name": "node", "count": nodes, "cpu": 32, "memory": "128Gi", "zones": ["a", "b", "c"]});
    let app =
        json!({"image": "*", "startup": {"median": "5s", "p99": "15s"}, "shutdown": "1s", "memory": {"base": "64Mi"}});
    let cluster = json!({"nodes": [pool], "rateLimits": nodes < 100});
    merged(
        json!({
            "apiVersion": "rollsim/v1",
            "kind": "Scenario",
            "cluster": cluster,
            "apps": [app],
            "steps": [{"at": 10, "run": "kubectl rollout restart deployment"}],
        }),
        keys,
    )
}

/// `pod` is merged into the pod's spec.
fn deployment(name: &str, replicas: u32, resources: Value, pod: Value) -> Value {
    let probe = json!({"httpGet": {"path": "/", "port": 80}, "periodSeconds": 2});
    let resources = merged(json!({"requests": {"cpu": "250m", "memory": "256Mi"}}), resources);
    let container = json!({"name": "app", "image": name, "resources": resources, "readinessProbe": probe});
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": merged(json!({"containers": [container]}), pod)});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
    })
}

fn plain(name: &str, replicas: u32) -> Value {
    deployment(name, replicas, json!({}), json!({}))
}

fn service(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name},
        "spec": {"selector": {"app": name}, "ports": [{"port": 80}]},
    })
}

/// 1,000 Deployments of 150 pods on 5,000 nodes.
fn fleet(keys: Value, pod: impl Fn(Value) -> Value) -> Vec<Value> {
    let member = |index: u32| {
        let name = format!("app-{index}");
        deployment(
            &name,
            150,
            json!({"requests": {"cpu": format!("{}00m", 1 + index % 8)}}),
            pod(json!({"matchLabels": {"app": name}})),
        )
    };
    (0..1_000).map(member).chain([scenario(5_000, keys)]).collect()
}

fn under_load(rate: u32, app: Value, resources: Value) -> Vec<Value> {
    let app = merged(
        json!({
            "image": "web",
            "startup": "5s",
            "threads": 2,
            "workers": 64,
            "request": {"cpu": {"median": "2ms", "p99": "6ms"}, "wait": "20ms"},
        }),
        app,
    );
    let keys = json!({
        "duration": queue_model::SECONDS,
        "apps": [app],
        "traffic": [{"service": "web", "rate": rate, "timeout": "5s"}],
    });
    vec![scenario(5, keys), deployment("web", queue_model::SERVERS as u32, resources, json!({})), service("web")]
}

pub fn arrivals() -> String {
    let (mut rng, shapes) =
        (rand_chacha::ChaCha8Rng::seed_from_u64(1), [(1, 2), (2, 4), (4, 8), (4, 32), (8, 16), (16, 64)]);
    let row = |index: u32| {
        let (cpu, memory) = shapes[rng.random_range(0..shapes.len())];
        format!("pod-{index},{},{cpu},{memory}Gi,{}\n", index / 50, rng.random_range(60..600))
    };
    std::iter::once("name,arrival,cpu,memory,duration\n".into()).chain((0..150_000).map(row)).collect()
}

/// Each with its name and its number of seeds.
pub fn simulations() -> Vec<(&'static str, u64, Vec<Value>)> {
    let batch = |share: u32| {
        vec![scenario(
            5_000,
            json!({
                "duration": 4_000,
                "arrivals": "pods.csv",
                "steps": [],
                "cluster": {"scheduler": {"percentageOfNodesToScore": share}},
            }),
        )]
    };
    let apart = |selector| {
        let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": selector});
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
    };
    let spread = |selector| {
        let key = "topology.kubernetes.io/zone";
        let rule =
            json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
        json!({"topologySpreadConstraints": [rule]})
    };
    let at_ten = |line: &str| json!({"steps": [{"at": 10, "run": line}]});
    let daemon = |index: u32| {
        merged(
            plain(&format!("agent-{index}"), 1),
            json!({
                "kind": "DaemonSet",
                "spec": {"replicas": null, "updateStrategy": {"rollingUpdate": {"maxUnavailable": "10%"}}},
            }),
        )
    };
    let sized = |name, replicas, priority: u32| {
        deployment(name, replicas, json!({"requests": {"cpu": 4}}), json!({"priority": priority}))
    };
    // 50,000 pods with room for a tenth more, so that most surge pods wait. A tenth of them keep priority 0.
    let crowded = |priority: u32| {
        let member = |index: u32| {
            let pod = json!({"priority": if index.is_multiple_of(10) { 0 } else { priority }});
            deployment(&format!("app-{index}"), 10, json!({"requests": {"cpu": "1450m"}}), pod)
        };
        (0..5_000).map(member).chain([scenario(2_500, json!({}))]).collect()
    };
    let crashing =
        json!({"duration": "24h", "steps": [], "apps": [{"image": "*", "startup": 3, "crashAfter": {"mean": 30}}]});
    let names = || (0..1_000).map(|index| format!("app-{index}"));
    let routes: Vec<_> = names().map(|name| json!({"service": name, "rate": 20})).collect();
    let target = json!({
        "scaleTargetRef": {"kind": "Deployment", "name": "web"},
        "minReplicas": 3,
        "maxReplicas": 60,
        "targetCPUUtilizationPercentage": 60,
    });
    let hpa = json!({
        "apiVersion": "autoscaling/v1",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web"},
        "spec": target,
    });
    let days: Vec<_> = (0..=14).map(|half| json!({"at": half * 43_200, "rate": 1 + half % 2 * 9})).collect();
    let pool = json!({"name": "node", "cpu": 2, "memory": "8Gi", "autoscale": {"min": 1, "max": 20}});
    let week = json!({
        "duration": "168h",
        "cluster": {"nodes": [pool]},
        "apps": [{"image": "web", "request": {"cpu": "400ms"}}],
        "traffic": [{"service": "web", "rate": days}],
    });
    vec![
        ("1,000 seeds of 10 replicas", 1_000, vec![scenario(3, json!({})), plain("web", 10)]),
        ("1,000 pods for 20 minutes", 1, vec![scenario(50, json!({"duration": "20m"})), plain("web", 1_000)]),
        ("1,000 pods for 30 days", 1, vec![scenario(50, json!({"duration": "720h"})), plain("web", 1_000)]),
        ("batch", 1, batch(0)),
        ("batch, every node scored", 1, batch(100)),
        ("fleet", 1, fleet(json!({}), |_| json!({}))),
        ("fleet, anti-affinity", 1, fleet(json!({}), apart)),
        ("fleet, hard spread", 1, fleet(json!({}), spread)),
        ("fleet, a zone drained", 1, fleet(at_ten("kubectl drain -l topology.kubernetes.io/zone=a"), |_| json!({}))),
        ("one Deployment of 50,000", 1, vec![scenario(2_000, json!({})), plain("web", 50_000)]),
        (
            "10 DaemonSets on 5,000 nodes",
            1,
            (0..10).map(daemon).chain([scenario(5_000, at_ten("kubectl rollout restart daemonset"))]).collect(),
        ),
        (
            "4,000 preemptions",
            1,
            vec![
                scenario(1_000, at_ten("kubectl scale deployment/urgent --replicas=4000")),
                sized("filler", 8_000, 0),
                sized("urgent", 0, 9),
            ],
        ),
        ("a full cluster", 1, crowded(0)),
        ("a full cluster, with priorities", 1, crowded(5)),
        ("1,000 pods crashing for a day", 1, vec![scenario(50, crashing), plain("web", 1_000)]),
        (
            "1,000 Services with traffic",
            1,
            names()
                .flat_map(|name| [plain(&name, 3), service(&name)])
                .chain([scenario(200, json!({"traffic": routes}))])
                .collect(),
        ),
        ("autoscalers for a week", 1, vec![scenario(1, week), plain("web", 3), service("web"), hpa]),
    ]
}

pub fn requests() -> Vec<(&'static str, u64, Vec<Value>)> {
    vec![
        ("rollsim", 1, under_load(queue_model::RATE, json!({}), json!({}))),
        ("rollsim, throttled", 1, under_load(queue_model::RATE, json!({}), json!({"limits": {"cpu": "600m"}}))),
        ("rollsim, overloaded", 1, under_load(queue_model::RATE, json!({"workers": 2}), json!({}))),
    ]
}

/// Each with its name and the options of `rollsim run`.
pub fn commands() -> Vec<(&'static str, &'static str, Vec<Value>)> {
    let small = || vec![scenario(3, json!({})), plain("web", 10)];
    let served = |index: u32| {
        let name = format!("app-{index}");
        [plain(&name, 2 + index % 5), service(&name)]
    };
    vec![
        ("20,000 seeds on one thread", "--runs 20000 --jobs 1 --no-files --no-findings", small()),
        ("20,000 seeds on two threads", "--runs 20000 --jobs 2 --no-files --no-findings", small()),
        ("findings on 100 workloads", "", (0..100).flat_map(served).collect()),
        ("the fleet with every file and chart", "", fleet(json!({}), |_| json!({}))),
    ]
}

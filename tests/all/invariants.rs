//! Kubernetes' own promises, over seeded random scenarios.

use itertools::Itertools;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{Row, Sandbox, deployment, merged, number, object, scenario, service, steps, workload};

const CASES: u64 = 25;
const RELEASE: (u32, &str) = (5, "set image deployment/web app=web:v2");

struct Case {
    rng: ChaCha8Rng,
    replicas: u32,
    grace: u32,
}

impl Case {
    fn all() -> impl Iterator<Item = Self> {
        (0..CASES).map(ChaCha8Rng::seed_from_u64).map(|mut rng| Self {
            replicas: rng.random_range(1..=24),
            grace: rng.random_range(3..=12),
            rng,
        })
    }

    fn pick(&mut self, choices: Value) -> Value {
        choices.as_array().unwrap().choose(&mut self.rng).unwrap().clone()
    }

    /// Runs `web` of this kind, with random timings, on `nodes` small nodes.
    fn run(
        &mut self,
        kind: &str,
        [spec, pod, container]: [Value; 3],
        nodes: u32,
        lines: &[(u32, &str)],
        others: &[Value],
    ) -> (Sandbox, Value) {
        let app = json!({
            "image": "*",
            "startup": {"min": 0, "max": self.rng.random_range(0..9)},
            "shutdown": {"mean": self.rng.random_range(0..9)},
            "onSigterm": self.pick(json!(["drain", "exit", "ignore"])),
        });
        let pool = json!({"name": "node", "count": nodes, "cpu": 1, "memory": "4Gi", "zones": ["a", "b", "c"]});
        let keys = json!({
            "seed": self.rng.random::<u32>(),
            "cluster": {"nodes": [pool], "rateLimits": self.rng.random::<bool>()},
            "apps": [app],
            "steps": steps(lines),
        });
        let spec = merged(
            json!({
                "replicas": (kind != "DaemonSet").then_some(self.replicas),
                "minReadySeconds": self.pick(json!([0, 0, 3])),
            }),
            spec,
        );
        let pod = merged(json!({"terminationGracePeriodSeconds": self.grace}), pod);
        let sandbox =
            Sandbox::with(&[&[scenario(keys), workload(kind, "web", [spec, pod, container])], others].concat());
        let summary = sandbox.detail("");
        (sandbox, summary)
    }
}

/// The most of these pods that exist at once, from `from` until they are gone.
fn most_at_once(pods: &[&Row], from: &str) -> i32 {
    let changes = pods
        .iter()
        .filter(|pod| pod.number(from).is_finite())
        .flat_map(|pod| [(pod.number(from), 1), (pod.number("gone"), -1)]);
    let in_order = changes.sorted_by(|a, b| a.partial_cmp(b).unwrap());
    in_order.fold((0, 0), |(count, most), (_, change)| (count + change, most.max(count + change))).1
}

#[test]
fn a_rolling_update_keeps_its_bounds_its_nodes_and_its_grace() {
    for mut case in Case::all() {
        let (surge, unavailable) = (case.rng.random_range(0..4), case.rng.random_range(0..4));
        let (unavailable, nodes) =
            (unavailable.max(u32::from(surge == 0)), case.replicas / 10 + 1 + case.rng.random_range(0..2));
        // In a rollover, a ReplicaSet may delete an available pod ahead of one that is only Ready. So it is
        // one or the other.
        let (min_ready, image) = if case.rng.random() { (3, "v2") } else { (0, "v3") };
        let bounds = json!({"maxSurge": surge, "maxUnavailable": unavailable});
        let strategy = json!({"minReadySeconds": min_ready, "strategy": {"rollingUpdate": bounds}});
        let second = (case.rng.random_range(6..30), &*format!("set image deployment/web app=web:{image}"));
        let (sandbox, summary) =
            case.run("Deployment", [strategy, json!({}), json!({})], nodes, &[RELEASE, second], &[]);
        assert_eq!(summary["outcome"], "complete", "{}", sandbox.read("in.yaml"));
        assert!(
            number(&summary["min_available"]) >= f64::from(case.replicas.saturating_sub(unavailable)),
            "{}",
            sandbox.read("in.yaml")
        );
        // The bound is on the ReplicaSets' sizes. One may create before the other has deleted.
        let mut size = i64::from(case.replicas);
        for event in sandbox.rows("out/events.csv").iter().filter(|event| event.text("reason") == "ScalingReplicaSet") {
            let (to, _, from) = event.text("message").rsplit(' ').next_tuple().unwrap();
            size += to.parse::<i64>().unwrap() - from.parse::<i64>().unwrap();
            assert!(size <= i64::from(case.replicas + surge));
        }
        assert!(
            sandbox
                .rows("out/nodes.csv")
                .iter()
                .all(|node| node.number("cpu_requests") <= node.number("cpu_allocatable"))
        );
        let killed = sandbox.rows("out/pods.csv").into_iter().filter(|pod| pod.text("exit_code") == "137");
        killed.for_each(|pod| assert!(pod.number("exited") - pod.number("deleted") >= f64::from(case.grace)));
    }
}

#[test]
fn recreate_never_runs_two_versions() {
    for mut case in Case::all() {
        let (sandbox, summary) = case.run(
            "Deployment",
            [json!({"strategy": {"type": "Recreate"}}), json!({}), json!({})],
            3,
            &[RELEASE],
            &[],
        );
        let (old, new): (Vec<_>, Vec<_>) =
            sandbox.rows("out/pods.csv").into_iter().partition(|pod| pod.text("revision") == "1");
        assert!(old.iter().cartesian_product(&new).all(|(old, new)| old.number("gone") <= new.number("created")));
        assert_eq!((&summary["outcome"], new.len()), (&json!("complete"), case.replicas as usize));
    }
}

#[test]
fn anti_affinity_and_host_ports_keep_pods_apart() {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    for (mut case, by_port) in Case::all().zip([true, false].into_iter().cycle()) {
        let [pod, container] = if by_port {
            [json!({}), json!({"ports": [{"containerPort": 80, "hostPort": 80}]})]
        } else {
            [apart.clone(), json!({})]
        };
        let (sandbox, summary) =
            case.run("Deployment", [json!({}), pod, container], case.replicas + 1, &[RELEASE], &[]);
        let pods = sandbox.rows("out/pods.csv");
        assert!(
            pods.iter()
                .into_group_map_by(|pod| pod.text("node"))
                .values()
                .all(|sharing| most_at_once(sharing, "scheduled") <= 1)
        );
        assert_eq!(summary["outcome"], "complete");
    }
}

#[test]
fn a_hard_spread_holds_as_pods_are_added() {
    for mut case in Case::all() {
        let skew = case.rng.random_range(1..3);
        let key = case.pick(json!(["topology.kubernetes.io/zone", "kubernetes.io/hostname"]));
        let spread = json!({
            "maxSkew": skew,
            "topologyKey": key,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": "web"}},
        });
        let (_, summary) = case.run(
            "Deployment",
            [json!({}), json!({"topologySpreadConstraints": [spread]}), json!({})],
            3,
            &[(5, "scale deployment/web --replicas=29")],
            &[],
        );
        assert!(summary["outcome"] == "complete" && number(&summary["max_zone_skew"]) <= f64::from(skew), "{summary}");
    }
}

#[test]
fn a_drain_keeps_the_budget_and_a_rollout_the_quota() {
    for mut case in Case::all() {
        let budget = object(
            "policy/v1",
            "PodDisruptionBudget",
            "web",
            json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}),
        );
        let (_, summary) = case.run(
            "Deployment",
            [json!({}), json!({}), json!({})],
            5,
            &[(5, "drain node-0"), (6, "drain node-1")],
            &[budget],
        );
        assert!(
            number(&summary["min_ready"]) >= f64::from(case.replicas - 1) && summary["failed_steps"] == 0,
            "{summary}"
        );

        let quota = object("v1", "ResourceQuota", "pods", json!({"hard": {"pods": case.replicas + 1}}));
        let (_, summary) = case.run("Deployment", [json!({}), json!({}), json!({})], 5, &[RELEASE], &[quota]);
        assert!(number(&summary["max_pods"]) <= f64::from(case.replicas + 1));
    }
}

#[test]
fn stateful_sets_and_daemon_sets_replace_one_pod_at_a_time() {
    for (mut case, kind) in Case::all().zip(["StatefulSet", "DaemonSet"].into_iter().cycle()) {
        let (sandbox, summary) = case.run(
            kind,
            [json!({}), json!({}), json!({})],
            case.replicas,
            &[(5, &format!("rollout restart {kind}/web"))],
            &[],
        );
        assert_eq!(
            (&summary["outcome"], number(&summary["min_available"])),
            (&json!("complete"), f64::from(case.replicas - 1))
        );
        let (pods, identity) = (sandbox.rows("out/pods.csv"), if kind == "DaemonSet" { "node" } else { "pod" });
        assert!(
            pods.iter()
                .into_group_map_by(|pod| pod.text(identity))
                .values()
                .all(|twins| twins.len() == 2 && most_at_once(twins, "created") == 1)
        );
    }
}

#[test]
fn a_seed_gives_the_same_bytes_at_any_number_of_jobs() {
    let sandbox = Sandbox::with(&[deployment("web", 5), service("web")]);
    let [one, three] = [1, 3].map(|jobs| {
        sandbox.ok(&format!("run in.yaml --runs 30 --jobs {jobs} --out {jobs}"));
        sandbox.contents(&jobs.to_string())
    });
    assert!(one == three && one.contains_key("availability.png") && one.contains_key("fix.yaml"));
}

fn zone_spread() -> Value {
    json!({"topologySpreadConstraints": [{
        "maxSkew": 1,
        "topologyKey": "topology.kubernetes.io/zone",
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }]})
}

#[test]
fn a_cordon_while_bindings_are_under_way_leaves_the_spread_counts_right() {
    let lines = [
        (10.0, "scale deployment/web --replicas=60"),
        (10.05, "cordon node-0"),
        (20.0, "uncordon node-0"),
        (30.0, "scale deployment/web --replicas=0"),
        (60.0, "scale deployment/web --replicas=30"),
    ];
    let lines = lines.map(|(at, line)| json!({"at": at, "run": format!("kubectl {line}")}));
    let sandbox = Sandbox::with(&[
        scenario(json!({"cluster": {"rateLimits": false}, "steps": lines})),
        workload("Deployment", "web", [json!({"replicas": 0}), zone_spread(), json!({})]),
    ]);
    let summary = sandbox.detail("");
    assert_eq!((&summary["outcome"], &summary["final_zone_skew"]), (&json!("complete"), &json!(0)));
}

/// Beyond a few thousand pods, the simulator looks ahead at its events.
#[test]
fn a_large_cluster_keeps_its_bounds_through_a_rollout_and_the_loss_of_a_zone() {
    let mut lines = steps(&[(5, "rollout restart deployment")]);
    lines.as_array_mut().unwrap().push(json!({"at": 8, "failZone": "a"}));
    let pool = json!({"name": "node", "count": 150, "cpu": 4, "memory": "16Gi", "zones": ["a", "b", "c"]});
    let mut objects = vec![scenario(json!({"cluster": {"nodes": [pool], "rateLimits": false}, "steps": lines}))];
    objects.extend((0..25).map(|index| deployment(&format!("app-{index}"), 100)));
    let sandbox = Sandbox::with(&objects);
    let summary = sandbox.detail("");
    assert_eq!(summary["outcome"], "complete");
    assert!(sandbox.rows("out/nodes.csv").iter().all(|node| node.number("cpu_requests") <= 4.0));
    assert!(sandbox.rows("out/timeline.csv").iter().all(|row| row.number("current") <= 125.0));
    let pods = sandbox.rows("out/pods.csv");
    let left = pods.iter().filter(|pod| pod.text("deleted").is_empty()).counts_by(|pod| pod.text("revision"));
    assert_eq!(left, [("2", 2_500)].into());
}

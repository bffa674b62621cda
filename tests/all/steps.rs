//! What `kubectl` lines and settings do.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_within, deployment, merged, number, object, scenario, service, steps, workload};

fn after(lines: &[(u32, &str)], objects: &[Value]) -> (Sandbox, Value) {
    let sandbox = Sandbox::with(&[&[scenario(json!({"steps": steps(lines)}))], objects].concat());
    let summary = sandbox.detail("");
    (sandbox, summary)
}

fn created(sandbox: &Sandbox) -> usize {
    sandbox.rows("out/pods.csv").iter().filter(|pod| pod.number("created") > 0.0).count()
}

#[test]
fn only_a_change_of_the_template_replaces_pods() {
    let cases = [
        ("set env deployment/web MODE=fast", 3),
        ("set resources deploy web --limits=cpu=1", 3),
        ("set image deployment/web '*=web:v1'", 0),
        ("set resources deploy web --requests=cpu=0.1", 0),
        ("label deployment web team=shop", 0),
        (
            r#"patch deployment web --type=json -p '[{"op":"replace","path":"/spec/strategy/rollingUpdate/maxSurge","value":1}]'"#,
            0,
        ),
        ("scale --replicas 5 deployments.apps/web", 2),
        ("delete pods -l 'app in (web, api)' --wait=false", 3),
        ("label pods --all app-", 3),
    ];
    for (line, pods) in cases {
        let (sandbox, summary) = after(&[(5, line)], &[deployment("web", 3)]);
        assert_eq!(
            (created(&sandbox), &summary["outcome"], &summary["failed_steps"]),
            (pods, &json!("complete"), &json!(0)),
            "{line}"
        );
    }
}

#[test]
fn a_step_that_fails_in_its_moment_is_a_warning() {
    for lines in [
        &[(5, "rollout undo deployment/web")][..],
        &[(5, "delete deployment web"), (9, "scale deployment/web --replicas=2")],
        &[(5, "rollout resume deployment/web")],
    ] {
        let (sandbox, summary) = after(lines, &[deployment("web", 3)]);
        assert_eq!(summary["failed_steps"], 1, "{lines:?}");
        assert!(sandbox.read("out/events.csv").contains("Warning,FailedStep"));
    }
}

#[test]
fn an_undo_needs_its_revision_in_the_history() {
    let lines = [
        (5, "set image deployment/web app=web:v2"),
        (60, "rollout undo deployment/web"),
        (120, "set env deployment/web A=b"),
    ];
    for (limit, failed, pods) in [(10, 0, 9), (0, 1, 6)] {
        let (sandbox, summary) =
            after(&lines, &[merged(deployment("web", 3), json!({"spec": {"revisionHistoryLimit": limit}}))]);
        assert_eq!((number(&summary["failed_steps"]) as u32, created(&sandbox)), (failed, pods));
    }
}

#[test]
fn apply_sets_replicas_only_if_a_manifest_names_them() {
    let without = |replicas| merged(deployment("web", replicas), json!({"spec": {"replicas": null}}));
    for (first, applied, desired) in [
        (deployment("web", 3), deployment("web", 3), 3.0),
        (deployment("web", 3), without(3), 1.0),
        (without(3), without(3), 7.0),
    ] {
        let sandbox = Sandbox::with(&[
            scenario(json!({"steps": steps(&[(5, "scale deployment/web --replicas=7"), (20, "apply -f next.yaml")])})),
            first,
        ]);
        sandbox.write_objects("next.yaml", &[applied]);
        sandbox.detail("");
        assert_eq!(sandbox.rows("out/timeline.csv").last().unwrap().number("desired"), desired);
    }
}

#[test]
fn a_new_setting_leaves_the_old_pods_as_they_are() {
    let sandbox = Sandbox::with(&[deployment("web", 6), service("web")]);
    let failed = |flags: &str| {
        number(&sandbox.summary(&format!("run in.yaml --runs 20 --no-findings {flags}"))["failed_requests"])
    };
    assert!(failed("") > 0.0 && failed("--set new:preStop=3") > 0.0);
    assert_eq!(failed("--set preStop=3"), 0.0);
    assert_eq!(
        failed("--set 'deployment/web:spec.template.spec.containers[app].lifecycle={preStop: {sleep: {seconds: 3}}}'"),
        0.0
    );
    assert!(failed("--set preStop=3 --set endpointsDelay=9s") > 0.0);
}

#[test]
fn to_rolls_out_the_second_file_and_stdin_is_an_input() {
    let sandbox = Sandbox::with(&[deployment("web", 4), deployment("api", 2)]);
    sandbox.write_objects(
        "next.yaml",
        &[
            workload(
                "Deployment",
                "web",
                [
                    json!({"replicas": 4}),
                    json!({}),
                    json!({"image": "web:v2", "envFrom": [{"secretRef": {"name": "keys"}}]}),
                ],
            ),
            deployment("api", 2),
        ],
    );
    let summary: Value = sandbox.ok("run - --to next.yaml --json --no-files < in.yaml").parse().unwrap();
    assert_eq!(
        (&summary["outcome"], &summary["workloads"]["deployment/api"]["max_pods"]),
        (&json!("complete"), &json!(2))
    );
    assert!(number(&summary["workloads"]["deployment/web"]["max_pods"]) > 4.0);
}

#[test]
fn init_writes_a_scenario_with_the_same_result() {
    let term = json!({"topologyKey": "rack", "labelSelector": {"matchLabels": {"app": "api"}}});
    let pod = json!({
        "nodeSelector": {"disk": "ssd"},
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
    });
    let picky = workload(
        "Deployment",
        "api",
        [json!({"replicas": 3}), pod, json!({"resources": {"limits": {"example.com/gpu": 1, "memory": "40Gi"}}})],
    );
    let sandbox = Sandbox::with(&[deployment("web", 4), service("web"), picky]);
    sandbox.write("deep/.keep", "");
    sandbox.ok("init in.yaml --out deep/scenario.yaml");
    let [bare, written] =
        ["in.yaml", "deep/scenario.yaml"].map(|file| sandbox.summary(&format!("run {file} --runs 10 --no-findings")));
    assert_eq!(
        (&bare["outcome"], &bare["spread"], &bare["workloads"]),
        (&json!("complete"), &written["spread"], &written["workloads"])
    );
    assert_eq!(written["assumed"], json!([]));
    sandbox.refuses("init in.yaml --out deep/scenario.yaml", &["exists"]);
}

#[test]
fn limit_ranges_fill_in_and_refuse() {
    let range = object(
        "v1",
        "LimitRange",
        "usual",
        json!({"limits": [{"type": "Container", "default": {"cpu": "300m"}, "max": {"cpu": 1}}]}),
    );
    let bare = workload("Deployment", "web", [json!({"replicas": 2}), json!({}), json!({"resources": null})]);
    let (sandbox, summary) = after(&[(5, "set resources deployment/web --limits=cpu=2")], &[range, bare]);
    assert_eq!((&summary["peak_cpu_requests"], &summary["outcome"]), (&json!(0.6), &json!("deadline_exceeded")));
    assert!(sandbox.read("out/events.csv").contains("maximum cpu usage per Container is 1"));
}

#[test]
fn a_cron_job_follows_its_schedule_and_does_not_keep_a_stalled_run_going() {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "job", "image": "report"}]});
    let cron = object(
        "batch/v1",
        "CronJob",
        "report",
        json!({"schedule": "*/5 * * * *", "jobTemplate": {"spec": {"template": {"spec": pod}}}}),
    );
    let too_large =
        workload("StatefulSet", "db", [json!({}), json!({}), json!({"resources": {"requests": {"cpu": 64}}})]);
    let (_, summary) = after(&[], &[cron, too_large]);
    assert_eq!((&summary["end_seconds"], &summary["pods_finished"]), (&json!(1_800), &json!(5)));
}

#[test]
fn without_rate_limits_many_deployments_roll_as_fast_as_one() {
    let [one, many] = [1, 300].map(|count| {
        let nodes = json!([{"name": "node", "count": count, "cpu": 32, "memory": "64Gi"}]);
        let keys = json!({
            "cluster": {"nodes": nodes, "rateLimits": false, "delays": {"podStart": 1}},
            "steps": steps(&[(5, "rollout restart deployment")]),
        });
        let objects: Vec<_> =
            (0..count).map(|index| deployment(&format!("app-{index}"), 20)).chain([scenario(keys)]).collect();
        number(&Sandbox::with(&objects).summary("run in.yaml --runs 3 --no-findings")["rollout_seconds"])
    });
    assert!(many < one + 4.0, "{many} against {one}");
}

#[test]
fn arrivals_queue_for_room() {
    let sandbox = Sandbox::with(&[scenario(json!({"arrivals": "pods.csv"}))]);
    sandbox.write("pods.csv", format!("Name;Arrival;CPU;Memory;Duration\n{}", "job;1;2,5;1Gi;1m\n".repeat(6)));
    let summary = sandbox.detail("");
    assert_eq!((&summary["pods_finished"], &summary["peak_cpu_requests"]), (&json!(6), &json!(7.5)));
    assert_within(&summary["max_pending_seconds"], 60.0..=66.0);
}

#[test]
fn an_ingress_routes_by_host_and_path() {
    let path = |path: &str, name: &str| {
        json!({
            "path": path,
            "pathType": "Prefix",
            "backend": {"service": {"name": name, "port": {"number": 80}}},
        })
    };
    let ingress = object(
        "networking.k8s.io/v1",
        "Ingress",
        "shop",
        json!({"rules": [{"host": "shop.example", "http": {"paths": [path("/", "web"), path("/api", "api")]}}]}),
    );
    for (asked, reached) in [("/api/cart", "api"), ("/apiary", "web")] {
        let keys = json!({
            "duration": 10,
            "traffic": [{"ingress": "shop", "host": "shop.example", "path": asked, "rate": 10}],
        });
        let summary = Sandbox::with(&[
            scenario(keys),
            ingress.clone(),
            deployment("web", 1),
            service("web"),
            deployment("api", 1),
            service("api"),
        ])
        .detail("");
        assert_eq!(summary["services"].as_object().unwrap().keys().collect::<Vec<_>>(), [reached]);
    }
}

#[test]
fn a_readiness_gate_makes_a_rollout_wait_for_the_balancer() {
    let keys = json!({
        "traffic": [{"service": "web", "via": "aws-alb", "addDelay": "20s", "removeDelay": "1s", "rate": 20}],
        "steps": steps(&[(5, "rollout restart deployment/web")]),
    });
    let [ungated, gated] =
        [json!({}), json!({"readinessGates": [{"conditionType": "target-health.elbv2.k8s.aws/web"}]})].map(|pod| {
            let web = workload(
                "Deployment",
                "web",
                [json!({"replicas": 2}), pod, json!({"lifecycle": {"preStop": {"sleep": {"seconds": 3}}}})],
            );
            Sandbox::with(&[scenario(keys.clone()), web, service("web")]).detail("")
        });
    assert!(number(&ungated["failed_refused"]) > 100.0);
    assert_eq!(gated["failed_requests"], 0);
}

#[test]
fn a_selector_sees_the_labels_that_earlier_steps_leave() {
    let restart = "rollout restart deployment -l team=shop";
    let lines = [(5, restart), (10, "label deployment web team=shop"), (15, restart)];
    let (sandbox, _) = after(&lines, &[deployment("web", 3), deployment("api", 2)]);
    assert_eq!(created(&sandbox), 3);
}

#[test]
fn a_template_that_comes_back_gives_up_its_old_revision() {
    for (revision, failed) in [(1, 1), (2, 0)] {
        let undo = format!("rollout undo deployment/web --to-revision={revision}");
        let lines =
            [(5, "set image deployment/web app=web:v2"), (60, "set image deployment/web app=web:v1"), (120, &undo)];
        assert_eq!(after(&lines, &[deployment("web", 3)]).1["failed_steps"], failed, "{undo}");
    }
}

#[test]
fn a_pod_that_lacks_an_object_is_not_stirred_by_others() {
    let mount = r#"patch deployment web -p '{"spec":{"template":{"spec":{"volumes":[{"name":"v","configMap":{"name":"needed"}}]}}}}'"#;
    let ends = [&[][..], &[(100, "create configmap unrelated")]].map(|others| {
        let lines = [&[(5, mount), (200, "create configmap needed")], others].concat();
        let (_, summary) = after(&lines, &[deployment("web", 1)]);
        (summary["events"]["FailedMount"].clone(), summary["rollout_seconds"].clone())
    });
    assert_eq!(ends[0], ends[1]);
    // The mount is tried again after 0.5 s, 1 s and so on up to 122 s, which is next due 249.5 s after the first try.
    assert_within(&ends[0].1, 250.0..=260.0);
}

#[test]
fn one_chart_in_many_namespaces_is_kept_apart_only_within_each() {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let web = workload("Deployment", "web", [json!({"replicas": 3}), apart, json!({})]);
    let quota = object("v1", "ResourceQuota", "few", json!({"hard": {"pods": 3}}));
    let within = |object: &Value, name: &str| merged(object.clone(), json!({"metadata": {"namespace": name}}));
    let summary =
        Sandbox::with(&[within(&web, "a"), within(&web, "b"), within(&quota, "b"), within(&web, "c")]).detail("");
    let outcomes = ["a", "b", "c"].map(|name| &summary["workloads"][format!("{name}/deployment/web")]["outcome"]);
    assert_eq!(outcomes, ["complete", "deadline_exceeded", "complete"]);
    assert_eq!(summary["max_nodes"], 6);
}

#[test]
fn assumed_traffic_comes_through_an_ingress_that_the_release_points_elsewhere() {
    let leading_to = |name: &str| {
        let backend = json!({"service": {"name": name, "port": {"number": 80}}});
        let spec = json!({"ingressClassName": "nginx", "defaultBackend": backend});
        let ingress = object("networking.k8s.io/v1", "Ingress", "shop", spec);
        [ingress, deployment("web", 1), service("web"), deployment("api", 1), service("api")]
    };
    let sandbox = Sandbox::with(&leading_to("web"));
    sandbox.write_objects("new.yaml", &leading_to("api"));
    let routes = |inputs: &str| sandbox.ok(&format!("init {inputs}")).matches("via: ingress-nginx").count();
    assert_eq!([routes("in.yaml"), routes("in.yaml --to new.yaml")], [1, 2]);
}

//! Bad input gets its file, its line and its cause, and input past a limit a quick refusal.

use crate::support::{Sandbox, deployment, object, service};

const HEAD: &str = "apiVersion: rollsim/v1\nkind: Scenario\nmanifests: [in.yaml]\n";

#[test]
fn a_mistake_in_a_scenario_is_placed_and_explained() {
    let cases = [
        ("durration: 5m", "s.yaml:4", "did you mean \"duration\""),
        ("apps:\n  - image: web\n    startup: soon", "s.yaml:6", "not a duration"),
        ("apps:\n  - {image: web, startup: {median: 9s, p99: 2s}}", "s.yaml:5", "p99 is below median"),
        ("apps:\n  - {image: web, onSigterm: quit}", "s.yaml:5", "drain, exit, ignore"),
        ("traffic:\n  - {service: wbe, rate: 5/s}", "s.yaml:5", "no Service wbe"),
        ("traffic:\n  - {service: web, rate: {file: load.csv}}", "s.yaml:5", "no load.csv"),
        (
            "steps:\n  - at: 1s\n    run: kubectl set image deployment/web ap=web:v2",
            "s.yaml:5",
            "no container named \"ap\"",
        ),
        (
            "steps:\n  - {at: 1s, run: kubectl scale deployment/wep --replicas=2}",
            "s.yaml:5",
            "did you mean \"deployment/web\"",
        ),
        ("steps:\n  - {at: 1s, run: kubectl scale deployment/web --replica=2}", "s.yaml:5", "--replica"),
        ("steps:\n  - {at: 1s, run: kubectl exec web}", "s.yaml:5", "not simulated"),
        ("steps:\n  - {at: 1s, failNode: node-9}", "s.yaml:5", "no node node-9"),
        (
            "steps:\n  - at: 1s\n    run: kubectl apply -f -\n    stdin: |\n      apiVersion: v1\n      kind: Service\n      metdata: {}",
            "s.yaml:10",
            "\"metadata\"",
        ),
        ("expect:\n  - outcome == complete\n  - outcome == done", "s.yaml:6", "deadline_exceeded"),
        ("duration: 400d", "s.yaml:4", "limit"),
        ("cluster:\n  nodes: [{name: big, count: 9000000, cpu: 1, memory: 1Gi}]", "s.yaml:5", "limit is 50,000"),
        ("duration: 300d\ntraffic:\n  - {service: web, rate: 90000/s}", "s.yaml:5", "shorten the duration"),
        (
            "steps:\n  - {at: 1s, run: kubectl scale deployment/web --replicas=90000000}",
            "in.yaml:",
            "limit is 2,000,000",
        ),
    ];
    let sandbox = Sandbox::with(&[deployment("web", 3), service("web")]);
    for (text, place, cause) in cases {
        sandbox.write("s.yaml", format!("{HEAD}{text}\n"));
        sandbox.refuses("run s.yaml", &[place, cause]);
    }
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_mistake_in_a_list_or_a_table_has_its_line() {
    let sandbox = Sandbox::with(&[deployment("web", 3), service("web")]);
    sandbox.write("list.yaml", "---\n---\nkind: List\napiVersion: v1\nitems:\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n- apiVersion: v1\n  kind: ConfigMap\n  metadata:\n    name: B\n");
    sandbox.refuses("validate list.yaml", &["list.yaml:10: metadata.name"]);
    sandbox.write("s.yaml", format!("{HEAD}traffic: [{{service: web, rate: {{file: load.csv}}}}]\n"));
    for (text, parts) in [
        ("time,count\n0,5\n60,many\n", ["load.csv:3", "many"]),
        ("time,count\n01/02/2024,5\n02/02/2024,5\n", ["load.csv:2", "ambiguous"]),
    ] {
        sandbox.write("load.csv", text);
        sandbox.refuses("run s.yaml", &parts);
    }
}

#[test]
fn aliases_and_nesting_are_limited() {
    let sandbox = Sandbox::new();
    let doubling = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect::<String>();
    for text in [format!("a0: &a0 [x]\n{doubling}"), format!("a: {}", "[".repeat(100_000)), "{\"a\":".repeat(100_000)] {
        sandbox.write("deep.yaml", text);
        sandbox.refuses("run deep.yaml", &["deep.yaml:"]);
    }
}

#[test]
fn what_is_not_modelled_or_too_new_is_said() {
    let sandbox = Sandbox::new();
    let mut web = deployment("web", 1);
    web["spec"]["template"]["spec"]["schedulerName"] = "other".into();
    web["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]["httpGet"]["protocol"] = "HTTP2".into();
    sandbox.write_objects("in.yaml", &[web, object("keda.sh/v1alpha1", "ScaledObject", "web", serde_json::json!({}))]);
    for line in ["validate in.yaml", "run in.yaml --no-files"] {
        let ran = sandbox.run(line);
        assert!(
            ran.status == 0
                && ran.out.contains("schedulerName")
                && ran.out.contains("ScaledObject")
                && ran.err.contains("after Kubernetes 1.34"),
            "{ran:?}"
        );
    }
}

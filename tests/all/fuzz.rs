//! No input panics: seeded mutations of every small language, and of every value in a document.

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use rollsim::{Project, Setting};
use serde_json::{Value, json};

use crate::support::{Sandbox, deployment, object, scenario, service, steps, workload};

const PIECES: [&str; 26] = [
    "",
    " ",
    "-",
    "=",
    "==",
    "(",
    ")",
    "[",
    "]",
    "{",
    ":",
    "/",
    ".",
    "..",
    ",",
    "%",
    "'",
    "\"",
    "é",
    "0",
    "7",
    "e99",
    "99999999999999999999",
    "m",
    "Ei",
    "null",
];

fn mutated(text: &str, rng: &mut ChaCha8Rng) -> String {
    let mut letters: Vec<char> = text.chars().collect();
    for _ in 0..rng.random_range(1..3) {
        // Values come last, and have the most to go wrong.
        let from = rng.random_range(0..=letters.len()).max(rng.random_range(0..=letters.len()));
        letters.splice(from..(from + rng.random_range(0..3)).min(letters.len()), PIECES.choose(rng).unwrap().chars());
    }
    letters.into_iter().collect()
}

/// Tells whether it was accepted.
fn survives(sandbox: &Sandbox) -> bool {
    Project::open(sandbox.path("in.yaml")).is_ok_and(|project| project.simulate(1, 1).is_ok())
}

#[test]
fn settings_quantities_durations_and_expectations() {
    let settings = [
        "cpuRequest=1.5e-1",
        "memoryLimit=512Mi",
        "startup=1m30s",
        "new:preStop=5",
        "maxSurge=25%",
        "deployment/web:spec.template.spec.containers[0].image=a",
        "scenario:apps[0].memory={leak: 1Mi/s}",
    ];
    let expectations =
        ["p95(deployment/web:rollout_seconds) <= 2m", "share(outcome == complete) >= 90%", "events.Killing > 3"];
    let (sandbox, mut rng, mut accepted) = (Sandbox::with(&[deployment("web", 2)]), ChaCha8Rng::seed_from_u64(1), 0);
    for _ in 0..1_500 {
        let mut project = Project::open(sandbox.path("in.yaml")).unwrap();
        let setting = mutated(settings.choose(&mut rng).unwrap(), &mut rng).parse::<Setting>();
        let results = [
            setting.and_then(|setting| project.set([setting])),
            project.expect(&mutated(expectations.choose(&mut rng).unwrap(), &mut rng)),
        ];
        accepted += results.iter().flatten().count();
        drop(project.simulate(1, 1).map(|results| results.expectations()));
    }
    assert!((100..2_000).contains(&accepted), "{accepted}");
}

#[test]
fn kubectl_lines() {
    let lines = [
        "set image deployment/web app=web:v2",
        "delete pods -l 'app in (web),!x' --grace-period=3 --timeout=5s",
        r#"patch deploy web -p '{"spec":{"template":{"spec":{"containers":[{"name":"app","env":[{"name":"A"}]}]}}}}'"#,
        r#"patch deploy/web --type=json -p '[{"op":"remove","path":"/spec/strategy"}]'"#,
        "taint nodes node-0 a=b:NoExecute",
        "set resources deployment web -c app --limits=cpu=1,memory=1Gi",
        "rollout undo deployment/web --to-revision=1",
    ];
    let (sandbox, mut rng) = (Sandbox::new(), ChaCha8Rng::seed_from_u64(2));
    let accepted = (0..1_500).filter(|_| {
        sandbox.write_objects(
            "in.yaml",
            &[
                scenario(json!({"steps": steps(&[(1, &mutated(lines.choose(&mut rng).unwrap(), &mut rng))])})),
                deployment("web", 2),
            ],
        );
        survives(&sandbox)
    });
    assert!((50..1_000).contains(&accepted.count()));
}

fn pointers(value: &Value, path: String, all: &mut Vec<String>) {
    value
        .as_object()
        .into_iter()
        .flatten()
        .for_each(|(key, value)| pointers(value, format!("{path}/{}", key.replace('/', "~1")), all));
    value
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .for_each(|(index, value)| pointers(value, format!("{path}/{index}"), all));
    all.push(path);
}

#[test]
fn every_value_of_a_document() {
    let memory = json!({"base": "9Mi", "leak": "1Mi/s", "perRequest": 9, "startupPeak": 9});
    let app = json!({
        "image": "*",
        "pull": 1,
        "startup": {"min": 1, "max": 2},
        "startupCpu": "9ms",
        "threads": 2,
        "workers": 3,
        "backlog": 3,
        "idleCpu": "1m",
        "shutdown": 1,
        "crashAfter": 25,
        "memory": memory,
        "request": {"cpu": "1ms", "wait": {"median": "1ms", "p99": "2ms"}, "errors": 0.1},
        "warmup": {"for": 5, "cpuFactor": 2},
    });
    let pool = json!({
        "name": "node",
        "count": 2,
        "cpu": 2,
        "memory": "2Gi",
        "pods": 9,
        "zones": ["a"],
        "price": 1,
        "autoscale": {"min": 1, "max": 3, "boot": 5},
    });
    let delays = json!({"podStart": 1, "podStop": 1, "relist": 1, "endpoints": 1});
    let route = json!({
        "service": "web",
        "rate": [{"at": 1, "rate": 5}],
        "timeout": 2,
        "connections": 2,
        "connectionAge": 3,
        "retries": 1,
    });
    let keys = json!({
        "duration": 40,
        "cluster": {"nodes": [pool], "delays": delays},
        "apps": [app],
        "traffic": [route],
        "steps": steps(&[(2, "rollout restart deployment,rollout"), (9, "drain node-0")]),
    });
    let spread = json!({
        "maxSkew": 1,
        "minDomains": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {},
    });
    let probe = json!({
        "tcpSocket": {"port": 80},
        "initialDelaySeconds": 1,
        "periodSeconds": 3,
        "timeoutSeconds": 1,
        "failureThreshold": 2,
    });
    let spec = json!({
        "replicas": 2,
        "minReadySeconds": 1,
        "progressDeadlineSeconds": 9,
        "revisionHistoryLimit": 1,
        "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": "50%"}},
    });
    let container = json!({
        "livenessProbe": probe,
        "resources": {"limits": {"cpu": 1, "memory": "99Mi"}},
        "lifecycle": {"preStop": {"sleep": {"seconds": 1}}},
    });
    let canary = json!({"canary": {"maxSurge": 1, "steps": [{"setWeight": 50}, {"setCanaryScale": {"replicas": 1}}, {"pause": {"duration": 3}}]}});
    let objects = json!([
        scenario(keys),
        workload(
            "Deployment",
            "web",
            [
                spec,
                json!({"terminationGracePeriodSeconds": 4, "priority": 1, "topologySpreadConstraints": [spread]}),
                container
            ]
        ),
        workload("Rollout", "api", [json!({"strategy": canary}), json!({}), json!({})]),
        service("web"),
        object("policy/v1", "PodDisruptionBudget", "web", json!({"minAvailable": 1, "selector": {}})),
        object("v1", "ResourceQuota", "all", json!({"hard": {"requests.cpu": 9}})),
        object(
            "autoscaling/v1",
            "HorizontalPodAutoscaler",
            "web",
            json!({
                "scaleTargetRef": {"kind": "Deployment", "name": "web"},
                "maxReplicas": 4,
                "targetCPUUtilizationPercentage": 50,
            })
        ),
    ]);
    let (sandbox, mut all, mut accepted) = (Sandbox::new(), Vec::new(), 0);
    pointers(&objects, String::new(), &mut all);
    for (pointer, odd) in itertools::iproduct!(
        &all[..all.len() - 1],
        [json!(null), json!(0), json!(-1), json!(i32::MAX), json!(1e30), json!(1e-12), json!(""), json!([]), json!({})]
    ) {
        let mut changed = objects.clone();
        *changed.pointer_mut(pointer).unwrap() = odd.clone();
        sandbox.write_objects("in.yaml", changed.as_array().unwrap());
        accepted += usize::from(
            std::panic::catch_unwind(|| survives(&sandbox)).unwrap_or_else(|_| panic!("{pointer} = {odd}")),
        );
    }
    assert!(accepted > 300, "{accepted}");
}

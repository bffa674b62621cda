//! Latencies against queueing theory, and the books of requests.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_within, deployment, merged, number, scenario, service, steps};

const SERVICE_MS: f64 = 10.0;

/// Checks the simulated p50 and p99 of one pod against the share of requests that theory says take longer.
#[track_caller]
fn follows(app: Value, rate: f64, longer_than: impl Fn(f64) -> f64) {
    let keys = json!({"duration": 400_000.0 / rate, "apps": [app], "traffic": [{"service": "web", "rate": rate}]});
    let summary = Sandbox::with(&[scenario(keys), deployment("web", 1), service("web")])
        .summary("run in.yaml --runs 3 --no-findings");
    for (figure, share) in [("p50_ms", 0.5), ("p99_ms", 0.01)] {
        let expected = (1..).map(|step| f64::from(step) * 0.02).find(|millis| longer_than(*millis) <= share).unwrap();
        assert_within(&summary[figure], expected * 0.96..=expected * 1.04);
    }
}

#[test]
fn one_thread_with_exponential_work_is_m_m_1() {
    follows(json!({"image": "web", "request": {"cpu": {"mean": "10ms"}}}), 70.0, |millis| {
        (-0.3 * millis / SERVICE_MS).exp()
    });
}

#[test]
fn four_workers_or_threads_are_m_m_c() {
    let (servers, load) = (4, 3.2_f64);
    let term = |count: i32| load.powi(count) / f64::from((1..=count).product::<i32>());
    let spare = f64::from(servers) - load;
    let all_busy = term(servers) * f64::from(servers) / spare;
    let waits = all_busy / (all_busy + (0..servers).map(term).sum::<f64>());
    let longer_than = |millis: f64| {
        let time = millis / SERVICE_MS;
        (-time).exp() * (1.0 + waits * (1.0 - (-(spare - 1.0) * time).exp()) / (spare - 1.0))
    };
    follows(json!({"image": "web", "workers": 4, "request": {"wait": {"mean": "10ms"}}}), 320.0, longer_than);
    follows(json!({"image": "web", "threads": 4, "request": {"cpu": {"mean": "10ms"}}}), 320.0, longer_than);
}

#[test]
fn fixed_work_is_the_m_g_1_queue_with_erlangs_waits() {
    let load = 0.7;
    let longer_than = |millis: f64| {
        let wait = millis / SERVICE_MS - 1.0;
        let term = |k: i32| {
            (load * (f64::from(k) - wait)).powi(k) / (1..=k).map(f64::from).product::<f64>()
                * (load * (wait - f64::from(k))).exp()
        };
        1.0 - (1.0 - load) * (0..=wait.floor() as i32).map(term).sum::<f64>()
    };
    follows(json!({"image": "web", "request": {"cpu": "10ms"}}), 70.0, longer_than);
}

#[test]
fn every_request_ends_exactly_once() {
    let troubles = [
        json!({"onSigterm": "exit"}),
        json!({"workers": 2, "backlog": 20}),
        json!({"hangAfter": "20s"}),
        json!({"crashAfter": {"mean": "15s"}}),
        json!({"onSigterm": "ignore"}),
    ];
    let routes = [
        json!({}),
        json!({"connections": 7}),
        json!({"connections": 2, "multiplexed": true, "connectionAge": "9s"}),
        json!({"via": "ingress-nginx"}),
    ];
    for (trouble, route) in itertools::iproduct!(troubles, routes) {
        let rate = json!([{"at": 0, "rate": 60}, {"at": 80, "rate": 60}, {"at": 80, "rate": 0}]);
        let app = merged(
            json!({"image": "web", "startup": "2s", "request": {"cpu": "1ms", "wait": {"mean": "200ms"}}}),
            trouble,
        );
        let mut events = steps(&[(10, "rollout restart deployment/web")]);
        events.as_array_mut().unwrap().push(json!({"at": 40, "failNode": "node-1"}));
        let keys = json!({
            "duration": "100s",
            "apps": [app],
            "steps": events,
            "traffic": [merged(json!({"service": "web", "rate": rate, "timeout": "3s"}), route)],
        });
        let sandbox = Sandbox::with(&[scenario(keys.clone()), deployment("web", 4), service("web")]);
        let (summary, seconds) = (sandbox.detail(""), sandbox.rows("out/traffic.csv"));
        assert!(
            seconds.iter().all(|row| row.number("requests")
                == row.number("failed") + row.number("old_version") + row.number("new_version")),
            "{keys}"
        );
        assert_eq!(seconds.iter().map(|row| row.number("failed")).sum::<f64>(), number(&summary["failed_requests"]));
        assert_within(&summary["requests"], 4_500.0..=5_100.0);
    }
}

#[test]
fn a_rate_trace_is_read_however_it_was_saved() {
    let files = [
        "timestamp,requests\n2024-01-31 23:59:00,600\n2024-02-01 00:00:00,1230.5\n2024-02-01 00:01:00,60\n",
        "\u{feff}Load, by minute\r\n\r\nTimestamp;Requests\r\n31.01.2024 23:59;600\r\n;\r\n01.02.2024 00:00;1230,5\r\n01.02.2024 00:01;60\r\n",
    ];
    let sandbox = Sandbox::with(&[
        scenario(json!({"duration": "3m", "traffic": [{"service": "web", "rate": {"file": "load.csv"}}]})),
        deployment("web", 1),
        service("web"),
    ]);
    let [clean, untidy] = files.map(|text| {
        sandbox.write("load.csv", text);
        sandbox.summary("run in.yaml --runs 20")
    });
    assert_eq!(clean, untidy);
    assert_within(&clean["requests"], 1_850.0..=1_930.0);
}

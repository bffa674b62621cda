//! Results replace their own kind alone, and keep users' text and secrets in their place.

use serde_json::json;

use crate::support::{Sandbox, deployment, entries, repository, scenario, service, steps};

fn web() -> Sandbox {
    Sandbox::with(&[deployment("web", 3), service("web")])
}

#[test]
fn a_result_replaces_the_last_one_and_nothing_else() {
    let sandbox = web();
    sandbox.ok("run in.yaml --runs 3 --out out");
    sandbox.write("out/notes.txt", "mine");
    let before = sandbox.contents("out");
    sandbox.refuses("run in.yaml --set replicas=-1 --out out", &["spec.replicas"]);
    assert!(sandbox.contents("out") == before);
    sandbox.ok("run in.yaml --runs 3 --no-charts --no-findings --out out");
    let names: Vec<_> = sandbox.contents("out").into_keys().collect();
    assert_eq!(
        names.join(" "),
        ".rollsim-files events.csv nodes.csv notes.txt pods.csv runs.csv summary.json summary.md \
            timeline.csv traffic.csv"
    );
}

#[test]
fn a_file_of_the_users_is_never_overwritten() {
    let sandbox = web();
    sandbox.write("out/pods.csv", "mine");
    sandbox.refuses("run in.yaml --runs 1 --out out", &["pods.csv", "--out"]);
    assert_eq!(sandbox.contents("out").into_values().collect::<Vec<_>>(), [b"mine"]);
}

#[test]
fn a_fix_that_is_an_input_or_was_edited_stays() {
    let sandbox = web();
    sandbox.ok("run in.yaml --runs 5 --no-charts --out out");
    let fix = sandbox.read("out/fix.yaml");
    assert!(sandbox.ok("run in.yaml out/fix.yaml --runs 5 --no-charts --out out").contains("no request fails"));
    sandbox.write("out/fix.yaml", fix.clone() + "# edited\n");
    assert!(sandbox.ok("run in.yaml --runs 5 --no-charts --out out").contains("fix-2.yaml"));
    assert_eq!((sandbox.read("out/fix.yaml"), sandbox.read("out/fix-2.yaml")), (fix.clone() + "# edited\n", fix));
}

#[test]
fn what_a_secret_holds_reaches_no_output() {
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "keys", "annotations": {"copy": "hunter2"}},
        "stringData": {"password": "hunter2"},
    });
    let lines = steps(&[
        (1, "create secret generic more --from-literal=password=hunter2"),
        (2, r#"patch secret keys -p '{"stringData": {"a": "hunter2"}}'"#),
    ]);
    let sandbox = Sandbox::with(&[scenario(json!({"steps": lines})), secret, deployment("web", 1)]);
    let printed = ["run in.yaml --runs 1 --out out", "validate in.yaml --stored"].map(|line| sandbox.ok(line));
    let written = sandbox.contents("out").into_values().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(
        written.chain(printed).all(|text| !text.contains("hunter2"))
            && sandbox.read("out/events.csv").contains("create secret generic more")
    );
}

#[test]
fn users_text_stays_text() {
    let markup = "=1+1</text><script>alert(1)</script>\u{1b}[2J";
    let pool = json!({"name": markup, "cpu": 4, "memory": "8Gi"});
    let keys = json!({
        "metadata": {"name": format!("../{markup}")},
        "cluster": {"nodes": [pool]},
        "steps": steps(&[(1, &format!("set env deployment/web 'A={markup}'"))]),
    });
    let sandbox = Sandbox::with(&[scenario(keys), deployment("web", 1), deployment("api", 1)]);
    let printed = sandbox.ok("run in.yaml --runs 1");
    let folder = entries(&sandbox.path("out")).remove(0);
    for (name, bytes) in
        sandbox.contents(folder.to_str().unwrap()).into_iter().filter(|(name, _)| !name.ends_with(".png"))
    {
        let text = String::from_utf8(bytes).unwrap();
        let is_active = if name.ends_with(".csv") {
            text.contains(",=1")
        } else {
            text.contains("<script>alert") && !name.ends_with(".json")
        };
        assert!(!is_active && !text.contains('\u{1b}'), "{name}");
    }
    assert!(!printed.contains('\u{1b}'));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (sandbox, (reader, writer)) = (web(), std::io::pipe().unwrap());
    drop(reader);
    let output = sandbox.command("run in.yaml --runs 1 --no-charts --out out").stdout(writer).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty() && sandbox.path("out/summary.json").exists());
}

#[test]
fn the_schema_has_every_key_of_the_manual() {
    let (sandbox, manual) = (Sandbox::new(), std::fs::read_to_string(repository("docs/scenario.md")).unwrap());
    let schema: serde_json::Value = sandbox.ok("schema").parse().unwrap();
    let types = schema["$defs"].as_object().unwrap().values().chain([&schema]);
    let keys: Vec<_> = types
        .filter_map(|described| described["properties"].as_object())
        .flat_map(|properties| properties.keys())
        .collect();
    assert!(keys.len() > 70);
    assert_eq!(keys.into_iter().filter(|key| !manual.contains(*key)).collect::<Vec<_>>(), [""; 0]);
    assert!(sandbox.ok("completions bash").contains("--no-findings"));
}

//! `validate` against the real API server's verdicts.

use serde_json::Value;

use crate::support::{Sandbox, repository, rows};

/// The server leaves list indexes out of some paths.
fn without_indexes(text: &str) -> String {
    text.split('[').map(|part| part.split_once(']').map_or(part, |(_, rest)| rest)).collect()
}

#[test]
fn accepts_refuses_and_stores_as_the_api_server_does() {
    let (folder, sandbox) = (repository("tests/recordings/api-verdicts"), Sandbox::new());
    for verdict in rows(&folder.join("verdicts.csv")) {
        let (name, path) = (verdict.text("file"), folder.join(verdict.text("file")));
        let ran = sandbox.run(&format!("validate --json '{}'", path.display()));
        if name == "extensions-v1beta1.yaml" {
            assert!(ran.status == 0 && ran.err.contains("move to apps/v1"), "{ran:?}");
        } else if verdict.text("accepted") == "false" {
            assert!(
                ran.status == 2
                    && ran.err.contains(&format!("{name}:"))
                    && without_indexes(&ran.err).contains(&without_indexes(verdict.text("field"))),
                "{name}: {ran:?}"
            );
            sandbox.refuses(&format!("run '{}'", path.display()), &[&ran.err]);
        } else {
            assert_eq!(
                (ran.status, ran.err.contains("warning")),
                (0, verdict.text("message").contains("Warning") || name == "cpu-capital-m.yaml"),
                "{name}: {ran:?}"
            );
            let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
            if let Some(field) = text.lines().next().and_then(|line| line.strip_prefix("# stored: ")) {
                let stored = ran.out.parse::<Value>().unwrap()["stored"][0]
                    .pointer(&field.replace(['.', '['], "/").replace(']', ""))
                    .cloned();
                assert_eq!(stored, verdict.text("stored").parse().ok(), "{name}");
            }
        }
    }
}

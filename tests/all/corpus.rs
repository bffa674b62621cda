//! Other people's manifests, where a collection of them is at hand: `ROLLSIM_CORPUS`, or `../shared/corpus`.

use crate::support::{Sandbox, entries, repository, rows};

/// The files that must be refused, and what the message says.
const REFUSED: [(&str, &str); 4] = [
    ("topology-spread-patch", "is a patch"),
    ("django-deploy-after", ":63: not valid YAML"),
    ("chart-template", "unrendered Helm template"),
    ("deploymentconfig", "DeploymentConfig is not simulated"),
];

#[test]
fn every_file_runs_or_says_why_not() {
    let folder = std::env::var_os("ROLLSIM_CORPUS").map_or(repository("../shared/corpus"), Into::into);
    if !folder.exists() {
        return eprintln!("skipped: there is no {}", folder.display());
    }
    let sandbox = Sandbox::new();
    for entry in rows(&folder.join("index.csv")).iter().filter(|entry| !entry.text("file").ends_with(".csv")) {
        let (name, line) = (
            entry.text("file"),
            format!("run '{}' --runs 2 --no-files --json", folder.join(entry.text("file")).display()),
        );
        match REFUSED.iter().find(|(part, _)| name.contains(part)) {
            Some((_, cause)) => sandbox.refuses(&line, &[cause]),
            None if entry.text("workloads") == "0" && !name.contains("pods-list") => {
                sandbox.refuses(&line, &["nothing in the input runs pods"])
            }
            None => {
                // No assumption may invent a stall or a restart. Two Rollouts wait for a person.
                let summary: serde_json::Value = sandbox.ok(&line).parse().unwrap();
                assert!(
                    summary["restarts"] == 0
                        && (summary["outcome"] == "complete" || summary["findings"][0]["id"] == "awaits-promotion"),
                    "{name}"
                );
            }
        }
    }
    for (kind, status) in [("valid", 0), ("broken", 2)] {
        for file in entries(&folder.join("../tutorials").join(kind)) {
            assert_eq!(
                sandbox.run(&format!("run '{}' --runs 2 --no-files", file.display())).status,
                status,
                "{}",
                file.display()
            );
        }
    }
}

//! The examples hold, and the commands in the manual run.

use std::fs;

use crate::support::{Sandbox, entries, repository};

fn with_examples() -> Sandbox {
    let sandbox = Sandbox::new();
    for file in entries(&repository("scenarios")).iter().filter(|path| path.is_file()) {
        sandbox.write(&format!("scenarios/{}", file.file_name().unwrap().display()), fs::read(file).unwrap());
    }
    sandbox
}

#[test]
fn every_example_meets_its_expectations() {
    let sandbox = with_examples();
    let examples: Vec<_> = entries(&sandbox.path("scenarios"))
        .into_iter()
        .filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
        .collect();
    assert!(examples.len() >= 10);
    examples.iter().for_each(|file| drop(sandbox.ok(&format!("run '{}' --no-files --no-findings", file.display()))));
}

/// Those in `sh` blocks, in their order on each page. Blocks that need a cluster or the user's own files are `console`.
#[test]
fn the_commands_of_the_manual_run() {
    let mut commands = 0;
    for page in entries(&repository("docs")).into_iter().filter(|path| path.is_file()).chain([repository("README.md")])
    {
        let (sandbox, text) = (with_examples(), fs::read_to_string(&page).unwrap().replace("\\\n", ""));
        let lines = text.split("```").filter_map(|block| block.strip_prefix("sh\n")).flat_map(str::lines);
        for line in
            lines.filter_map(|line| line.strip_prefix("rollsim ").or(line.strip_prefix("cargo run --release -- ")))
        {
            let ran = sandbox.run(line);
            assert_eq!(
                ran.status,
                i32::from(line.ends_with("# exits with 1")),
                "{}: rollsim {line}\n{}{}",
                page.display(),
                ran.out,
                ran.err
            );
            commands += 1;
        }
    }
    assert!(commands >= 12);
}

#[test]
fn the_stored_example_is_what_the_readmes_command_gives() {
    let sandbox = with_examples();
    sandbox.ok("run scenarios/web.yaml --out example");
    for name in ["summary.json", "fix.yaml", "availability.svg"] {
        let stored = fs::read_to_string(repository("out/example").join(name)).unwrap();
        assert!(
            sandbox.read(&format!("example/{name}")) == stored,
            "{name} is out of date: run cargo run -- run scenarios/web.yaml --out out/example"
        );
    }
}

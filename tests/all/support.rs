//! Runs `rollsim` in a folder of its own, and builds manifests.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

pub struct Sandbox(tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

pub struct Row(BTreeMap<String, String>);

impl Row {
    pub fn text(&self, column: &str) -> &str {
        &self.0[column]
    }

    /// An empty cell is never.
    pub fn number(&self, column: &str) -> f64 {
        if self.text(column).is_empty() { f64::INFINITY } else { self.text(column).parse().unwrap() }
    }
}

pub fn rows(path: &Path) -> Vec<Row> {
    csv::Reader::from_path(path).unwrap().deserialize().map(|row| Row(row.unwrap())).collect()
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With these objects in `in.yaml`.
    pub fn with(objects: &[Value]) -> Self {
        let sandbox = Self::new();
        sandbox.write_objects("in.yaml", objects);
        sandbox
    }

    /// With a copy of these files of the repository, under their own names.
    pub fn copying(paths: &[&str]) -> Self {
        let sandbox = Self::new();
        paths
            .iter()
            .for_each(|path| sandbox.write(path.rsplit('/').next().unwrap(), fs::read(repository(path)).unwrap()));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn write_objects(&self, name: &str, objects: &[Value]) {
        self.write(name, objects.iter().map(|object| format!("---\n{object:#}\n")).collect::<String>());
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn rows(&self, name: &str) -> Vec<Row> {
        rows(&self.path(name))
    }

    /// Every file of a folder, by name.
    pub fn contents(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        entries(&self.path(folder))
            .iter()
            .map(|path| (path.file_name().unwrap().to_string_lossy().into(), fs::read(path).unwrap()))
            .collect()
    }

    /// The line is split as a shell would. `< FILE` at its end is standard input.
    pub fn command(&self, line: &str) -> Command {
        let (line, stdin) = line
            .rsplit_once(" < ")
            .filter(|(_, file)| self.path(file).is_file())
            .map_or((line, None), |(line, file)| (line, Some(file)));
        let mut command = Command::new(env!("CARGO_BIN_EXE_rollsim"));
        command.args(shlex::split(line).unwrap()).current_dir(self.0.path());
        command.stdin(stdin.map_or(Stdio::null(), |file| fs::File::open(self.path(file)).unwrap().into()));
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { status: output.status.code().unwrap(), out, err }
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.status, 0, "rollsim {line}\n{}{}", ran.out, ran.err);
        ran.out
    }

    #[track_caller]
    pub fn summary(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json --no-files"))).unwrap()
    }

    /// One run of `in.yaml`, with its tables in `out`.
    #[track_caller]
    pub fn detail(&self, flags: &str) -> Value {
        serde_json::from_str(
            &self.ok(&format!("run in.yaml --runs 1 --no-charts --no-findings --json --out out {flags}")),
        )
        .unwrap()
    }

    /// Checks that it is refused with a message that has all these parts.
    #[track_caller]
    pub fn refuses(&self, line: &str, parts: &[&str]) {
        let ran = self.run(line);
        assert!(
            ran.status == 2 && ran.out.is_empty() && parts.iter().all(|part| ran.err.contains(part)),
            "rollsim {line}\n{ran:?}\nshould say {parts:?}"
        );
    }
}

pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Three nodes, and programs that start in 2s.
pub fn scenario(keys: Value) -> Value {
    let nodes = json!([{"name": "node", "count": 3, "cpu": 4, "memory": "16Gi", "zones": ["a", "b", "c"]}]);
    merged(
        json!({
            "apiVersion": "rollsim/v1",
            "kind": "Scenario",
            "cluster": {"nodes": nodes},
            "apps": [{"image": "*", "startup": "2s"}],
        }),
        keys,
    )
}

/// Each line with its second.
pub fn steps(lines: &[(u32, &str)]) -> Value {
    lines.iter().map(|(at, line)| json!({"at": at, "run": format!("kubectl {line}")})).collect()
}

/// `spec`, `pod` and `container` are merged into those parts.
pub fn workload(kind: &str, name: &str, [spec, pod, container]: [Value; 3]) -> Value {
    let probe = json!({"httpGet": {"path": "/", "port": 80}, "periodSeconds": 1});
    let app = json!({
        "name": "app",
        "image": format!("{name}:v1"),
        "readinessProbe": probe,
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
    });
    let template = json!({
        "metadata": {"labels": {"app": name}},
        "spec": merged(json!({"containers": [merged(app, container)]}), pod),
    });
    let version = if kind == "Rollout" { "argoproj.io/v1alpha1" } else { "apps/v1" };
    object(version, kind, name, merged(json!({"selector": {"matchLabels": {"app": name}}, "template": template}), spec))
}

pub fn deployment(name: &str, replicas: u32) -> Value {
    workload("Deployment", name, [json!({"replicas": replicas}), json!({}), json!({})])
}

pub fn service(name: &str) -> Value {
    object("v1", "Service", name, json!({"selector": {"app": name}, "ports": [{"port": 80}]}))
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
pub fn assert_within(value: &Value, range: std::ops::RangeInclusive<f64>) {
    assert!(range.contains(&number(value)), "{value} is not within {range:?}");
}

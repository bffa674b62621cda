//! What a scenario names besides its manifests: steps' files, traces and arrivals. Each is read once.

use std::{
    hash::Hash,
    path::Path,
    sync::{Arc, Mutex},
};

use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::{
    error::{Fault, InputError},
    inventory::Reader,
    kubectl::{self, Command, Files, Refusal, Verb},
    object::Object,
    source::{Sources, lock},
    spec::Trace,
    table,
};
use crate::model::{Arrival, Note, NoteKind, Origin, Rate, Ustr};

type Memo<K, V> = Mutex<IndexMap<K, V>>;

#[derive(Default)]
pub struct Shelf {
    pub sources: Sources,
    pub namespace: Ustr,
    /// Of the Scenario, if there is one.
    pub origin: Option<Origin>,
    /// Manifests from `--to`, by the path that a step names them by.
    pub releases: IndexMap<String, Vec<Object>>,
    notes: Mutex<Vec<Note>>,
    commands: Memo<(String, Option<String>), Arc<Command>>,
    traces: Memo<(String, Option<String>), Rate>,
    arrivals: Memo<String, Arc<[Arrival]>>,
}

fn recall<K: Hash + Eq, V: Clone>(
    memo: &Memo<K, V>,
    key: K,
    read: impl FnOnce() -> Result<V, InputError>,
) -> Result<V, InputError> {
    let mut memo = lock(memo);
    match memo.get(&key) {
        Some(known) => Ok(known.clone()),
        None => Ok(memo.entry(key).or_insert(read()?).clone()),
    }
}

impl Shelf {
    pub fn new(sources: Sources, namespace: Ustr, origin: Option<Origin>) -> Self {
        Self { sources, namespace, origin, ..Self::default() }
    }

    /// An error at this field of the scenario.
    pub fn error(&self, fault: &Fault) -> InputError {
        self.origin.map_or_else(|| InputError::new(fault.to_string()), |origin| self.sources.error(origin, fault))
    }

    pub fn notes(&self) -> Vec<Note> {
        lock(&self.notes).clone()
    }

    /// `field` is where the scenario names the file.
    fn find(&self, path: &str, field: &str) -> Result<std::path::PathBuf, InputError> {
        let found = self.origin.map_or_else(|| path.into(), |origin| self.sources.get(origin).folder().join(path));
        if found.exists() {
            Ok(found)
        } else {
            Err(self.error(&Fault::new(field, format!("there is no {}", found.display()))))
        }
    }

    pub fn manifests(
        &self,
        namespace: Ustr,
        read: impl FnOnce(&mut Reader) -> Result<(), InputError>,
    ) -> Result<Vec<Object>, InputError> {
        let mut reader = Reader::new(&self.sources, namespace);
        read(&mut reader)?;
        if let Some((origin, _)) = reader.inventory.scenario {
            return Err(self
                .sources
                .error(origin, &Fault::new("", "a Scenario cannot be applied; give manifests here")));
        }
        lock(&self.notes).extend(reader.inventory.notes);
        Ok(reader.inventory.objects.into_values().collect())
    }

    pub fn command(&self, index: usize, line: &str, stdin: Option<&str>) -> Result<Arc<Command>, InputError> {
        recall(&self.commands, (line.into(), stdin.map(Into::into)), || {
            let files = StepFiles { shelf: self, field: format!("steps[{index}]"), stdin };
            match kubectl::parse(line, self.namespace, self.origin.unwrap_or_default(), &files) {
                Ok(command) => Ok(Arc::new(command)),
                Err(Refusal::Line(cause)) => Err(self.error(&Fault::new(format!("steps[{index}].run"), cause))),
                Err(Refusal::File(error)) => Err(error),
            }
        })
    }

    pub fn trace(&self, trace: &Trace, field: &str) -> Result<Rate, InputError> {
        recall(&self.traces, (trace.file.clone(), trace.column.clone()), || {
            let (rate, assumed) =
                table::read_trace(&*self.sources.read(&self.find(&trace.file, field)?)?, trace.column.as_deref())?;
            lock(&self.notes).extend(assumed.map(|text| Note::new(NoteKind::Assumed, text)));
            Ok(rate)
        })
    }

    pub fn arrivals(&self, path: &str) -> Result<Arc<[Arrival]>, InputError> {
        recall(&self.arrivals, path.into(), || {
            Ok(table::read_arrivals(&*self.sources.read(&self.find(path, "arrivals")?)?)?.into())
        })
    }

    /// By what was read, so that the way a file was saved does not matter.
    pub fn digest(&self, digest: &mut Sha256) {
        for command in lock(&self.commands).values() {
            digest.update(&command.text);
            match &command.verb {
                Verb::Write(_, objects) => objects.iter().for_each(|object| digest.update(&*object.json)),
                Verb::Change(_, kubectl::Change::Patch(_, patch)) => digest.update(patch.to_string()),
                _ => (),
            }
        }
        for rate in lock(&self.traces).values() {
            match rate {
                Rate::Curve(points) => points
                    .iter()
                    .for_each(|(at, rate)| digest.update([at.0.to_le_bytes(), rate.to_le_bytes()].as_flattened())),
                Rate::Replay(moments) => moments.iter().for_each(|at| digest.update(at.0.to_le_bytes())),
            }
        }
        for pod in lock(&self.arrivals).values().flat_map(|pods| pods.iter()) {
            digest.update(&*pod.name);
            digest.update(
                [pod.at.0, pod.duration.0, pod.requests.cpu, pod.requests.memory].map(i64::to_le_bytes).as_flattened(),
            );
        }
    }
}

struct StepFiles<'a> {
    shelf: &'a Shelf,
    field: String,
    stdin: Option<&'a str>,
}

impl Files for StepFiles<'_> {
    fn objects(&self, path: &str, namespace: Ustr) -> Result<Vec<Object>, InputError> {
        let (shelf, origin) = (self.shelf, self.shelf.origin.unwrap_or_default());
        match (self.stdin.filter(|_| path == "-"), shelf.releases.get(path)) {
            (Some(text), _) => {
                let scenario = shelf.sources.get(origin);
                let inner = shelf.sources.add(
                    scenario.name.clone(),
                    text.into(),
                    scenario.line(origin, &format!("{}.stdin", self.field)),
                    None,
                );
                shelf.manifests(namespace, |reader| reader.read_source(&inner))
            }
            (None, Some(release)) => Ok(release.clone()),
            (None, None) if path == "-" => Err(shelf.error(&Fault::new(&self.field, "-f - needs stdin in the step"))),
            (None, None) => shelf
                .find(path, &self.field)
                .and_then(|path| shelf.manifests(namespace, |reader| reader.read_path(Path::new(&path)))),
        }
    }

    fn text(&self, path: &str) -> Result<String, InputError> {
        Ok(self.shelf.sources.read(&self.shelf.find(path, &self.field)?)?.text.clone())
    }
}

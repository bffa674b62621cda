//! The inputs, read and checked.

use std::{path::PathBuf, sync::Arc};

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    assume::{self, Assumed},
    compile::compile,
    document::to_yaml,
    editor::{Editor, Subjects, resolve},
    error::{Fault, InputError},
    field::Field,
    inventory::{Inventory, Reader},
    live::Live,
    object::{Key, Object, as_manifest, runs_pods},
    setting::{Setting, object_named},
    shelf::Shelf,
    source::Sources,
    spec::API_VERSION,
};
use crate::model::{Note, Origin, Scenario, some_of, ustr};

/// What to read.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// A scenario, manifests, folders, or `-` for standard input.
    pub paths: Vec<PathBuf>,
    /// The manifests to roll out to, applied at 10s.
    pub to: Vec<PathBuf>,
    /// The workloads to simulate, such as `deployment/web`; all if there are none. The others only take up room.
    pub workloads: Vec<String>,
    /// For objects and steps that name none.
    pub namespace: Option<String>,
}

/// Manifests and their scenario, read and checked, with whatever they leave out assumed.
pub struct Project {
    pub(super) inputs: Inputs,
    pub(super) shelf: Shelf,
    pub(super) objects: IndexMap<Key, Object>,
    pub(super) live: Live,
    pub(super) notes: Vec<Note>,
    pub(super) documents: usize,
    /// The scenario document, with what was assumed written in, but for the nodes.
    pub(super) spec: Value,
    pub(super) focus: Vec<Key>,
    /// The line that applies `--to`.
    pub(super) release_step: Option<String>,
    pub(super) subjects: Subjects,
    pub(crate) assumed: Assumed,
    pub(super) settings: Vec<Setting>,
    pub(super) expectations: Vec<String>,
    scenario: Arc<Scenario>,
}

impl Project {
    /// Reads and checks the inputs.
    pub fn load(inputs: Inputs) -> Result<Self, InputError> {
        let project = Self::read(inputs)?;
        if project.runs_nothing() {
            let kinds = project.objects.keys().map(|key| key.kind).unique();
            let unknown =
                project.notes.iter().filter(|note| note.text.starts_with("the kind")).map(|note| &note.text).unique();
            let held = [
                (!project.objects.is_empty()).then(|| format!("it has only {}", some_of(kinds, 5))),
                (project.live.ended > 0)
                    .then(|| "its pods have ended, but rollsim calibrate can learn from them".into()),
            ]
            .into_iter()
            .flatten()
            .chain(unknown.take(3).cloned());
            let cause = std::iter::once("nothing in the input runs pods".to_owned()).chain(held).join("; ");
            return Err(InputError::at(project.shelf.sources.get(Origin::default()).name.clone(), cause));
        }
        project.complete()
    }

    /// Like [`load`](Self::load), but takes input that runs no pods.
    pub(crate) fn check(inputs: Inputs) -> Result<Self, InputError> {
        Self::read(inputs).and_then(|project| if project.runs_nothing() { Ok(project) } else { project.complete() })
    }

    pub(crate) fn runs_nothing(&self) -> bool {
        let may_bring_pods = self.spec["arrivals"].is_set()
            || self.shelf.origin.is_some() && !self.spec["steps"].items().is_empty()
            || self.release_step.is_some();
        !may_bring_pods && self.live.pods.is_empty() && !self.objects.keys().any(|key| runs_pods(&key.kind))
    }

    fn read(inputs: Inputs) -> Result<Self, InputError> {
        if inputs.paths.is_empty()
            || inputs.paths.iter().chain(&inputs.to).filter(|path| path.as_os_str() == "-").count() > 1
        {
            return Err(InputError::new("give at least one input, and standard input at most once"));
        }
        let (sources, namespace) = (Sources::default(), ustr(inputs.namespace.as_deref().unwrap_or("default")));
        let mut reader = Reader::new(&sources, namespace);
        inputs.paths.iter().try_for_each(|path| reader.read_path(path))?;
        let Inventory { objects, scenario, live, notes, documents } = reader.inventory;
        let mut shelf = Shelf::new(sources, namespace, scenario.as_ref().map(|(origin, _)| *origin));
        for path in &inputs.to {
            let release = shelf.manifests(namespace, |reader| reader.read_path(path))?;
            shelf.releases.insert(path.display().to_string(), release);
        }
        let focus = inputs.workloads.iter().map(|name| focus(name, &objects)).collect::<Result<_, _>>()?;
        let mut spec =
            scenario.map_or_else(|| json!({"apiVersion": API_VERSION, "kind": "Scenario"}), |(_, spec)| spec);
        if spec.at("metadata.name").is_null() {
            let stem =
                |path: &PathBuf| Some(std::path::absolute(path).ok()?.file_stem()?.to_string_lossy().into_owned());
            spec["metadata"]["name"] =
                inputs.paths.first().and_then(stem).filter(|name| name != "-").unwrap_or("stdin".into()).into();
        }
        let release_step = (!inputs.to.is_empty()).then(|| assume::apply_line(shelf.releases.keys()));
        let (subjects, assumed, settings, expectations, scenario) = Default::default();
        Ok(Self {
            inputs,
            shelf,
            objects,
            live,
            notes,
            documents,
            spec,
            focus,
            release_step,
            subjects,
            assumed,
            settings,
            expectations,
            scenario,
        })
    }

    /// Compiles the input as it is, which settles what is assumed for every later variation of it.
    fn complete(mut self) -> Result<Self, InputError> {
        let steps = assume::steps(&mut self);
        self.spec["steps"] = self.spec["steps"].items().iter().cloned().chain(steps).collect();
        let compiled = compile(&self, &[], true)?;
        self.subjects = compiled.subjects;
        self.assumed = Assumed { steps: self.assumed.steps, ..compiled.assumed };
        for (key, entries) in [("apps", &self.assumed.apps), ("traffic", &self.assumed.traffic)] {
            self.spec[key] = self.spec[key].items().iter().chain(entries).cloned().collect();
        }
        self.scenario = Arc::new(compiled.scenario);
        Ok(self)
    }

    /// Changes settings, for every later simulation. After an error the project is as it was.
    pub fn set(&mut self, settings: impl IntoIterator<Item = Setting>) -> Result<(), InputError> {
        let settings: Vec<_> = settings.into_iter().collect();
        self.scenario = self.with(&settings)?;
        self.settings.extend(settings);
        Ok(())
    }

    /// Adds an expectation, such as `failed_requests == 0`.
    pub fn expect(&mut self, line: &str) -> Result<(), InputError> {
        let expectation = super::expectation::parse(line, &self.scenario).map_err(InputError::new)?;
        Arc::make_mut(&mut self.scenario).expectations.push(expectation);
        self.expectations.push(line.into());
        Ok(())
    }

    pub(crate) fn scenario(&self) -> &Arc<Scenario> {
        &self.scenario
    }

    /// The scenario with further settings.
    pub(crate) fn with(&self, settings: &[Setting]) -> Result<Arc<Scenario>, InputError> {
        if settings.is_empty() {
            return Ok(self.scenario.clone());
        }
        compile(self, settings, false).map(|compiled| Arc::new(compiled.scenario))
    }

    /// The scenario whose only steps restart every workload.
    pub(crate) fn restarting(&self) -> Result<Arc<Scenario>, InputError> {
        if self.assumed.steps {
            self.with(&[])
        } else {
            self.with(&[Setting::new("scenario:steps", &Value::from(assume::restarts(self)).to_string())?])
        }
    }

    /// Refuses a setting that names nothing in the input, which no value of it could mend.
    pub(crate) fn check_names(&self, settings: &[Setting]) -> Result<(), InputError> {
        Editor::new(settings.iter(), &self.subjects).map(drop)
    }

    pub(crate) fn has_scenario(&self) -> bool {
        self.shelf.origin.is_some()
    }

    pub(crate) fn is_set(&self, name: &str) -> bool {
        self.settings.iter().any(|setting| setting.name.ends_with(name))
    }

    pub(crate) fn settings(&self) -> &[Setting] {
        &self.settings
    }

    pub(crate) fn documents(&self) -> usize {
        self.documents
    }

    /// The scenario's `variants`.
    pub(crate) fn variants(&self) -> Result<Vec<(String, Vec<Setting>)>, InputError> {
        let variant = |(name, settings): (&str, &Value)| {
            let refuse = |key: &str, error: InputError| {
                self.shelf.error(&Fault::new(format!("variants.{name}.{key}"), error.cause))
            };
            let settings = settings
                .entries()
                .map(|(key, value)| Setting::new(key, &value.spelling()).map_err(|error| refuse(key, error)));
            Ok((name.to_owned(), settings.collect::<Result<_, _>>()?))
        };
        self.spec["variants"].entries().map(variant).collect()
    }

    /// The whole manifests of the objects that `settings` change, with the project's own settings too.
    pub(crate) fn export(&self, settings: &[Setting]) -> Result<String, InputError> {
        let (these, all) = (
            Editor::new(settings.iter(), &self.subjects)?,
            Editor::new(self.settings.iter().chain(settings), &self.subjects)?,
        );
        let mut text = String::new();
        for (key, subject) in self.subjects.iter().filter(|(key, _)| these.touches(**key)) {
            let mut object = as_manifest(subject.manifest.value());
            all.edit(*key, &mut object, |_| true)?;
            text += &format!("---\n{}", to_yaml(&object));
        }
        Ok(text)
    }

    /// The simulated objects, as the API server would store them.
    pub(crate) fn stored(&self) -> Vec<Value> {
        self.objects.values().map(Object::stored).collect()
    }

    /// The title of the object that was read at `origin`.
    pub(crate) fn title_at(&self, origin: Origin) -> Option<String> {
        self.subjects.iter().find(|(_, subject)| subject.manifest.origin == origin).map(|(key, _)| key.to_string())
    }

    /// The last manifest of the object with this title.
    pub(crate) fn manifest(&self, title: &str) -> Value {
        object_named(title)
            .ok()
            .and_then(|key| self.subjects.get(&key))
            .map(|subject| subject.manifest.stored())
            .unwrap_or_default()
    }

    /// `file:line`.
    pub(crate) fn locate(&self, origin: Origin, path: &str) -> String {
        self.shelf.sources.locate(origin, path)
    }

    /// The note's text, after its file and line.
    pub(crate) fn placed(&self, note: &Note) -> String {
        note.place.as_ref().map(|(origin, path)| self.locate(*origin, path) + ": ").unwrap_or_default() + &note.text
    }

    /// What is assumed, left out or doubtful.
    pub(crate) fn notes(&self) -> Vec<Note> {
        let all = self
            .notes
            .iter()
            .cloned()
            .chain(self.shelf.notes())
            .chain(self.assumed.notes())
            .chain(self.scenario.notes.iter().cloned());
        all.filter(|note| !note.overridden_by.is_some_and(|name| self.is_set(name)))
            .unique_by(|note| note.text.clone())
            .collect()
    }

    /// Every file that was read.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.shelf.sources.paths()
    }

    /// Of all that bears on results, and not of file names, comments or layout.
    pub(crate) fn digest(&self) -> String {
        let (mut digest, mut spec) = (Sha256::new(), self.spec.clone());
        spec.as_object_mut().into_iter().for_each(|spec| {
            spec.retain(|key, _| !matches!(key.as_str(), "metadata" | "manifests" | "arrivals" | "steps"))
        });
        for route in super::field::FieldMut::each_mut(&mut spec, "traffic") {
            super::field::FieldMut::discard(route, "rate.file");
        }
        spec.sort_all_objects();
        digest.update(format!(
            "{spec} {:?} {:?}",
            self.settings.iter().map(Setting::to_string).collect_vec(),
            self.focus.iter().map(Key::to_string).collect_vec()
        ));
        self.scenario.steps.iter().for_each(|step| digest.update(format!("{} {}", step.at.0, step.text)));
        self.objects.values().for_each(|object| digest.update(&*object.json));
        self.live.templates.iter().for_each(|template| digest.update(template));
        self.live
            .pods
            .iter()
            .for_each(|pod| digest.update(format!("{} {} {}", pod.key, pod.template, pod.node.unwrap_or_default())));
        self.shelf.digest(&mut digest);
        digest.finalize().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
    }
}

fn focus(name: &str, objects: &IndexMap<Key, Object>) -> Result<Key, InputError> {
    let workloads = || objects.keys().filter(|key| key.workload_kind().is_some());
    let found = match workloads().filter(|key| key.name == name || key.qualified_name() == name).collect_vec()[..] {
        [only] => Ok(*only),
        [] if !name.contains('/') => Err(format!("there is none of this name; there are {}", some_of(workloads(), 6))),
        [] => object_named(name).and_then(|key| resolve(key, workloads())),
        ref several => Err(format!("it could be {}", some_of(several, 6))),
    };
    found.map_err(|cause| InputError::new(format!("workload {name}: {cause}")))
}

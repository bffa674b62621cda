//! The objects that the inputs hold, each accepted as the API server would accept it.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

use super::{
    api, document,
    error::{Fault, InputError},
    field::{Field, FieldMut, tidy},
    live::Live,
    object::{Key, Object, is_live},
    source::{Source, Sources, files_in},
    spec::{API_VERSION, Spec},
    strict::decode_exactly,
};
use crate::model::{Note, NoteKind, Origin, Ustr, ustr};

#[derive(Default)]
pub struct Inventory {
    /// Where two inputs hold the same object, the later one stands.
    pub objects: IndexMap<Key, Object>,
    pub scenario: Option<(Origin, Value)>,
    pub live: Live,
    pub notes: Vec<Note>,
    /// Of every kind, simulated or not.
    pub documents: usize,
}

pub struct Reader<'a> {
    sources: &'a Sources,
    namespace: Ustr,
    /// The sources from this one on were found in the folder that is being read.
    folder_start: Option<u32>,
    pub inventory: Inventory,
}

impl<'a> Reader<'a> {
    pub fn new(sources: &'a Sources, namespace: Ustr) -> Self {
        Self { sources, namespace, folder_start: None, inventory: Inventory::default() }
    }

    pub fn read_path(&mut self, path: &Path) -> Result<(), InputError> {
        let (outer, is_folder) = (self.folder_start.take(), path.is_dir());
        for file in files_in(path)? {
            let source = self.sources.read(&file)?;
            self.folder_start = self.folder_start.or(is_folder.then_some(source.id));
            self.read_source(&source)?;
        }
        self.folder_start = outer;
        Ok(())
    }

    pub fn read_source(&mut self, source: &Source) -> Result<(), InputError> {
        let before = self.inventory.documents;
        let read = document::read(source, |origin, value| match is_scenario(&value) {
            true => self.take_scenario(source, origin, value),
            false => self.take(origin, value).map_err(|fault| self.sources.error(origin, &fault)),
        });
        match (read, source.text.lines().position(document::is_template_line)) {
            (Err(_), Some(at)) => Err(InputError::at(source.place(at + 1), document::UNRENDERED)),
            (Ok(()), _)
                if self.inventory.documents == before
                    && self.folder_start.is_none()
                    && !source.text.contains("items") =>
            {
                Err(InputError::at(source.place(1), "it holds no objects"))
            }
            (read, _) => read,
        }
    }

    fn take_scenario(&mut self, source: &Source, origin: Origin, mut value: Value) -> Result<(), InputError> {
        tidy(&mut value);
        let refuse = |path: &str, cause: String| self.sources.error(origin, &Fault::new(path, cause));
        if value["apiVersion"] != API_VERSION {
            return Err(refuse("apiVersion", format!("this release reads scenarios of {API_VERSION}")));
        } else if value["kind"] != "Scenario" {
            return Err(refuse("kind", "must be Scenario".into()));
        } else if let Some((first, _)) = self.inventory.scenario {
            return Err(refuse(
                "",
                format!(
                    "a second Scenario, after {}; give one, or several to rollsim compare",
                    self.sources.locate(first, "")
                ),
            ));
        }
        let spec: Spec = decode_exactly(&value).map_err(|fault| self.sources.error(origin, &fault))?;
        if let Some(at) = spec.manifests.iter().position(|path| !source.folder().join(path).exists()) {
            return Err(refuse(
                &format!("manifests[{at}]"),
                format!("there is no {}", source.folder().join(&spec.manifests[at]).display()),
            ));
        }
        self.inventory.documents += 1;
        self.inventory.scenario = Some((origin, value));
        let mut paths = spec.manifests.iter().map(|path| source.folder().join(path));
        paths.try_for_each(|path| match path.is_dir() {
            true => self.read_folder_without(&path, source.path.as_deref()),
            false => self.read_path(&path),
        })
    }

    /// A folder of manifests may hold scenarios too, such as the one that names it.
    fn read_folder_without(&mut self, folder: &Path, scenario: Option<&Path>) -> Result<(), InputError> {
        let (outer, scenario) = (self.folder_start.take(), scenario.and_then(|path| path.canonicalize().ok()));
        for file in files_in(folder)?.into_iter().filter(|file| file.canonicalize().ok() != scenario) {
            let source = self.sources.read(&file)?;
            self.folder_start.get_or_insert(source.id);
            if !source.text.contains(API_VERSION) {
                self.read_source(&source)?;
            }
        }
        self.folder_start = outer;
        Ok(())
    }

    fn note(&mut self, kind: NoteKind, subject: Option<Key>, origin: Origin, fault: Fault) {
        let text = subject.map_or_else(|| fault.to_string(), |key| format!("{key}: {fault}"));
        self.inventory.notes.push(Note::new(kind, text).at(origin, fault.path));
    }

    fn take(&mut self, origin: Origin, mut value: Value) -> Result<(), Fault> {
        if self.folder_start.is_some()
            && value["kind"].is_null()
            && (value["apiVersion"].is_null() || value["metadata"].is_null())
        {
            self.note(
                NoteKind::Warning,
                None,
                origin,
                Fault::new("", format!("{} is skipped: it is no Kubernetes object", self.sources.get(origin).name)),
            );
            return Ok(());
        }
        self.inventory.documents += 1;
        let mut warnings = Vec::new();
        let kind = api::identify(&mut value, &mut warnings)?;
        let metadata = &value["metadata"];
        let name = metadata["name"]
            .word_if_any()
            .unwrap_or_else(|| ustr(&format!("{}{}", metadata["generateName"].text(), self.inventory.documents)));
        let key = Key::new(&kind, metadata["namespace"].word_if_any().unwrap_or(self.namespace), &name);
        let is_test = metadata["annotations"]["helm.sh/hook"].text().starts_with("test");
        if is_test || self.inventory.live.absorb(key, origin, &mut value) {
            return Ok(());
        }
        for fault in api::unmodelled(&kind, &value) {
            self.note(NoteKind::NotModelled, (!fault.path.is_empty()).then_some(key), origin, fault);
        }
        if !api::is_known(&kind) {
            return Ok(());
        }
        strip(&kind, &mut value);
        api::admit(value.clone(), &mut warnings)?;
        warnings.extend(api::oddities(&value));
        warnings.into_iter().for_each(|fault| self.note(NoteKind::Warning, Some(key), origin, fault));
        let object = Object::new(key, origin, &value);
        let replaced = self.inventory.objects.insert(key, object.clone()).filter(|earlier| earlier.json != object.json);
        let together = |earlier: &Object| {
            earlier.origin.source >= self.folder_start.unwrap_or(origin.source)
                && earlier.origin.source <= origin.source
        };
        if replaced.filter(together).is_some() {
            self.note(
                NoteKind::Warning,
                Some(key),
                origin,
                Fault::new("", "it is defined twice, and this later one stands"),
            );
        }
        Ok(())
    }
}

/// Takes out what is never read, and above all what a Secret holds.
fn strip(kind: &str, object: &mut Value) {
    let unread: &[&str] = match kind {
        "Secret" => &["data", "stringData", "metadata.annotations"],
        "Node" => &[
            "status.nodeInfo",
            "status.addresses",
            "status.conditions",
            "status.runtimeHandlers",
            "metadata.annotations",
        ],
        "ConfigMap" if is_live(object) => &["data", "binaryData", "metadata.annotations"],
        _ => &["status"],
    };
    unread.iter().for_each(|path| drop(object.discard(path)));
}

/// Whether the file has a Scenario among its documents.
pub fn holds_scenario(path: &Path) -> bool {
    let mut found = false;
    let note = |_, value: Value| {
        found |= is_scenario(&value);
        Ok(())
    };
    let source = path
        .is_file()
        .then(|| Sources::default().read(path).ok())
        .flatten()
        .filter(|source| source.text.contains("Scenario"));
    // A file that cannot be read is refused when it is loaded.
    let _ = source.map(|source| document::read(&source, note));
    found
}

fn is_scenario(document: &Value) -> bool {
    let version = document["apiVersion"].text();
    version.starts_with("rollsim/") || document["kind"] == "Scenario" && !version.contains('.')
}

//! Applies settings to the objects that they are meant for.

use std::cell::Cell;

use indexmap::IndexMap;
use serde_json::Value;

use super::{
    error::InputError,
    object::{Key, Object},
    setting::{Setting, Short},
};
use crate::model::{Ustr, some_of, suggestion, ustr};

/// What the input, without settings, says of an object.
#[derive(Clone)]
pub struct Subject {
    /// Its last manifest.
    pub manifest: Object,
    /// Whether settings without a prefix are meant for it.
    pub is_default_target: bool,
    pub main_container: Ustr,
    /// Of the main container, first and last.
    pub images: [Ustr; 2],
    pub service: Option<Ustr>,
}

pub type Subjects = IndexMap<Key, Subject>;

pub struct Editor<'a> {
    /// Each with the object that its prefix names, and whether it found a use. A strategy comes first.
    settings: Vec<(&'a Setting, Option<Key>, Cell<bool>)>,
    subjects: &'a Subjects,
}

fn refuse(setting: &Setting, cause: impl std::fmt::Display) -> InputError {
    InputError::new(format!("{setting}: {cause}"))
}

/// The object that is meant, in whichever namespace if there is only one of that name.
pub fn resolve<'k>(wanted: Key, known: impl Iterator<Item = &'k Key> + Clone) -> Result<Key, String> {
    let namesakes: Vec<_> = known.clone().filter(|key| (key.kind, key.name) == (wanted.kind, wanted.name)).collect();
    match namesakes[..] {
        _ if namesakes.contains(&&wanted) => Ok(wanted),
        [only] if wanted.namespace == "default" => Ok(*only),
        [] => Err(format!("there is no {wanted}{}", suggestion(&wanted.to_string(), known.map(Key::to_string)))),
        _ => Err(format!("name the namespace too: {}", some_of(namesakes, 4))),
    }
}

impl<'a> Editor<'a> {
    pub fn new(settings: impl Iterator<Item = &'a Setting>, subjects: &'a Subjects) -> Result<Self, InputError> {
        let aimed = |setting: &'a Setting| {
            let known = |key: Key| if subjects.contains_key(&key) { Ok(key) } else { resolve(key, subjects.keys()) };
            Ok((
                setting,
                setting.target.map(known).transpose().map_err(|cause| refuse(setting, cause))?,
                Cell::new(!setting.edits_objects()),
            ))
        };
        let mut settings = settings.map(aimed).collect::<Result<Vec<_>, InputError>>()?;
        settings.sort_by_key(|(setting, ..)| !setting.is(Short::Strategy));
        Ok(Self { settings, subjects })
    }

    pub fn any(&self, holds: impl Fn(&Setting) -> bool) -> bool {
        self.settings.iter().any(|(setting, ..)| holds(setting))
    }

    fn is_meant(target: Option<Key>, key: Key, subject: &Subject) -> bool {
        target.map_or(subject.is_default_target, |target| target == key)
    }

    pub fn touches(&self, key: Key) -> bool {
        let subject = self.subjects.get(&key).filter(|_| !self.settings.is_empty());
        subject.is_some_and(|subject| {
            self.settings
                .iter()
                .any(|(setting, target, _)| setting.edits_objects() && Self::is_meant(*target, key, subject))
        })
    }

    /// Applies those of the object's settings that `pick` chooses.
    pub fn edit(&self, key: Key, object: &mut Value, pick: impl Fn(&Setting) -> bool) -> Result<(), InputError> {
        let Some(subject) = self.subjects.get(&key) else { return Ok(()) };
        for (setting, target, used) in &self.settings {
            if setting.edits_objects() && Self::is_meant(*target, key, subject) && pick(setting) {
                let edited = setting.edit_object(object, subject.main_container, subject.service.unwrap_or(key.name));
                used.set(edited.map_err(|cause| refuse(setting, format!("{key}: {cause}")))? | used.get());
            }
        }
        Ok(())
    }

    pub fn edit_scenario(&self, spec: &mut Value) -> Result<(), InputError> {
        for (setting, target, _) in self.settings.iter().filter(|(setting, ..)| !setting.edits_objects()) {
            let meant = self
                .subjects
                .iter()
                .filter(|(key, subject)| setting.is(Short::Startup) && Self::is_meant(*target, **key, subject));
            let images = meant
                .flat_map(|(_, subject)| &subject.images[usize::from(setting.new_only)..])
                .filter(|image| **image != ustr(""));
            let images: Vec<_> = itertools::Itertools::unique(images.copied()).collect();
            setting.edit_scenario(spec, &images).map_err(|cause| refuse(setting, cause))?;
        }
        Ok(())
    }

    /// Refuses a setting that changed nothing, unless a strategy among the others took its field away.
    pub fn check_use(&self) -> Result<(), InputError> {
        let is_excused = |setting: &Setting| {
            (setting.is(Short::MaxSurge) || setting.is(Short::MaxUnavailable))
                && self.any(|other| other.is(Short::Strategy))
        };
        match self.settings.iter().find(|(setting, _, used)| !used.get() && !is_excused(setting)) {
            Some((setting, ..)) if setting.new_only => {
                Err(refuse(setting, "no step makes a new version that has this setting"))
            }
            Some((setting, ..)) => Err(refuse(setting, "no workload that it is meant for has this setting")),
            None => Ok(()),
        }
    }
}

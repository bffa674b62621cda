//! What every `summary.json` has in common.

use serde_json::{Map, Value};

use crate::{
    KUBERNETES,
    model::{Figure, NoteKind, Scope},
    study::Seeds,
};

/// The version of the result files' layout.
const FORMAT: u32 = 1;

/// What every `summary.json` begins with.
pub fn head(version: &str, name: &str, digest: &str, seeds: Seeds, partial: bool) -> Map<String, Value> {
    let head: [(&str, Value); 8] = [
        ("format", FORMAT.into()),
        ("rollsim", version.into()),
        ("kubernetes", KUBERNETES.into()),
        ("name", name.into()),
        ("input_digest", digest.into()),
        ("seed", seeds.first.into()),
        ("runs", seeds.count.into()),
        ("partial", partial.into()),
    ];
    head.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

pub fn by_figure(scope: Scope, value: impl Fn(Figure) -> Value) -> Map<String, Value> {
    scope.figures().iter().map(|figure| (figure.to_string(), value(*figure))).collect()
}

pub fn notes(notes: &[(String, String)]) -> Map<String, Value> {
    let of_kind = |kind: NoteKind| {
        notes.iter().filter(|(heading, _)| *heading == kind.to_string()).map(|(_, text)| text.as_str()).collect()
    };
    [("assumed", NoteKind::Assumed), ("not_modelled", NoteKind::NotModelled), ("warnings", NoteKind::Warning)]
        .into_iter()
        .map(|(key, kind)| (key.into(), of_kind(kind)))
        .collect()
}

//! YAML or JSON text to one JSON value for each object.

use std::fmt;

use itertools::Itertools;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, MapAccess, Visitor},
};
use serde_json::{Map, Value};

use super::{
    error::InputError,
    field::{Field, FieldMut, tidy},
    source::Source,
};
use crate::model::{Origin, limits};

/// Hands each object of `source` to `take`, with Lists and the wrappers of `--watch` unpacked.
pub fn read(source: &Source, mut take: impl FnMut(Origin, Value) -> Result<(), InputError>) -> Result<(), InputError> {
    let mut index = 0;
    let mut unpack = |document: Option<Document>| {
        let origin = Origin { source: source.id, document: index, item: None };
        index += 1;
        let Some(Document { mut head, items }) = document else { return Ok(()) };
        let Some(items) = items else {
            let watched =
                if head["kind"].is_null() && head["type"].is_string() { head.discard("object") } else { None };
            return take(origin, trimmed(watched.unwrap_or(head)));
        };
        items.into_iter().zip(0..).try_for_each(|(Packed(item), at)| {
            let mut item: Value = serde_json::from_str(&item).unwrap_or_default();
            if let Some(kind) = head["kind"].text().strip_suffix("List").filter(|kind| !kind.is_empty()) {
                item.default_to("kind", kind);
                item.default_to("apiVersion", head["apiVersion"].clone());
            }
            take(Origin { item: Some(at), ..origin }, item)
        })
    };
    // kubectl tells the two apart by the first character too.
    if source.text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
        && !source.text.contains("\n---")
    {
        let mut documents = serde_json::Deserializer::from_str(&source.text).into_iter();
        documents.try_for_each(|next| {
            unpack(
                next.map_err(|error| InputError::at(source.place(error.line()), format!("not valid JSON: {error}")))?,
            )
        })
    } else {
        from_yaml(&source.text).try_for_each(|next| unpack(next.map_err(|error| syntax_error(source, &error))?))
    }
}

/// One value, written as YAML or JSON, such as a patch or the value of a setting.
pub fn value_of(text: &str) -> Result<Value, String> {
    from_yaml(text).next().unwrap_or(Ok(Value::Null)).map_err(|error| describe(&error))
}

pub fn to_yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap_or_else(|_| format!("{value:#}\n"))
}

/// A value on one line, with quotes only where they are needed.
pub fn flow(value: &Value) -> String {
    let is_plain = |text: &str| {
        !text.contains(|c: char| ",[]{}#\n".contains(c))
            && value_of(text).is_ok_and(|read| read == text)
            && text == text.trim()
    };
    match value {
        Value::Object(_) => format!(
            "{{{}}}",
            value.entries().map(|(key, value)| format!("{}: {}", flow(&key.into()), flow(value))).join(", ")
        ),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).join(", ")),
        Value::String(text) if is_plain(text) => text.clone(),
        other => other.to_string(),
    }
}

fn from_yaml<T: DeserializeOwned>(text: &str) -> impl Iterator<Item = Result<T, serde_saphyr::Error>> {
    // The text's own size is limited already, so only what aliases add needs a budget.
    let plenty = text.len() * 2 + limits::ALIAS_EXPANSION * 2;
    let mut options = serde_saphyr::options! {
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        skip_null_documents: false,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_events: plenty,
            max_nodes: plenty,
            max_documents: plenty,
            max_aliases: plenty,
            max_anchors: plenty,
            max_merge_keys: plenty,
            max_total_scalar_bytes: plenty + (64 << 20),
            max_total_comment_bytes: plenty,
            max_depth: limits::NESTING,
            enforce_alias_anchor_ratio: false,
        },
    };
    options.alias_limits.max_total_replayed_events = limits::ALIAS_EXPANSION;
    serde_saphyr::iter_from_str_with_options(text, options)
}

fn describe(error: &serde_saphyr::Error) -> String {
    let message = error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
    message.split(" at line ").next().unwrap_or_default().to_owned()
}

fn syntax_error(source: &Source, error: &serde_saphyr::Error) -> InputError {
    let line = error.location().map_or(1, |location| location.line() as usize).max(1);
    let has_tab = source.text.lines().nth(line - 1).is_some_and(|text| text.trim_start_matches(' ').starts_with('\t'));
    let cause = if has_tab { "the line is indented with a tab; use spaces".into() } else { describe(error) };
    InputError::at(source.place(line), format!("not valid YAML: {cause}"))
}

/// Whether it has what only a chart's template has. A rendered file may hold other tools' templates.
pub fn is_template_line(line: &str) -> bool {
    let names_chart =
        [" .Values.", " .Release.", " .Chart.", "{.Values.", " include \""].iter().any(|mark| line.contains(mark));
    line.contains("{{") && names_chart && !line.trim_start().starts_with('#')
}

pub const UNRENDERED: &str =
    "this is an unrendered Helm template; render it first: helm template CHART | rollsim run -";

/// Without the bulky bookkeeping.
fn trimmed(mut object: Value) -> Value {
    object.discard("metadata.managedFields");
    // An empty key at the top stays, since a misspelt one means that everything below it was lost.
    object.as_object_mut().into_iter().flat_map(Map::values_mut).for_each(tidy);
    object
}

struct Document {
    head: Value,
    items: Option<Vec<Packed>>,
}

/// An item of a List as compact JSON, which takes a fraction of a value's memory.
struct Packed(Box<str>);

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self(super::object::compact(&trimmed(Value::deserialize(input)?)).into()))
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Keys;
        impl<'de> Visitor<'de> for Keys {
            type Value = Document;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("an object with apiVersion and kind")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Document, M::Error> {
                let (mut head, mut items) = (Map::new(), None);
                while let Some(key) = map.next_key::<String>()? {
                    if key == "items" {
                        items = Some(map.next_value::<Option<_>>()?.unwrap_or_default());
                    } else {
                        head.insert(key, map.next_value()?);
                    }
                }
                Ok(Document { head: head.into(), items })
            }
        }
        input.deserialize_any(Keys)
    }
}

/// A file that rollsim wrote.
pub fn read_json<T: DeserializeOwned>(path: &std::path::Path) -> Result<T, InputError> {
    let source = super::source::Sources::default().read(path)?;
    serde_json::from_str(&source.text).map_err(|error| {
        InputError::at(source.place(error.line()), format!("this is not a result that rollsim wrote: {error}"))
    })
}

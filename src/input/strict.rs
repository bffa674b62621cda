//! Decodes a JSON value as the API server does: with the path of each mistake, and no unknown field let through.

use std::cell::RefCell;

use serde::{
    Deserializer,
    de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor},
};
use serde_json::Value;

use super::{
    error::{Checked, Fault},
    field::Field,
};
use crate::model::{Quantity, some_of, suggestion};

pub struct Unknown {
    pub fault: Fault,
    pub key: String,
    /// Whether the message says what was meant.
    pub explained: bool,
}

/// The decoded value, and the fields that its type does not have.
pub fn decode<T: DeserializeOwned>(value: &Value) -> Checked<(T, Vec<Unknown>)> {
    let unknown = RefCell::default();
    let decoded = T::deserialize(Strict { value, unknown: &unknown }).map_err(plainer)?;
    Ok((decoded, unknown.into_inner()))
}

pub fn decode_exactly<T: DeserializeOwned>(value: &Value) -> Checked<T> {
    let (decoded, unknown) = decode(value)?;
    unknown.into_iter().next().map_or(Ok(decoded), |unknown| Err(unknown.fault))
}

fn plainer(mut fault: Fault) -> Fault {
    for (rusts, plain) in [
        ("i32", "a whole number"),
        ("i64", "a whole number"),
        ("u32", "a whole number, 0 or more"),
        ("u64", "a whole number, 0 or more"),
        ("f64", "a number"),
        ("a sequence", "a list"),
        ("IntOrString", "a whole number or a string"),
    ] {
        fault.cause = fault.cause.replace(&format!("expected {rusts}"), &format!("expected {plain}"));
    }
    fault.cause = fault
        .cause
        .replace("invalid type: sequence", "found a list")
        .replace("invalid type: map", "found a map")
        .replace("invalid type:", "found the");
    if fault.cause.ends_with("`, expected a string") {
        fault.cause += "; put it in quotes";
    }
    fault
}

#[derive(Clone, Copy)]
struct Strict<'a> {
    value: &'a Value,
    unknown: &'a RefCell<Vec<Unknown>>,
}

impl<'a> Strict<'a> {
    fn descend<S: DeserializeSeed<'a>>(
        self,
        seed: S,
        value: &'a Value,
        step: &dyn Fn() -> String,
    ) -> Checked<S::Value> {
        let before = self.unknown.borrow().len();
        let decoded = seed.deserialize(Self { value, ..self });
        self.prefix_unknown(before, step);
        decoded.map_err(|fault| fault.within(&step()))
    }

    fn prefix_unknown(self, from: usize, step: &dyn Fn() -> String) {
        for unknown in &mut self.unknown.borrow_mut()[from..] {
            unknown.fault = unknown.fault.clone().within(&step());
        }
    }

    fn note_unknown(self, key: &str, fields: &[&str]) {
        let hint = match key {
            "maxSurge" | "maxUnavailable" if fields.contains(&"rollingUpdate") => {
                "; it belongs under rollingUpdate".into()
            }
            _ if fields.contains(&"matchLabels")
                && self.value[key].is_string()
                && suggestion(key, fields).is_empty() =>
            {
                "; labels belong under matchLabels".into()
            }
            _ => suggestion(key, fields),
        };
        let fault = Fault::new(key, format!("unknown field{hint}"));
        self.unknown.borrow_mut().push(Unknown { fault, key: key.into(), explained: !hint.is_empty() });
    }

    fn explain_misplaced(self, from: usize, name: &str, fields: &[&str]) {
        let mut unknown = self.unknown.borrow_mut();
        for unknown in
            unknown[from..].iter_mut().filter(|unknown| !unknown.explained && fields.contains(&unknown.key.as_str()))
        {
            unknown.fault.cause += &format!("; it belongs further out, in the {name}");
            unknown.explained = true;
        }
    }
}

impl<'a> Deserializer<'a> for Strict<'a> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Checked<V::Value> {
        match self.value {
            Value::Array(items) => visitor.visit_seq(Items { strict: self, items: items.iter().enumerate() }),
            Value::Object(map) => {
                visitor.visit_map(Entries { strict: self, entries: map.iter(), pending: None, fields: None })
            }
            scalar => scalar.deserialize_any(visitor).map_err(de::Error::custom),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Checked<V::Value> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, name: &'static str, visitor: V) -> Checked<V::Value> {
        if name == "Quantity" {
            self.value.spelling().parse::<Quantity>().map_err(|cause| Fault::new("", cause))?;
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Checked<V::Value> {
        let Value::Object(map) = self.value else {
            let found = if self.value.is_array() { "a list".into() } else { self.value.to_string() };
            return Err(Fault::new(
                "",
                format!("found {found}, expected a map with keys such as {}", some_of(fields, 4)),
            ));
        };
        let before = self.unknown.borrow().len();
        let decoded =
            visitor.visit_map(Entries { strict: self, entries: map.iter(), pending: None, fields: Some(fields) });
        self.explain_misplaced(before, name, fields);
        // A required field is most often missing because it is misspelt.
        decoded.map_err(|fault| match self.unknown.borrow().get(before) {
            Some(unknown) if fault.cause.starts_with("missing field") => unknown.fault.clone(),
            _ => fault,
        })
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Checked<V::Value> {
        self.value
            .deserialize_enum(name, variants, visitor)
            .map_err(|_| Fault::new("", format!("{} is not one of {}", self.value, variants.join(", "))))
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map identifier ignored_any
    }
}

struct Items<'a> {
    strict: Strict<'a>,
    items: std::iter::Enumerate<std::slice::Iter<'a, Value>>,
}

impl<'a> de::SeqAccess<'a> for Items<'a> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Checked<Option<S::Value>> {
        self.items.next().map(|(index, item)| self.strict.descend(seed, item, &|| format!("[{index}]"))).transpose()
    }
}

struct Entries<'a> {
    strict: Strict<'a>,
    entries: serde_json::map::Iter<'a>,
    pending: Option<(&'a String, &'a Value)>,
    fields: Option<&'static [&'static str]>,
}

impl<'a> Entries<'a> {
    fn next_known(&mut self) -> Option<&'a str> {
        loop {
            let (key, value) = self.entries.next()?;
            match self.fields {
                Some(fields) if !fields.contains(&key.as_str()) => self.strict.note_unknown(key, fields),
                _ => return Some(self.pending.insert((key, value)).0),
            }
        }
    }
}

impl<'a> de::MapAccess<'a> for Entries<'a> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Checked<Option<S::Value>> {
        self.next_known().map(|key| seed.deserialize(key.into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Checked<S::Value> {
        let (key, value) = self.pending.take().ok_or_else(|| Fault::new("", "a value has no key"))?;
        self.strict.descend(seed, value, &|| key.clone())
    }
}

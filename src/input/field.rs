//! Reads the fields of a document whose types have been checked. What is absent reads as empty.

use serde_json::{Map, Value};

use super::error::Checked;
use crate::model::{Labels, Portion, Quantity, Requirement, Selector, Time, Ustr, ustr};

pub trait Field {
    fn value(&self) -> &Value;

    /// Follows keys joined by dots.
    fn at(&self, path: &str) -> &Value {
        path.split('.').fold(self.value(), |value, key| &value[key])
    }

    fn is_set(&self) -> bool {
        !self.value().is_null()
    }

    fn is_true(&self) -> bool {
        self.value().as_bool() == Some(true)
    }

    fn items(&self) -> &[Value] {
        self.value().as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.value().as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    fn text(&self) -> &str {
        self.value().as_str().unwrap_or_default()
    }

    /// A string as it is, and anything else as JSON.
    fn spelling(&self) -> String {
        self.value().as_str().map_or_else(|| self.value().to_string(), str::to_owned)
    }

    fn word(&self) -> Ustr {
        ustr(self.text())
    }

    fn word_if_any(&self) -> Option<Ustr> {
        (!self.text().is_empty()).then(|| self.word())
    }

    fn whole(&self) -> i64 {
        self.value().as_i64().unwrap_or_default()
    }

    fn count(&self) -> Option<u32> {
        self.value().as_i64().map(|count| count.clamp(0, i32::MAX.into()) as u32)
    }

    fn seconds(&self) -> Option<Time> {
        self.value().as_i64().map(|seconds| Time::seconds(seconds.max(0)))
    }

    fn quantity(&self) -> Option<Quantity> {
        match self.value() {
            Value::String(text) => text.parse().ok(),
            number => number.as_number()?.to_string().parse().ok(),
        }
    }

    fn portion(&self) -> Option<Portion> {
        let percent = || self.text().strip_suffix('%').filter(|digits| !digits.starts_with('+'))?.parse().ok();
        self.count().map(Portion::Count).or_else(|| percent().map(Portion::Percent))
    }

    fn labels(&self) -> Labels {
        self.entries().map(|(key, value)| (key, value.text())).collect()
    }

    fn requirements(&self) -> Selector {
        let requirement = |term: &Value| {
            let values = term["values"].items().iter().map(Field::word).collect();
            Some(Requirement { key: term["key"].word(), operator: term["operator"].text().parse().ok()?, values })
        };
        Selector(self.items().iter().filter_map(requirement).collect())
    }

    /// An absent selector matches nothing, and an empty one everything.
    fn selector(&self) -> Selector {
        if !self.is_set() {
            return Selector::nothing();
        }
        let mut selector = Selector::exactly(&self.at("matchLabels").labels());
        selector.0.extend(self.at("matchExpressions").requirements().0);
        selector
    }

    /// Checks the value at `path`, if there is one.
    fn check(&self, path: &str, check: impl FnOnce(&Value) -> Checked) -> Checked {
        let value = self.at(path);
        if value.is_set() { check(value).map_err(|fault| fault.within(path)) } else { Ok(()) }
    }

    fn check_each(&self, path: &str, mut check: impl FnMut(&Value) -> Checked) -> Checked {
        let mut items = self.at(path).items().iter().enumerate();
        items.try_for_each(|(index, item)| check(item).map_err(|fault| fault.within(&format!("{path}[{index}]"))))
    }
}

impl Field for Value {
    fn value(&self) -> &Value {
        self
    }
}

pub trait FieldMut {
    /// The value at `path`, with the maps that lead to it made as needed.
    fn reach(&mut self, path: &str) -> &mut Value;
    fn existing(&mut self, path: &str) -> Option<&mut Value>;
    fn discard(&mut self, path: &str) -> Option<Value>;
    fn each_mut(&mut self, path: &str) -> std::slice::IterMut<'_, Value>;
    fn child(&mut self, key: &str) -> &mut Value;

    fn default_to(&mut self, path: &str, default: impl Into<Value>) {
        let value = self.reach(path);
        if value.is_null() {
            *value = default.into();
        }
    }
}

impl FieldMut for Value {
    fn reach(&mut self, path: &str) -> &mut Value {
        path.split('.').fold(self, FieldMut::child)
    }

    fn child(&mut self, key: &str) -> &mut Value {
        if !self.is_object() {
            *self = Map::new().into();
        }
        &mut self[key]
    }

    fn existing(&mut self, path: &str) -> Option<&mut Value> {
        path.split('.').try_fold(self, |value, key| value.get_mut(key))
    }

    fn discard(&mut self, path: &str) -> Option<Value> {
        match path.rsplit_once('.') {
            Some((parent, key)) => self.existing(parent)?.discard(key),
            None => self.as_object_mut()?.shift_remove(path),
        }
    }

    fn each_mut(&mut self, path: &str) -> std::slice::IterMut<'_, Value> {
        self.existing(path).and_then(Value::as_array_mut).map(|items| items.iter_mut()).unwrap_or_default()
    }
}

/// As kubectl reads a file: a null is an absent field, and 3.0 is 3.
pub fn tidy(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| value.is_set());
            map.values_mut().for_each(tidy);
        }
        Value::Array(items) => {
            items.retain(Field::is_set);
            items.iter_mut().for_each(tidy);
        }
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e18) {
                *value = (whole as i64).into();
            }
        }
        _ => (),
    }
}

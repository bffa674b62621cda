//! A path into a document: `spec.containers[0].image`, `spec.containers[app].image` or `spec.hard["limits.cpu"]`.

use serde_json::Value;

use crate::input::field::{Field, FieldMut};
use crate::model::limits;

#[derive(Clone, Debug, PartialEq)]
pub struct Path(Vec<String>);

impl std::str::FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut rest, mut steps) = (text, Vec::new());
        while !rest.is_empty() {
            let (step, after) = match rest.strip_prefix('[') {
                Some(inside) => inside.split_once(']').ok_or("a [ is not closed")?,
                None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
            };
            steps.push(step.trim_matches(['"', '\'']).to_owned());
            rest = after.strip_prefix('.').unwrap_or(after);
        }
        let is_sound = (1..=limits::NESTING).contains(&steps.len()) && steps.iter().all(|step| !step.is_empty());
        if is_sound {
            Ok(Self(steps))
        } else {
            Err(format!("{text:?} is not a path, such as spec.template.spec.containers[0].image"))
        }
    }
}

impl Path {
    /// A null removes the field. The index after a list's last adds an item.
    pub fn set(&self, document: &mut Value, value: Value) -> Result<(), String> {
        set(document, &self.0, value)
    }
}

fn set(parent: &mut Value, steps: &[String], value: Value) -> Result<(), String> {
    let Some((step, rest)) = steps.split_first() else {
        *parent = value;
        return Ok(());
    };
    let (index, removes) = (step.parse::<usize>().ok(), value.is_null());
    if parent.is_null() && index.is_some() {
        *parent = Value::Array(Vec::new());
    }
    match parent {
        Value::Array(items) => {
            let at =
                index.or_else(|| items.iter().position(|item| item["name"] == *step)).filter(|at| *at <= items.len());
            let at = at.ok_or_else(|| format!("the list has no item [{step}]"))?;
            items.resize(items.len().max(at + 1), Value::Null);
            set(&mut items[at], rest, value)?;
            items.retain(Field::is_set);
        }
        _ if removes && parent[step].is_null() => (),
        Value::Object(map) if removes && rest.is_empty() => drop(map.shift_remove(step)),
        _ => set(parent.child(step), rest, value)?,
    }
    Ok(())
}

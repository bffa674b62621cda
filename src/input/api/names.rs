//! The rules for names, labels, selectors and other small fields.

use serde_json::Value;

use crate::{
    input::{
        error::{Checked, Fault, require},
        field::Field,
    },
    model::{Portion, suggestion},
};

fn is_bounded(text: &str, longest: usize, is_letter: impl Fn(char) -> bool, joints: &str) -> bool {
    text.len() <= longest
        && text.starts_with(&is_letter)
        && text.ends_with(&is_letter)
        && text.chars().all(|c| is_letter(c) || joints.contains(c))
}

fn is_lower(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit()
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_bounded(part, 253, is_lower, "-"))
}

fn is_label_word(text: &str) -> bool {
    is_bounded(text, 63, |c| c.is_ascii_alphanumeric(), "-_.")
}

/// Fails at `key` with its value, unless `holds`.
pub fn valid(parent: &Value, key: &str, holds: bool, rule: &str) -> Checked {
    match parent.at(key) {
        _ if holds => Ok(()),
        Value::Null => Err(Fault::new(key, "is required")),
        value => Err(Fault::new(key, format!("invalid value {value}: {rule}"))),
    }
}

pub fn required(parent: &Value, key: &str) -> Checked {
    require(parent.at(key).is_set() && parent.at(key) != "", key, "is required")
}

pub fn dns_label(parent: &Value, key: &str) -> Checked {
    let rule = "must be at most 63 lower case letters, digits or '-', and start and end with a letter or digit";
    valid(parent, key, is_bounded(parent.at(key).text(), 63, is_lower, "-"), rule)
}

pub fn subdomain(parent: &Value, key: &str) -> Checked {
    let rule = "must be lower case letters, digits, '-' or '.', and start and end with a letter or digit";
    valid(parent, key, is_subdomain(parent.at(key).text()), rule)
}

pub fn labels(labels: &Value) -> Checked {
    const RULE: &str = "must be at most 63 letters, digits, '-', '_' or '.', and start and end with a letter or digit";
    labels.entries().try_for_each(|(key, value)| {
        let (domain, name) = key.split_once('/').unwrap_or(("a", key));
        if !is_subdomain(domain) || !is_label_word(name) {
            return Err(Fault::new("", format!("invalid key {key:?}: after an optional domain and '/', it {RULE}")));
        }
        if value == "" || is_label_word(value.text()) {
            Ok(())
        } else {
            Err(Fault::new("", format!("invalid value {value}: {RULE}")))
        }
    })
}

/// An absent value passes.
pub fn one_of(parent: &Value, key: &str, choices: &[&str]) -> Checked {
    let word = parent.at(key).text();
    if word.is_empty() || choices.contains(&word) {
        return Ok(());
    }
    Err(Fault::new(
        key,
        format!("unsupported value {word:?}: it takes {}{}", choices.join(", "), suggestion(word, choices)),
    ))
}

pub fn not_negative(parent: &Value, keys: &[&str]) -> Checked {
    keys.iter()
        .try_for_each(|key| valid(parent, key, parent.at(key).whole() >= 0, "must be greater than or equal to 0"))
}

pub fn positive(parent: &Value, key: &str) -> Checked {
    valid(parent, key, parent.at(key).is_null() || parent.at(key).whole() > 0, "must be greater than 0")
}

pub fn port_number(parent: &Value, key: &str) -> Checked {
    valid(parent, key, (1..=65_535).contains(&parent.at(key).whole()), "must be between 1 and 65535")
}

/// A port's number or its name.
pub fn port(parent: &Value, key: &str) -> Checked {
    let Some(name) = parent.at(key).as_str() else { return port_number(parent, key) };
    valid(
        parent,
        key,
        name.contains(|c: char| c.is_ascii_lowercase()),
        "must contain at least one letter (a-z); a number takes no quotes",
    )?;
    valid(
        parent,
        key,
        is_bounded(name, 15, is_lower, "-") && !name.contains("--"),
        "must be at most 15 lower case letters, digits or single '-'",
    )
}

pub fn portion(parent: &Value, key: &str, may_pass_all: bool) -> Checked {
    let value = parent.at(key);
    not_negative(parent, &[key])?;
    valid(
        parent,
        key,
        value.is_null() || value.portion().is_some(),
        "must be a whole number without quotes, or a whole percentage such as 25%",
    )?;
    valid(
        parent,
        key,
        may_pass_all || !matches!(value.portion(), Some(Portion::Percent(101..))),
        "must not be greater than 100%",
    )
}

pub fn requirement(term: &Value, operators: &[&str]) -> Checked {
    required(term, "key")?;
    required(term, "operator")?;
    one_of(term, "operator", operators)?;
    match (term["operator"].text(), term["values"].items().len()) {
        ("In" | "NotIn", count) => require(count > 0, "values", "must be given when the operator is In or NotIn"),
        ("Gt" | "Lt", count) => require(count == 1, "values", "must be a single value when the operator is Gt or Lt"),
        (_, count) => require(count == 0, "values", "may not be given when the operator is Exists or DoesNotExist"),
    }
}

pub fn selector(selector: &Value) -> Checked {
    selector.check("matchLabels", labels)?;
    selector.check_each("matchExpressions", |term| requirement(term, &["In", "NotIn", "Exists", "DoesNotExist"]))
}

/// Checks that no two items of the lists share a `name`.
pub fn distinct_names(parent: &Value, lists: &[&str]) -> Checked {
    let mut seen = rustc_hash::FxHashSet::default();
    let mut is_new = |item: &Value| item["name"].is_null() || seen.insert(item["name"].word());
    lists
        .iter()
        .try_for_each(|list| parent.check_each(list, |item| valid(item, "name", is_new(item), "is a duplicate")))
}

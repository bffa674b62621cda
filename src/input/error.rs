//! What is wrong with the input, and where.

use std::fmt;

/// Input that cannot be used. It prints as `file:line: cause`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{cause}", place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default())]
pub struct InputError {
    pub(crate) place: Option<String>,
    pub(crate) cause: String,
}

impl InputError {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self { place: None, cause: cause.into() }
    }

    pub(crate) fn at(place: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { place: Some(place.into()), cause: cause.into() }
    }
}

/// A mistake inside one document. Its path grows as it is handed outwards.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{path}{}{cause}", if path.is_empty() { "" } else { ": " })]
pub struct Fault {
    pub path: String,
    pub cause: String,
}

pub type Checked<T = ()> = Result<T, Fault>;

impl Fault {
    pub fn new(path: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { path: path.into(), cause: cause.into() }
    }

    pub fn within(mut self, outer: &str) -> Self {
        let joint = if outer.is_empty() || self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        self.path = format!("{outer}{joint}{}", self.path);
        self
    }
}

impl serde::de::Error for Fault {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::new("", cause.to_string())
    }
}

/// Fails at `path` unless `holds`.
pub fn require(holds: bool, path: &str, cause: &str) -> Checked {
    if holds { Ok(()) } else { Err(Fault::new(path, cause)) }
}

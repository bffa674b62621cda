//! Labels, and the selectors that choose by them.

use std::fmt;

use itertools::Itertools;
use smallvec::SmallVec;
pub use ustr::{Ustr, ustr};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// What a node of a pool has, unless the pool says otherwise.
pub const STANDARD_NODE_LABELS: [(&str, &str); 4] = [
    ("kubernetes.io/os", "linux"),
    ("beta.kubernetes.io/os", "linux"),
    ("kubernetes.io/arch", "amd64"),
    ("beta.kubernetes.io/arch", "amd64"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Vec<(Ustr, Ustr)>);

impl Labels {
    pub fn get(&self, key: Ustr) -> Option<Ustr> {
        self.0.iter().find(|(known, _)| *known == key).map(|(_, value)| *value)
    }

    /// `None` removes the label.
    pub fn set(&mut self, key: Ustr, value: Option<Ustr>) {
        self.0.retain(|(known, _)| *known != key);
        self.0.extend(value.map(|value| (key, value)));
    }

    pub fn iter(&self) -> impl Iterator<Item = (Ustr, Ustr)> + '_ {
        self.0.iter().copied()
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (ustr(key.as_ref()), ustr(value.as_ref()))).collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: Ustr,
    pub operator: Operator,
    pub values: SmallVec<[Ustr; 1]>,
}

impl Requirement {
    pub fn equals(key: Ustr, value: Ustr) -> Self {
        Self { key, operator: Operator::In, values: [value].into() }
    }

    pub fn accepts(&self, value: Option<Ustr>) -> bool {
        let listed = || value.is_some_and(|value| self.values.contains(&value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
        }
    }
}

/// All of its requirements must hold, so an empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    pub fn exactly(labels: &Labels) -> Self {
        Self(labels.iter().map(|(key, value)| Requirement::equals(key, value)).collect())
    }

    pub fn nothing() -> Self {
        Self(vec![Requirement { key: ustr(""), operator: Operator::In, values: SmallVec::new() }])
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.accepts(labels.get(requirement.key)))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let term = |Requirement { key, operator, values }: &Requirement| match (operator, values.as_slice()) {
            (Operator::In, [value]) => format!("{key}={value}"),
            (_, []) => format!("{key} {operator:?}"),
            _ => format!("{key} {operator:?} ({})", values.iter().join(",")),
        };
        out.write_str(&self.0.iter().map(term).join(","))
    }
}

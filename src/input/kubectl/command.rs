//! What a `kubectl` line asks for.

use super::change::Change;
use crate::{
    input::object::{Key, Object},
    model::{Action, NodeAction, Selector, Time, Ustr, WorkloadId},
};

pub struct Command {
    /// Without what a Secret holds.
    pub text: String,
    pub verb: Verb,
    pub waits: Option<Time>,
}

pub enum Verb {
    Write(Writing, Vec<Object>),
    Change(Targets, Change),
    Delete {
        targets: Targets,
        grace: Option<Time>,
        orphan: bool,
        must_exist: bool,
    },
    /// Acts on a workload without changing its spec.
    Tell(Targets, fn(WorkloadId) -> Action),
    Nodes(Targets, Vec<NodeAction>),
    Read,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writing {
    Apply,
    Create,
    Replace,
}

pub struct Targets {
    pub named: Vec<Key>,
    /// Every object of these kinds that the selector matches.
    pub kinds: Vec<&'static str>,
    pub selector: Selector,
    /// `None` is every namespace.
    pub namespace: Option<Ustr>,
}

impl Targets {
    pub(super) fn are(&self, kind: &str) -> bool {
        self.named.iter().all(|key| key.kind == kind) && self.kinds.iter().all(|listed| *listed == kind)
    }
}

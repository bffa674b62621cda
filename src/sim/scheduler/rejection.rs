//! Why a node was rejected, and the `FailedScheduling` message.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    ledger::{Applicant, Ledger},
    plugin::{self, Gates},
    preemption::Outcome,
};
use crate::{
    model::{Cause, Ustr},
    sim::context::Context,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Shortage {
    pub(super) pods: bool,
    pub(super) cpu: bool,
    pub(super) memory: bool,
    pub(super) extended: Option<Ustr>,
    /// Even the empty node would be too small.
    pub(super) beyond_the_node: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rejection {
    NotPinnedHere,
    Cordoned,
    Taint,
    Selector,
    Ports,
    Short(Shortage),
    NoTopologyLabel,
    Skew,
    Affinity,
    AntiAffinity,
    Shunned,
}

impl Rejection {
    pub(super) fn yields_to_preemption(self) -> bool {
        matches!(
            self,
            Self::Ports
                | Self::Short(Shortage { beyond_the_node: false, .. })
                | Self::Skew
                | Self::AntiAffinity
                | Self::Shunned
        )
    }

    fn cause(self) -> Cause {
        match self {
            Self::NotPinnedHere | Self::Cordoned | Self::Taint | Self::Selector | Self::NoTopologyLabel => {
                Cause::NoMatchingNode
            }
            Self::Ports => Cause::HostPortTaken,
            Self::Short(_) => Cause::NoRoom,
            Self::Skew => Cause::SpreadUnsatisfied,
            Self::Affinity => Cause::NoAffinePod,
            Self::AntiAffinity | Self::Shunned => Cause::AntiAffinity,
        }
    }

    fn reasons(self) -> Vec<String> {
        let reason = match self {
            Self::Short(Shortage { pods, cpu, memory, extended, .. }) => {
                let short = [cpu.then_some("cpu"), memory.then_some("memory"), extended.map(|name| name.as_str())];
                return short
                    .into_iter()
                    .flatten()
                    .map(|name| format!("Insufficient {name}"))
                    .chain(pods.then(|| "Too many pods".into()))
                    .collect();
            }
            Self::NotPinnedHere => "didn't satisfy plugin(s) [NodeAffinity]",
            Self::Cordoned => "were unschedulable",
            Self::Taint => "had untolerated taint(s)",
            Self::Selector => "didn't match Pod's node affinity/selector",
            Self::Ports => "didn't have free ports for the requested pod ports",
            Self::NoTopologyLabel => "didn't match pod topology spread constraints (missing required label)",
            Self::Skew => "didn't match pod topology spread constraints",
            Self::Affinity => "didn't match pod affinity rules",
            Self::AntiAffinity => "didn't match pod anti-affinity rules",
            Self::Shunned => "didn't satisfy existing pods anti-affinity rules",
        };
        vec![format!("node(s) {reason}")]
    }
}

/// How many nodes gave each rejection.
#[derive(Clone, Default)]
pub(super) struct Diagnosis {
    nodes: u32,
    rejections: BTreeMap<Rejection, u32>,
}

impl Diagnosis {
    pub(super) fn of(cx: &Context, ledger: &Ledger, pod: &Applicant) -> Self {
        let (gates, mut rejections) = (Gates::of(ledger, pod), BTreeMap::new());
        let mut positions = 0..ledger.rooms.len() as u32;
        if let Some(position) = pod.pinned.map(|node| ledger.rules.positions[node]) {
            rejections.extend(
                Some((Rejection::NotPinnedHere, ledger.present.saturating_sub(1))).filter(|(_, others)| *others > 0),
            );
            positions = position..position + 1;
        }
        // A node that passes is being kept for a preemptor.
        let kept = Rejection::Short(Shortage {
            cpu: pod.requests.cpu > 0,
            memory: pod.requests.cpu == 0,
            ..Shortage::default()
        });
        let present = positions.filter(|position| ledger.rooms[*position as usize].present);
        let each = present.map(|position| plugin::check(cx, ledger, pod, &gates, position).err().unwrap_or(kept));
        for (nodes, rejection) in each.dedup_with_count() {
            *rejections.entry(rejection).or_default() += nodes as u32;
        }
        Self { nodes: ledger.present, rejections }
    }

    /// What rejects most of the nodes that the pod could use at all.
    pub(super) fn cause(&self) -> Cause {
        let by_cause =
            self.rejections.iter().map(|(rejection, nodes)| (rejection.cause(), *nodes)).into_grouping_map().sum();
        let weightiest =
            by_cause.into_iter().max_by_key(|(cause, nodes)| (*cause != Cause::NoMatchingNode, *nodes, *cause));
        weightiest.map_or(Cause::NoMatchingNode, |(cause, _)| cause)
    }

    pub(super) fn message(&self, outcome: Outcome) -> String {
        let tally = |reasons: &dyn Fn(Rejection) -> Vec<String>| {
            let each = self
                .rejections
                .iter()
                .flat_map(|(rejection, nodes)| reasons(*rejection).into_iter().map(|reason| (reason, *nodes)));
            let counted = each.into_grouping_map().sum().into_iter().map(|(reason, nodes)| format!("{nodes} {reason}"));
            format!("0/{} nodes are available: {}.", self.nodes, counted.sorted().join(", "))
        };
        let preemption = match outcome {
            _ if self.nodes == 0 => return "no nodes available to schedule pods".into(),
            Outcome::Nominated => return tally(&Rejection::reasons),
            Outcome::Forbidden => "not eligible due to preemptionPolicy=Never.".into(),
            Outcome::AwaitingVictims => "not eligible due to a terminating pod on the nominated node.".into(),
            Outcome::Futile => tally(&|rejection| match rejection.yields_to_preemption() {
                true => vec!["No preemption victims found for incoming pod".into()],
                false => vec!["Preemption is not helpful for scheduling".into()],
            }),
        };
        format!("{} no new claims to deallocate, preemption: {preemption}", tally(&Rejection::reasons))
    }
}

//! How many pods of some templates are in each topology domain, kept as pods come and go.

use std::ops::Range;

use super::{Rules, counter::Counter};
use crate::model::{Labels, NodeId, PlacementId, Scenario, Taint, Ustr, ids, limits};

ids!(CounterId);

pub(super) type Domain = u16;
pub(super) const NO_DOMAIN: Domain = Domain::MAX;
const _: () = assert!(limits::NODES < NO_DOMAIN as usize);

/// A way of grouping nodes, and which nodes take part.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Scope {
    /// `None` makes each node a domain.
    pub(super) key: Option<Ustr>,
    pub(super) also_needs: Vec<Ustr>,
    pub(super) selected_by: Option<PlacementId>,
    pub(super) tolerated_by: Option<PlacementId>,
}

impl Scope {
    pub(super) fn of_key(key: Ustr) -> Self {
        Self { key: Some(key), ..Self::default() }
    }

    pub(super) fn domain(
        &self,
        scenario: &Scenario,
        rules: &Rules,
        node: NodeId,
        labels: &Labels,
        taints: &[Taint],
    ) -> Domain {
        let takes_part = self.also_needs.iter().all(|key| labels.get(*key).is_some())
            && self
                .selected_by
                .is_none_or(|placement| scenario.placements[placement].selects(scenario.nodes[node].name, labels))
            && self.tolerated_by.is_none_or(|placement| scenario.placements[placement].repelled_by(taints).is_none());
        let domain = self
            .key
            .map_or(Some(rules.positions[node] as Domain), |key| rules.domains.get(&(key, labels.get(key)?)).copied());
        domain.filter(|_| takes_part).unwrap_or(NO_DOMAIN)
    }
}

/// A scope, applied to the nodes.
#[derive(Clone, Default)]
pub(super) struct Territory {
    /// By position.
    pub(super) domains: Vec<Domain>,
    /// Some domain is not numbered as its node is, so that it may hold several.
    shared: bool,
    /// The nodes that are present in each domain, and how many domains have any.
    members: Vec<u32>,
    pub(super) inhabited: u32,
    /// The nodes that are present, but in no domain.
    pub(super) outsiders: u32,
}

impl Territory {
    pub(super) fn new(scenario: &Scenario, rules: &Rules, scope: &Scope) -> Self {
        let mut territory = Self { domains: vec![NO_DOMAIN; rules.order.len()], ..Self::default() };
        for (position, &id) in rules.order.iter().enumerate() {
            let node = &scenario.nodes[id];
            territory.assign(position, scope.domain(scenario, rules, id, &node.labels, &node.taints));
            territory.count_node(position as u32, i32::from(node.present));
        }
        territory
    }

    pub(super) fn assign(&mut self, position: usize, domain: Domain) {
        self.domains[position] = domain;
        self.shared |= domain != NO_DOMAIN && usize::from(domain) != position;
    }

    pub(super) fn count_node(&mut self, position: u32, change: i32) {
        let domain = self.domains[position as usize];
        if domain == NO_DOMAIN {
            self.outsiders = self.outsiders.wrapping_add_signed(change);
            return;
        }
        self.members.resize(self.members.len().max(domain as usize + 1), 0);
        let members = &mut self.members[domain as usize];
        let before = std::mem::replace(members, members.wrapping_add_signed(change));
        self.inhabited = self.inhabited + u32::from(*members > 0) - u32::from(before > 0);
    }

    /// More than the largest domain.
    pub(super) fn bound(&self) -> usize {
        self.members.len()
    }
}

/// A counter, and the territory that it counts in.
#[derive(Clone, Copy)]
pub(super) struct Census<'c> {
    pub(super) counter: &'c Counter,
    pub(super) territory: &'c Territory,
}

impl Census<'_> {
    /// Passes the count in each node's domain, with the node's offset in `positions`. Zeros may be left out.
    #[inline(always)]
    pub(super) fn each_count(&self, positions: Range<usize>, mut visit: impl FnMut(usize, u32)) {
        if self.territory.shared {
            let domains = self.territory.domains[positions].iter().enumerate();
            return domains.for_each(|(offset, domain)| visit(offset, self.counter.get(*domain)));
        }
        self.counter.each(positions, visit);
    }
}

#[cfg(test)]
impl Territory {
    pub(super) fn of(domains: impl IntoIterator<Item = Domain>) -> Self {
        let mut territory = Self::default();
        for (position, domain) in domains.into_iter().enumerate() {
            territory.domains.push(NO_DOMAIN);
            territory.assign(position, domain);
            territory.count_node(position as u32, 1);
        }
        territory
    }
}

//! How many pods of some templates are in each topology domain, kept as pods come and go.

use std::collections::BTreeMap;

use super::Rules;
use crate::model::{Labels, NodeId, PlacementId, Scenario, Taint, Ustr, ids};

ids!(CounterId);

pub(super) const NO_DOMAIN: u32 = u32::MAX;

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
    ) -> u32 {
        let takes_part = self.also_needs.iter().all(|key| labels.get(*key).is_some())
            && self
                .selected_by
                .is_none_or(|placement| scenario.placements[placement].selects(scenario.nodes[node].name, labels))
            && self.tolerated_by.is_none_or(|placement| scenario.placements[placement].repelled_by(taints).is_none());
        let domain =
            self.key.map_or(Some(rules.positions[node]), |key| rules.domains.get(&(key, labels.get(key)?)).copied());
        domain.filter(|_| takes_part).unwrap_or(NO_DOMAIN)
    }
}

/// A scope, applied to the nodes.
#[derive(Clone, Default)]
pub(super) struct Territory {
    /// By position.
    pub(super) domains: Vec<u32>,
    /// The nodes that are present in each domain, and how many domains have any.
    members: Vec<u32>,
    pub(super) inhabited: u32,
}

impl Territory {
    pub(super) fn new(scenario: &Scenario, rules: &Rules, scope: &Scope) -> Self {
        let mut territory = Self::default();
        for &id in &rules.order {
            let node = &scenario.nodes[id];
            territory.domains.push(scope.domain(scenario, rules, id, &node.labels, &node.taints));
            territory.count_node(rules.positions[id], i32::from(node.present));
        }
        territory
    }

    pub(super) fn count_node(&mut self, position: u32, change: i32) {
        let domain = self.domains[position as usize];
        if domain != NO_DOMAIN {
            self.members.resize(self.members.len().max(domain as usize + 1), 0);
            let members = &mut self.members[domain as usize];
            let before = std::mem::replace(members, members.wrapping_add_signed(change));
            self.inhabited = self.inhabited + u32::from(*members > 0) - u32::from(before > 0);
        }
    }

    /// More than the largest domain.
    pub(super) fn bound(&self) -> usize {
        self.members.len()
    }
}

const PAGE: usize = 32;

/// Counts by domain, in pages, so that a small workload in a large cluster takes little room.
#[derive(Clone, Default)]
pub(super) struct Counter {
    /// Where each page starts in `counts`. Those never written share the zeros at its start.
    pages: Vec<u32>,
    counts: Vec<u32>,
    pub(super) total: u32,
    /// No count is above this.
    pub(super) highest: u32,
    /// How many domains have each count above zero, where a minimum is needed.
    levels: BTreeMap<u32, u32>,
    occupied: u32,
}

impl Counter {
    #[inline(always)]
    pub(super) fn get(&self, domain: u32) -> u32 {
        self.pages.get(domain as usize / PAGE).map_or(0, |start| self.counts[*start as usize + domain as usize % PAGE])
    }

    /// Writes the counts from the domain `first` on over zeros.
    #[inline(always)]
    pub(super) fn read(&self, first: usize, counts: &mut [u32]) {
        let pages = self.pages.iter().enumerate().take((first + counts.len()).div_ceil(PAGE)).skip(first / PAGE);
        for (page, start) in pages.filter(|(_, start)| **start > 0) {
            let (from, to) = (first.max(page * PAGE), (first + counts.len()).min((page + 1) * PAGE));
            counts[from - first..to - first]
                .copy_from_slice(&self.counts[*start as usize + from % PAGE..][..to - from]);
        }
    }

    pub(super) fn add(&mut self, domain: u32, change: i32, needs_minimum: bool) {
        if domain == NO_DOMAIN {
            return;
        }
        let page = domain as usize / PAGE;
        if self.pages.len() <= page {
            self.pages.resize(page + 1, 0);
        }
        if self.pages[page] == 0 {
            self.pages[page] = self.counts.len().max(PAGE) as u32;
            self.counts.resize(self.pages[page] as usize + PAGE, 0);
        }
        let count = &mut self.counts[self.pages[page] as usize + domain as usize % PAGE];
        let (before, after) = (*count, count.wrapping_add_signed(change));
        (*count, self.total) = (after, self.total.wrapping_add_signed(change));
        self.highest = self.highest.max(after);
        if needs_minimum {
            self.move_level(before, after);
        }
        if self.total == 0 && self.counts.len() > 2 * PAGE {
            *self = Self::default();
        }
    }

    fn move_level(&mut self, before: u32, after: u32) {
        self.occupied = self.occupied + u32::from(after > 0) - u32::from(before > 0);
        if after > 0 {
            *self.levels.entry(after).or_default() += 1;
        }
        if let Some(domains) = self.levels.get_mut(&before) {
            *domains -= 1;
            if *domains == 0 {
                self.levels.remove(&before);
            }
        }
    }

    /// The lowest count among so many domains.
    pub(super) fn minimum(&self, domains: u32) -> u32 {
        self.levels.keys().next().copied().filter(|_| self.occupied >= domains).unwrap_or(0)
    }
}

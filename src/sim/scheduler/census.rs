//! How many pods of some templates are in each topology domain, kept as pods come and go.

use std::{collections::BTreeMap, ops::Range};

use smallvec::SmallVec;

use super::Rules;
use crate::{
    model::{Labels, NodeId, PlacementId, Scenario, Taint, Ustr, ids, limits},
    sim::prefetch::prefetch,
};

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

/// How far from its guess a search looks first.
const NEAR: usize = 8;

/// Counts by domain.
#[derive(Clone, Default)]
pub(super) struct Counter {
    /// In order of domain. Only those that have had a pod are here, so a small workload takes little room.
    counts: SmallVec<[(Domain, u32); 4]>,
    last: Domain,
    pub(super) total: u32,
    /// No count is above this.
    pub(super) highest: u32,
    /// How many domains have each count above zero, where a minimum is needed.
    levels: BTreeMap<u32, u32>,
    occupied: u32,
}

impl Counter {
    /// Where an even spread would have the domain.
    #[inline(always)]
    fn guess(&self, domain: Domain) -> usize {
        match usize::from(self.last) + 1 {
            span if span == self.counts.len() => domain.into(),
            span => usize::from(domain) * self.counts.len() / span,
        }
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, domain: Domain) {
        let first = self.counts.as_ptr().wrapping_add(self.guess(domain).saturating_sub(NEAR));
        prefetch(first.cast::<[(Domain, u32); 3 * NEAR]>());
    }

    /// It looks near its guess first, since each step of a search waits for memory.
    #[inline(always)]
    fn find(&self, domain: Domain) -> Result<usize, usize> {
        let counts = &self.counts[..];
        let guess = self.guess(domain);
        if counts.get(guess).is_some_and(|(found, _)| *found == domain) {
            return Ok(guess);
        }
        let near = guess.saturating_sub(NEAR)..guess + NEAR;
        let (first, counts) = match counts.get(near.clone()) {
            Some(near_ones @ [low, .., high]) if (low.0 <= domain) & (domain <= high.0) => (near.start, near_ones),
            _ => (0, counts),
        };
        counts.binary_search_by_key(&domain, |(domain, _)| *domain).map(|at| first + at).map_err(|at| first + at)
    }

    #[inline(always)]
    pub(super) fn get(&self, domain: Domain) -> u32 {
        self.find(domain).map_or(0, |at| self.counts[at].1)
    }

    pub(super) fn add(&mut self, domain: Domain, change: i32, needs_minimum: bool) {
        if domain == NO_DOMAIN {
            return;
        }
        let at = self.find(domain).unwrap_or_else(|at| {
            self.counts.insert(at, (domain, 0));
            self.last = self.last.max(domain);
            at
        });
        let count = &mut self.counts[at].1;
        let (before, after) = (*count, count.wrapping_add_signed(change));
        (*count, self.total) = (after, self.total.wrapping_add_signed(change));
        self.highest = self.highest.max(after);
        if needs_minimum {
            self.move_level(before, after);
        }
        if self.total == 0 {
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
        let (Ok(first) | Err(first)) = self.counter.find(positions.start as Domain);
        let within = self.counter.counts[first..].iter().take_while(|(domain, _)| usize::from(*domain) < positions.end);
        within.for_each(|(domain, count)| visit(usize::from(*domain) - positions.start, *count));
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

//! What the scheduler can work out before any run: the order of nodes, and which counts each template reads and feeds.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::census::{CounterId, Domain, NO_DOMAIN, Scope, Territory};
use crate::model::{
    Action, Attraction, Effect, HOSTNAME_LABEL, Node, NodeAction, NodeId, PodAffinity, PodQuery, Scenario, Selector,
    Spread, Template, TemplateId, TemplateIndex, Ustr, ZONE_LABEL, ustr, with_ids,
};

#[derive(Clone, Copy)]
pub(super) struct SpreadRule {
    pub(super) counter: CounterId,
    pub(super) max_skew: u32,
    pub(super) min_domains: u32,
    pub(super) counts_itself: bool,
    pub(super) per_host: bool,
}

#[derive(Default)]
pub(super) struct TemplateRules {
    pub(super) feeds: SmallVec<[CounterId; 4]>,
    pub(super) ports: Option<CounterId>,
    pub(super) hard_spreads: Vec<SpreadRule>,
    pub(super) soft_spreads: SmallVec<[SpreadRule; 2]>,
    pub(super) spreads_by_default: bool,
    pub(super) required: Vec<CounterId>,
    pub(super) satisfies_itself: bool,
    pub(super) forbidden: Vec<CounterId>,
    /// Of other pods whose anti-affinity this one matches.
    pub(super) shunned_by: Vec<CounterId>,
    pub(super) preferences: Vec<(CounterId, i32)>,
}

impl TemplateRules {
    /// The counts that decide whether it fits a node, other than that node's own.
    pub(super) fn gate_counters(&self) -> impl Iterator<Item = CounterId> + '_ {
        let spreads = self.hard_spreads.iter().map(|rule| rule.counter);
        spreads.chain([&self.required, &self.forbidden, &self.shunned_by].into_iter().flatten().copied())
    }
}

#[derive(Clone, Copy)]
pub(super) struct CounterSpec {
    pub(super) scope: usize,
    /// Topology spread leaves out terminating pods; everything else counts them.
    pub(super) live_only: bool,
    pub(super) needs_minimum: bool,
}

pub struct Rules {
    /// The scheduler's order interleaves zones. Its arrays are by position in it.
    pub(super) order: Vec<NodeId>,
    pub(super) positions: Vec<u32>,
    pub(super) templates: Vec<TemplateRules>,
    pub(super) counters: Vec<CounterSpec>,
    pub(super) scopes: Vec<Scope>,
    pub(super) territories: Vec<Territory>,
    pub(super) domains: FxHashMap<(Ustr, Ustr), Domain>,
    pub(super) lowest_priority: i32,
    pub(super) priorities_differ: bool,
    pub(super) has_soft_taints: bool,
    /// How many nodes list each image.
    pub(super) image_holders: FxHashMap<Ustr, u32>,
    names: FxHashMap<Ustr, NodeId>,
}

struct Builder<'s> {
    scenario: &'s Scenario,
    index: TemplateIndex<'s>,
    scopes: IndexSet<Scope, FxBuildHasher>,
    /// Each in the order of its ids. Many templates may ask for the same long one.
    crowds: IndexSet<Vec<TemplateId>, FxBuildHasher>,
    answers: FxHashMap<PodQuery, Crowd>,
    counters: IndexMap<(Crowd, usize, bool), bool, FxBuildHasher>,
}

/// An index into `Builder::crowds`.
type Crowd = usize;

impl Rules {
    pub fn new(scenario: &Scenario) -> Self {
        let mut ranks = FxHashMap::<_, (usize, usize)>::default();
        let turn = |(id, node): (NodeId, &Node)| {
            let zones = ranks.len();
            let (rank, zone) = ranks.entry(node.zone).or_insert((0, zones));
            *rank += 1;
            (*rank, *zone, id)
        };
        let order: Vec<NodeId> = with_ids(&scenario.nodes).map(turn).sorted_unstable().map(|(.., id)| id).collect();
        let mut positions = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(node, position)| positions[*node] = position);

        let index = TemplateIndex::new(&scenario.templates);
        let (scopes, crowds, answers, counters) = Default::default();
        let mut builder = Builder { scenario, index, scopes, crowds, answers, counters };
        let mut templates: Vec<_> =
            with_ids(&scenario.templates).map(|(id, template)| builder.own_rules(id, template)).collect();
        builder.add_others_terms(&mut templates);
        for (counter, (members, ..)) in builder.counters.keys().enumerate() {
            builder.crowds[*members].iter().for_each(|member| templates[*member].feeds.push(counter.into()));
        }

        let node_actions = || {
            scenario
                .steps
                .iter()
                .flat_map(|step| &step.actions)
                .filter_map(|action| if let Action::Nodes(_, action) = action { Some(action) } else { None })
        };
        let mut domains = FxHashMap::default();
        for key in builder.scopes.iter().filter_map(|scope| scope.key).unique() {
            let later = node_actions().filter_map(|action| {
                if let NodeAction::Label(known, value) = action { value.filter(|_| *known == key) } else { None }
            });
            let values = order.iter().filter_map(|node| scenario.nodes[*node].labels.get(key)).chain(later);
            domains.extend(values.unique().zip(0..NO_DOMAIN).map(|(value, domain)| ((key, value), domain)));
        }
        let later_taints =
            node_actions().filter_map(|action| if let NodeAction::Taint(taint) = action { Some(taint) } else { None });
        let named = scenario.templates.iter().any(|template| template.node_name.is_some());
        let mut rules = Self {
            positions,
            templates,
            counters: builder
                .counters
                .iter()
                .map(|(&(_, scope, live_only), &needs_minimum)| CounterSpec { scope, live_only, needs_minimum })
                .collect(),
            scopes: builder.scopes.into_iter().collect(),
            territories: Vec::new(),
            domains,
            lowest_priority: scenario.templates.iter().map(|template| template.priority).min().unwrap_or(0),
            priorities_differ: !scenario.templates.iter().map(|template| template.priority).all_equal(),
            has_soft_taints: scenario
                .nodes
                .iter()
                .flat_map(|node| &node.taints)
                .chain(later_taints)
                .any(|taint| taint.effect == Effect::PreferNoSchedule),
            image_holders: FxHashMap::default(),
            names: with_ids(&scenario.nodes).filter(|_| named).map(|(id, node)| (node.name, id)).collect(),
            order,
        };
        scenario
            .nodes
            .iter()
            .flat_map(|node| &node.images)
            .for_each(|(image, _)| *rules.image_holders.entry(*image).or_default() += 1);
        rules.territories = rules.scopes.iter().map(|scope| Territory::new(scenario, &rules, scope)).collect();
        rules
    }

    pub(super) fn node_named(&self, name: Ustr) -> Option<NodeId> {
        self.names.get(&name).copied()
    }
}

impl Builder<'_> {
    fn crowd(&mut self, members: Vec<TemplateId>) -> Crowd {
        self.crowds.insert_full(members).0
    }

    fn is_in(&self, crowd: Crowd, id: TemplateId) -> bool {
        self.crowds[crowd].binary_search(&id).is_ok()
    }

    fn matching(&mut self, query: &PodQuery) -> Crowd {
        self.answers.get(query).copied().unwrap_or_else(|| {
            let crowd = self.crowd(self.index.matching(query.namespaces.as_deref(), &query.selector).collect());
            self.answers.insert(query.clone(), crowd);
            crowd
        })
    }

    fn counter(&mut self, members: Crowd, scope: Scope, live_only: bool) -> CounterId {
        let entry = self.counters.entry((members, self.scopes.insert_full(scope).0, live_only));
        let id = entry.index().into();
        entry.or_default();
        id
    }

    fn own_rules(&mut self, id: TemplateId, template: &Template) -> TemplateRules {
        let mut rules = TemplateRules::default();
        if !template.host_ports.is_empty() {
            let clashes = |other: &Template| {
                other.host_ports.iter().any(|theirs| template.host_ports.iter().any(|mine| mine.clashes_with(theirs)))
            };
            let rivals =
                with_ids(&self.scenario.templates).filter(|(_, other)| clashes(other)).map(|(id, _)| id).collect();
            let rivals = self.crowd(rivals);
            rules.ports = Some(self.counter(rivals, Scope::default(), false));
        }
        let defaults = if template.spreads.is_empty() { self.default_spreads(template) } else { Vec::new() };
        rules.spreads_by_default = !defaults.is_empty();
        for spread in template.spreads.iter().chain(&defaults) {
            let rule = self.spread_rule(id, template, spread);
            if spread.hard { rules.hard_spreads.push(rule) } else { rules.soft_spreads.push(rule) }
        }

        let required = template.affinities.iter().filter(|term| term.attraction == Attraction::Required);
        let all_terms =
            required.map(|term| self.matching(&term.pods)).collect_vec().into_iter().reduce(|both, next| {
                self.crowd(self.crowds[both].iter().copied().filter(|id| self.is_in(next, *id)).collect())
            });
        rules.satisfies_itself = all_terms.is_some_and(|members| self.is_in(members, id));
        for term in &template.affinities {
            let members = all_terms
                .filter(|_| term.attraction == Attraction::Required)
                .unwrap_or_else(|| self.matching(&term.pods));
            let counter = self.counter(members, Scope::of_key(term.topology_key), false);
            match term.attraction {
                Attraction::Required => rules.required.push(counter),
                Attraction::Forbidden => rules.forbidden.push(counter),
                Attraction::Preferred(weight) => rules.preferences.push((counter, weight)),
            }
        }
        rules
    }

    /// Affinity works in both directions: each term also binds the pods that it matches.
    fn add_others_terms(&mut self, rules: &mut [TemplateRules]) {
        let mut owners = IndexMap::<&PodAffinity, Vec<TemplateId>, FxBuildHasher>::default();
        for (id, template) in with_ids(&self.scenario.templates) {
            template.affinities.iter().unique().for_each(|term| owners.entry(term).or_default().push(id));
        }
        for (term, owners) in owners {
            let (owners, matched) = (self.crowd(owners), self.matching(&term.pods));
            let counter = self.counter(owners, Scope::of_key(term.topology_key), false);
            for matched in &self.crowds[matched] {
                let rules = &mut rules[matched.0 as usize];
                match term.attraction {
                    Attraction::Forbidden if rules.forbidden.contains(&counter) => (),
                    Attraction::Forbidden => rules.shunned_by.push(counter),
                    Attraction::Required => rules.preferences.push((counter, 1)),
                    Attraction::Preferred(weight) => rules.preferences.push((counter, weight)),
                }
            }
        }
    }

    fn default_spreads(&self, template: &Template) -> Vec<Spread> {
        let services = template.services.iter().map(|service| &self.scenario.services[*service]);
        let selectors = services
            .filter(|service| self.scenario.switches[service.exists])
            .filter_map(|service| service.selector.as_ref());
        let selector = Selector(selectors.chain(&template.siblings).flat_map(|selector| selector.0.clone()).collect());
        let spread = |(key, max_skew)| Spread {
            pods: PodQuery { namespaces: Some(vec![template.namespace]), selector: selector.clone() },
            topology_key: ustr(key),
            max_skew,
            min_domains: 1,
            hard: false,
            honours_affinity: true,
            honours_taints: false,
            per_revision: false,
        };
        if selector.0.is_empty() { Vec::new() } else { [(HOSTNAME_LABEL, 3), (ZONE_LABEL, 5)].map(spread).into() }
    }

    fn spread_rule(&mut self, id: TemplateId, template: &Template, spread: &Spread) -> SpreadRule {
        let placement = &self.scenario.placements[template.placement];
        let scope = Scope {
            key: Some(spread.topology_key),
            also_needs: template
                .spreads
                .iter()
                .filter(|other| other.hard == spread.hard)
                .map(|other| other.topology_key)
                .collect(),
            selected_by: Some(template.placement).filter(|_| spread.honours_affinity && placement.is_selective()),
            tolerated_by: Some(template.placement).filter(|_| spread.honours_taints),
        };
        let members =
            if spread.pods.selector.0.is_empty() { self.crowd(Vec::new()) } else { self.matching(&spread.pods) };
        let counts_itself = self.is_in(members, id);
        let counter = self.counter(members, scope, true);
        self.counters[counter.0 as usize] |= spread.hard;
        SpreadRule {
            counter,
            max_skew: spread.max_skew,
            min_domains: spread.min_domains,
            counts_itself,
            per_host: spread.topology_key == HOSTNAME_LABEL,
        }
    }
}

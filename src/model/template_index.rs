//! Finds the templates that a selector matches, without trying them all.

use std::cell::OnceCell;

use itertools::Either;
use rustc_hash::FxHashMap;

use super::{Operator, Selector, Template, TemplateId, Ustr, with_ids};

#[derive(PartialEq, Eq, Hash)]
enum Mark {
    Namespace(Ustr),
    Label(Ustr, Ustr),
}

pub struct TemplateIndex<'a> {
    templates: &'a [Template],
    /// Built at the first search, since many inputs need none.
    holders: OnceCell<FxHashMap<Mark, Vec<TemplateId>>>,
}

impl<'a> TemplateIndex<'a> {
    pub fn new(templates: &'a [Template]) -> Self {
        Self { templates, holders: OnceCell::new() }
    }

    fn holders(&self, mark: Mark) -> &[TemplateId] {
        let holders = self.holders.get_or_init(|| {
            let mut holders = FxHashMap::<_, Vec<_>>::default();
            for (id, template) in with_ids(self.templates) {
                let labels = template.labels.iter().map(|(key, value)| Mark::Label(key, value));
                for mark in labels.chain([Mark::Namespace(template.namespace)]) {
                    holders.entry(mark).or_default().push(id);
                }
            }
            holders
        });
        holders.get(&mark).map_or(&[], Vec::as_slice)
    }

    /// In the order of their ids. `None` is every namespace.
    pub fn matching(&self, namespaces: Option<&[Ustr]>, selector: &Selector) -> impl Iterator<Item = TemplateId> {
        let equalities = selector.0.iter().filter(|term| term.operator == Operator::In && term.values.len() == 1);
        let home = namespaces.filter(|all| all.len() == 1).map(|only| Mark::Namespace(only[0]));
        let marks = equalities.map(|term| Mark::Label(term.key, term.values[0])).chain(home);
        let holders = marks.map(|mark| self.holders(mark));
        let candidates = match holders.min_by_key(|holders| holders.len()) {
            Some(fewest) => Either::Left(fewest.iter().copied()),
            None => Either::Right((0..self.templates.len()).map(TemplateId::from)),
        };
        candidates.filter(move |id| {
            let template = &self.templates[id.0 as usize];
            namespaces.is_none_or(|all| all.contains(&template.namespace)) && selector.matches(&template.labels)
        })
    }
}

//! The parts of steps that need templates or nodes.

use super::{Build, template::DELETION_COST};
use crate::{
    input::{error::InputError, plan::Planned},
    model::{
        Action, NodeAction, NodeFilter, NoteKind, PodFilter, Selector, Template, TemplateId, Ustr, push, some_of,
        suggestion, ustr, with_ids,
    },
};

/// An action on nodes that are not known yet: its step in the file and in time, its place there, and the names.
pub struct NodeStep {
    index: usize,
    place: (usize, usize),
    names: Vec<Ustr>,
    selector: Selector,
}

pub fn add(build: &mut Build) -> Vec<NodeStep> {
    let mut on_nodes = Vec::new();
    for (position, mut planned) in std::mem::take(&mut build.plan.steps).into_iter().enumerate() {
        for action in planned.actions {
            let action = match action {
                Planned::Ready(action) => action,
                Planned::Relabel(pods, labels) => relabel(build, pods, &labels),
                Planned::Nodes(names, selector, action) => {
                    on_nodes.push(NodeStep {
                        index: planned.index,
                        place: (position, planned.step.actions.len()),
                        names,
                        selector: selector.clone(),
                    });
                    Action::Nodes(NodeFilter::Labelled(selector), action)
                }
            };
            planned.step.actions.push(action);
        }
        if build.scenario.duration.is_some_and(|end| planned.step.at >= end) {
            build.note(
                NoteKind::Warning,
                format!("the step at {} never runs: the duration ends first", planned.step.at),
            );
        }
        build.scenario.steps.push(planned.step);
    }
    on_nodes
}

fn relabel(build: &mut Build, pods: PodFilter, changes: &[(String, Option<String>)]) -> Action {
    let (workloads, templates) = (&build.scenario.workloads, &mut build.scenario.templates);
    let chosen = with_ids::<TemplateId, _>(templates).filter(|(_, template)| pods.may_choose(template, workloads));
    let mut pairs = Vec::new();
    for from in chosen.map(|(id, _)| id).collect::<Vec<_>>() {
        let mut changed = templates[from].clone();
        for (key, value) in changes {
            match key.as_str() {
                DELETION_COST => changed.deletion_cost = value.as_ref().and_then(|cost| cost.parse().ok()).unwrap_or(0),
                key => changed.labels.set(ustr(key), value.as_deref().map(ustr)),
            }
        }
        // Without this, each step would double the templates.
        let is_same = |other: &Template| {
            (other.hash, other.workload, other.deletion_cost, &other.labels)
                == (changed.hash, changed.workload, changed.deletion_cost, &changed.labels)
        };
        pairs.push((
            from,
            templates.iter().position(is_same).map_or_else(|| push(templates, changed.clone()), TemplateId::from),
        ));
    }
    Action::LabelPods { pods, templates: pairs }
}

pub fn aim_at_nodes(build: &mut Build, steps: Vec<NodeStep>) -> Result<(), InputError> {
    let nodes: rustc_hash::FxHashMap<_, _> =
        with_ids(&build.scenario.nodes).filter(|_| !steps.is_empty()).map(|(id, node)| (node.name, id)).collect();
    let relabels = build
        .scenario
        .steps
        .iter()
        .flat_map(|step| &step.actions)
        .any(|action| matches!(action, Action::Nodes(_, NodeAction::Label(..))));
    for NodeStep { index, place, names, selector } in steps {
        let (all, refuse) = (
            || build.scenario.nodes.iter().map(|node| node.name),
            |cause: String| build.refuse(format!("steps[{index}]"), cause),
        );
        if names.is_empty() && !relabels && !build.scenario.nodes.iter().any(|node| selector.matches(&node.labels)) {
            return Err(refuse(format!("no node has {selector}")));
        }
        let find = |name: &Ustr| {
            nodes.get(name).copied().ok_or_else(|| {
                refuse(format!("there is no node {name}, only {}{}", some_of(all(), 4), suggestion(name, all())))
            })
        };
        let named = names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        if let (Action::Nodes(filter, _), false) =
            (&mut build.scenario.steps[place.0].actions[place.1], named.is_empty())
        {
            *filter = NodeFilter::Named(named);
        }
    }
    Ok(())
}

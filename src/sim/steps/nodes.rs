//! Steps that act on nodes.

use super::{Failure, drain::Drain};
use crate::{
    model::{Effect, NodeAction, NodeFilter, NodeId, Reason, Subject, Taint, UNSCHEDULABLE_TAINT},
    sim::context::Context,
};

pub(super) fn act<'a>(
    cx: &mut Context,
    filter: &NodeFilter,
    action: &'a NodeAction,
) -> Result<Option<Drain<'a>>, Failure> {
    let present = |node: &NodeId| cx.cluster.nodes[*node].present;
    let nodes: Vec<_> = match filter {
        NodeFilter::Named(nodes) => nodes.iter().copied().filter(present).collect(),
        NodeFilter::Labelled(selector) => (0..cx.cluster.nodes.len())
            .map(NodeId::from)
            .filter(present)
            .filter(|node| selector.matches(&cx.cluster.nodes[*node].labels))
            .collect(),
    };
    if nodes.is_empty() && matches!(filter, NodeFilter::Named(_)) {
        return Err("the node is not in the cluster now".into());
    }
    let mut missing_taint = None;
    for &node in &nodes {
        match *action {
            NodeAction::Taint(taint) => taint_node(cx, node, taint),
            NodeAction::Drain(_) => taint_node(cx, node, Taint::new(UNSCHEDULABLE_TAINT, Effect::NoSchedule)),
            NodeAction::Untaint(key, effect) => {
                match (cx.cluster.untaint(node, &key, effect), key == UNSCHEDULABLE_TAINT) {
                    (true, true) => cx.event(
                        Reason::NodeSchedulable,
                        Subject::Node(node),
                        |_| "Node status is now: NodeSchedulable",
                    ),
                    (false, false) => missing_taint = Some(format!("taint {:?} not found", key.as_str())),
                    _ => (),
                }
            }
            NodeAction::Label(key, value) => cx.cluster.label_node(node, key, value),
            NodeAction::Fail => cx.cluster.set_powered(node, false),
            NodeAction::Restore => cx.cluster.set_powered(node, true),
            NodeAction::Delete => cx.cluster.remove_node(node, cx.now),
        }
    }
    missing_taint
        .map_or(Ok(if let NodeAction::Drain(options) = action { Some(Drain::new(options, nodes)) } else { None }), Err)
}

fn taint_node(cx: &mut Context, node: NodeId, taint: Taint) {
    if taint.key == UNSCHEDULABLE_TAINT && !cx.cluster.nodes[node].has_taint(UNSCHEDULABLE_TAINT) {
        cx.event(Reason::NodeNotSchedulable, Subject::Node(node), |_| "Node status is now: NodeNotSchedulable");
    }
    cx.cluster.taint(node, taint);
}

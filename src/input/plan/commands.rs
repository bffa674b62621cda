//! Finds the objects that a command is about, and hands each its part.

use super::{Draft, Planned, Planner, Stop, is_awaited_by_pods};
use crate::{
    input::{
        kubectl::{Change, Command, Targets, Verb},
        object::Key,
    },
    model::{Action, PodFilter, Selector, Time, WorkloadId, suggestion},
};

impl Planner<'_> {
    pub(super) fn run(&mut self, command: &Command) -> Result<(), Stop> {
        match &command.verb {
            Verb::Write(writing, objects) => {
                self.each(
                    objects,
                    |planner, object| {
                        if planner.is_tenant(object.key) { Ok(()) } else { planner.write(*writing, object) }
                    },
                )
            }
            Verb::Change(targets, change) => {
                for pods in self.pods(targets)? {
                    match change {
                        Change::Metadata("labels", labels) => self.actions.push(Planned::Relabel(pods, labels.clone())),
                        Change::Metadata(_, notes) => {
                            let costs = notes.iter().filter(|(key, _)| key.ends_with("pod-deletion-cost"));
                            self.actions.push(Planned::Relabel(pods, costs.cloned().collect()));
                        }
                        _ => {
                            return Err(Stop::Never(
                                "of a running pod, only labels and annotations can be changed here".into(),
                            ));
                        }
                    }
                }
                self.each(&self.objects(targets)?, |planner, key| planner.change(*key, change))
            }
            Verb::Delete { targets, grace, orphan, must_exist } => {
                for pods in self.pods(targets)? {
                    let bare = pods.name.as_ref().map(|name| Key::new("Pod", pods.namespace.unwrap_or_default(), name));
                    bare.into_iter().for_each(|key| self.drafts.set(key, Vec::new()));
                    self.actions.push(Planned::Ready(Action::DeletePods {
                        pods,
                        grace: *grace,
                        must_exist: *must_exist,
                    }));
                }
                let keys = self
                    .objects(targets)
                    .or_else(|stop| if *must_exist { Err(stop) } else { Ok(targets.named.clone()) })?;
                self.each(&keys, |planner, key| {
                    planner.delete(*key, *orphan, *grace).or_else(|stop| if *must_exist { Err(stop) } else { Ok(()) })
                })
            }
            Verb::Tell(targets, action) => self.each(&self.objects(targets)?, |planner, key| {
                planner.drafts_of(*key)?;
                let workload = planner.workload(*key).ok_or_else(|| Stop::Never(format!("{key} has no rollouts")))?;
                planner.actions.push(Planned::Ready(action(workload)));
                Ok(())
            }),
            Verb::Nodes(targets, actions) => {
                let planned = |action| {
                    Planned::Nodes(targets.named.iter().map(|key| key.name).collect(), targets.selector.clone(), action)
                };
                self.actions.extend(actions.iter().cloned().map(planned));
                Ok(())
            }
            Verb::Read => Ok(()),
        }
    }

    /// Like kubectl, it goes on with the other objects when one fails.
    fn each<T>(&mut self, items: &[T], mut act: impl FnMut(&mut Self, &T) -> Result<(), Stop>) -> Result<(), Stop> {
        let mut outcome = Ok(());
        for item in items {
            match act(self, item) {
                Err(Stop::Now(why)) => outcome = outcome.and(Err(Stop::Now(why))),
                other => other?,
            }
        }
        outcome
    }

    pub(super) fn workload(&self, key: Key) -> Option<WorkloadId> {
        self.plan.workloads.get_index_of(&key).map(WorkloadId::from)
    }

    fn ever_written(&self) -> impl Iterator<Item = &Key> + Clone {
        let written = self
            .commands
            .iter()
            .flatten()
            .flat_map(|command| if let Verb::Write(_, objects) = &command.verb { &objects[..] } else { &[] });
        self.project.objects.keys().chain(written.map(|object| &object.key))
    }

    /// Those other than pods.
    fn objects(&self, targets: &Targets) -> Result<Vec<Key>, Stop> {
        let named = targets.named.iter().filter(|key| key.kind != "Pod" && !self.is_tenant(**key));
        let is_unknown = |key: &&Key| {
            !self.drafts.has_existed(**key)
                && !is_awaited_by_pods(**key)
                && self.ever_written().all(|known| known != *key)
        };
        if let Some(key) = named.clone().find(is_unknown) {
            let hint = match self.ever_written().find(|known| (known.kind, known.name) == (key.kind, key.name)) {
                Some(elsewhere) => format!("; add -n {}", elsewhere.namespace),
                None => suggestion(&key.to_string(), self.ever_written().map(Key::to_string)),
            };
            return Err(Stop::Never(format!("there is no {key}{hint}")));
        }
        let is_listed = |key: &Key| {
            key.kind != "Pod"
                && targets.kinds.contains(&key.kind.as_str())
                && targets.namespace.is_none_or(|namespace| namespace == key.namespace)
        };
        let is_selected = |draft: &&Draft| targets.selector.0.is_empty() || targets.selector.matches(draft.labels());
        let lists_objects = targets.kinds.iter().any(|kind| *kind != "Pod");
        let candidates = lists_objects.then(|| self.drafts.within(targets.namespace)).into_iter().flatten();
        let listed = candidates.filter(|draft| is_listed(&draft.live.key)).filter(is_selected);
        let keys: Vec<_> = named.copied().chain(listed.map(|draft| draft.live.key)).collect();
        if keys.is_empty() && lists_objects && !self.ever_written().any(is_listed) {
            return Err(Stop::Never(format!(
                "there is no {} in the namespace {}",
                targets.kinds.join(" or "),
                targets.namespace.unwrap_or_default()
            )));
        }
        Ok(keys)
    }

    fn pods(&self, targets: &Targets) -> Result<Vec<PodFilter>, Stop> {
        let named = |key: &Key| {
            let could_make = |known: &Key| {
                let is_prefix = key.name.strip_prefix(known.name.as_str()).is_some_and(|rest| rest.starts_with('-'));
                known == key || is_prefix && known.workload_kind().is_some()
            };
            match self.ever_written().chain(self.project.live.pods.iter().map(|pod| &pod.key)).any(could_make) {
                true => Ok(PodFilter {
                    namespace: Some(key.namespace),
                    selector: Selector::default(),
                    name: Some(key.name.to_string()),
                }),
                false => Err(Stop::Never(format!("nothing in the input makes a pod named {}", key.name))),
            }
        };
        let listed = targets
            .kinds
            .contains(&"Pod")
            .then(|| Ok(PodFilter { namespace: targets.namespace, selector: targets.selector.clone(), name: None }));
        targets.named.iter().filter(|key| key.kind == "Pod").map(named).chain(listed).collect()
    }

    fn delete(&mut self, key: Key, orphan: bool, grace: Option<Time>) -> Result<(), Stop> {
        if key.kind == "Namespace" {
            let keys = self.drafts.within(Some(key.name)).map(|draft| draft.live.key);
            let inside: Vec<_> = keys.filter(|inner| inner.kind != "Pod").collect();
            self.each(&inside, |planner, inner| planner.delete(*inner, false, grace))?;
            let pods = PodFilter { namespace: Some(key.name), selector: Selector::default(), name: None };
            self.actions.push(Planned::Ready(Action::DeletePods { pods, grace, must_exist: false }));
        }
        let switch =
            if is_awaited_by_pods(key) { Some(self.plan.presence_of(key)) } else { self.drafts_of(key)?[0].switch };
        let removal = self.workload(key).map(|workload| Action::DeleteWorkload { workload, orphan });
        self.actions.extend(removal.or(switch.map(|switch| Action::Switch(switch, false))).map(Planned::Ready));
        self.drafts.set(key, Vec::new());
        Ok(())
    }
}

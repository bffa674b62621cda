//! The edits of one object: apply, patch and the rest, with the history that an undo needs.

use std::{
    cell::{LazyCell, OnceCell},
    hash::BuildHasher,
    rc::Rc,
};

use rustc_hash::FxBuildHasher;
use serde_json::Value;

use super::{Planned, Planner, Stop};
use crate::{
    input::{
        api,
        field::{Field, FieldMut},
        kubectl::{Change, Writing},
        merge::merge,
        object::{Key, LAST_APPLIED, Object, as_manifest, is_live, template_path},
    },
    model::{Action, Edit, Labels, SwitchId, VersionId},
};

/// More ways than this for undos to go are not followed. An edit that meets one of them fails.
const MOST_DRAFTS: usize = 16;

/// A state that an object may be in.
#[derive(Clone)]
pub(super) struct Draft {
    pub live: Object,
    /// The manifest that was last applied.
    applied: Option<Object>,
    pub version: Option<VersionId>,
    pub switch: Option<SwitchId>,
    /// The present one is last.
    history: Vec<Rc<Revision>>,
    /// Of `live`, once a selector has asked.
    labels: OnceCell<Labels>,
    /// Whether the settings for the new version hold.
    renewed: bool,
}

struct Revision {
    number: u32,
    /// A state with its template.
    object: Object,
    /// So that a long history is not read again for each new revision.
    template_hash: OnceCell<u64>,
}

impl Revision {
    fn new(number: u32, object: Object) -> Rc<Self> {
        Rc::new(Self { number, object, template_hash: OnceCell::new() })
    }

    fn template(&self) -> Value {
        template(&self.object.stored()).clone()
    }

    fn template_hash(&self) -> u64 {
        *self.template_hash.get_or_init(|| FxBuildHasher.hash_one(self.template()))
    }
}

fn template(object: &Value) -> &Value {
    object.at(template_path(object["kind"].text()))
}

impl Draft {
    pub fn new(live: Object, applied: Option<Object>) -> Self {
        let (history, labels) = (vec![Revision::new(1, live.clone())], OnceCell::new());
        Self { history, labels, live, applied, version: None, switch: None, renewed: false }
    }

    pub fn labels(&self) -> &Labels {
        self.labels.get_or_init(|| self.live.value().at("metadata.labels").labels())
    }

    /// A live object says what was last applied. If it does not, that was all of it but its count.
    fn last_applied(&self) -> Value {
        let mut applied = self.applied.as_ref().map(Object::value).unwrap_or_default();
        if !is_live(&applied) {
            return applied;
        }
        serde_json::from_str(applied.at("metadata.annotations")[LAST_APPLIED].text()).unwrap_or_else(|_| {
            applied.discard("spec.replicas");
            as_manifest(applied)
        })
    }

    fn revise(&mut self, before: &Value, after: &Value) {
        let hash = LazyCell::new(|| FxBuildHasher.hash_one(template(after)));
        let has_this_template =
            |earlier: &Rc<Revision>| earlier.template_hash() == *hash && earlier.template() == *template(after);
        // While it is paused, the template may have moved on from the last revision.
        let is_new = match before.at("spec.paused").is_true() {
            true => !self.history.last().is_some_and(has_this_template),
            false => template(before) != template(after),
        };
        if is_new && !after.at("spec.paused").is_true() {
            let number = self.history.last().map_or(1, |last| last.number + 1);
            self.history.retain(|revision| revision.number + 1 == number || !has_this_template(revision));
            self.history.push(Revision::new(number, self.live.clone()));
        }
    }

    /// The template to go back to, and whether the history limit may have dropped it.
    fn earlier_template(&self, revision: u32, limit: u32) -> Result<(Value, bool), Stop> {
        let at = if revision == 0 {
            self.history.len().checked_sub(2)
        } else {
            self.history.iter().position(|earlier| earlier.number == revision)
        };
        let at = at.ok_or_else(|| {
            Stop::Now(if revision == 0 {
                "no rollout history found".into()
            } else {
                format!("revision {revision} is not in the history")
            })
        })?;
        Ok((self.history[at].template(), self.history.len() - 1 - at > limit as usize))
    }
}

#[derive(Clone, Copy)]
struct Manner {
    writes_replicas: bool,
    is_undo: bool,
    /// A manifest that resets a count is told from a `scale`, which means to.
    is_manifest: bool,
}

impl Planner<'_> {
    pub(super) fn drafts_of(&self, key: Key) -> Result<&[Draft], Stop> {
        Some(self.drafts.of(key))
            .filter(|drafts| !drafts.is_empty())
            .ok_or_else(|| Stop::Now(format!("{key} not found")))
    }

    pub(super) fn write(&mut self, writing: Writing, manifest: &Object) -> Result<(), Stop> {
        let (key, mut value) = (manifest.key, as_manifest(manifest.value()));
        self.plan.manifests.insert(key, manifest.clone());
        self.borrow_template(key, &mut value)?;
        self.editor.edit(key, &mut value, |_| true)?;
        let written = manifest.with(&value);
        let last = match self.drafts_of(key) {
            Ok(_) if writing == Writing::Create => return Err(Stop::Now(format!("{key} already exists"))),
            Ok(_) if key.kind == "Pod" => return Ok(()),
            Ok(drafts) => drafts[0].last_applied(),
            Err(missing) if writing == Writing::Replace => return Err(missing),
            Err(_) => return self.create(written, value),
        };
        let writes_replicas =
            writing == Writing::Replace || value.at("spec.replicas").is_set() || last.at("spec.replicas").is_set();
        self.rewrite(key, Manner { writes_replicas, is_undo: false, is_manifest: true }, |_, draft, live| {
            if writing == Writing::Replace {
                live.clone_from(&value)
            } else {
                merge(live, &draft.last_applied(), &value)
            }
            (draft.applied, draft.live.origin, draft.renewed) = (Some(written.clone()), written.origin, true);
            Ok(false)
        })
    }

    fn create(&mut self, written: Object, value: Value) -> Result<(), Stop> {
        let key = written.key;
        self.admit(&written, value)?;
        let draft = self.record(Draft::new(written.clone(), Some(written)));
        if let Some((workload, version)) = self.workload(key).zip(draft.version) {
            self.actions.push(Planned::Ready(Action::Edit(Edit {
                workload,
                versions: vec![(None, version)],
                replicas: None,
                is_undo: false,
            })));
        }
        self.drafts.set(key, vec![draft]);
        Ok(())
    }

    pub(super) fn change(&mut self, key: Key, change: &Change) -> Result<(), Stop> {
        if !change.suits(&key.kind) {
            return Err(Stop::Never(format!("this cannot be done to a {}", key.kind)));
        } else if super::is_awaited_by_pods(key) {
            return Ok(());
        } else if let Some((lender, _)) =
            self.borrowers.iter().find(|(_, rollout)| *rollout == key && change.edits_template())
        {
            return self.change(*lender, change);
        }
        let manner = Manner {
            writes_replicas: change.writes_replicas(),
            is_undo: matches!(change, Change::Undo(_)),
            is_manifest: false,
        };
        self.rewrite(key, manner, |planner, draft, live| {
            match (change, live.at("spec.paused").is_true()) {
                (Change::Restart | Change::Undo(_), true) => {
                    return Err(Stop::Now(format!("{key} is paused; resume it first")));
                }
                (Change::Pause(wanted), paused) if *wanted == paused => {
                    return Err(Stop::Now(format!("{key} is {} paused", if paused { "already" } else { "not" })));
                }
                (Change::Undo(revision), _) => {
                    let (earlier, may_fail) = draft
                        .earlier_template(*revision, live.at("spec.revisionHistoryLimit").count().unwrap_or(10))?;
                    *live.reach("spec.template") = earlier;
                    return Ok(may_fail);
                }
                _ => (),
            }
            let (before, was_renewed) = (template(live).clone(), draft.renewed);
            change.apply(live, planner.now).map_err(Stop::Never)?;
            draft.renewed |= *template(live) != before;
            // A count is set once, so that a later `scale` stands.
            planner.editor.edit(key, live, |setting| match (setting.edits_replicas(), setting.new_only) {
                (true, new_only) => new_only && draft.renewed && !was_renewed,
                (false, new_only) => !new_only || draft.renewed && (!was_renewed || change.edits_template()),
            })?;
            Ok(false)
        })
    }

    /// Edits each state that the object may be in. `edit` tells whether it may fail in a run, and leave the
    /// state as it is.
    fn rewrite(
        &mut self,
        key: Key,
        manner: Manner,
        edit: impl Fn(&Self, &mut Draft, &mut Value) -> Result<bool, Stop>,
    ) -> Result<(), Stop> {
        let (mut drafts, mut versions, mut replicas) = (Vec::new(), Vec::new(), None);
        for earlier in self.drafts_of(key)?.to_vec() {
            let (mut draft, mut before) = (earlier.clone(), earlier.live.stored());
            let mut value = before.clone();
            let may_fail = edit(self, &mut draft, &mut value)?;
            let after = self.admit(&draft.live, value)?;
            api::check_update(&before, &after).map_err(|fault| Stop::Never(format!("{key}: {fault}")))?;
            (draft.live, draft.labels) = (draft.live.with(&after), OnceCell::new());
            let count = after.at("spec.replicas");
            let is_resized = count != before.at("spec.replicas");
            replicas = replicas.or(count.count().filter(|_| manner.writes_replicas || is_resized));
            before.existing("spec.replicas").into_iter().for_each(|old| old.clone_from(count));
            if before["spec"] != after["spec"] {
                draft.revise(&before, &after);
                draft = self.record(draft);
            } else if let Some(track) = self.plan.workloads.get_mut(&key) {
                track.changed |= is_resized;
            }
            versions.extend(draft.version.map(|version| (earlier.version, version)));
            drafts.extend([Some(draft), may_fail.then_some(earlier)].into_iter().flatten());
        }
        drafts.truncate(MOST_DRAFTS);
        self.drafts.set(key, drafts);
        if let Some(workload) = self.workload(key) {
            let is_new = versions.iter().any(|(from, to)| *from != Some(*to));
            let action = match replicas {
                Some(replicas) if !is_new && !manner.is_manifest => Some(Action::Scale(workload, replicas)),
                _ => (is_new || replicas.is_some()).then_some(Action::Edit(Edit {
                    workload,
                    versions,
                    replicas,
                    is_undo: manner.is_undo,
                })),
            };
            self.actions.extend(action.map(Planned::Ready));
        }
        self.refresh_borrowers(key, manner)
    }

    fn refresh_borrowers(&mut self, lender: Key, manner: Manner) -> Result<(), Stop> {
        for (_, rollout) in self.borrowers.iter().copied().filter(|(named, _)| *named == lender).collect::<Vec<_>>() {
            let lent = template(&self.drafts_of(lender)?[0].live.stored()).clone();
            self.rewrite(rollout, Manner { writes_replicas: false, ..manner }, |planner, _, live| {
                *live.reach("spec.template") = lent.clone();
                Ok(planner
                    .editor
                    .edit(rollout, live, |setting| !(setting.edits_replicas() || manner.is_undo && setting.new_only))
                    .map(|()| false)?)
            })?;
        }
        Ok(())
    }
}

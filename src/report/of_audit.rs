//! The report of `rollsim audit`.

use serde_json::json;

use super::{
    Report,
    brief::{Brief, Grid, Item, Tone, provenance},
    sheet::Sheet,
    summary,
};
use crate::{
    input::Project,
    model::{Note, NoteKind, counted, rounded},
    study::{Audit, Seeds, Trouble},
};

pub fn of_audit<'a>(project: &Project, audit: &'a Audit) -> Report<'a> {
    let (name, digest, seeds) = (&project.scenario().name, project.digest(), Seeds { first: audit.seed, count: 1 });
    let troubled = audit.workloads.iter().filter(|entry| entry.rollout.severity + entry.drain.severity > 0).count();
    let all = counted(audit.workloads.len() as f64, "workload");
    let cell = |trouble: &Trouble| {
        format!("{} {}", [Tone::Good, Tone::Doubtful, Tone::Bad][usize::from(trouble.severity)].sign(), trouble.text)
    };
    let rows = audit
        .workloads
        .iter()
        .map(|entry| vec![entry.workload.clone(), rounded(entry.pods), cell(&entry.rollout), cell(&entry.drain)])
        .collect();
    let mut brief = Brief {
        title: name.clone(),
        subtitle: format!("audit: {all} restarted, and {} drained, one at a time", counted(audit.nodes as f64, "node")),
        tone: Tone::of(troubled == 0),
        verdict: if troubled == 0 {
            "Every workload can roll, and survives a drain".into()
        } else {
            format!("{troubled} of {all} cannot roll cleanly, or survive a drain")
        },
        table: Some(Grid {
            header: ["workload", "pods", "restart", "worst drain"].map(String::from).into(),
            rows,
            caption: "`rollsim run INPUT --workload NAME` gives the cause and tries fixes.".into(),
        }),
        provenance: provenance(crate::VERSION, &digest, seeds),
        ..Brief::default()
    };
    if audit.turns != [1, 1] {
        let text = format!(
            "the cluster is large, so up to {} restarts or {} drains shared a run, each starting from what \
                those before it left",
            audit.turns[0], audit.turns[1]
        );
        brief.items.push(Item::line(Tone::Plain, text));
    }
    let bears_on_it = |note: &Note| {
        note.kind != NoteKind::Assumed || note.overridden_by != Some("rate") && !note.text.starts_with("a restart")
    };
    let held = Note::new(NoteKind::Assumed, "pod autoscalers keep the present counts and sizes, and no CronJob starts");
    let notes = project.notes().into_iter().filter(bears_on_it).chain(audit.held_still.then_some(held));
    let notes: Vec<_> = notes.map(|note| (note.kind.to_string(), note.text)).collect();
    brief.add_notes(&notes);
    let mut json = summary::head(crate::VERSION, name, &digest, seeds, false);
    json.insert("audit".into(), json!(audit.workloads));
    json.extend(summary::notes(&notes));
    let mut report = Report::new(brief, || json.into());
    let columns =
        "workload,pods,restart_severity,restart,restart_downtime_seconds,drain_severity,drain,drain_downtime_seconds"
            .split(',');
    report.files.push(Sheet::file("audit.csv", columns, |sheet| {
        audit.workloads.iter().try_for_each(|entry| {
            let [restart, drain] = [&entry.rollout, &entry.drain];
            sheet.row(&[
                &entry.workload.as_str(),
                &entry.pods,
                &restart.severity,
                &restart.text.as_str(),
                &restart.downtime_seconds,
                &drain.severity,
                &drain.text.as_str(),
                &drain.downtime_seconds,
            ])
        })
    }));
    report.charts = Some(Box::new(Vec::new));
    report
}

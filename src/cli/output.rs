//! Where a result goes.

use std::{io, path::PathBuf};

use super::{Console, Ending, Status};
use crate::{
    model::counted,
    report::{Report, check_folder, printable},
    study::Watcher,
};

#[derive(clap::Args)]
pub struct Output {
    /// The folder for the results; out/NAME by default
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Leave out the charts and report.html
    #[arg(long)]
    no_charts: bool,
    /// Write nothing, and replay no run for detail
    #[arg(long)]
    no_files: bool,
    /// Print summary.json, and nothing else, on standard output
    #[arg(long)]
    json: bool,
}

impl Output {
    /// The folder, if files are wanted, checked before any long work.
    pub fn folder(&self, name: &str) -> io::Result<Option<PathBuf>> {
        let safe: String = name
            .trim_matches('.')
            .chars()
            .take(100)
            .map(|c| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '-' })
            .collect();
        let folder = self
            .out
            .clone()
            .unwrap_or_else(|| PathBuf::from("out").join(if safe.is_empty() { "result" } else { &safe }));
        (!self.no_files).then(|| check_folder(&folder).map(|()| folder)).transpose()
    }

    /// Files are written before anything is printed, so that a closed pipe loses none.
    pub fn deliver(
        &self,
        console: &Console,
        report: Report,
        folder: Option<PathBuf>,
        inputs: &[PathBuf],
        is_missed: bool,
    ) -> Ending {
        let mut text = if self.json { report.json() } else { report.text() };
        if let Some(folder) = folder {
            let names = report
                .write(&folder, !self.no_charts, inputs)
                .map_err(|error| io::Error::other(format!("{}: {error}", folder.display())))?;
            let manifests = names[1..]
                .iter()
                .filter(|name| name.ends_with(".yaml"))
                .map(|name| format!(", {name}"))
                .collect::<Vec<_>>();
            let others = counted((names.len() - 1 - manifests.len()) as f64, "more file");
            if !self.json {
                text += &format!(
                    "\nWrote {}{} and {others}\n",
                    printable(&folder.join(&names[0]).display().to_string()),
                    manifests.concat()
                );
            }
        }
        console.print(&text)?;
        Ok(if console.is_stopped() {
            Status::Interrupted
        } else if is_missed {
            Status::Missed
        } else {
            Status::Done
        })
    }
}

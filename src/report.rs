//! Results as text, files and pictures.
//!
//! Each kind of result becomes a [`Report`]: a [`Brief`](brief::Brief) in words, which the terminal, Markdown and the
//! page all show, its JSON, its tables and its charts.

mod brief;
mod chart;
mod csv_files;
mod folder;
mod markdown;
mod of_audit;
mod of_run;
mod of_study;
mod of_tuning;
mod page;
mod sheet;
mod summary;
mod terminal;
mod text;

use std::{
    cell::LazyCell,
    io,
    path::{Path, PathBuf},
};

use rayon::prelude::*;

use self::{brief::Brief, chart::Chart, folder::File};
pub use self::{
    folder::check_folder,
    of_audit::of_audit,
    of_run::{RunResult, of_run},
    of_study::{SHARD_FILE, of_study},
    of_tuning::of_tuning,
    text::{printable, quoted},
};

/// Made only if it is wanted.
type Lazy<'a, T> = Box<dyn FnOnce() -> T + 'a>;

pub struct Report<'a> {
    brief: Brief,
    json: LazyCell<serde_json::Value, Lazy<'a, serde_json::Value>>,
    files: Vec<File<'a>>,
    charts: Option<Lazy<'a, Vec<Chart>>>,
    log: Option<Lazy<'a, page::Log>>,
}

impl<'a> Report<'a> {
    fn new(brief: Brief, json: impl FnOnce() -> serde_json::Value + 'a) -> Self {
        Self { brief, json: LazyCell::new(Box::new(json)), files: Vec::new(), charts: None, log: None }
    }

    pub fn json(&self) -> String {
        format!("{:#}\n", *self.json)
    }

    /// With colours, for a stream that strips them where they are not wanted.
    pub fn text(&self) -> String {
        terminal::render(&self.brief)
    }

    /// Replaces an earlier result in `folder`, and returns the names of the files. `inputs` are never touched.
    pub fn write(mut self, folder: &Path, with_charts: bool, inputs: &[PathBuf]) -> io::Result<Vec<String>> {
        let mut files = std::mem::take(&mut self.files);
        files.push(File::text("summary.json", self.json()));
        files.push(File::text("summary.md", markdown::render(&self.brief)));
        if let Some(charts) = self.charts.filter(|_| with_charts) {
            let charts = charts();
            let pictures = charts.par_iter().with_max_len(1).map(Chart::svg).collect::<io::Result<Vec<_>>>()?;
            files.insert(
                0,
                File::text("report.html", page::render(&self.brief, &charts, &pictures, self.log.map(|log| log()))?),
            );
            for (chart, svg) in charts.into_iter().zip(pictures) {
                files.push(File::text(format!("{}.svg", chart.name), svg));
                files.push(File::new(format!("{}.png", chart.name), move |path| chart.save_png(path)));
            }
        }
        folder::replace(folder, files, inputs)
    }
}

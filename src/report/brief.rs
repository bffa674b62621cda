//! A result in words, for any format to lay out.

use itertools::Itertools;
use serde::Serialize;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Good,
    #[default]
    Plain,
    Doubtful,
    Bad,
}

impl Tone {
    pub fn of(is_good: bool) -> Self {
        if is_good { Self::Good } else { Self::Bad }
    }

    pub fn sign(self) -> &'static str {
        ["✓", "•", "!", "✗"][self as usize]
    }
}

#[derive(Default, Serialize)]
pub struct Brief {
    pub title: String,
    /// What was simulated.
    pub subtitle: String,
    pub tone: Tone,
    pub verdict: String,
    /// Each with a label and a sparkline, either of which may be empty.
    pub facts: Vec<(&'static str, String, String)>,
    pub table: Option<Grid>,
    pub items: Vec<Item>,
    pub lists: Vec<List>,
    /// Names the version, the seeds and the input.
    pub provenance: String,
}

#[derive(Default, Serialize)]
pub struct Grid {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub caption: String,
}

/// A finding, an expectation or a conclusion.
#[derive(Serialize)]
pub struct Item {
    pub tone: Tone,
    pub headline: String,
    /// Each with a label.
    pub details: Vec<(&'static str, String)>,
}

impl Item {
    pub fn line(tone: Tone, headline: impl Into<String>) -> Self {
        Self { tone, headline: headline.into(), details: Vec::new() }
    }
}

#[derive(Serialize)]
pub struct List {
    pub heading: String,
    pub entries: Vec<String>,
    pub hint: String,
}

impl Brief {
    /// From notes, each with its heading.
    pub fn add_notes(&mut self, notes: &[(String, String)]) {
        for heading in notes.iter().map(|(heading, _)| heading).unique().sorted() {
            let entries = notes.iter().filter(|(own, _)| own == heading).map(|(_, text)| text.clone()).collect();
            let heading = if heading == "Assumed" { "Assumed, not in your files".into() } else { heading.clone() };
            self.lists.push(List { heading, entries, hint: String::new() });
        }
    }
}

pub fn provenance(version: &str, digest: &str, seeds: crate::study::Seeds) -> String {
    let range = if seeds.count == 1 {
        format!("seed {}", seeds.first)
    } else {
        format!("seeds {} to {}", seeds.first, seeds.nth(seeds.count - 1))
    };
    format!("rollsim {version}, Kubernetes {}, {range}, input {digest}", crate::KUBERNETES)
}

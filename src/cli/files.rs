//! The commands that simulate nothing: `validate`, `init` and `calibrate`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{Console, Ending, Status, arguments::Input};
use crate::{
    input::{self, Project},
    model::{NoteKind, counted},
    report::printable,
};

/// Prints the text, or saves it to a file that does not exist yet.
fn save(console: &Console, out: Option<&Path>, text: &str) -> Ending {
    let Some(path) = out else { return Ok(console.print(text).map(|()| Status::Done)?) };
    let written = std::fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
    Ok(console.print(&format!("Wrote {}\n", printable(&path.display().to_string()))).map(|()| Status::Done)?)
}

#[derive(clap::Args)]
pub struct Validate {
    #[command(flatten)]
    input: Input,
    /// Print the simulated objects as the API server would store them, with their defaults
    #[arg(long)]
    stored: bool,
    /// Print the notes and the stored objects as JSON
    #[arg(long, conflicts_with = "stored")]
    json: bool,
}

impl Validate {
    pub fn run(self, console: &Console) -> Ending {
        let project = Project::check(self.input.inputs())?;
        let listed = |kind| {
            project.notes().iter().filter(|note| note.kind == kind).map(|note| project.placed(note)).collect::<Vec<_>>()
        };
        let (warnings, unmodelled) = (listed(NoteKind::Warning), listed(NoteKind::NotModelled));
        warnings.iter().for_each(|warning| console.complain("warning", warning));
        let text = if self.json {
            format!(
                "{:#}\n",
                serde_json::json!({"warnings": warnings, "not_modelled": unmodelled, "stored": project.stored()})
            )
        } else if self.stored {
            project.stored().iter().map(|object| format!("---\n{}", input::to_yaml(object))).collect()
        } else {
            let idle = if project.runs_nothing() { "; nothing in the input runs pods" } else { "" };
            let heading = if unmodelled.is_empty() { "" } else { "\nNot modelled\n" };
            let entries: String = unmodelled.iter().map(|entry| format!("  {}\n", printable(entry))).collect();
            format!(
                "Valid: {}, with {}{idle}\n{heading}{entries}",
                counted(project.documents() as f64, "object"),
                counted(warnings.len() as f64, "warning")
            )
        };
        save(console, None, &text)
    }
}

#[derive(clap::Args)]
pub struct Init {
    #[command(flatten)]
    input: Input,
    /// Save it to this new file, in place of printing it
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Init {
    pub fn run(self, console: &Console) -> Ending {
        let project = Project::load(self.input.inputs())?;
        console.warn_of(&project);
        save(console, self.out.as_deref(), &project.starter(self.out.as_deref().and_then(Path::parent))?)
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example, with a rollout under way while the first two watch:
  kubectl get pods --watch --output-watch-events -o json > pods.json
  kubectl get events --watch -o json > events.json
  kubectl top pods --containers > top.txt
  rollsim calibrate pods.json events.json top.txt --rate web=120/s > scenario.yaml
  rollsim run scenario.yaml old.yaml --to new.yaml")]
pub struct Calibrate {
    /// The output of kubectl get pods or events (YAML or JSON, a snapshot or a --watch stream), or of kubectl top pods
    #[arg(required = true, value_name = "DUMP")]
    dumps: Vec<PathBuf>,
    /// The requests that a workload served while kubectl top was taken, such as web=120/s. Repeatable
    #[arg(long, value_name = "[WORKLOAD=]RATE")]
    rate: Vec<String>,
    /// Save it to this new file, in place of printing it
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Calibrate {
    pub fn run(self, console: &Console) -> Ending {
        save(console, self.out.as_deref(), &input::calibrate(&self.dumps, &self.rate)?)
    }
}

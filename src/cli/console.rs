//! The two output streams, the progress bar, and Ctrl-C.

use std::{
    io::{self, IsTerminal, Write},
    sync::{
        Once,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anstyle::AnsiColor;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::Status;
use crate::{
    input::Project,
    model::NoteKind,
    report::printable,
    study::{Runner, Watcher},
};

/// Work that ends sooner shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(500);
const MOST_WARNINGS: usize = 12;
static STOPPED: AtomicBool = AtomicBool::new(false);

pub struct Console {
    /// Only on a terminal.
    bar: Option<ProgressBar>,
    began: Instant,
    shown: Once,
}

impl Console {
    pub fn new() -> Self {
        let style = || {
            ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} runs, about {eta} left")
                .unwrap_or_else(|_| ProgressStyle::default_bar())
        };
        let bar = io::stderr()
            .is_terminal()
            .then(|| ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden()).with_style(style()));
        Self { bar, began: Instant::now(), shown: Once::new() }
    }

    /// From here on, the first Ctrl-C lets the finished runs be written, and a second ends the process.
    pub fn runner(&self) -> Runner<'_> {
        // Without a handler, Ctrl-C ends the process as usual.
        let _ = ctrlc::set_handler(|| {
            if STOPPED.swap(true, Ordering::Relaxed) {
                std::process::exit(Status::Interrupted as i32);
            }
            let _ = writeln!(io::stderr(), "\nStopping after the runs under way; press Ctrl-C again to quit at once.");
        });
        Runner(self)
    }

    fn clear(&self) {
        self.bar.iter().filter(|_| self.shown.is_completed()).for_each(ProgressBar::finish_and_clear);
    }

    /// A closed pipe is no failure.
    pub fn print(&self, text: &str) -> io::Result<()> {
        self.clear();
        let written = if text.contains('\u{1b}') {
            anstream::stdout().write_all(text.as_bytes())
        } else {
            io::stdout().write_all(text.as_bytes())
        };
        written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
    }

    pub fn complain(&self, level: &str, text: &str) {
        self.clear();
        let style = if level == "error" { AnsiColor::Red } else { AnsiColor::Yellow }.on_default().bold();
        // There is nowhere left to say that this failed.
        let _ = writeln!(anstream::stderr(), "{style}{level}:{style:#} {}", printable(text));
    }

    pub fn warn_of(&self, project: &Project) {
        let warnings: Vec<_> = project.notes().into_iter().filter(|note| note.kind == NoteKind::Warning).collect();
        warnings.iter().take(MOST_WARNINGS).for_each(|note| self.complain("warning", &project.placed(note)));
        if warnings.len() > MOST_WARNINGS {
            self.complain(
                "warning",
                &format!("and {} more; rollsim validate lists them all", warnings.len() - MOST_WARNINGS),
            );
        }
    }
}

impl Watcher for Console {
    fn expect(&self, runs: u64) {
        self.bar.iter().for_each(|bar| bar.inc_length(runs));
    }

    fn advance(&self) {
        let Some(bar) = &self.bar else { return };
        if !self.shown.is_completed() && self.began.elapsed() > BAR_DELAY {
            self.shown.call_once(|| bar.set_draw_target(ProgressDrawTarget::stderr()));
        }
        bar.inc(1);
    }

    fn is_stopped(&self) -> bool {
        STOPPED.load(Ordering::Relaxed)
    }
}

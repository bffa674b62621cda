//! A brief for the terminal. Long tables and lists are cut; the files have them whole.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::{
    brief::{Brief, Grid, Tone},
    text::printable,
};

const MOST_ROWS: usize = 24;
const MOST_ITEMS: usize = 16;
const MOST_ENTRIES: usize = 8;
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

fn coloured(tone: Tone) -> Style {
    BOLD.fg_color(
        [Some(AnsiColor::Green), None, Some(AnsiColor::Yellow), Some(AnsiColor::Red)][tone as usize].map(Into::into),
    )
}

fn more(out: &mut String, all: usize, most: usize) -> std::fmt::Result {
    if all > most { writeln!(out, "  {DIM}and {} more, in the result files{DIM:#}", all - most) } else { Ok(()) }
}

pub fn render(brief: &Brief) -> String {
    let mut out = String::new();
    write_brief(&mut out, brief).map(|()| out).unwrap_or_default()
}

fn write_brief(out: &mut String, brief: &Brief) -> std::fmt::Result {
    let style = coloured(brief.tone);
    writeln!(
        out,
        "{BOLD}{}{BOLD:#}   {}\n\n{style}{}{style:#}",
        printable(&brief.title),
        printable(&brief.subtitle),
        printable(&brief.verdict)
    )?;
    for (label, sparkline, text) in &brief.facts {
        writeln!(out, "  {label:<11}{sparkline}{}{}", if sparkline.is_empty() { "" } else { "  " }, printable(text))?;
    }
    brief.table.iter().try_for_each(|table| write_table(out, table))?;
    if !brief.items.is_empty() {
        writeln!(out)?;
    }
    for item in brief.items.iter().take(MOST_ITEMS) {
        let style = coloured(item.tone);
        writeln!(out, "{style}{}{style:#} {}", item.tone.sign(), printable(&item.headline))?;
        item.details
            .iter()
            .try_for_each(|(label, text)| writeln!(out, "    {DIM}{label:<7}{DIM:#}{}", printable(text)))?;
    }
    more(out, brief.items.len(), MOST_ITEMS)?;
    // Warnings have gone to standard error.
    for list in brief.lists.iter().filter(|list| list.heading != "Warning") {
        writeln!(out, "\n{BOLD}{}{BOLD:#}", list.heading)?;
        list.entries.iter().take(MOST_ENTRIES).try_for_each(|entry| writeln!(out, "  {}", printable(entry)))?;
        more(out, list.entries.len(), MOST_ENTRIES)?;
        if !list.hint.is_empty() {
            writeln!(out, "  {DIM}{}{DIM:#}", printable(&list.hint))?;
        }
    }
    Ok(())
}

fn write_table(out: &mut String, table: &Grid) -> std::fmt::Result {
    let lines = || std::iter::once(&table.header).chain(table.rows.iter().take(MOST_ROWS));
    let width = |column: usize| {
        lines().map(|row| row.get(column).map_or(0, |cell| cell.chars().count())).max().unwrap_or_default()
    };
    let widths: Vec<_> = (0..table.header.len()).map(width).collect();
    writeln!(out)?;
    for (index, row) in lines().enumerate() {
        let line: String =
            row.iter().zip(&widths).map(|(cell, width)| format!("  {:<width$}", printable(cell))).collect();
        let style = if index == 0 { BOLD } else { Style::new() };
        writeln!(out, "{style}{}{style:#}", line.trim_end())?;
    }
    more(out, table.rows.len(), MOST_ROWS)?;
    if table.caption.is_empty() { Ok(()) } else { writeln!(out, "  {DIM}{}{DIM:#}", printable(&table.caption)) }
}

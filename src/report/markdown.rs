//! A brief as a comment for a pull request.

use itertools::Itertools;

use super::{brief::Brief, text::printable};

/// Keeps a comment within the size that code hosts take.
const MOST_LINES: usize = 40;

/// No markup, link or mention survives.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => format!("\\{c}"),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '@' => "@&#8203;".into(),
        c => c.into(),
    };
    printable(text).chars().map(escape).collect::<String>().replace("://", ":&#8203;//")
}

fn capped(lines: impl ExactSizeIterator<Item = String>) -> String {
    let rest =
        lines.len().checked_sub(MOST_LINES + 1).map(|more| format!("\nAnd {} more, in the result files.", more + 1));
    lines.take(MOST_LINES).chain(rest).join("\n")
}

pub fn render(brief: &Brief) -> String {
    let mut blocks = vec![
        format!("### {} {}: {}", brief.tone.sign(), escaped(&brief.title), escaped(&brief.verdict)),
        escaped(&brief.subtitle),
    ];
    blocks.push(brief.facts.iter().map(|(label, _, text)| format!("- **{label}** {}", escaped(text))).join("\n"));
    if let Some(table) = &brief.table {
        let row = |cells: &Vec<String>| format!("| {} |", cells.iter().map(|cell| escaped(cell)).join(" | "));
        blocks.push(format!(
            "{}\n|{}\n{}",
            row(&table.header),
            " --- |".repeat(table.header.len()),
            capped(table.rows.iter().map(row))
        ));
        blocks.push(escaped(&table.caption));
    }
    blocks.push(capped(brief.items.iter().map(|item| {
        let details = item
            .details
            .iter()
            .map(|(label, text)| {
                format!(
                    "\n- {}{}",
                    if label.is_empty() { String::new() } else { format!("*{label}:* ") },
                    escaped(text)
                )
            })
            .join("");
        format!("**{} {}**{details}\n", item.tone.sign(), escaped(&item.headline))
    })));
    for list in &brief.lists {
        blocks.push(format!(
            "<details><summary>{}</summary>\n\n{}\n\n</details>",
            escaped(&list.heading),
            capped(list.entries.iter().map(|entry| format!("- {}", escaped(entry))))
        ));
    }
    blocks.push(format!("<sub>{}</sub>\n", escaped(&brief.provenance)));
    blocks.iter().filter(|block| !block.is_empty()).map(|block| block.trim_end_matches('\n')).join("\n\n") + "\n"
}

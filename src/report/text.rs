//! Keeps users' text from acting as anything but text, and spells figures.

use std::borrow::Cow;

use serde_json::Value;

use crate::model::{Figure, Outcome, Time, memory_text, rounded};

/// Without what would steer a terminal, reorder a line or break XML.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    // Checking every byte without a branch is far quicker than decoding.
    let is_plain = text.bytes().fold(true, |plain, byte| plain & (b' '..=b'~').contains(&byte));
    if !is_plain && text.contains(is_active) {
        text.replace(['\n', '\t'], " ").replace(is_active, "\u{fffd}").into()
    } else {
        text.into()
    }
}

/// A cell that a spreadsheet does not take for a formula.
pub fn cell(text: &str) -> Cow<'_, str> {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    if is_formula { format!("'{}", printable(text)).into() } else { printable(text) }
}

pub fn shortened(text: &str, most: usize) -> String {
    let letters: Vec<_> = text.chars().collect();
    if letters.len() <= most {
        text.into()
    } else {
        letters[..most / 2].iter().chain(&['…']).chain(&letters[letters.len() + most / 2 + 1 - most..]).collect()
    }
}

/// For files: a whole number where it is one, and no more decimals than mean anything.
pub fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 1e18 {
        (value as i64).into()
    } else {
        ((value * 1e9).round() / 1e9).into()
    }
}

pub fn stored(figure: Figure, value: f64) -> Value {
    match figure {
        Figure::Outcome if !value.is_nan() => Outcome::from_code(value).to_string().into(),
        _ if figure.name().ends_with("_seconds") || figure.name().ends_with("_ms") => {
            number((value * 1e3).round() / 1e3)
        }
        _ => number(value),
    }
}

/// For people.
pub fn shown(figure: Figure, value: f64) -> String {
    match figure {
        Figure::RolloutSeconds if value.is_nan() => "never".into(),
        _ if value.is_nan() => "-".into(),
        Figure::Outcome => Outcome::from_code(value).to_string().replace('_', " "),
        Figure::PeakMemoryRequests => memory_text(value as i64),
        Figure::ThrottledRatio => percent(value),
        _ if figure.name().ends_with("_seconds") => Time::from_seconds(value).to_string(),
        _ if figure.name().ends_with("_ms") => Time::from_seconds(value / 1e3).to_string(),
        _ => rounded(value),
    }
}

pub fn percent(share: f64) -> String {
    format!("{}%", rounded(share * 100.0))
}

/// As a table's heading or a chart's title.
pub fn label(figure: Figure) -> String {
    match figure {
        Figure::RolloutSeconds => "time to complete".into(),
        Figure::MinAvailable => "lowest available".into(),
        Figure::MaxPods => "peak pods".into(),
        Figure::PeakCpuRequests => "peak CPU requests".into(),
        Figure::MaxPendingSeconds => "longest pending".into(),
        Figure::NewVersionRequests => "requests to the new version".into(),
        Figure::OomKills => "OOM kills".into(),
        Figure::Sigkills => "SIGKILLs".into(),
        Figure::MaxNodes => "peak nodes".into(),
        _ => figure.name().trim_end_matches("_seconds").trim_end_matches("_ms").replace('_', " "),
    }
}

pub fn quoted(word: &str) -> Cow<'_, str> {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=,%+@".contains(c));
    if is_plain { word.into() } else { shlex::try_quote(word).unwrap_or_default() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_stays_text() {
        assert_eq!(super::printable("a\u{1b}[31m\nb"), "a\u{fffd}[31m b");
        assert_eq!(["=cmd()", "-1.5", "web"].map(super::cell), ["'=cmd()", "-1.5", "web"]);
        assert_eq!(super::shortened("abcdefghij", 5), "ab…ij");
    }
}

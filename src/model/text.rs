//! Numbers as people read them.

/// About three significant digits, with thousands separated.
pub fn rounded(value: f64) -> String {
    if value.is_nan() {
        return "-".into();
    }
    let decimals = match value.abs() {
        100.0.. => 0,
        10.0.. => 1,
        0.1.. => 2,
        _ => 4,
    };
    let mut text = format!("{value:.decimals$}");
    if decimals > 0 {
        return text.trim_end_matches('0').trim_end_matches('.').into();
    }
    for at in (usize::from(value < 0.0) + 1..=text.len() - 3).rev().step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// `1 pod`, `2 pods`.
pub fn counted(count: f64, noun: &str) -> String {
    format!("{} {noun}{}", rounded(count), if count == 1.0 { "" } else { "s" })
}

/// The first few of `names`, and how many more there are.
pub fn some_of<T: ToString>(names: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(most).map(|name| name.to_string()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `a, b and c`.
pub fn listed(names: &[String], last_joint: &str) -> String {
    match names {
        [others @ .., last] if !others.is_empty() => format!("{} {last_joint} {last}", others.join(", ")),
        _ => names.concat(),
    }
}

/// From 0 to 1, whatever the case of the letters.
pub fn likeness(word: &str, other: &str) -> f64 {
    strsim::normalized_damerau_levenshtein(&word.to_lowercase(), &other.to_lowercase())
}

/// `; did you mean "x"?` for the known word nearest to a misspelt one, or nothing.
pub fn suggestion<T: AsRef<str>>(word: &str, known: impl IntoIterator<Item = T>) -> String {
    let scored = known.into_iter().map(|other| (likeness(word, other.as_ref()), other));
    let scored = scored.filter(|(likeness, _)| *likeness >= 0.6);
    let best = scored.max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, other)| format!("; did you mean {:?}?", other.as_ref())).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn rounds_for_reading() {
        let shown = [0.0, 0.034_51, 2.5, 74.26, 100.0, 9_000.0, -123_456.7, 1_234_567.0].map(super::rounded);
        assert_eq!(shown, ["0", "0.0345", "2.5", "74.3", "100", "9,000", "-123,457", "1,234,567"]);
    }

    #[test]
    fn lists_join_only_their_last_with_a_word() {
        let names = ["a", "b", "c"].map(String::from);
        assert_eq!([1, 2, 3].map(|count| super::listed(&names[..count], "or")), ["a", "a or b", "a, b or c"]);
    }
}

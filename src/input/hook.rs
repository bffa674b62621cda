//! The sleep in a lifecycle hook.

use serde_json::{Value, json};

use super::field::Field;
use crate::model::{Hook, Time};

fn words(handler: &Value) -> Vec<&str> {
    let separates = |c: char| c.is_whitespace() || ";&|'\"()".contains(c);
    handler
        .at("exec.command")
        .items()
        .iter()
        .flat_map(|part| part.text().split(separates))
        .filter(|word| !word.is_empty())
        .collect()
}

/// What each `sleep` of a command is given. One that polls in a loop says nothing of the hook's length.
fn sleeps<'a>(words: &[&'a str]) -> Vec<(&'a str, Time)> {
    let is_loop = words.iter().any(|word| matches!(*word, "while" | "until" | "for"));
    let calls = words.windows(2).filter(|pair| !is_loop && pair[0].rsplit('/').next() == Some("sleep"));
    calls.filter_map(|pair| Some((pair[1], pair[1].parse().ok()?))).collect()
}

pub fn read(handler: &Value) -> Option<Hook> {
    let slept =
        sleeps(&words(handler)).into_iter().map(|(_, time)| time).reduce(|sum, time| (sum + time).min(Time::NEVER));
    handler.is_set().then(|| handler.at("sleep.seconds").seconds().or(slept).map_or(Hook::Other, Hook::Sleep))
}

/// The hook with a sleep of this length. What else its command does is kept.
pub fn with_sleep(handler: &Value, seconds: Option<i64>) -> Value {
    let (words, command) = (words(handler), handler.at("exec.command").items());
    let first_sleep = sleeps(&words).first().map(|(word, _)| *word);
    match (seconds, first_sleep) {
        (None, _) => Value::Null,
        (Some(seconds), Some(old)) => {
            let rewrite = |part: &str| {
                if part == old {
                    seconds.to_string()
                } else {
                    part.replacen(&format!("sleep {old}"), &format!("sleep {seconds}"), 1)
                }
            };
            json!({"exec": {"command": command.iter().map(|part| rewrite(part.text())).collect::<Vec<_>>()}})
        }
        (Some(0), None) if handler["sleep"].is_set() => Value::Null,
        (Some(0), None) => handler.clone(),
        (Some(seconds), None) if command.is_empty() => json!({"sleep": {"seconds": seconds}}),
        (Some(seconds), None) => {
            let rest = shlex::try_join(command.iter().map(Field::text)).unwrap_or_default();
            json!({"exec": {"command": ["sh", "-c", format!("sleep {seconds}; {rest}")]}})
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_and_changes_the_sleep_of_a_command() {
        let exec = |script: &str| json!({"exec": {"command": ["/bin/sh", "-c", script]}});
        assert_eq!(read(&exec("touch /down && sleep 120")), Some(Hook::Sleep(Time::seconds(120))));
        assert_eq!(read(&exec("while pgrep app; do sleep 1; done")), Some(Hook::Other));
        assert_eq!(with_sleep(&exec("sleep 3; app quit"), Some(9)), exec("sleep 9; app quit"));
        assert_eq!(read(&with_sleep(&exec("app quit"), Some(9))), Some(Hook::Sleep(Time::seconds(9))));
    }
}

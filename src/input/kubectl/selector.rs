//! A label selector as `-l` takes it: `app=web,tier in (front,back),!canary`.

use crate::model::{Operator, Requirement, Selector, ustr};

pub fn parse(text: &str) -> Result<Selector, String> {
    let mut inside = false;
    let ends_term = |c: char| {
        inside = c == '(' || inside && c != ')';
        c == ',' && !inside
    };
    let terms = text.split(ends_term).map(str::trim).filter(|term| !term.is_empty());
    terms
        .map(|term| {
            requirement(term)
                .ok_or_else(|| format!("{term:?} is not a label selector, such as app=web or tier in (a,b)"))
        })
        .collect::<Result<_, _>>()
        .map(Selector)
}

fn requirement(term: &str) -> Option<Requirement> {
    let operators =
        [("!=", Operator::NotIn), ("==", Operator::In), ("=", Operator::In), (">", Operator::Gt), ("<", Operator::Lt)];
    let compared = operators
        .into_iter()
        .find_map(|(sign, operator)| term.split_once(sign).map(|(key, value)| (key, operator, value)));
    let (key, operator, values) = match (term.split_once('('), compared) {
        (Some((head, list)), _) => match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => (key, Operator::In, list.strip_suffix(')')?),
            [key, "notin"] => (key, Operator::NotIn, list.strip_suffix(')')?),
            _ => return None,
        },
        (None, Some(compared)) => compared,
        (None, None) => {
            term.strip_prefix('!').map_or((term, Operator::Exists, ""), |key| (key, Operator::DoesNotExist, ""))
        }
    };
    let is_word = |text: &str| text.trim().chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let has_values = !matches!(operator, Operator::Exists | Operator::DoesNotExist);
    let listed = values.split(',').filter(|_| has_values).map(|value| ustr(value.trim())).collect();
    (!key.trim().is_empty() && is_word(key) && values.split(',').all(is_word)).then(|| Requirement {
        key: ustr(key.trim()),
        operator,
        values: listed,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_equality_and_sets() {
        let labels = [("app", "web"), ("tier", "front")].into_iter().collect();
        let cases = [
            ("app=web, tier in (back, front),!canary", true),
            ("app!=web", false),
            ("track notin (a),tier", true),
            ("", true),
        ];
        for (text, matches) in cases {
            assert_eq!(super::parse(text).unwrap().matches(&labels), matches, "{text}");
        }
        assert!(super::parse("app in web").is_err() && super::parse("=x").is_err());
    }
}

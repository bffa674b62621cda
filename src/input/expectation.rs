//! Lines such as `p95(deployment/web:rollout_seconds) <= 2m`.

use strum::VariantNames;

use super::spec::share;
use crate::model::{
    Comparison, Expectation, Figure, Goal, Outcome, Over, Quantity, Reading, Reason, Scenario, Scope, Time, some_of,
    suggestion,
};

/// Splits at the last comparison.
pub fn split_comparison(text: &str) -> Option<(&str, Comparison, &str)> {
    let is_sign = |c: char| "<>=!".contains(c);
    let (head, right) = text.split_at(text.rfind(is_sign)? + 1);
    let left = head.trim_end_matches(is_sign);
    Some((left.trim(), head[left.len()..].parse().ok()?, right.trim()))
}

pub fn parse(text: &str, scenario: &Scenario) -> Result<Expectation, String> {
    let split = |text| {
        split_comparison(text).ok_or_else(|| format!("{text:?} is not FIGURE OP VALUE, such as failed_requests == 0"))
    };
    let (left, comparison, right) = split(text)?;
    let (over, (figure, comparison, bound)) =
        match left.strip_prefix("share(").and_then(|inner| inner.strip_suffix(')')) {
            Some(inner) => (Over::Share(comparison, share(right)?), split(inner)?),
            None => statistic(left).map(|(quantile, figure)| {
                (quantile.map_or(Over::EveryRun, Over::Quantile), (figure, comparison, right))
            })?,
        };
    let reading = reading(figure, scenario)?;
    let (higher_is_better, is_outcome) =
        (reading.higher_is_better(), matches!(reading, Reading::Figure(_, Figure::Outcome)));
    let goal = Goal {
        text: text.trim().into(),
        comparison,
        bound: value(bound, reading)?,
        over,
        higher_is_better,
        is_outcome,
    };
    Ok(Expectation { reading, goal })
}

/// `p95(x)` as (0.95, x).
pub fn statistic(text: &str) -> Result<(Option<f64>, &str), String> {
    let Some((name, inner)) = text.strip_suffix(')').and_then(|call| call.split_once('(')) else {
        return Ok((None, text));
    };
    let quantile = match name.trim() {
        "min" => Some(0.0),
        "median" => Some(0.5),
        "max" => Some(1.0),
        name => name.strip_prefix('p').and_then(|percent| share(&format!("{percent}%")).ok()),
    };
    Ok((
        Some(quantile.ok_or_else(|| format!("{name:?} is not a statistic; use min, median, p95, max or share"))?),
        inner.trim(),
    ))
}

pub fn reading(text: &str, scenario: &Scenario) -> Result<Reading, String> {
    if let Some(reason) = text.strip_prefix("events.") {
        return reason
            .parse()
            .map(Reading::Events)
            .map_err(|_| format!("no event has the reason {reason:?}{}", suggestion(reason, Reason::VARIANTS)));
    }
    let (scope, name) = match text.rsplit_once(':') {
        Some((owner, name)) => (scope(owner.trim(), scenario)?, name.trim()),
        None => (Scope::Total, text),
    };
    let figure = name.parse().ok().filter(|figure| scope.figures().contains(figure));
    let unknown =
        || format!("{text:?} is not a figure{}", suggestion(name, scope.figures().iter().map(|figure| figure.name())));
    Ok(Reading::Figure(scope, figure.ok_or_else(unknown)?))
}

fn scope(owner: &str, scenario: &Scenario) -> Result<Scope, String> {
    let titles = || scenario.workloads.iter().map(|workload| workload.title.as_str());
    let workload = titles().position(|title| title.eq_ignore_ascii_case(owner)).map(|at| Scope::Workload(at.into()));
    let service = || scenario.served.iter().position(|name| *name == owner.replace("service/", "")).map(Scope::Service);
    let known = || some_of(titles().chain(scenario.served.iter().map(String::as_str)), 6);
    workload
        .or_else(service)
        .ok_or_else(|| format!("{owner:?} is no workload, and no Service with traffic; there are: {}", known()))
}

fn value(text: &str, reading: Reading) -> Result<f64, String> {
    let figure = if let Reading::Figure(_, figure) = reading { figure } else { Figure::Restarts };
    match text.parse().ok().filter(|number: &f64| number.is_finite()) {
        _ if figure == Figure::Outcome => {
            let outcome = text.trim_matches(['"', '\'']).parse().map(Outcome::code);
            outcome.map_err(|_| format!("{text:?} is not complete, incomplete or deadline_exceeded"))
        }
        Some(number) => Ok(number),
        None if figure.name().ends_with("_seconds") => text.parse().map(Time::as_seconds),
        None if figure.name().ends_with("_ms") => text.parse().map(|time: Time| time.as_seconds() * 1e3),
        None if matches!(figure, Figure::Availability | Figure::ThrottledRatio) => share(text),
        None if matches!(figure, Figure::PeakCpuRequests | Figure::PeakMemoryRequests) => {
            text.parse().map(Quantity::as_f64)
        }
        None => Err(format!("{text:?} is not a number")),
    }
}

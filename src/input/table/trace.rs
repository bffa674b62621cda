//! A trace of requests: a row for each request, or a count or a rate for each interval.

use itertools::Itertools;

use super::{Table, moments};
use crate::{
    input::{error::InputError, source::Source},
    model::{Rate, Time, counted},
};

const TIME: [&str; 11] =
    ["timestamp", "time", "datetime", "date time", "date_time", "at", "ts", "t", "seconds", "start", "date"];
const COUNT: [&str; 7] = ["requests", "count", "value", "request_count", "requestcount", "hits", "sum"];
const RATE: [&str; 4] = ["rate", "rps", "qps", "requests_per_second"];

/// The rate, and what was assumed in reading it.
pub fn read_trace(source: &Source, column: Option<&str>) -> Result<(Rate, Option<String>), InputError> {
    let refuse = |cause: String| InputError::at(source.place(1), cause);
    let table = Table::new(source, |header| header.iter().any(|cell| TIME.contains(&cell.as_str())));
    let table = table.ok_or_else(|| refuse("the trace needs a header with a column named timestamp or time".into()))?;
    let (time, day) = (table.column(&TIME).unwrap_or_default(), table.column(&["date"]));
    let amount = match column {
        Some(name) => Some(
            table.column(&[&name.to_lowercase()]).ok_or_else(|| refuse(format!("the trace has no column {name:?}")))?,
        ),
        None => table.column(&COUNT).or(table.column(&RATE)),
    };
    let (mut cells, mut amounts) = (Vec::new(), Vec::new());
    table.each_row(|row| {
        if let Some(column) = amount {
            // A missing sample is a gap.
            if row.text(column).is_empty() {
                return Ok(());
            }
            let number = row.numeric(column)?.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
            amounts.push(number.ok_or_else(|| format!("{:?} is not a number of requests", row.text(column)))?);
        }
        let day = day.filter(|day| *day != time).map(|day| format!("{} ", row.text(day))).unwrap_or_default();
        cells.push((row.line, (day + row.text(time)).into()));
        Ok(())
    })?;
    let mut moments =
        moments::read(&cells, table.separator).map_err(|(line, cause)| InputError::at(source.place(line), cause))?;
    if moments.is_empty() {
        return Err(refuse("the trace has no rows".into()));
    }
    let Some(column) = amount else {
        moments.sort_unstable();
        let regular = moments.len() > 3
            && moments[1] - moments[0] >= Time::SECOND
            && moments
                .windows(2)
                .map(|pair| pair[1] - pair[0])
                .counts()
                .values()
                .any(|count| count * 10 >= (moments.len() - 1) * 9);
        return match table.header.iter().enumerate().find(|(at, name)| regular && *at != time && !name.is_empty()) {
            Some((_, name)) => Err(refuse(format!(
                "the rows are evenly spaced, so they may be intervals, not requests; name the column of counts, \
                    as in column: {name}"
            ))),
            None => Ok((Rate::Replay(moments.into()), None)),
        };
    };
    let is_rate = RATE.contains(&table.header[column].as_str());
    intervals(moments.into_iter().zip(amounts).collect(), is_rate)
        .ok_or_else(|| refuse("counts need rows at two or more times, to tell the interval".into()))
}

fn intervals(mut rows: Vec<(Time, f64)>, is_rate: bool) -> Option<(Rate, Option<String>)> {
    rows.sort_by_key(|(time, _)| *time);
    let rows: Vec<_> =
        rows.into_iter().coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) }).collect();
    let spacings: Vec<_> = rows.windows(2).map(|pair| pair[1].0 - pair[0].0).sorted().collect();
    let interval = *spacings.get(spacings.len().checked_sub(1)? / 2)?;
    let ends = rows.iter().skip(1).map(|(time, _)| *time).chain([rows.last()?.0 + interval]);
    let level = |(&(start, amount), end): (&(Time, f64), Time)| {
        let rate = if is_rate { amount } else { amount / interval.as_seconds() };
        [(start, rate), (end, rate)]
    };
    let gaps = spacings.iter().filter(|spacing| **spacing > interval.scaled(1.5)).count();
    let assumed = (gaps > 0 && !is_rate)
        .then(|| format!("the rate holds across {} in the trace's rows of {interval}", counted(gaps as f64, "gap")));
    Some((Rate::Curve(rows.iter().zip(ends).flat_map(level).collect()), assumed))
}

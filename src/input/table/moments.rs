//! A column of moments. One spelling must fit the whole column.

use compact_str::CompactString;
use jiff::{Timestamp, civil::DateTime, fmt::strtime, tz::Offset};

use super::plain_number;
use crate::model::Time;

const DATES: [&str; 16] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%y", "%d.%m.%Y", "%m/%d/%y", "%d/%m/%y", "%m/%d/%Y", "%d/%m/%Y",
    "%d-%m-%Y", "%m-%d-%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d %Y", "%B %d %Y",
];
const CLOCKS: [&str; 5] = [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", ""];
/// Numbers above this count from 1970, and those below it from 0s.
const EPOCH_SECONDS: f64 = 1e8;

/// Days since 1900, for the years from about 1995 to 2065.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 35_000.0..60_000.0;

/// Each cell with its line.
pub type Cells = [(usize, CompactString)];
type Misfit = (usize, String);

/// Dates count from the earliest of them. Plain durations stay as they are.
pub fn read(cells: &Cells, separator: u8) -> Result<Vec<Time>, Misfit> {
    let Some((_, first)) = cells.first() else { return Ok(Vec::new()) };
    let is_span = |cell: &str| {
        !cell.contains([':', '/', '-'])
            && cell.matches(['.', ',']).count() <= 2
            && plain_number(cell, b'\t').map_or(true, |plain| plain.parse::<Time>().is_ok())
    };
    if is_span(first) && readings(&cells[..1]).is_empty() {
        return spans(cells, separator);
    }
    let readings = readings(cells);
    let whole: Vec<_> =
        readings.iter().filter(|moments| moments.len() == cells.len()).map(|moments| from_earliest(moments)).collect();
    match whole.first() {
        Some(moments) if whole.iter().all(|other| other == moments) => Ok(moments.clone()),
        Some(_) => Err((
            cells[0].0,
            format!("{first:?} is ambiguous: the day or the month may come first; write dates as 2024-01-31"),
        )),
        None => {
            let (line, cell) = &cells[readings.iter().map(Vec::len).max().unwrap_or_default()];
            Err((
                *line,
                format!("{cell:?} is not a time like the others; write seconds, or dates as 2024-01-31 12:00:00"),
            ))
        }
    }
}

fn spans(cells: &Cells, separator: u8) -> Result<Vec<Time>, Misfit> {
    let seconds = |(line, cell): &(usize, CompactString)| {
        let plain = plain_number(cell, separator).map_err(|cause| (*line, cause))?;
        let number = plain.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
        number.map_or_else(|| plain.parse().map(Time::as_seconds).map_err(|cause| (*line, cause)), Ok)
    };
    let numbers = cells.iter().map(seconds).collect::<Result<Vec<_>, _>>()?;
    let earliest = numbers.iter().copied().fold(f64::INFINITY, f64::min);
    if SPREADSHEET_DAYS.contains(&earliest)
        && numbers.iter().all(|number| (earliest..earliest + 400.0).contains(number))
        && numbers.iter().any(|number| number.fract() != 0.0)
    {
        let cause = "is ambiguous: it may be seconds, or a spreadsheet's number for a date; write dates as \
            2024-01-31 12:00:00, or seconds from 0";
        return Err((cells[0].0, format!("{:?} {cause}", cells[0].1)));
    }
    let start = if earliest > EPOCH_SECONDS { earliest } else { 0.0 };
    let unit = [1e9, 1e6, 1e3].into_iter().find(|unit| earliest > EPOCH_SECONDS * 10.0 * unit).unwrap_or(1.0);
    Ok(numbers.iter().map(|number| Time::from_seconds((number - start) / unit)).collect())
}

/// For each spelling that fits the first cell, the cells up to the first that it does not fit.
fn readings(cells: &Cells) -> Vec<Vec<Timestamp>> {
    let utc = |moment: DateTime| Offset::UTC.to_timestamp(moment).ok();
    let read =
        |parse: &dyn Fn(&str) -> Option<Timestamp>| cells.iter().map_while(|(_, cell)| parse(cell)).collect::<Vec<_>>();
    let standard = |cell: &str| {
        let cell = cell.trim_end_matches(" UTC").replace(',', ".");
        let clock_alone = || {
            cell.parse()
                .ok()
                .filter(|_| cell.contains(':'))
                .and_then(|clock| utc(DateTime::from_parts(Default::default(), clock)))
        };
        cell.parse()
            .ok()
            .or_else(|| cell.parse().ok().filter(|_| cell.contains('-')).and_then(utc))
            .or_else(clock_alone)
    };
    let mut readings = vec![read(&standard)];
    if readings[0].len() < cells.len() {
        for date in DATES {
            let formats = CLOCKS.map(|clock| format!("{date}{clock}"));
            let parse = |cell: &str| {
                let cell = cell.replace(", ", " ");
                let moment = formats.iter().find_map(|format| strtime::parse(format, &cell).ok()?.to_datetime().ok());
                moment.filter(|moment| moment.year() > 1900).and_then(utc)
            };
            readings.push(read(&parse));
        }
    }
    readings.retain(|moments| !moments.is_empty());
    readings
}

fn from_earliest(moments: &[Timestamp]) -> Vec<Time> {
    let earliest = moments.iter().min().map_or(0, |moment| moment.as_nanosecond());
    moments.iter().map(|moment| Time((moment.as_nanosecond() - earliest).min(Time::NEVER.0.into()) as i64)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(cells: [&str; 2]) -> Result<f64, Misfit> {
        read(&cells.map(|cell| (2, cell.into())), b',').map(|moments| (moments[1] - moments[0]).as_seconds())
    }

    #[test]
    fn reads_the_common_spellings() {
        let minutes = [
            ["2024-01-31 23:59:00.0000000", "2024-02-01T00:00:00Z"],
            ["31.01.2024 23:59", "01.02.2024 00:00"],
            ["1/31/2024 11:59 PM", "2/1/2024 12:00 AM"],
            ["1706745540000", "1706745600000"],
            ["30s", "1m30s"],
            ["12:00:00", "12:01:00"],
        ];
        minutes.into_iter().for_each(|cells| assert_eq!(seconds(cells), Ok(60.0), "{cells:?}"));
        assert!(seconds(["45356.25", "45356.5"]).unwrap_err().1.contains("spreadsheet"));
        assert!(seconds(["01/02/2024", "02/02/2024"]).unwrap_err().1.contains("ambiguous"));
    }
}

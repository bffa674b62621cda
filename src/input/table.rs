//! CSV files as people save them: with any common separator, under a title, with blank rows.

mod arrivals;
mod moments;
mod trace;

use csv::StringRecord;

pub use self::{arrivals::read_arrivals, trace::read_trace};
use super::{error::InputError, source::Source};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header may have this many lines of title above it.
const TITLE_LINES: usize = 20;

struct Table<'a> {
    source: &'a Source,
    /// In lower case.
    header: Vec<String>,
    separator: u8,
    lines_before: usize,
    body: &'a str,
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

impl<'a> Table<'a> {
    /// The header is the first line that `is_header` accepts.
    fn new(source: &'a Source, is_header: impl Fn(&[String]) -> bool) -> Option<Self> {
        let mut body = source.text.as_str();
        let ending = if body.contains('\n') { '\n' } else { '\r' };
        for (index, line) in source.text.split_inclusive(ending).take(TITLE_LINES).enumerate() {
            body = &body[line.len()..];
            let split = |separator: u8| {
                let cells = reader(line, separator).records().next().and_then(Result::ok).unwrap_or_default();
                (cells.iter().map(|cell| cell.trim().trim_matches('"').to_lowercase()).collect::<Vec<_>>(), separator)
            };
            let (header, separator) = SEPARATORS.map(split).into_iter().rev().max_by_key(|(cells, _)| cells.len())?;
            if is_header(&header) {
                return Some(Self { source, header, separator, lines_before: index + 1, body });
            }
        }
        None
    }

    fn column(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.header.iter().position(|cell| cell == name))
    }

    /// Hands each row that is not blank to `take`, with its line.
    fn each_row(&self, mut take: impl FnMut(&Row) -> Result<(), String>) -> Result<(), InputError> {
        let mut rows = reader(self.body, self.separator);
        let mut row = Row { cells: StringRecord::new(), line: 0, separator: self.separator };
        while rows.read_record(&mut row.cells).map_err(|error| InputError::at(&self.source.name, error.to_string()))? {
            row.line = self.lines_before + row.cells.position().map_or(1, |position| position.line() as usize);
            let is_filled = |cell: &str| !cell.trim().is_empty();
            let outcome = match row.cells.iter().any(is_filled) {
                false => Ok(()),
                true if row.cells.iter().skip(self.header.len()).any(is_filled) => {
                    Err("the row has more cells than the header; put a cell with a comma in quotes".into())
                }
                true if row
                    .cells
                    .iter()
                    .zip(&self.header)
                    .all(|(cell, name)| cell.trim().eq_ignore_ascii_case(name)) =>
                {
                    Ok(())
                }
                true => take(&row),
            };
            outcome.map_err(|cause| InputError::at(self.source.place(row.line), cause))?;
        }
        Ok(())
    }
}

struct Row {
    cells: StringRecord,
    line: usize,
    separator: u8,
}

impl Row {
    fn text(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default().trim()
    }

    fn numeric(&self, column: usize) -> Result<std::borrow::Cow<'_, str>, String> {
        plain_number(self.text(column), self.separator)
    }
}

/// The cell with a decimal point, and without marks between thousands. A unit may follow the number.
fn plain_number(cell: &str, separator: u8) -> Result<std::borrow::Cow<'_, str>, String> {
    const SPACES: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
    if cell.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Ok(cell.into());
    }
    let joined = cell.replace(SPACES, "");
    let marks: Vec<_> = joined.match_indices(['.', ',']).collect();
    let Some(&(at, last)) = marks.last() else { return Ok(joined.into()) };
    let three_follow = joined[at + 1..].bytes().take_while(u8::is_ascii_digit).count() == 3;
    // Where commas are decimal, files have semicolons.
    if marks.len() == 1
        && three_follow
        && (1..=3).contains(&at)
        && !joined.starts_with('0')
        && (last == "," || separator == b';')
    {
        return Err(format!(
            "{cell:?} is ambiguous: its {last:?} may mark decimals or thousands; write it without thousands, or \
                with other than three decimals"
        ));
    }
    let only_thousands = marks.len() > 1 && three_follow && marks.iter().all(|(_, mark)| *mark == last);
    let whole = joined[..at].replace(if only_thousands || last == "," { ['.', ','] } else { [',', ','] }, "");
    Ok(format!("{whole}{}{}", if only_thousands { "" } else { "." }, &joined[at + 1..]).into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_are_read_in_any_convention_unless_ambiguous() {
        for (cell, plain) in [
            ("1,5", "1.5"),
            ("1.234,5", "1234.5"),
            ("1,234.5", "1234.5"),
            ("1,234,567", "1234567"),
            ("1 234", "1234"),
            ("0,250", "0.250"),
            ("1,5Gi", "1.5Gi"),
        ] {
            assert_eq!(super::plain_number(cell, b';').as_deref(), Ok(plain));
        }
        assert_eq!(super::plain_number("1.234", b',').as_deref(), Ok("1.234"));
        assert!(super::plain_number("1.234", b';').is_err() && super::plain_number("1,234", b',').is_err());
    }
}

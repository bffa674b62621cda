//! Writing CSV files.

use std::{
    fmt::Write as _,
    io::{self, Write},
};

use rayon::prelude::*;
use serde_json::Value;
use strum::VariantArray;

use super::{
    folder::File,
    text::{cell, stored},
};
use crate::model::{Figure, Time};

/// A long table is spelled in parts of so many rows, and so many parts are held at a time.
const PART_ROWS: usize = 2_048;
const PARTS: usize = 32;

/// Rows of a CSV file, which are written cell by cell through one buffer.
pub struct Sheet<'w> {
    writer: csv::Writer<&'w mut dyn Write>,
    buffer: String,
    /// The header has so many cells. The writer cannot check that, since it may never have seen the header.
    columns: usize,
    cells_in_row: usize,
}

/// What can stand in a cell.
pub trait Cell {
    fn write(&self, out: &mut String);
}

macro_rules! plain_cells {
    ($($number:ty),*) => {$(
        impl Cell for $number {
            fn write(&self, out: &mut String) {
                let _ = write!(out, "{self}");
            }
        }
    )*};
}
plain_cells!(u8, i32, u32, i64, u64, usize, bool);

impl Cell for &str {
    fn write(&self, out: &mut String) {
        out.push_str(&cell(self));
    }
}

impl Cell for f64 {
    fn write(&self, out: &mut String) {
        super::text::number(*self).write(out);
    }
}

impl Cell for Value {
    fn write(&self, out: &mut String) {
        match self {
            Self::Null => (),
            Self::String(text) => text.as_str().write(out),
            other => drop(write!(out, "{other}")),
        }
    }
}

/// In seconds, to the millisecond. What came before 0s is written as 0.
impl Cell for Time {
    fn write(&self, out: &mut String) {
        let millis = (self.0.max(0) + 500_000) / 1_000_000;
        let _ = if millis % 1_000 == 0 {
            write!(out, "{}", millis / 1_000)
        } else {
            write!(out, "{}.{:03}", millis / 1_000, millis % 1_000)
        };
    }
}

impl<T: Cell> Cell for Option<T> {
    fn write(&self, out: &mut String) {
        self.iter().for_each(|value| value.write(out));
    }
}

fn spell(out: &mut dyn Write, columns: usize, rows: impl FnOnce(&mut Sheet) -> io::Result<()>) -> io::Result<()> {
    let writer = csv::WriterBuilder::new().buffer_capacity(1 << 16).from_writer(out);
    let mut sheet = Sheet { writer, buffer: String::new(), columns, cells_in_row: 0 };
    rows(&mut sheet)?;
    sheet.writer.flush()
}

fn with_header<'a>(
    name: &str,
    header: impl IntoIterator<Item = impl Into<String>>,
    body: impl FnOnce(&mut std::fs::File, usize) -> io::Result<()> + Send + 'a,
) -> File<'a> {
    let header: Vec<String> = header.into_iter().map(Into::into).collect();
    File::new(name, move |path| {
        let mut file = std::fs::File::create(path)?;
        spell(&mut file, header.len(), |sheet| sheet.cells(header.iter().map(String::as_str))?.row(&[]))?;
        body(&mut file, header.len())
    })
}

impl Sheet<'_> {
    pub fn file<'a>(
        name: &str,
        header: impl IntoIterator<Item = impl Into<String>>,
        rows: impl FnOnce(&mut Sheet) -> io::Result<()> + Send + 'a,
    ) -> File<'a> {
        with_header(name, header, |file, columns| spell(file, columns, rows))
    }

    /// A row for each item, spelled on all cores.
    pub fn table<'a, T: Sync>(
        name: &str,
        header: impl IntoIterator<Item = impl Into<String>>,
        items: &'a [T],
        row: impl Fn(&mut Sheet, &T) -> io::Result<()> + Send + Sync + 'a,
    ) -> File<'a> {
        let part = move |items: &[T], columns| {
            let mut text = Vec::new();
            spell(&mut text, columns, |sheet| items.iter().try_for_each(|item| row(sheet, item))).map(|()| text)
        };
        with_header(name, header, move |file, columns| {
            items.chunks(PART_ROWS * PARTS).try_for_each(|items| {
                let parts: Vec<_> = items.par_chunks(PART_ROWS).map(|items| part(items, columns)).collect();
                parts.into_iter().try_for_each(|text| file.write_all(&text?))
            })
        })
    }

    fn put(&mut self, cell: &dyn Cell) -> io::Result<()> {
        self.cells_in_row += 1;
        self.buffer.clear();
        cell.write(&mut self.buffer);
        Ok(self.writer.write_field(&self.buffer)?)
    }

    pub fn cells(&mut self, cells: impl IntoIterator<Item = impl Cell>) -> io::Result<&mut Self> {
        cells.into_iter().try_for_each(|cell| self.put(&cell)).map(|()| self)
    }

    /// These cells end the row.
    pub fn row(&mut self, cells: &[&dyn Cell]) -> io::Result<()> {
        cells.iter().try_for_each(|cell| self.put(*cell))?;
        let cells = std::mem::take(&mut self.cells_in_row);
        if cells != self.columns {
            return Err(io::Error::other(format!("a row has {cells} cells, and its header {}", self.columns)));
        }
        Ok(self.writer.write_record(None::<&[u8]>)?)
    }

    pub fn figures(&mut self, value: impl Fn(Figure) -> f64) -> io::Result<&mut Self> {
        self.cells(Figure::VARIANTS.iter().map(|figure| stored(*figure, value(*figure))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_table_keeps_every_row_in_order() {
        let (numbers, folder) = (Vec::from_iter(0..PART_ROWS * PARTS + PART_ROWS + 1), tempfile::tempdir().unwrap());
        let table = Sheet::table("numbers.csv", ["number", "text"], &numbers, |sheet, at| sheet.row(&[at, &"a,b"]));
        crate::report::folder::replace(folder.path(), vec![table], &[]).unwrap();
        let expected: String = numbers.iter().map(|at| format!("{at},\"a,b\"\n")).collect();
        let written = std::fs::read_to_string(folder.path().join("numbers.csv")).unwrap();
        assert!(written == format!("number,text\n{expected}"));
    }

    #[test]
    fn a_row_must_be_as_wide_as_the_header() {
        let table = Sheet::table("numbers.csv", ["number", "text"], &[1], |sheet, at: &i32| sheet.row(&[at]));
        let error = crate::report::folder::replace(tempfile::tempdir().unwrap().path(), vec![table], &[]).unwrap_err();
        assert_eq!(error.to_string(), "a row has 1 cells, and its header 2");
    }
}

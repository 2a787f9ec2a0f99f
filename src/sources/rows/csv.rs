//! CSV files, as people and spreadsheets save them.

use std::borrow::Cow;
use std::io::{BufRead, Cursor, Read};

use csv::{ErrorKind, Position, Reader, ReaderBuilder, StringRecord};
use datafusion::arrow::array::StringArray;

use super::BATCH_ROWS;
use super::points::Points;
use crate::error::{Error, Result, invalid};
use crate::sources::file::{File, failed_read};

/// A line to put after a whole file. It shows a quote that was never closed, which the parser does not report.
const END: &str = "\n\0";

/// The rows that are not blank. A separator may follow the last cell of each.
pub(crate) struct Rows {
    /// The column names, without the spaces around them.
    pub header: Vec<String>,
    /// Whether the header has a space after each separator, which then belongs to no cell.
    is_spaced: bool,
    points: Points,
    lines: Lines,
}

struct Lines {
    reader: Reader<Box<dyn Read + Send>>,
    are_crlf: bool,
}

impl Rows {
    pub fn open(file: &File) -> Result<Self> {
        let mut input = file.content()?.chain(END.as_bytes());
        let mut start = vec![];
        let mut declared = None;
        let header = loop {
            let mut line = vec![];
            let length = input.read_until(b'\n', &mut line).map_err(|error| failed_read(&error))?;
            // Excel's way to name the separator.
            match line.strip_prefix(b"\"").unwrap_or(&line) {
                [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, ..] if declared.is_none() => {
                    declared = Some(*separator);
                }
                _ if length == 0 || !line.trim_ascii().is_empty() => break line,
                _ => {}
            }
            start.push(b'\n');
        };
        let separator = declared.unwrap_or_else(|| delimiter(&header));
        let are_crlf = header.ends_with(b"\r\n");
        start.extend(header);
        let input: Box<dyn Read + Send> = Box::new(Cursor::new(start).chain(input));
        let reader = ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(input);
        let mut lines = Lines { reader, are_crlf };
        let Some(header) = lines.next_row()? else { invalid!("It has no header. Name the columns in its first line.") };
        let names = || header.iter().take(filled(&header));
        let is_spaced = names().count() > 1 && names().skip(1).all(|name| name.starts_with(' '));
        let header: Vec<_> =
            names().map(|name| if is_spaced { unspaced(name) } else { name.into() }.trim().into()).collect();
        Ok(Self { points: Points::new(separator, header.len()), header, is_spaced, lines })
    }

    /// The cells of some more rows, by column. An empty one is a null.
    pub fn next_batch(&mut self) -> Result<Option<Vec<StringArray>>> {
        let mut rows = vec![];
        let width = self.header.len();
        while rows.len() < BATCH_ROWS
            && let Some(row) = self.lines.next_row()?
        {
            if row.len() < width || filled(&row) > width {
                let line = self.lines.number(row.position());
                let cells = row.len();
                invalid!(
                    "Its header names {width} column(s), but line {line} has {cells} cell(s). \
                     The first line must name every column, with no title above it, and a cell such as \"1,5\" needs its quotes."
                );
            }
            self.points.add(&row);
            rows.push(row);
        }
        let column = |index: usize| {
            let cells = rows.iter().map(|row| if self.is_spaced { unspaced(&row[index]) } else { row[index].into() });
            cells.map(|cell| (!cell.is_empty()).then_some(cell)).collect()
        };
        Ok((!rows.is_empty()).then(|| (0..width).map(column).collect()))
    }

    /// Each column whose numbers may have a point between thousands, by the rows so far, with one of them.
    pub fn ambiguous_numbers(&self) -> impl Iterator<Item = (&str, &str)> {
        let names = self.header.iter().enumerate();
        names.filter_map(|(index, name)| Some((name.as_str(), self.points.ambiguous(index)?)))
    }
}

impl Lines {
    fn next_row(&mut self) -> Result<Option<StringRecord>> {
        let mut row = StringRecord::new();
        while self.reader.read_record(&mut row).map_err(|error| self.unreadable(error))? {
            if row.as_slice().ends_with(END) {
                let line = self.number(row.position());
                invalid!("A quote on line {line} is never closed. Write a quote inside a cell as \"\".");
            }
            if filled(&row) > 0 && row.as_slice() != END.trim_start() {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// The parser starts a row between the CR and the LF before it.
    fn number(&self, start: Option<&Position>) -> u64 {
        start.map_or(1, |start| start.line() + u64::from(self.are_crlf && start.record() > 0))
    }

    fn unreadable(&self, error: csv::Error) -> Error {
        match error.kind() {
            ErrorKind::Io(error) => failed_read(error),
            ErrorKind::Utf8 { pos, .. } => {
                Error::Invalid(format!("Line {} is not UTF-8 text. Save it as UTF-8.", self.number(pos.as_ref())))
            }
            _ => Error::Invalid(format!("It does not read as CSV. {error}")),
        }
    }
}

/// The cell without the space that follows a separator, and without the quotes that this hid from the parser.
fn unspaced(cell: &str) -> Cow<'_, str> {
    let Some(cell) = cell.strip_prefix(' ') else { return cell.into() };
    match cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\"").into(),
        None => cell.into(),
    }
}

/// The number of cells up to the last that is not blank.
fn filled(row: &StringRecord) -> usize {
    (0..row.len()).rfind(|cell| !row[*cell].trim().is_empty()).map_or(0, |cell| cell + 1)
}

/// The separator that the header has most of, outside quotes.
fn delimiter(header: &[u8]) -> u8 {
    let unquoted = || header.split(|byte| *byte == b'"').step_by(2).flatten().take_while(|byte| **byte != b'\r');
    let count = |separator: &u8| unquoted().filter(|byte| *byte == separator).count();
    [b'|', b'\t', b';', b','].into_iter().max_by_key(count).unwrap_or(b',')
}

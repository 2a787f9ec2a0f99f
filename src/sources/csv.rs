//! CSV files, as people and spreadsheets save them.

use std::io::{BufRead, Chain, Cursor, Read};

use csv::{ErrorKind, Reader, ReaderBuilder, StringRecord, Writer};
use datafusion::arrow::array::{Array, StringArray};
use datafusion::datasource::file_format::DEFAULT_SCHEMA_INFER_MAX_RECORD;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::execution::SessionState;
use itertools::Itertools;

use super::data::not;
use super::text;
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Column, Target, Type, quote};

/// DataFusion infers the types, from a tidy copy of the first rows.
pub(crate) async fn read(state: &SessionState, sample: &str) -> Result<Target> {
    let options = state.default_table_options().csv;
    let limit = options.schema_infer_max_rec.unwrap_or(DEFAULT_SCHEMA_INFER_MAX_RECORD);
    let mut reader = Rows::new(sample.as_bytes())?;
    let rows = reader.take(limit)?;
    let mut tidy = Writer::from_writer(vec![]);
    for row in [&reader.header].into_iter().chain(&rows) {
        tidy.write_record(row.iter().take(reader.header.len()).map(str::trim)).map_err(unreadable)?;
    }
    let tidy = tidy.into_inner().map_err(|error| unreadable(error.into_error().into()))?;
    let format = CsvFormat::default().with_options(options).with_delimiter(b',');
    let chunks = futures::stream::iter([Ok(tidy.into())]);
    let (schema, _) = format.infer_schema_from_stream(state, limit, chunks).await.map_err(not("CSV"))?;
    let target = Target::from_arrow(&schema)?;
    let columns = target.columns.into_iter().enumerate().map(|(index, column)| refine(column, &cells(&rows, index)));
    Ok(Target { columns: columns.collect(), ..target })
}

/// One column of `rows`. An empty cell is a null.
pub(crate) fn cells(rows: &[StringRecord], index: usize) -> StringArray {
    rows.iter().map(|row| row.get(index).filter(|cell| !cell.is_empty())).collect()
}

/// Corrects an inferred type that would change the values, and says why a column that looks like more is a string.
fn refine(mut column: Column, values: &StringArray) -> Column {
    let texts = || values.iter().flatten().map(str::trim).filter(|text| !text.is_empty());
    let is_padded = |text: &&str| matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]);
    let is_rounded = |text: &&str| {
        let plain = text.trim_start_matches('+');
        let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let differs = |number: f64| number.to_string() != plain && format!("{number:.places$}") != plain;
        !plain.contains(['e', 'E']) && plain.trim_end_matches('0').len() > 16 && plain.parse().is_ok_and(differs)
    };
    let has_zone = |text: &str| text.get(11..).is_some_and(|time| time.contains(['Z', '+', '-']));
    let is_figure =
        |text: &str| text.chars().all(|c| c.is_numeric() || c.is_whitespace() || ",./-+:$€£¥%()−".contains(c));
    let is_amount = |text: &&str| text.contains([',', '$', '€', '£', '¥', '%', '−']) || text.ends_with([')', '-']);
    let is_number = |text: &&str| text.parse::<f64>().is_ok();
    let is_date = |text: &&str| {
        let day = text.split(' ').next().unwrap_or_default();
        ['/', '.', '-'].iter().any(|sign| {
            matches!(day.split(*sign).map(str::len).collect_vec()[..], [1 | 2, 1 | 2, 2 | 4] | [4, 1 | 2, 1 | 2])
        })
    };
    let spelling = match column.ty {
        Type::Long | Type::Double if let Some(text) = texts().find(is_padded) => {
            Some((text, "a number would lose its leading zero"))
        }
        Type::Double => texts().find(is_rounded).map(|text| (text, "a DOUBLE would round it, and a DECIMAL would not")),
        Type::String if texts().all(is_figure) => match texts().find(is_date) {
            Some(text) => Some((text, "a date is spelled 2025-03-01")),
            None => texts().find(is_amount).map(|text| (text, "a number is spelled 1250.50")),
        },
        Type::String if 2 * texts().filter(is_number).count() > texts().count() => {
            texts().find(|text| !is_number(text)).map(|text| (text, "most of its values are numbers"))
        }
        _ => None,
    };
    if let Some((text, why)) = spelling {
        let remark = format!("{} is a STRING, as it has {}: {why}.", column.name, quote(text));
        column = Column { ty: Type::String, ..column }.with_remark(remark);
    }
    match column.ty {
        Type::Timestamp if texts().all(has_zone) => column.ty = Type::Timestamptz,
        Type::TimestampNs if texts().all(has_zone) => column.ty = Type::TimestamptzNs,
        _ => {}
    }
    let column = text::with_other_types(column, values);
    if values.null_count() == 0 { column.or_required() } else { column }
}

/// A line to put after a whole file. It shows a quote that was never closed, which the parser does not report.
pub(crate) const END: &str = "\n\0";

/// The rows that are not blank. A separator may follow the last cell of each.
pub(crate) struct Rows<R> {
    /// The column names, without the spaces around them.
    pub header: StringRecord,
    reader: Reader<Chain<Cursor<Vec<u8>>, R>>,
}

impl<R: BufRead> Rows<R> {
    pub fn new(mut input: R) -> Result<Self> {
        let mut start = vec![];
        let mut declared = None;
        let header = loop {
            let mut line = vec![];
            let length = input.read_until(b'\n', &mut line).map_err(|error| unreadable(error.into()))?;
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            // Excel's way to name the separator.
            match line.strip_prefix(b"\"").unwrap_or(line) {
                [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, ..] if declared.is_none() => {
                    declared = Some(*separator);
                }
                _ if length == 0 || !line.trim_ascii().is_empty() => break line.to_vec(),
                _ => {}
            }
            start.push(b'\n');
        };
        let mut builder = ReaderBuilder::new();
        builder.delimiter(declared.unwrap_or_else(|| delimiter(&header))).has_headers(false).flexible(true);
        start.extend(header);
        let mut rows =
            Self { header: StringRecord::new(), reader: builder.from_reader(Cursor::new(start).chain(input)) };
        let Some(header) = rows.next()? else { invalid!("It has no header. Name the columns in its first line.") };
        rows.header = header.iter().take(filled(&header)).map(str::trim).collect();
        Ok(rows)
    }

    /// Up to `limit` more rows.
    pub fn take(&mut self, limit: usize) -> Result<Vec<StringRecord>> {
        let mut rows = vec![];
        let width = self.header.len();
        while rows.len() < limit
            && let Some(row) = self.next()?
        {
            if row.len() < width || filled(&row) > width {
                let line = row.position().map_or(0, csv::Position::line);
                let cells = row.len();
                invalid!(
                    "Its header names {width} column(s), but line {line} has {cells} cell(s). \
                     The first line must name every column, with no title above it."
                );
            }
            rows.push(row);
        }
        Ok(rows)
    }

    fn next(&mut self) -> Result<Option<StringRecord>> {
        let mut row = StringRecord::new();
        while self.reader.read_record(&mut row).map_err(unreadable)? {
            if row.as_slice().ends_with(END) {
                let line = row.position().map_or(0, csv::Position::line);
                invalid!("A quote on line {line} is never closed. Write a quote inside a cell as \"\".");
            }
            if filled(&row) > 0 && row.as_slice() != END.trim_start() {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }
}

/// The number of cells up to the last that is not blank.
fn filled(row: &StringRecord) -> usize {
    (0..row.len()).rfind(|cell| !row[*cell].trim().is_empty()).map_or(0, |cell| cell + 1)
}

/// The separator that the header has most of, outside quotes.
fn delimiter(header: &[u8]) -> u8 {
    let count =
        |separator: &u8| header.split(|byte| *byte == b'"').step_by(2).flatten().filter(|b| *b == separator).count();
    [b'|', b'\t', b';', b','].into_iter().max_by_key(count).unwrap_or(b',')
}

fn unreadable(error: csv::Error) -> Error {
    Error::Invalid(match error.kind() {
        ErrorKind::Utf8 { pos, .. } => {
            format!("Line {} is not UTF-8 text. Save it as UTF-8.", pos.as_ref().map_or(1, csv::Position::line))
        }
        _ => format!("It does not read as CSV. {error}"),
    })
}

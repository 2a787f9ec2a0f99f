//! The point in a CSV file's `1.200`, which in much of the world divides thousands.

use csv::StringRecord;

/// What the rows so far show of the points in each column's numbers.
pub(super) struct Points {
    /// Whether the file was written where a comma is the decimal mark. Spreadsheets then separate cells by `;`.
    has_decimal_commas: bool,
    columns: Vec<Point>,
}

#[derive(Clone)]
enum Point {
    Unseen,
    /// Each could divide thousands, as this first one.
    Either(String),
    Decimal,
}

impl Points {
    pub fn new(separator: u8, width: usize) -> Self {
        Self { has_decimal_commas: separator == b';', columns: vec![Point::Unseen; width] }
    }

    pub fn add(&mut self, row: &StringRecord) {
        for (cell, point) in row.iter().zip(&mut self.columns) {
            let number = cell.trim().trim_start_matches(['+', '-']);
            let (whole, rest) = number.split_at(number.bytes().take_while(u8::is_ascii_digit).count());
            match rest.strip_prefix('.').filter(|fraction| are_digits(fraction)) {
                Some(fraction) if fraction.len() != 3 || !matches!(whole.len(), 1..=3) || whole.starts_with('0') => {
                    *point = Point::Decimal;
                }
                Some(_) if matches!(point, Point::Unseen) => *point = Point::Either(cell.trim().into()),
                Some(_) => {}
                None => self.has_decimal_commas |= !whole.is_empty() && has_decimal_comma(rest),
            }
        }
    }

    /// A number of this column that may be meant either way.
    pub fn ambiguous(&self, column: usize) -> Option<&str> {
        match &self.columns[column] {
            Point::Either(number) if self.has_decimal_commas => Some(number),
            _ => None,
        }
    }
}

fn are_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `rest`, which follows a number's first digits, is like `,99` or `.250,5 €`.
fn has_decimal_comma(rest: &str) -> bool {
    rest.starts_with([',', '.'])
        && rest.split_once(',').is_some_and(|(groups, fraction)| {
            let fraction = fraction.trim_end_matches(['€', '%']).trim_end();
            groups.split('.').skip(1).all(are_digits)
                && are_digits(fraction)
                && (fraction.len() != 3 || !groups.is_empty())
        })
}

//! The type of a new column for values that a file has as text, and the other types that hold them.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, StringArray};
use itertools::Itertools;

use super::Purpose;
use crate::evolve::model::{Column, Moment, Type, quote};
use crate::exec::values::{CastKind, assign};
use crate::sources::walk::typed;

/// For integers that a `BIGINT` does not hold.
const HUGE: Type = Type::Decimal { precision: 38, scale: 0 };

/// What all the values of a column have in common. Each of them has a say, and none is kept but a few examples.
pub(super) struct Texts {
    /// The type that they are spelled as.
    spelled_as: Option<Type>,
    /// The types that `COPY .. FROM` would load them into.
    holders: Vec<Type>,
    /// The most digits before and after the point, if all are numbers.
    digits: Option<(u8, u8)>,
    count: usize,
    numbers: usize,
    /// Whether all have only digits and the signs that go with them.
    are_figures: bool,
    examples: Examples,
}

/// The first value of each kind that keeps a column a string.
#[derive(Default)]
struct Examples {
    ambiguous: Option<String>,
    padded: Option<String>,
    rounded: Option<String>,
    date: Option<String>,
    amount: Option<String>,
    no_number: Option<String>,
    /// One that lacks a zone after times that have one, or the reverse.
    other_clock: Option<String>,
}

impl Texts {
    pub fn new(purpose: Purpose) -> Self {
        use Type::*;
        let types = [Boolean, Int, Long, Float, Double, Date, Time, Timestamp, Timestamptz, TimestampNs, TimestamptzNs];
        let is_target = purpose == Purpose::Target;
        Self {
            spelled_as: None,
            holders: if is_target { types.into_iter().chain([String, Uuid]).collect() } else { vec![] },
            digits: is_target.then_some((0, 0)),
            count: 0,
            numbers: 0,
            are_figures: true,
            examples: Examples::default(),
        }
    }

    pub fn add_cells(&mut self, cells: &StringArray) {
        for text in filled(cells) {
            let ty = if self.spelled_as == Some(Type::String) { Type::String } else { type_of_cell(text) };
            self.add_value(ty, text);
            self.note_spelling(text);
        }
        self.narrow(cells);
    }

    /// Adds JSON values, given as they are spelled and as their `texts`.
    pub fn add_json<'a>(&mut self, spelled: impl Iterator<Item = &'a str>, texts: &StringArray) {
        for value in spelled {
            let ty = match value.as_bytes() {
                [b'"', ..] => Type::String,
                [b't' | b'f', ..] => Type::Boolean,
                _ => type_of_number(value).unwrap_or(Type::String),
            };
            self.add_value(ty, value);
        }
        self.narrow(texts);
    }

    /// Notes a number whose point may divide thousands.
    pub fn doubt(&mut self, number: &str) {
        self.examples.ambiguous.get_or_insert_with(|| number.into());
    }

    fn add_value(&mut self, ty: Type, text: &str) {
        use Type::*;
        if matches!(ty, Long | Double | HUGE) {
            keep_first(&mut self.examples.padded, text, is_padded);
            keep_first(&mut self.examples.rounded, text, is_rounded);
        }
        let either = |one: &Type, other: &Type| match (one, other) {
            _ if one == other => Some(one.clone()),
            (Long, Double | Decimal { .. }) | (Decimal { .. }, Double) => Some(other.clone()),
            (Date, Timestamp | TimestampNs) => Some(other.clone()),
            (Timestamp, TimestampNs) | (Timestamptz, TimestamptzNs) => Some(other.clone()),
            _ => None,
        };
        let before = self.spelled_as.take().unwrap_or_else(|| ty.clone());
        let both = either(&before, &ty).or_else(|| either(&ty, &before));
        let is_time = |ty: &Type| matches!(ty, Date | Timestamp | TimestampNs | Timestamptz | TimestamptzNs);
        if both.is_none() && is_time(&before) && is_time(&ty) {
            self.examples.other_clock = Some(text.into());
        }
        self.spelled_as = Some(both.unwrap_or(String));
    }

    /// Gathers what the note of a string needs.
    fn note_spelling(&mut self, text: &str) {
        self.count += 1;
        if matches!(self.spelled_as, Some(Type::Long | Type::Double)) || text.parse::<f64>().is_ok() {
            self.numbers += 1;
            return;
        }
        keep_first(&mut self.examples.no_number, text, |_| true);
        self.are_figures = self.are_figures && is_figure(text);
        if self.are_figures && self.spelled_as == Some(Type::String) {
            keep_first(&mut self.examples.date, text, is_date);
            keep_first(&mut self.examples.amount, text, is_amount);
        }
    }

    /// Leaves only the types that also hold `values`.
    fn narrow(&mut self, values: &StringArray) {
        self.holders.retain(|ty| {
            // Most types fail on the first value, which spares the others.
            fits(&values.slice(0, values.len().min(1)), ty)
                && fits(values, ty)
                && (*ty != Type::Float || filled(values).all(float_keeps_digits))
        });
        let most = |most: (u8, u8), it: (u8, u8)| (it.0.max(most.0), it.1.max(most.1));
        self.digits = self.digits.and_then(|so_far| filled(values).map(digits).fold_options(so_far, most));
    }

    /// The column, whose note says why it is a string if it looks like more.
    pub fn column(&self, name: &str) -> Column {
        let ty = self.spelled_as.clone().unwrap_or(Type::String);
        let mut column = match self.why_text(&ty) {
            Some((text, why)) => {
                typed(Type::String).with_remark(format!("{name} is a STRING, as it has {}: {why}.", quote(text)))
            }
            None => typed(ty),
        };
        column.unstated_mut().digits = self.digits;
        column.or_types(self.holders.clone())
    }

    fn why_text(&self, ty: &Type) -> Option<(&str, &'static str)> {
        let Examples { ambiguous, padded, rounded, date, amount, no_number, other_clock } = &self.examples;
        let is_text = *ty == Type::String;
        let reasons = [
            (!is_text, padded, "a number would lose its leading zero"),
            (*ty == Type::Double, ambiguous, "its point may divide thousands, as in files with decimal commas"),
            (*ty == Type::Double, rounded, "a DOUBLE would round it, and a DECIMAL would not"),
            (is_text, other_clock, "some of its times have a zone, and some have none"),
            (is_text && self.are_figures, date, "a date is spelled 2025-03-01"),
            (is_text && self.are_figures, amount, "a number is spelled 1250.50"),
            (is_text && 2 * self.numbers > self.count, no_number, "most of its values are numbers"),
        ];
        reasons.into_iter().find_map(|(applies, example, why)| Some((example.as_deref().filter(|_| applies)?, why)))
    }
}

fn keep_first(example: &mut Option<String>, text: &str, is_one: impl Fn(&str) -> bool) {
    if example.is_none() && is_one(text) {
        *example = Some(text.into());
    }
}

fn filled(values: &StringArray) -> impl Iterator<Item = &str> {
    values.iter().flatten().map(str::trim).filter(|text| !text.is_empty())
}

fn type_of_cell(text: &str) -> Type {
    // Many a code looks like `12E3` or has 20 digits, and hardly a quantity.
    let is_code =
        || text.split_once(['e', 'E']).is_some_and(|(start, _)| start.len() > 1 && !text.contains(['.', '+', '-']));
    match text {
        _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => Type::Boolean,
        "NaN" | "nan" | "inf" | "-inf" => Type::Double,
        _ => match type_of_number(text) {
            Some(HUGE) => Type::String,
            Some(Type::Double) if is_code() => Type::String,
            number => number.or_else(|| type_of_time(text)).unwrap_or(Type::String),
        },
    }
}

/// A leading `+` is left to telephone numbers.
fn type_of_number(text: &str) -> Option<Type> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    if !unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
        None
    } else if text.parse::<i64>().is_ok() {
        Some(Type::Long)
    } else if unsigned.len() <= 38 && unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        Some(HUGE)
    } else {
        text.parse::<f64>().ok().filter(|number| number.is_finite()).map(|_| Type::Double)
    }
}

fn type_of_time(text: &str) -> Option<Type> {
    let moment = Moment::parse(text).filter(|_| matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, ..]))?;
    Some(match (moment.zone.is_some(), moment.nanoseconds % 1000 != 0) {
        _ if moment.is_cut => return None,
        _ if text.len() == 10 => Type::Date,
        (false, false) => Type::Timestamp,
        (false, true) => Type::TimestampNs,
        (true, false) => Type::Timestamptz,
        (true, true) => Type::TimestamptzNs,
    })
}

fn is_padded(text: &str) -> bool {
    matches!(text.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..])
}

fn is_rounded(text: &str) -> bool {
    if let Some((digits, _)) = text.split_once(['e', 'E']) {
        return text.parse() == Ok(0.0) && digits.parse() != Ok(0.0);
    }
    let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let differs = |number: f64| number.to_string() != text && format!("{number:.places$}") != text;
    text.trim_end_matches('0').len() > 15 && text.parse().is_ok_and(differs)
}

fn is_figure(text: &str) -> bool {
    text.chars().all(|c| c.is_numeric() || c.is_whitespace() || ",./-+:$€£¥%()−".contains(c))
}

fn is_amount(text: &str) -> bool {
    text.contains([',', '$', '€', '£', '¥', '%', '−']) || text.ends_with([')', '-'])
}

fn is_date(text: &str) -> bool {
    let day = text.split(' ').next().unwrap_or_default();
    ['/', '.', '-'].iter().any(|sign| {
        matches!(day.split(*sign).map(str::len).collect_vec()[..], [1 | 2, 1 | 2, 2 | 4] | [4, 1 | 2, 1 | 2])
    })
}

/// Whether `COPY .. FROM` would load all of the values into a column of this type.
fn fits(values: &StringArray, ty: &Type) -> bool {
    let values: ArrayRef = Arc::new(values.clone());
    let assigned = assign(&values, &Column::new("", ty.clone()), CastKind::Load);
    assigned.is_ok_and(|(_, outcomes)| outcomes.first_failure().is_none())
}

fn float_keeps_digits(text: &str) -> bool {
    let widened = text.parse::<f32>().ok().and_then(|number| number.to_string().parse::<f64>().ok());
    widened.map(f64::to_bits) == text.parse().ok().map(f64::to_bits)
}

/// The numbers of digits before and after a number's point.
fn digits(text: &str) -> Option<(u8, u8)> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let plain = if text.contains(['e', 'E']) { number.to_string() } else { text.to_owned() };
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    let lengths = [whole.trim_start_matches(['+', '-', '0']).len(), fraction.trim_end_matches('0').len()];
    Some((lengths[0].try_into().ok()?, lengths[1].try_into().ok()?))
}

//! Casts from and to text.

use std::sync::Arc;

use bigdecimal::{BigDecimal, RoundingMode};
use datafusion::arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, FixedSizeBinaryArray, PrimitiveArray, StringViewArray,
};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, DecimalType, Float32Type, Float64Type, Int32Type, Int64Type, i256,
};
use datafusion::common::Result;
use uuid::Uuid;

use super::numbers::{DOUBLE_DIGITS, prints_as};
use super::{CastKind, Report};
use crate::evolve::model::{Moment, Numeral, parse_boolean, plain_number, without_blanks};
use crate::exec::values::arrays::{from_ticks, in_form, primitives, shown, texts};
use crate::exec::values::clock::Clock;
use crate::exec::values::exact::{from_unscaled, range};
use crate::exec::values::family::digits;

/// A float gives back any number of this many digits.
const FLOAT_DIGITS: usize = 6;
/// The longest number that is read for a decimal of over 38 digits.
const LONGEST_NUMBER: usize = 1_000;

/// Why a text is no value of a type.
enum Fault {
    Unreadable(&'static str),
    OutOfRange,
    Ambiguous(&'static str),
}

/// A value, and whether it is just what the text says.
type Parsed<T> = Result<(T, bool), Fault>;

/// Reads one row, and reports on it.
#[inline]
fn read<T>(texts: &StringViewArray, row: usize, report: &mut Report, parse: impl Fn(&str) -> Parsed<T>) -> Option<T> {
    let mut text = texts.value(row);
    if report.kind == CastKind::Load {
        text = text.trim();
        if text.is_empty() {
            return None;
        }
    }
    let shown = || shown(texts, row);
    match parse(text) {
        Ok((value, is_exact)) => report.keeps(row, is_exact, shown).then_some(value),
        Err(Fault::Unreadable(why)) => report.misfit(row, shown, why),
        Err(Fault::OutOfRange) => report.overflow(row, shown),
        Err(Fault::Ambiguous(why)) => report.refuse(row, shown, why),
    }
}

fn read_all<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    report: &mut Report,
    parse: impl Fn(&str) -> Parsed<T::Native>,
) -> Result<PrimitiveArray<T>> {
    let texts = texts(values)?;
    Ok(primitives(texts.len(), texts.nulls(), |row| read(&texts, row, report, &parse)))
}

pub(super) fn to_exact(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    let ty = report.to;
    let (whole, scale) = digits(ty).unwrap_or_default();
    let Some(range) = range(ty) else {
        let decimals = read_all::<Decimal256Type>(values, report, |text| wide_decimal(text, whole, scale))?;
        return Ok(Arc::new(decimals.with_data_type(ty.clone())));
    };
    let is_integer = ty.is_integer();
    let parse = |text: &str| {
        let (unscaled, is_exact) = match plain_number(text, scale as i8) {
            Some(unscaled) => (unscaled, true),
            None => {
                Numeral::parse(text).ok_or_else(|| no_number(text))?.scaled(scale as i8).ok_or(Fault::OutOfRange)?
            }
        };
        // DuckDB rounds it, and Spark refuses it.
        if is_integer && !is_exact {
            return Err(Fault::Unreadable("it has a fraction, so cast it to a DECIMAL first"));
        }
        range.contains(&unscaled).then_some((unscaled, is_exact)).ok_or(Fault::OutOfRange)
    };
    Ok(match ty {
        DataType::Int32 => Arc::new(read_integers::<Int32Type>(values, report, &parse, |number| number as i32)?),
        DataType::Int64 => Arc::new(read_integers::<Int64Type>(values, report, &parse, |number| number)?),
        _ => from_unscaled(read_all::<Decimal128Type>(values, report, parse)?, ty)?,
    })
}

/// Reads all texts as short integers, in one tight loop. Only the others go through `parse`.
fn read_integers<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    report: &mut Report,
    parse: &dyn Fn(&str) -> Parsed<i128>,
    narrow: impl Fn(i64) -> T::Native,
) -> Result<PrimitiveArray<T>> {
    let texts = texts(values)?;
    let not_short = narrow(-1);
    let short = Vec::from_iter(texts.views().iter().map(|view| short_integer(*view).map_or(not_short, &narrow)));
    if !short.contains(&not_short) {
        return Ok(PrimitiveArray::new(short.into(), texts.nulls().cloned()));
    }
    Ok(primitives(texts.len(), texts.nulls(), |row| match short[row] {
        number if number == not_short => read(&texts, row, report, parse).map(|number| narrow(number as i64)),
        number => Some(number),
    }))
}

/// The number in a view of one to eight digits, all read at once.
#[inline]
fn short_integer(view: u128) -> Option<i64> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let padding = 8u32.wrapping_sub(view as u32);
    // The first digit is in the lowest byte, so the shift puts zeros in front.
    let digits = ((view >> 32) as u64 ^ (ONES * u64::from(b'0'))).wrapping_shl(padding.wrapping_mul(8));
    let is_short = (padding < 8) & ((digits | digits.wrapping_add(ONES * 6)) & (ONES * 0xf0) == 0);
    // Adds each group of digits, at its weight, to the next.
    let join = |groups: u64, weight: u64, bits: u32| groups.wrapping_mul(weight << bits | 1) >> bits;
    let pairs = join(digits, 10, 8) & 0x00ff_00ff_00ff_00ff;
    let fours = join(pairs, 100, 16) & 0x0000_ffff_0000_ffff;
    is_short.then_some(join(fours, 10_000, 32) as i64)
}

#[cold]
fn no_number(text: &str) -> Fault {
    const COMMA: &str =
        "a number has no comma, so use replace to make it a point, or to take it from between thousands";
    let has_commas = text.contains(',') && Numeral::parse(&text.replace([',', '.'], "")).is_some();
    Fault::Unreadable(if has_commas { COMMA } else { "" })
}

fn wide_decimal(text: &str, whole: i64, scale: i64) -> Parsed<i256> {
    let numeral = Numeral::parse(text).ok_or_else(|| no_number(text))?;
    let size = numeral.size();
    if size == (0, 0) {
        return Ok((i256::ZERO, true));
    }
    let is_short = size.0 <= whole && size.1 <= LONGEST_NUMBER as i64 && text.len() <= LONGEST_NUMBER;
    let unscaled = is_short.then(|| {
        let number = without_blanks(text).parse::<BigDecimal>().ok()?.with_scale_round(scale, RoundingMode::HalfUp);
        i256::from_string(&number.as_bigint_and_scale().0.to_string())
    });
    let fits = |unscaled: &i256| Decimal256Type::is_valid_decimal_precision(*unscaled, (whole + scale) as u8);
    Ok((unscaled.flatten().filter(fits).ok_or(Fault::OutOfRange)?, size.1 <= scale))
}

pub(super) fn to_float(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    fn parse<T>(text: &str, sure_digits: usize, checks: impl Fn(&str) -> bool) -> Parsed<T>
    where
        T: std::str::FromStr + std::fmt::LowerExp + Into<f64> + Copy,
    {
        let text = without_blanks(text);
        let float: T = text.parse().map_err(|_| no_number(text))?;
        if float.into().is_infinite() && Numeral::parse(text).is_some() {
            return Err(Fault::OutOfRange);
        }
        let is_short = || text.len() <= sure_digits && !text.contains(['e', 'E']);
        let is_same_integer = || text.parse() == Ok(float.into() as i128);
        Ok((float, !checks(text) || is_short() || prints_as(float, text) || is_same_integer()))
    }
    let (of_integers, of_fractions) = (report.asks_rounding(), report.on_fractions().asks_rounding());
    let checks = |text: &str| of_fractions || (of_integers && !text.contains(['.', 'e', 'E']));
    Ok(match report.to {
        DataType::Float32 => Arc::new(read_all::<Float32Type>(values, report, |it| parse(it, FLOAT_DIGITS, checks))?),
        _ => Arc::new(read_all::<Float64Type>(values, report, |it| parse(it, DOUBLE_DIGITS, checks))?),
    })
}

pub(super) fn to_boolean(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    let texts = texts(values)?;
    let parse = |text: &str| Ok((parse_boolean(text).ok_or(Fault::Unreadable(""))?, true));
    let truths = (0..texts.len()).map(|row| texts.is_valid(row).then(|| read(&texts, row, report, parse))?);
    Ok(Arc::new(truths.collect::<BooleanArray>()))
}

pub(super) fn to_time(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    const WHICH_CLOCK: &str = "it has a zone, and the type has none. \
                               Cast it to TIMESTAMPTZ for that instant, or cut the zone off to keep its clock";
    let clock = Clock::of(report.to)?;
    let ticks = |moment: Moment, seconds: i64| {
        let (ticks, is_exact) = clock.join(seconds, moment.nanoseconds).ok_or(Fault::OutOfRange)?;
        Ok((ticks, is_exact && !moment.is_cut))
    };
    let ticks = match report.to {
        DataType::Date32 => read_all::<Int64Type>(values, report, |text| {
            let date = Moment::parse_date(text).ok_or(Fault::Unreadable(""))?;
            ticks(date, date.seconds)
        }),
        DataType::Timestamp(..) => read_all(values, report, |text| {
            let moment = Moment::parse(text).ok_or(Fault::Unreadable(""))?;
            match moment.utc_seconds(clock.zone_or_utc()).ok_or(Fault::OutOfRange)? {
                utc if clock.zone.is_none() && utc != moment.seconds => Err(Fault::Ambiguous(WHICH_CLOCK)),
                utc => ticks(moment, utc),
            }
        }),
        _ => read_all(values, report, |text| {
            let time = Moment::parse_time(text).ok_or(Fault::Unreadable("one is written as 10:30:00"))?;
            ticks(time, time.seconds)
        }),
    };
    from_ticks(ticks?, report.to)
}

pub(super) fn to_uuid(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    let texts = texts(values)?;
    let parse = |text: &str| Ok((Uuid::parse_str(without_blanks(text)).map_err(|_| Fault::Unreadable(""))?, true));
    let ids = (0..texts.len()).map(|row| texts.is_valid(row).then(|| read(&texts, row, report, parse))?);
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(ids, 16)?))
}

pub(super) fn from_uuid(values: &ArrayRef, _: &mut Report) -> Result<ArrayRef> {
    let ids = values.as_fixed_size_binary().iter();
    Ok(Arc::new(ids.map(|id| Some(Uuid::from_slice(id?).ok()?.to_string())).collect::<StringViewArray>()))
}

pub(super) fn from_bytes(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    const NOT_TEXT: &str = "these bytes are no UTF-8 text, so use hex or base64";
    let bytes = in_form(values, &DataType::LargeBinary)?;
    let texts = bytes.as_binary::<i64>().iter().enumerate().map(|(row, bytes)| {
        str::from_utf8(bytes?).ok().or_else(|| report.misfit(row, || shown(values, row), NOT_TEXT))
    });
    Ok(Arc::new(texts.collect::<StringViewArray>()))
}

/// A quotient has as many places as it needs.
pub(super) fn from_quotient(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    const NO_END: &str = "its digits do not end, so round it first";
    let digits = texts(values)?;
    let texts = digits.iter().enumerate().map(|(row, text)| match text?.trim_end_matches('0') {
        short if short.len() == text?.len() => report.refuse(row, || shown(values, row), NO_END),
        short => Some(short.trim_end_matches('.')),
    });
    Ok(Arc::new(texts.collect::<StringViewArray>()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(0), ..Default::default() })]
        #[test]
        fn a_short_integer_is_just_that(text in "[0-9]{0,9}|[0-9]{0,4}[\\x00-\\x7fé][0-9]{0,4}") {
            let is_short = text.len() <= 8 && text.bytes().all(|byte| byte.is_ascii_digit());
            let view = StringViewArray::from(vec![&*text]).views()[0];
            prop_assert_eq!(short_integer(view), text.parse().ok().filter(|_| is_short));
        }
    }
}

//! Operators and functions on dates and times. DataFusion's go through nanoseconds, which end in 1677 and 2262.

use std::sync::Arc;

use chrono::{Datelike, Days, Months, NaiveDate, NaiveDateTime, NaiveTime};
use datafusion::arrow::array::{AsArray, Int64Array};
use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::datetime::date_part;

use super::call::{Call, Last, check_constant, each_row};
use crate::evolve::model::{DAY_SECONDS, Zone};
use crate::exec::values::arrays::{self, longs, texts};
use crate::exec::values::cast::CastKind;
use crate::exec::values::clock::{self, Clock, SECOND_NANOS, is_in_utc, tick_of};
use crate::exec::values::exact::{Operation, QUOTIENT, Rounding};
use crate::exec::values::family::{Family, decimal};
use crate::exec::values::kernel::Kernel;
use crate::exec::values::refuse;
use crate::exec::values::rules::Use;
use crate::exec::values::typed::Typed;

const MINUTE: i64 = 60 * SECOND_NANOS;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = DAY_SECONDS * SECOND_NANOS;
const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

/// The days of a date, or the ticks of a time.
fn ticks(value: Typed) -> Typed {
    Kernel::new("ticks", DataType::Int64, |values, _| Ok(Arc::new(longs(&values[0])?))).call(vec![value])
}

/// Undoes [`ticks`]. A part of a tick is rounded.
fn from_ticks(call: &Call, ticks: Typed, ty: &DataType) -> Result<Typed> {
    let whole = if ticks.ty().is_integer() { ticks } else { round(ticks, Rounding::HalfUp) };
    let to = ty.clone();
    let kernel = Kernel::new(format!("from_ticks[{ty}]"), ty.clone(), move |ticks, outcomes| {
        let given = longs(&ticks[0])?;
        let fits = |row| to != DataType::Date32 || i32::try_from(given.value(row)).is_ok();
        let checked =
            each_row(ticks, outcomes, |row| if fits(row) { Ok(Some(given.value(row))) } else { Err(out_of_range()) });
        arrays::from_ticks(checked, &to)
    });
    Ok(kernel.call(vec![call.cast(whole, &DataType::Int64)?]))
}

fn out_of_range() -> String {
    "The date or time is out of range".into()
}

fn round(number: Typed, rounding: Rounding) -> Typed {
    Typed::arithmetic([number, Typed::constant(0i64)], Operation::Round(rounding), decimal(38, 0))
}

/// A count of one unit as a count of another. Both are in nanoseconds.
fn rescaled(count: Typed, from: i64, to: i64) -> Typed {
    match from >= to {
        true => Typed::arithmetic([count, Typed::constant(from / to)], Operation::Multiply, QUOTIENT),
        false => Typed::arithmetic([count, Typed::constant(to / from)], Operation::Divide, QUOTIENT),
    }
}

/// A date, timestamp or text as a timestamp.
fn timestamp(call: &Call, value: Typed) -> Result<Typed> {
    let ty = call.rules.timestamp_for(&value);
    if value.family() == Family::Timestamp { Ok(value) } else { call.cast(value, &ty) }
}

/// The same, but with at least microseconds.
fn fine_timestamp(call: &Call, value: Typed) -> Result<Typed> {
    let value = timestamp(call, value)?;
    match value.ty().clone() {
        DataType::Timestamp(unit, zone) => {
            call.cast(value, &DataType::Timestamp(unit.max(TimeUnit::Microsecond), zone))
        }
        _ => Ok(value),
    }
}

/// A function from a date or timestamp, and an integer, to one of the same type. Both are in its ticks.
fn on_ticks(
    name: String,
    value: Typed,
    number: Typed,
    function: impl Fn(Clock, i64, i64) -> Option<i64> + Send + Sync + 'static,
) -> Result<Typed> {
    let ty = value.ty().clone();
    let clock = Clock::of(&ty)?;
    let kernel = Kernel::new(name, ty.clone(), move |arguments, outcomes| {
        let (ticks, numbers) = (longs(&arguments[0])?, longs(&arguments[1])?);
        let result = |row| function(clock, ticks.value(row), numbers.value(row)).map(Some).ok_or_else(out_of_range);
        arrays::from_ticks(each_row(arguments, outcomes, result), &ty)
    });
    Ok(kernel.call(vec![value, number]))
}

pub(super) fn now(call: Call) -> Result<Typed> {
    let rules = call.rules;
    rules.cast(call.keep()?, &rules.instant(rules.time_unit), CastKind::Approximate)
}

/// `date + n`, `date_add` and `date_sub`.
pub(super) fn add_days(mut call: Call) -> Result<Typed> {
    call.arguments.sort_by_key(|argument| argument.family() == Family::Integer);
    let [date, days] = call.take()?;
    let operation = if matches!(call.name, "-" | "date_sub") { Operation::Subtract } else { Operation::Add };
    let days = Typed::arithmetic([ticks(call.cast(date, &DataType::Date32)?), days], operation, DataType::Int64);
    from_ticks(&call, days, &DataType::Date32)
}

pub(super) fn from_days(mut call: Call) -> Result<Typed> {
    let [days] = call.take()?;
    from_ticks(&call, days, &DataType::Date32)
}

pub(super) fn days_between(mut call: Call) -> Result<Typed> {
    let [end, start] = call.take()?.map(|date| call.convert(date, &DataType::Date32).map(ticks));
    Ok(Typed::arithmetic([end?, start?], Operation::Subtract, DataType::Int32))
}

pub(super) fn add_months(mut call: Call) -> Result<Typed> {
    let [date, months] = call.take()?;
    on_ticks("months_later".into(), call.cast(date, &DataType::Date32)?, months, |clock, days, months| {
        clock.ticks(months_later(clock.local(days)?, months)?)
    })
}

pub(super) fn last_day(mut call: Call) -> Result<Typed> {
    let [date] = call.take()?;
    on_ticks("month_end".into(), call.convert(date, &DataType::Date32)?, Typed::constant(0i64), |clock, days, _| {
        let day = clock.local(days)?;
        clock.ticks(day.with_day(day.num_days_in_month().into())?)
    })
}

/// The 31st becomes the last day of a shorter month.
fn months_later(time: NaiveDateTime, months: i64) -> Option<NaiveDateTime> {
    let count = Months::new(months.unsigned_abs().try_into().ok()?);
    if months < 0 { time.checked_sub_months(count) } else { time.checked_add_months(count) }
}

/// A date stays one only if the interval is a constant of whole days.
pub(super) fn add_interval(mut call: Call) -> Result<Typed> {
    call.arguments.sort_by_key(|argument| argument.family() == Family::Interval);
    let [time, interval] = call.take()?;
    let sign = if call.name == "-" { -1 } else { 1 };
    let has_whole_days = matches!(interval.literal(), Some(ScalarValue::IntervalMonthDayNano(it)) if it.is_none_or(|it| it.nanoseconds == 0));
    let time = if has_whole_days && time.family() == Family::Date { time } else { fine_timestamp(&call, time)? };
    let ty = time.ty().clone();
    let clock = Clock::of(&ty)?;
    if let DataType::Duration(unit) = *interval.ty() {
        let operation = if sign < 0 { Operation::Subtract } else { Operation::Add };
        let sum =
            Typed::arithmetic([ticks(time), rescaled(ticks(interval), tick_of(unit), clock.tick)], operation, QUOTIENT);
        return from_ticks(&call, sum, &ty);
    }
    let is_steady = is_in_utc(&ty);
    let later = move |ticks: i64, interval: IntervalMonthDayNano| {
        let (months, days) = (sign * i64::from(interval.months), sign * i64::from(interval.days));
        let ticks = if months == 0 && (is_steady || days == 0) {
            ticks.checked_add(days.checked_mul(DAY / clock.tick)?)?
        } else {
            let day = months_later(clock.local(ticks)?, months)?;
            let count = Days::new(days.unsigned_abs());
            clock.ticks(if days < 0 { day.checked_sub_days(count) } else { day.checked_add_days(count) }?)?
        };
        ticks.checked_add(interval.nanoseconds.checked_mul(sign)?.div_euclid(clock.tick))
    };
    let kernel = Kernel::new(format!("later[{sign}]"), ty.clone(), move |arguments, outcomes| {
        let (ticks, intervals) = (longs(&arguments[0])?, arguments[1].as_primitive::<IntervalMonthDayNanoType>());
        let result = |row| later(ticks.value(row), intervals.value(row)).map(Some).ok_or_else(out_of_range);
        arrays::from_ticks(each_row(arguments, outcomes, result), &ty)
    });
    Ok(kernel.call(vec![time, call.cast(interval, &INTERVAL)?]))
}

/// `date + time`.
pub(super) fn add_time(mut call: Call) -> Result<Typed> {
    call.arguments.sort_by_key(|argument| argument.family() == Family::Time);
    let [date, time] = call.take()?;
    let midnight = timestamp(&call, date)?;
    let ty = midnight.ty().clone();
    let time = rescaled(ticks(time.clone()), Clock::of(time.ty())?.tick, Clock::of(&ty)?.tick);
    from_ticks(&call, Typed::arithmetic([ticks(midnight), time], Operation::Add, QUOTIENT), &ty)
}

/// The days between two dates, and the duration between any other two times.
pub(super) fn difference(mut call: Call) -> Result<Typed> {
    call.arguments = call.rules.unified(std::mem::take(&mut call.arguments), Use::Choose)?;
    let [end, start] = call.take()?;
    let ty = end.ty().clone();
    let difference = Typed::arithmetic([ticks(end), ticks(start)], Operation::Subtract, DataType::Int64);
    match ty {
        DataType::Timestamp(unit, _) | DataType::Time64(unit) => {
            from_ticks(&call, difference, &DataType::Duration(unit))
        }
        _ => Ok(difference),
    }
}

/// The nanoseconds of the unit that a function's name ends in. Without one, it counts seconds.
pub(super) fn unit_in(name: &str) -> i64 {
    match name.rsplit('_').next() {
        Some("date") => DAY,
        Some("millis") => 1_000_000,
        Some("micros") => 1_000,
        Some("nanos") => 1,
        _ => SECOND_NANOS,
    }
}

/// `unix_millis` and its kin, which give the unit in which the time lies.
pub(super) fn to_epoch(mut call: Call) -> Result<Typed> {
    let [time] = call.take()?;
    epoch(&call, time, unit_in(call.name))
}

pub(super) fn epoch(call: &Call, time: Typed, unit: i64) -> Result<Typed> {
    let tick = Clock::of(time.ty())?.tick;
    let count = round(rescaled(ticks(time), tick, unit), Rounding::Floor);
    call.cast(count, if unit == DAY { &DataType::Int32 } else { &DataType::Int64 })
}

/// `to_timestamp_millis` and its kin, of a number.
pub(super) fn from_epoch(mut call: Call) -> Result<Typed> {
    let [count] = call.take()?;
    let unit = unit_in(call.name);
    let precision = if unit == 1 { TimeUnit::Nanosecond } else { call.rules.time_unit };
    let count =
        if count.family() == Family::Float { call.convert(count, &DataType::Decimal128(38, 12))? } else { count };
    let ty = match call.arguments.pop().map(|zone| call.constant(&zone, "zone")).transpose()? {
        Some(zone) => clock::zone(&zone).map(|_| DataType::Timestamp(precision, Some(zone.into())))?,
        None => call.rules.instant(precision),
    };
    let ticks = match count.ty().is_integer() && unit >= tick_of(precision) {
        true => {
            Typed::arithmetic([count, Typed::constant(unit / tick_of(precision))], Operation::Multiply, DataType::Int64)
        }
        false => rescaled(count, unit, tick_of(precision)),
    };
    from_ticks(&call, ticks, &ty)
}

pub(super) fn to_local(mut call: Call) -> Result<Typed> {
    let [time] = call.take()?;
    local(&call, time)
}

/// A timestamp's wall clock.
fn local(call: &Call, time: Typed) -> Result<Typed> {
    match *time.ty() {
        DataType::Timestamp(unit, Some(_)) => call.cast(time, &DataType::Timestamp(unit, None)),
        _ => Ok(time),
    }
}

/// `from_utc_timestamp` gives a zone's wall clock, and `to_utc_timestamp` takes it.
pub(super) fn shift_zone(mut call: Call) -> Result<Typed> {
    let [time, zone] = call.take()?;
    let parse = |name: &str| clock::zone(name).map_err(|error| crate::table::format::cause(&error));
    check_constant(&zone, parse)?;
    let time = local(&call, timestamp(&call, time)?)?;
    let ty = time.ty().clone();
    let clock = Clock::of(&ty)?;
    let shift = if call.name == "from_utc_timestamp" { Zone::to_local } else { Zone::to_utc };
    let kernel = Kernel::new(format!("shift[{}]", call.name), ty.clone(), move |arguments, outcomes| {
        let (ticks, names) = (longs(&arguments[0])?, texts(&arguments[1])?);
        let mut zones = Last::new();
        let shifted = each_row(arguments, outcomes, |row| {
            let (seconds, nanoseconds) = clock.split(ticks.value(row));
            let shifted =
                shift(*zones.get(names.value(row), parse)?, seconds).and_then(|it| clock.join(it, nanoseconds));
            Ok(Some(shifted.ok_or_else(out_of_range)?.0))
        });
        arrays::from_ticks(shifted, &ty)
    });
    Ok(kernel.call(vec![time, zone]))
}

/// The nanoseconds of a unit that always has the same length.
fn length_of(unit: &str) -> Option<i64> {
    Some(match unit.trim_end_matches('s') {
        "nanosecond" => 1,
        "microsecond" => 1_000,
        "millisecond" => 1_000_000,
        "second" => SECOND_NANOS,
        "minute" => MINUTE,
        "hour" => HOUR,
        "day" => DAY,
        _ => return None,
    })
}

pub(super) fn truncate(mut call: Call) -> Result<Typed> {
    let [unit, time] = call.take()?;
    let unit = call.constant(&unit, "unit")?.to_lowercase();
    let time = timestamp(&call, time)?;
    if let Some(length) = length_of(&unit).filter(|length| *length < DAY || is_in_utc(time.ty())) {
        return cut(time, length);
    }
    let first_day: fn(NaiveDate) -> Option<NaiveDate> = match &*unit {
        "day" => Some,
        "week" => |day| day.checked_sub_days(Days::new(day.weekday().num_days_from_monday().into())),
        "month" => |day| day.with_day(1),
        "quarter" => |day| day.with_day(1)?.with_month0(day.month0() / 3 * 3),
        "year" => |day| day.with_ordinal(1),
        _ => refuse!(
            "date_trunc has no unit '{unit}'. It has year, quarter, month, week, day, hour, minute, second, millisecond and microsecond."
        ),
    };
    on_ticks(format!("start[{unit}]"), time, Typed::constant(0i64), move |clock, ticks, _| {
        clock.ticks(first_day(clock.local(ticks)?.date())?.and_time(NaiveTime::MIN))
    })
}

/// Goes back to where the wall clock last showed a multiple of so many nanoseconds.
pub(super) fn cut(time: Typed, length: i64) -> Result<Typed> {
    let is_steady = is_in_utc(time.ty());
    let step = length / Clock::of(time.ty())?.tick;
    if step <= 1 {
        return Ok(time);
    }
    on_ticks("cut".into(), time, Typed::constant(step), move |clock, ticks, step| {
        let local = if is_steady { ticks } else { Clock { zone: None, ..clock }.ticks(clock.local(ticks)?)? };
        ticks.checked_sub(local.rem_euclid(step))
    })
}

/// `date_bin`, from 1970 unless it is given an origin.
pub(super) fn bin(mut call: Call) -> Result<Typed> {
    let [stride, time] = call.take()?;
    let stride = match call.cast(stride, &INTERVAL)?.literal() {
        Some(ScalarValue::IntervalMonthDayNano(Some(stride))) => *stride,
        _ => refuse!("The stride of date_bin must be a constant, such as INTERVAL '15' MINUTE."),
    };
    let time = fine_timestamp(&call, time)?;
    let origin = call.arguments.pop().map(|origin| call.cast(origin, time.ty()).map(ticks)).transpose()?;
    let tick = i128::from(Clock::of(time.ty())?.tick);
    let length = i128::from(stride.days) * i128::from(DAY) + i128::from(stride.nanoseconds);
    let months = i64::from(stride.months);
    if (months > 0) == (length > 0) || months < 0 || length < 0 || length % tick != 0 {
        refuse!("The stride of date_bin must be either some months, or some days and less, down to a microsecond.");
    }
    on_ticks(
        format!("bin[{months} {length}]"),
        time,
        origin.unwrap_or(Typed::constant(0i64)),
        move |clock, ticks, origin| {
            if months == 0 {
                return (i128::from(ticks) - (i128::from(ticks) - i128::from(origin)).rem_euclid(length / tick))
                    .try_into()
                    .ok();
            }
            let clock = Clock { zone: None, ..clock };
            let (time, origin) = (clock.local(ticks)?, clock.local(origin)?);
            let month = |time: NaiveDateTime| i64::from(time.year()) * 12 + i64::from(time.month0());
            let count = (month(time) - month(origin)).div_euclid(months) * months;
            let start = months_later(origin, count).filter(|start| *start <= time);
            clock.ticks(start.or_else(|| months_later(origin, count - months))?)
        },
    )
}

/// `year(..)` and its kin.
pub(super) fn named_part(mut call: Call) -> Result<Typed> {
    let unit = match call.name {
        "dayofmonth" => "day",
        "dayofyear" => "doy",
        name => name,
    };
    call.arguments.insert(0, Typed::constant(unit));
    part(call)
}

/// `extract` and `date_part`.
pub(super) fn part(mut call: Call) -> Result<Typed> {
    let [unit, time] = call.take()?;
    let name = call.constant(&unit, "unit")?.trim_matches(['\'', '"']).to_lowercase();
    let time = if time.family() == Family::Text { timestamp(&call, time)? } else { time };
    if name == "epoch" && !matches!(time.ty(), DataType::Interval(_)) {
        let tick = Clock::of(time.ty())?.tick;
        let places = if tick == 1 { 9 } else { 6 };
        let seconds = rescaled(ticks(time), tick, SECOND_NANOS);
        // A double has too few digits for the microseconds of a far year, but is what a query shows.
        return call
            .convert(seconds, &if call.rules.has_exact_literals { decimal(19, places) } else { DataType::Float64 });
    }
    if let DataType::Duration(precision) = *time.ty() {
        return duration_part(time, tick_of(precision), &name);
    }
    let time = if is_in_utc(time.ty()) { time } else { local(&call, time)? };
    if name == "isodow" && time.family() != Family::Time && time.family() != Family::Interval {
        let days = ticks(call.convert(time, &DataType::Date32)?);
        let kernel = Kernel::new("weekday", DataType::Int32, |days, _| {
            // 1970 began on a Thursday.
            let weekdays: Int64Array = longs(&days[0])?.unary(|day| (day + 3).rem_euclid(7) + 1);
            Ok(Arc::new(weekdays))
        });
        return Ok(kernel.call(vec![days]));
    }
    // A query's filter on the year prunes files only if DataFusion sees the column.
    let may_prune = name == "year" && !call.rules.has_exact_literals;
    let has_date = matches!(time.family(), Family::Date | Family::Timestamp);
    call.scalar(date_part(), vec![unit, if has_date && !may_prune { within_calendar(time)? } else { time }])
}

/// Fails for the far years of which DataFusion gives every part as NULL.
fn within_calendar(time: Typed) -> Result<Typed> {
    let [first, last] = [NaiveDateTime::MIN, NaiveDateTime::MAX].map(|end| end.and_utc().timestamp());
    on_ticks("within_calendar".into(), time, Typed::constant(0i64), move |clock, ticks, _| {
        (first..=last).contains(&clock.split(ticks).0).then_some(ticks)
    })
}

/// DataFusion gives all of a duration in the unit, where Spark and DuckDB give what the larger units leave.
fn duration_part(duration: Typed, tick: i64, unit: &str) -> Result<Typed> {
    let Some(length) = length_of(unit) else {
        refuse!("A difference of times has no {unit}. It has days, hours, minutes and seconds, or in all: epoch.");
    };
    let within = match length {
        DAY => i128::MAX,
        HOUR => DAY.into(),
        MINUTE => HOUR.into(),
        _ => MINUTE.into(),
    };
    let ty = if length == 1 { DataType::Int64 } else { DataType::Int32 };
    let kernel = Kernel::new(format!("part[{length}]"), ty, move |durations, _| {
        let part = |ticks: i64| (i128::from(ticks) * i128::from(tick) % within / i128::from(length)) as i64;
        let parts: Int64Array = longs(&durations[0])?.unary(part);
        Ok(Arc::new(parts))
    });
    Ok(kernel.call(vec![duration]))
}

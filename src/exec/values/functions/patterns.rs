//! Dates and times from and to text, by patterns such as `%d/%m/%Y`.

use std::fmt::Write;
use std::sync::Arc;

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{FixedOffset, TimeZone, Timelike};
use datafusion::arrow::array::{Array, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit};
use datafusion::common::Result;
use itertools::Itertools;

use super::call::{Call, Last, check_constant, each_row};
use super::times::{cut, epoch, unit_in};
use crate::evolve::model::{DAY_SECONDS, Moment, Zone, quote, without_blanks};
use crate::exec::values::arrays::{from_ticks, longs, primitives, shown, texts};
use crate::exec::values::cast::CastKind;
use crate::exec::values::clock::{Clock, SECOND_NANOS};
use crate::exec::values::family::Family;
use crate::exec::values::kernel::Kernel;
use crate::exec::values::outcome::Outcome;
use crate::exec::values::typed::Typed;
use crate::table::format::abridge;

/// The short names of zones that RFC 2822 lists, with their regions and hours.
const SHORT_ZONES: [(&str, &str, i32); 8] = [
    ("EST", "America/New_York", -5),
    ("EDT", "America/New_York", -4),
    ("CST", "America/Chicago", -6),
    ("CDT", "America/Chicago", -5),
    ("MST", "America/Denver", -7),
    ("MDT", "America/Denver", -6),
    ("PST", "America/Los_Angeles", -8),
    ("PDT", "America/Los_Angeles", -7),
];

struct Pattern(Vec<Item<'static>>);

/// Why a text gives no time by a pattern.
enum Miss {
    Unlike,
    /// It is like the pattern, but could mean several times.
    Ambiguous(&'static str),
}

impl Pattern {
    fn new(pattern: &str) -> Result<Self, String> {
        let fault = |why: &str| format!("The pattern {} {why}", quote(&abridge(pattern)));
        // Spark's `yyyy-MM-dd` would be given back as it stands.
        if !pattern.contains('%') {
            return Err(fault("has no %. Write it as for strftime, like '%Y-%m-%d %H:%M:%S'"));
        }
        let items =
            StrftimeItems::new(pattern).parse_to_owned().map_err(|_| fault("has a % that strftime does not know"))?;
        let pattern = Self(items);
        if pattern.has(&[Numeric::Nanosecond]) {
            return Err(fault(
                "has %f, which counts nanoseconds in DataFusion and microseconds elsewhere. \
                 Write %S%.f for a point and any digits, or %3f, %6f or %9f for just so many",
            ));
        }
        Ok(pattern)
    }

    fn for_dates(pattern: &str) -> Result<Self, String> {
        use Numeric::*;
        let compiled = Self::new(pattern)?;
        let has_year = compiled.has(&[Year, YearMod100, IsoYear, IsoYearMod100, Timestamp])
            || compiled.0.contains(&Item::Fixed(Fixed::RFC3339));
        if has_year { Ok(compiled) } else { Err(format!("The pattern {} has no year", quote(&abridge(pattern)))) }
    }

    fn has(&self, parts: &[Numeric]) -> bool {
        self.0.iter().any(|item| matches!(item, Item::Numeric(part, _) if parts.contains(part)))
    }

    /// Whether what it reads is an instant, and not just a wall clock.
    fn has_zone(pattern: &str) -> bool {
        ["%z", "%:z", "%#z", "%Z", "%+", "%s"].iter().any(|zone| pattern.contains(zone))
    }

    fn read(&self, text: &str) -> Result<Moment, Miss> {
        let mut parsed = Parsed::new();
        let mut zone_name = None;
        let mut has_short_year = false;
        let mut rest = without_blanks(text);
        for item in &self.0 {
            let before = rest;
            rest = parse_and_remainder(&mut parsed, rest, [item].into_iter()).map_err(|_| Miss::Unlike)?;
            let taken = &before[..before.len() - rest.len()];
            match item {
                // chrono passes over the name, or over nothing.
                Item::Fixed(Fixed::TimezoneName) if taken.is_empty() => return Err(Miss::Unlike),
                Item::Fixed(Fixed::TimezoneName) => zone_name = Some(taken),
                Item::Numeric(Numeric::Year, _) => has_short_year |= taken.len() < 4,
                _ => {}
            }
        }
        // With two digits it is most likely meant for another pattern, with %y.
        let mut moment = completed(parsed).filter(|_| rest.is_empty() && !has_short_year).ok_or(Miss::Unlike)?;
        if let (None, Some(name)) = (moment.zone, zone_name) {
            moment.zone = Some(zone_named(name, moment.seconds)?);
        }
        Ok(moment)
    }
}

/// A part that the pattern lacks is the first of its kind.
fn completed(mut parsed: Parsed) -> Option<Moment> {
    let mut zone = parsed.offset().map(Zone::Fixed);
    if parsed.timestamp().is_some() {
        zone = zone.or(Some(Zone::UTC));
    } else {
        let has_year = [parsed.year(), parsed.year_mod_100(), parsed.isoyear(), parsed.isoyear_mod_100()]
            .iter()
            .any(Option::is_some);
        let days = [parsed.ordinal(), parsed.week_from_sun(), parsed.week_from_mon(), parsed.isoweek()];
        // Each fails, and changes nothing, if that part has been read.
        if !has_year {
            _ = parsed.set_year(1970);
        } else if parsed.year().is_none() && parsed.year_mod_100() == Some(69) {
            // POSIX begins with 1969, and chrono with 1970.
            _ = parsed.set_year_div_100(19);
        }
        if days.iter().all(Option::is_none) {
            _ = (parsed.set_month(1), parsed.set_day(1));
        }
        _ = (parsed.set_ampm(false), parsed.set_hour12(12), parsed.set_minute(0), parsed.set_second(0));
    }
    let time = parsed.to_naive_datetime_with_offset(parsed.offset().unwrap_or(0)).ok()?;
    // Iceberg has no leap second.
    let nanoseconds = Some(time.nanosecond()).filter(|nanoseconds| i64::from(*nanoseconds) < SECOND_NANOS)?;
    Some(Moment { seconds: time.and_utc().timestamp(), nanoseconds, is_cut: false, zone })
}

/// A short name counts only while its region goes by it, since engines differ on `PST` in July.
fn zone_named(name: &str, local: i64) -> Result<Zone, Miss> {
    const UNKNOWN: Miss =
        Miss::Ambiguous("its zone could mean several offsets. Replace it with one like Europe/Oslo or +01:00");
    match SHORT_ZONES.iter().find(|(short, ..)| *short == name) {
        Some((_, region, hours)) => {
            let utc = local - i64::from(hours * 3600);
            let holds = Zone::parse(region).and_then(|region| region.to_local(utc)) == Some(local);
            holds.then_some(Zone::Fixed(hours * 3600)).ok_or(UNKNOWN)
        }
        None => Zone::parse(name).ok_or(UNKNOWN),
    }
}

/// `to_timestamp`, `to_date`, `to_time`, `to_unixtime` and their kin, of text or of another kind of time.
pub(super) fn parse(mut call: Call) -> Result<Typed> {
    let [value] = call.take()?;
    let patterns = std::mem::take(&mut call.arguments);
    let is_try = call.name.starts_with("try_");
    let name = call.name.trim_start_matches("try_");
    let DataType::Timestamp(unit, _) = call.rules.timestamp_for(&value) else { unreachable!("it is a timestamp") };
    let unit = if name.ends_with("nanos") { TimeUnit::Nanosecond } else { unit };
    let ty = match name {
        "to_date" => DataType::Date32,
        "to_time" => DataType::Time64(unit),
        _ => call.rules.instant(unit),
    };
    let is_instant = call.rules.session_zone().is_some()
        || matches!(value.ty(), DataType::Timestamp(_, Some(_)))
        || patterns.iter().any(|pattern| pattern.literal_text().is_some_and(Pattern::has_zone));
    // The others say by their names which digits they drop.
    let counts_rounding = matches!(name, "to_timestamp" | "to_time");
    let parsed = match patterns.is_empty() {
        true if is_try => call.rules.cast(value, &ty, CastKind::Try)?,
        true if counts_rounding => call.rules.cast(value, &ty, CastKind::Implicit)?,
        true => call.rules.cast(value, &ty, CastKind::Approximate)?,
        false => by_patterns(value, patterns, ty, is_try, counts_rounding)?,
    };
    match name {
        "to_date" | "to_time" => Ok(parsed),
        "to_unixtime" => epoch(&call, parsed, SECOND_NANOS),
        _ => {
            let parsed = if is_instant { parsed } else { call.cast(parsed, &DataType::Timestamp(unit, None))? };
            if name == "to_timestamp" { Ok(parsed) } else { cut(parsed, unit_in(name)) }
        }
    }
}

/// Reads each text by the first pattern that it is like.
fn by_patterns(text: Typed, patterns: Vec<Typed>, ty: DataType, is_try: bool, counts_rounding: bool) -> Result<Typed> {
    let is_time = Family::of(&ty) == Family::Time;
    let compile = if is_time { Pattern::new } else { Pattern::for_dates };
    patterns.iter().try_for_each(|pattern| check_constant(pattern, compile))?;
    let clock = Clock::of(&ty)?;
    let fix = match Family::of(&ty) {
        Family::Date => "Give another pattern after it, or write try_to_date to get NULL",
        Family::Timestamp => "Give another pattern after it, or write try_to_timestamp to get NULL",
        _ => "Give another pattern after it",
    };
    let kernel =
        Kernel::new(format!("parse[{ty}, {is_try}, {counts_rounding}]"), ty.clone(), move |arguments, outcomes| {
            let arguments: Vec<_> = arguments.iter().map(texts).try_collect()?;
            let (texts, patterns) = (&arguments[0], &arguments[1..]);
            let mut compiled = patterns.iter().map(|_| Last::new()).collect_vec();
            let mut read = |row: usize| {
                for (pattern, compiled) in
                    patterns.iter().zip(&mut compiled).filter(|(pattern, _)| pattern.is_valid(row))
                {
                    match compiled.get(pattern.value(row), compile)?.read(texts.value(row)) {
                        Ok(moment) => {
                            let seconds = moment.utc_seconds(clock.zone_or_utc());
                            let seconds = seconds.map(|it| if is_time { it.rem_euclid(DAY_SECONDS) } else { it });
                            let ticks = seconds.and_then(|seconds| clock.join(seconds, moment.nanoseconds));
                            return ticks.map(Some).ok_or_else(|| format!("{} is out of range", shown(texts, row)));
                        }
                        Err(Miss::Ambiguous(why)) => return Err(format!("Cannot read {}: {why}", shown(texts, row))),
                        Err(Miss::Unlike) => {}
                    }
                }
                let mut tried = patterns
                    .iter()
                    .filter(|pattern| pattern.is_valid(row))
                    .map(|pattern| shown(pattern, row))
                    .peekable();
                match is_try || tried.peek().is_none() {
                    true => Ok(None),
                    false => {
                        Err(format!("Cannot read {} by the pattern {}. {fix}", shown(texts, row), tried.join(" or ")))
                    }
                }
            };
            let ticks = primitives::<Int64Type>(texts.len(), texts.nulls(), |row| {
                let ticks = read(row).map_err(|error| outcomes.fail(row, || error)).ok()?;
                match ticks {
                    None => outcomes.mark(row, Outcome::Nulled),
                    Some((_, false)) if counts_rounding => outcomes.mark(row, Outcome::Rounded),
                    Some(_) => {}
                }
                Some(ticks?.0)
            });
            from_ticks(ticks, &ty)
        });
    Ok(kernel.may_give_null(is_try).call([text].into_iter().chain(patterns).collect()))
}

/// `to_char` and `date_format`. A date is at midnight.
pub(super) fn format(call: Call) -> Result<Typed> {
    check_constant(&call.arguments[1], Pattern::new)?;
    let clock = Clock::of(call.arguments[0].ty())?;
    let is_time = call.arguments[0].family() == Family::Time;
    let kernel = Kernel::new("format_time", DataType::Utf8View, move |arguments, outcomes| {
        let (ticks, patterns) = (longs(&arguments[0])?, texts(&arguments[1])?);
        let mut compiled = Last::new();
        Ok(Arc::new(each_row::<_, StringViewArray>(arguments, outcomes, |row| {
            let items = compiled.get(patterns.value(row), Pattern::new)?.0.iter();
            let write = |text: &mut String| {
                let local = clock.local(ticks.value(row))?;
                let offset =
                    FixedOffset::east_opt((local.and_utc().timestamp() - clock.split(ticks.value(row)).0) as i32)?;
                let time = offset.from_local_datetime(&local).single()?;
                let formatted =
                    if is_time { time.time().format_with_items(items) } else { time.format_with_items(items) };
                write!(text, "{formatted}").ok()
            };
            let mut text = String::new();
            let fault =
                || format!("Cannot write {} by the pattern {}", shown(&arguments[0], row), shown(&patterns, row));
            write(&mut text).map(|()| Some(text)).ok_or_else(fault)
        })))
    });
    Ok(kernel.call(call.arguments))
}

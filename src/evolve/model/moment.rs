//! Dates, times and zones as text spells them. Defaults, casts and loads all read them here.

use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};
use datafusion::arrow::array::timezone::Tz;

use super::without_blanks;

pub(crate) const DAY_SECONDS: i64 = 86_400;
/// The last year for which the database of zones lists changes of the clocks.
const LAST_LISTED_YEAR: i32 = 2099;

/// A date or a time of day, or both, perhaps with a zone.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moment {
    /// From 1970 on the wall clock, or from midnight if there is no date.
    pub seconds: i64,
    pub nanoseconds: u32,
    /// Whether the text has a part of a nanosecond.
    pub is_cut: bool,
    pub zone: Option<Zone>,
}

impl Moment {
    /// Reads `2024-01-31`, `2024-1-31 9:30`, `2024-01-31T09:30:00.25+01:00` and the like.
    #[inline]
    pub fn parse(text: &str) -> Option<Self> {
        let mut reader = Reader(without_blanks(text).as_bytes());
        let midnight = i64::from(reader.date()?.to_epoch_days()) * DAY_SECONDS;
        let mut moment = match reader.0 {
            [] => Self::default(),
            [b' ' | b'T' | b't', rest @ ..] => {
                reader.0 = rest;
                reader.clock()?
            }
            _ => return None,
        };
        moment.seconds += midnight;
        if !reader.0.is_empty() {
            moment.zone = Some(Zone::parse(str::from_utf8(reader.0.trim_ascii_start()).ok()?)?);
        }
        Some(moment)
    }

    /// As [`Self::parse`], but it also reads `20240131`.
    pub fn parse_date(text: &str) -> Option<Self> {
        Self::parse(text).or_else(|| {
            let mut reader = Reader(without_blanks(text).as_bytes());
            let date =
                NaiveDate::from_ymd_opt(reader.number(4, 4)? as i32, reader.number(2, 2)?, reader.number(2, 2)?)?;
            let seconds = i64::from(date.to_epoch_days()) * DAY_SECONDS;
            reader.0.is_empty().then_some(Self { seconds, ..Self::default() })
        })
    }

    /// Reads `9:30`, `09:30:00.25` or `9:30 PM`.
    pub fn parse_time(text: &str) -> Option<Self> {
        let mut reader = Reader(without_blanks(text).as_bytes());
        let mut time = reader.clock()?;
        if !reader.0.is_empty() {
            let half = [b" AM", b" PM"].iter().position(|half| half.eq_ignore_ascii_case(reader.0))?;
            if !(1..=12).contains(&(time.seconds / 3600)) {
                return None;
            }
            time.seconds = time.seconds % (DAY_SECONDS / 2) + half as i64 * DAY_SECONDS / 2;
        }
        Some(time)
    }

    /// The seconds from 1970 in UTC. Without a zone of its own, it is in `zone`.
    pub fn utc_seconds(&self, zone: Zone) -> Option<i64> {
        self.zone.unwrap_or(zone).to_utc(self.seconds)
    }

    pub fn is_midnight(&self) -> bool {
        self.seconds % DAY_SECONDS == 0 && self.nanoseconds == 0 && !self.is_cut
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Zone {
    /// The seconds that it is ahead of UTC.
    Fixed(i32),
    Region(Tz),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// Reads `Z`, `UTC`, `+01`, `-0530`, `+05:30` or `Europe/Oslo`.
    pub fn parse(name: &str) -> Option<Self> {
        match name.as_bytes() {
            b"Z" | b"z" | b"UTC" | b"utc" | b"GMT" => Some(Self::UTC),
            [sign @ (b'+' | b'-'), rest @ ..] => {
                let mut reader = Reader(rest);
                let hours = reader.number(2, 2).filter(|hours| *hours < 24)?;
                let has_minutes = reader.eat(b':') || !reader.0.is_empty();
                let minutes = if has_minutes { reader.number(2, 2).filter(|minutes| *minutes < 60)? } else { 0 };
                let seconds = (hours * 3600 + minutes * 60) as i32;
                reader.0.is_empty().then_some(Self::Fixed(if *sign == b'-' { -seconds } else { seconds }))
            }
            _ => name.parse().ok().map(Self::Region),
        }
    }

    /// The wall clock at an instant. Both are in seconds from 1970.
    #[inline]
    pub fn to_local(self, utc: i64) -> Option<i64> {
        utc.checked_add(self.offset_at(utc)?)
    }

    /// The instant of a time on the wall clock. One that a change of the clocks skips or repeats has the offset from
    /// before that change, as in Spark.
    #[inline]
    pub fn to_utc(self, local: i64) -> Option<i64> {
        if let Self::Fixed(offset) = self {
            return local.checked_sub(offset.into());
        }
        let before = self.offset_at(local.checked_sub(DAY_SECONDS)?)?;
        let after = self.offset_at(local.checked_add(DAY_SECONDS)?)?;
        let holds = |offset: i64| self.offset_at(local - offset) == Some(offset);
        Some(local - if before == after || holds(before) || !holds(after) { before } else { after })
    }

    #[inline]
    fn offset_at(self, utc: i64) -> Option<i64> {
        let region = match self {
            Self::Fixed(offset) => return Some(offset.into()),
            Self::Region(region) => region,
        };
        let mut time = DateTime::from_timestamp(utc, 0)?.naive_utc();
        // Later years follow the rules of the last listed year that has the same calendar.
        if time.year() > LAST_LISTED_YEAR {
            let mut same_days = (1970..=LAST_LISTED_YEAR).rev().filter_map(|year| time.with_year(year));
            time = same_days.find(|other| other.weekday() == time.weekday())?;
        }
        Some(region.offset_from_utc_datetime(&time).fix().local_minus_utc().into())
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    #[inline]
    fn date(&mut self) -> Option<NaiveDate> {
        let is_negative = self.eat(b'-');
        if !is_negative {
            self.eat(b'+');
        }
        let year = self.number(4, 6)? as i32;
        let month = self.eat(b'-').then(|| self.number(1, 2))??;
        let day = self.eat(b'-').then(|| self.number(1, 2))??;
        NaiveDate::from_ymd_opt(if is_negative { -year } else { year }, month, day)
    }

    /// Iceberg has no leap second, and no 24:00.
    #[inline]
    fn clock(&mut self) -> Option<Moment> {
        let hour = self.number(1, 2)?;
        let minute = self.eat(b':').then(|| self.number(1, 2))??;
        let has_second = self.eat(b':');
        let second = if has_second { self.number(1, 2)? } else { 0 };
        let mut time = Moment { seconds: (hour * 3600 + minute * 60 + second).into(), ..Moment::default() };
        if has_second && self.eat(b'.') {
            let length = self.0.len();
            time.nanoseconds = self.number(1, 9)? * 10u32.pow((9 - (length - self.0.len())) as u32);
            while let Some(digit) = self.number(1, 1) {
                time.is_cut |= digit != 0;
            }
        }
        (hour < 24 && minute < 60 && second < 60).then_some(time)
    }

    #[inline]
    fn number(&mut self, fewest_digits: usize, most_digits: usize) -> Option<u32> {
        let mut number = 0;
        let mut count = 0;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.0
            && count < most_digits
        {
            number = number * 10 + u32::from(digit - b'0');
            count += 1;
            self.0 = rest;
        }
        (count >= fewest_digits).then_some(number)
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.0.first() == Some(&byte);
        if is_next {
            self.0 = &self.0[1..];
        }
        is_next
    }
}

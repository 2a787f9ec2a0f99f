//! Between the ticks of Arrow's dates and times, and the calendar.

use chrono::{DateTime, NaiveDateTime};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;

use super::refuse;
use crate::evolve::model::{DAY_SECONDS, Zone};

pub(super) const SECOND_NANOS: i64 = 1_000_000_000;

/// How a date, time, timestamp or duration type counts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    /// The nanoseconds of one tick, which for a date is a day.
    pub tick: i64,
    pub zone: Option<Zone>,
}

impl Clock {
    pub fn of(ty: &DataType) -> Result<Self> {
        use DataType::*;
        let tick = match ty {
            Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => tick_of(*unit),
            _ => DAY_SECONDS * SECOND_NANOS,
        };
        let zone = if let Timestamp(_, Some(name)) = ty { Some(zone(name)?) } else { None };
        Ok(Self { tick, zone })
    }

    /// The seconds from 1970, and the nanoseconds after them.
    #[inline]
    pub fn split(self, ticks: i64) -> (i64, u32) {
        let by = |per_second: i64| (ticks.div_euclid(per_second), (ticks.rem_euclid(per_second) * self.tick) as u32);
        // Constant divisors, here and in `join`, as they run for each row.
        match self.tick {
            1 => by(SECOND_NANOS),
            1_000 => by(1_000_000),
            1_000_000 => by(1_000),
            SECOND_NANOS => (ticks, 0),
            _ => (ticks * DAY_SECONDS, 0),
        }
    }

    /// The tick in which that time lies, and whether it is the very time.
    #[inline]
    pub fn join(self, seconds: i64, nanoseconds: u32) -> Option<(i64, bool)> {
        let (per_second, ticks) = match self.tick {
            1 => (SECOND_NANOS, nanoseconds),
            1_000 => (1_000_000, nanoseconds / 1_000),
            1_000_000 => (1_000, nanoseconds / 1_000_000),
            SECOND_NANOS => (1, 0),
            _ => {
                let day = i32::try_from(seconds.div_euclid(DAY_SECONDS)).ok()?;
                return Some((day.into(), seconds % DAY_SECONDS == 0 && nanoseconds == 0));
            }
        };
        let total = i64::try_from(i128::from(seconds) * i128::from(per_second) + i128::from(ticks)).ok()?;
        Some((total, i64::from(ticks) * self.tick == i64::from(nanoseconds)))
    }

    /// The date and time on the wall clock.
    #[inline]
    pub fn local(self, ticks: i64) -> Option<NaiveDateTime> {
        let (seconds, nanoseconds) = self.split(ticks);
        Some(DateTime::from_timestamp(self.zone_or_utc().to_local(seconds)?, nanoseconds)?.naive_utc())
    }

    /// The tick in which the wall clock shows this.
    #[inline]
    pub fn ticks(self, local: NaiveDateTime) -> Option<i64> {
        let local = local.and_utc();
        Some(self.join(self.zone_or_utc().to_utc(local.timestamp())?, local.timestamp_subsec_nanos())?.0)
    }

    pub fn zone_or_utc(self) -> Zone {
        self.zone.unwrap_or(Zone::UTC)
    }
}

pub(super) fn tick_of(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => SECOND_NANOS,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

pub(super) fn zone(name: &str) -> Result<Zone> {
    match Zone::parse(name) {
        Some(zone) => Ok(zone),
        None => refuse!("'{name}' is no time zone. Write one like 'Europe/Oslo' or '+01:00'."),
    }
}

/// Whether the type's wall clock shows UTC.
pub(super) fn is_in_utc(ty: &DataType) -> bool {
    Clock::of(ty).is_ok_and(|clock| matches!(clock.zone, None | Some(Zone::Fixed(0))))
}

//! Casts between dates and times. They keep the wall clock, unless both types have a zone.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit};
use datafusion::common::Result;

use super::Report;
use crate::evolve::model::DAY_SECONDS;
use crate::exec::values::arrays::{from_ticks, longs, primitives, shown};
use crate::exec::values::clock::{Clock, is_in_utc};

const WHICH_WAY: &str = "before 1970, engines drop its last digits in either direction. \
                         Write date_trunc('microsecond', ..) to go back to the microsecond";

pub(super) fn convert(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    let (from, to) = (Clock::of(values.data_type())?, Clock::of(report.to)?);
    let ticks = longs(values)?;
    let has_same_zero =
        (from.zone.is_some() && to.zone.is_some()) || (is_in_utc(values.data_type()) && is_in_utc(report.to));
    let is_timestamp = |ty: &DataType| matches!(ty, DataType::Timestamp(..));
    if from.tick == to.tick && has_same_zero && is_timestamp(values.data_type()) && is_timestamp(report.to) {
        return from_ticks(ticks, report.to);
    }
    let is_from_time = matches!(values.data_type(), DataType::Time64(_));
    let is_to_time = matches!(report.to, DataType::Time64(_));
    let may_be_cut = report.kind.is_written() || !is_timestamp(report.to);
    let converted = primitives::<Int64Type>(values.len(), values.nulls(), |row| {
        let (seconds, nanoseconds) = from.split(ticks.value(row));
        let seconds = match has_same_zero {
            true => Some(seconds),
            false => from.zone_or_utc().to_local(seconds).and_then(|local| to.zone_or_utc().to_utc(local)),
        };
        let in_day = |seconds: i64| if is_to_time { seconds.rem_euclid(DAY_SECONDS) } else { seconds };
        let seconds = seconds.filter(|seconds| !is_from_time || (0..DAY_SECONDS).contains(seconds));
        let joined = seconds.and_then(|seconds| to.join(in_day(seconds), nanoseconds));
        let (ticks, is_exact) = joined.or_else(|| report.overflow(row, || shown(values, row)))?;
        if !is_exact && ticks < 0 && !may_be_cut {
            return report.refuse(row, || shown(values, row), WHICH_WAY);
        }
        // A time of day has lost the date.
        report.keeps(row, is_exact && is_from_time == is_to_time, || shown(values, row)).then_some(ticks)
    });
    from_ticks(converted, report.to)
}

/// The microseconds from 1970 to each timestamp.
pub(super) fn microseconds(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    let zone = if let DataType::Timestamp(_, zone) = values.data_type() { zone.clone() } else { None };
    let to = &DataType::Timestamp(TimeUnit::Microsecond, zone);
    Ok(Arc::new(longs(&convert(values, &mut Report { to, outcomes: report.outcomes, ..*report })?)?))
}

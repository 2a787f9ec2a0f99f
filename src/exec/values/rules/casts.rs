//! Casts in expressions. DataFusion's own stays only where it is right, since it can prune and simplify by that.

use datafusion::arrow::datatypes::{DataType, FieldRef, TimeUnit};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, ScalarUDFImpl, cast};

use super::Rules;
use crate::evolve::model::{Column, Moment};
use crate::exec::values::cast::{CastKind, Conversion, Destination, SixteenBytes};
use crate::exec::values::clock::{self, is_in_utc};
use crate::exec::values::dialect::{NANOSECONDS, ZONED};
use crate::exec::values::exact::{Output, Rounding, range};
use crate::exec::values::family::{Family, digits, list_of, plain};
use crate::exec::values::kernel::Kernel;
use crate::exec::values::typed::Typed;
use crate::table::format::column_type;

/// The kernel that says of 16 bytes that they are a UUID.
const AS_UUID: &str = "as_uuid";

impl Rules<'_> {
    /// `CAST`, `TRY_CAST`, a typed literal, or `AT TIME ZONE`.
    pub(super) fn written_cast(&self, operand: Expr, to: &FieldRef, kind: CastKind) -> Result<Typed> {
        let has_decimal = |ty: &DataType| contains(ty, &|part| part.is_decimal());
        let has_exact_literals = self.has_exact_literals || has_decimal(to.data_type());
        let value =
            Rules { is_for_integer: to.data_type().is_integer(), has_exact_literals, ..*self }.resolve(operand)?;
        let unit =
            if to.name() == NANOSECONDS || has_nanoseconds(&value) { TimeUnit::Nanosecond } else { self.time_unit };
        let ty = with_time_unit(to.data_type(), unit);
        match ty {
            DataType::Timestamp(unit, Some(zone)) if to.name() != ZONED => {
                clock::zone(&zone)?;
                let has_zone = matches!(plain(value.ty()), DataType::Timestamp(_, Some(_)));
                let in_zone = self.cast(value, &DataType::Timestamp(unit, Some(zone)), kind)?;
                // A wall clock in a zone is an instant. An instant in a zone shows that zone's wall clock.
                if has_zone { Ok(in_zone) } else { self.cast(in_zone, &self.instant(unit), kind) }
            }
            DataType::Timestamp(unit, _) if to.name() == ZONED => self.cast(value, &self.instant(unit), kind),
            DataType::FixedSizeBinary(16) => {
                let same = Kernel::new(AS_UUID, ty.clone(), |values, _| Ok(values[0].clone()));
                Ok(same.call(vec![self.cast(value, &ty, kind)?]))
            }
            ty => self.cast(value, &ty, kind),
        }
    }

    /// A timestamp in the session's zone.
    pub(in crate::exec::values) fn instant(&self, unit: TimeUnit) -> DataType {
        DataType::Timestamp(unit, Some(self.session_zone().unwrap_or("UTC").into()))
    }

    /// The type of a timestamp without a zone that is made of `value`.
    pub(in crate::exec::values) fn timestamp_for(&self, value: &Typed) -> DataType {
        DataType::Timestamp(if has_nanoseconds(value) { TimeUnit::Nanosecond } else { self.time_unit }, None)
    }

    pub(in crate::exec::values) fn cast(&self, value: Typed, ty: &DataType, kind: CastKind) -> Result<Typed> {
        self.convert(value, Destination::of_type(ty.clone(), kind))
    }

    /// The store assignment, as an expression.
    pub(super) fn store(&self, value: Typed, column: &Column, kind: CastKind) -> Result<Typed> {
        self.convert(value, Destination::of_column(column, column_type(&column.ty), kind))
    }

    pub(in crate::exec::values) fn sixteen_bytes_of(&self, value: &Typed) -> SixteenBytes {
        let is_uuid = value.expr().and_then(Kernel::of).is_some_and(|kernel| kernel.name() == AS_UUID);
        if is_uuid { SixteenBytes::Uuid } else { self.sixteen_bytes }
    }

    fn convert(&self, value: Typed, to: Destination) -> Result<Typed> {
        let to = Destination { sixteen_bytes: self.sixteen_bytes_of(&value), ..to };
        let ty = to.ty.clone();
        let value = match Family::of(&ty) {
            _ if !value.is_pending() || (value.is_quotient() && *value.ty() == ty) => value.finished(),
            Family::Integer | Family::Decimal
                if plain(&ty) == ty && (*value.ty() != ty || to.kind == CastKind::Try) =>
            {
                let rounding = if ty.is_integer() { Rounding::TowardZero } else { Rounding::HalfUp };
                return Ok(value.finished_as(Output::Exact(ty, rounding), &to));
            }
            Family::Float if value.is_quotient() => {
                value.finished_as(Output::Double, &Destination { ty: DataType::Float64, ..to.clone() })
            }
            // As a column has room for it, an INT that overflows is no error yet.
            _ if value.ty().is_signed_integer() && *value.ty() != ty => {
                self.cast(value, &DataType::Int64, CastKind::Arithmetic)?.finished()
            }
            _ => value.finished(),
        };
        if value.literal().is_some_and(|constant| constant.data_type().is_null()) {
            return Ok(Typed::null(&ty));
        }
        if *value.ty() == ty && (to.column.is_none() || to.kind == CastKind::Insert) {
            return Ok(value);
        }
        let conversion = Conversion::new(value.ty(), &to)?;
        if conversion.is_identity() && *value.ty() == ty {
            return Ok(value);
        }
        if value.literal().is_none() && self.is_arrow_right(&plain(value.ty()), &ty, to.kind) {
            return Ok(value.map(ty.clone(), |expr| cast(expr, ty)));
        }
        let name = match to.column {
            Some(column) => format!("store[{} {}]", to.path, column.id),
            None => format!("cast[{ty}, {:?}]", to.kind),
        };
        let kernel = Kernel::new(name, ty, move |values, outcomes| conversion.apply(&values[0], outcomes));
        // JSON's null becomes NULL.
        let may_give_null = to.kind == CastKind::Try || to.ty.is_nested() || value.family() == Family::Variant;
        Ok(kernel.may_give_null(may_give_null).call(vec![value]))
    }

    fn is_arrow_right(&self, from: &DataType, to: &DataType, kind: CastKind) -> bool {
        use DataType::*;
        let holds = |from: &DataType, to: &DataType| match (range(from), range(to), digits(from), digits(to)) {
            (Some(given), Some(room), ..) if from.is_integer() && to.is_integer() => {
                room.contains(given.start()) && room.contains(given.end())
            }
            (Some(_), Some(_), Some(given), Some(room)) => to.is_decimal() && room.0 >= given.0 && room.1 >= given.1,
            _ => false,
        };
        let loses_nothing = match (from, to) {
            (Null, _) | (Float32 | Int8 | Int16 | Int32, Float64) => true,
            (Timestamp(given, _), Timestamp(unit, _)) => given == unit && is_in_utc(from) && is_in_utc(to),
            _ => (from.is_string() && to.is_string()) || (from != to && holds(from, to)),
        };
        // These have no outcome to report and fail as ours do, and a filter prunes by them.
        let prunes = match (from, to) {
            (Int64, Float64 | Int32) => true,
            (Date32, Timestamp(TimeUnit::Microsecond, _)) => is_in_utc(to),
            (Timestamp(..), Date32) => is_in_utc(from),
            _ => false,
        };
        loses_nothing || (prunes && self.is_condition && !matches!(kind, CastKind::Try | CastKind::Lossless))
    }
}

/// Whether microseconds would not hold the value.
pub(super) fn has_nanoseconds(value: &Typed) -> bool {
    let moment = value.literal_text().and_then(|text| Moment::parse(text).or_else(|| Moment::parse_time(text)));
    let is_fine = |ty: &DataType| matches!(ty, DataType::Timestamp(TimeUnit::Nanosecond, _));
    contains(value.ty(), &is_fine) || moment.is_some_and(|moment| moment.nanoseconds % 1000 != 0)
}

fn contains(ty: &DataType, test: &dyn Fn(&DataType) -> bool) -> bool {
    match plain(ty) {
        DataType::List(item) | DataType::Map(item, _) => contains(item.data_type(), test),
        DataType::Struct(fields) => fields.iter().any(|field| contains(field.data_type(), test)),
        ty => test(&ty),
    }
}

/// DataFusion means nanoseconds by `TIMESTAMP`, which end in the years 1677 and 2262.
fn with_time_unit(ty: &DataType, unit: TimeUnit) -> DataType {
    match ty {
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => DataType::Timestamp(unit, zone.clone()),
        DataType::Time64(TimeUnit::Nanosecond) => DataType::Time64(unit),
        DataType::List(item) => list_of(with_time_unit(item.data_type(), unit)),
        DataType::Struct(fields) => {
            let fields =
                fields.iter().map(|it| it.as_ref().clone().with_data_type(with_time_unit(it.data_type(), unit)));
            DataType::Struct(fields.collect())
        }
        other => other.clone(),
    }
}

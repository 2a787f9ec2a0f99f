//! Bounds on the values of a field from manifests, in the field's current type.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use iceberg::spec::{ByteBuf, FieldSummary, ManifestFile};

use super::prune::Operand;
use super::reader::TableReader;
use crate::evolve::model::Transform;
use crate::table::format::{ContentFile, Literal, arrow_type, result_type, source_range, ticks_per_hour, unscaled};

/// The statistics of one field in one manifest, file, row group or page.
#[derive(Debug, Default)]
pub(super) struct Bounds {
    pub min: Option<ScalarValue>,
    pub max: Option<ScalarValue>,
    pub nulls: Option<u64>,
    /// Bucket transforms, each with the lowest and the highest bucket that a value is in.
    pub buckets: Vec<(Transform, i64, i64)>,
}

impl Bounds {
    pub fn of_manifest(reader: &TableReader, manifest: &ManifestFile, operand: &Operand) -> Self {
        let mut bounds = Self::default();
        let spec = reader.spec(manifest.partition_spec_id).unwrap_or_default();
        let summaries = manifest.partitions.as_deref().filter(|all| all.len() == spec.len()).unwrap_or_default();
        for (field, summary) in spec.iter().zip(summaries).filter(|(field, _)| field.source_id == operand.id()) {
            let FieldSummary { contains_null, contains_nan, lower_bound, upper_bound } = summary;
            let ty = arrow_type(&result_type(&field.transform, &operand.path.field().ty));
            let read = |bound: &Option<ByteBuf>| match ty {
                DataType::Decimal128(..) => unscaled(bound.as_ref()?).map(Literal::Decimal),
                _ => Literal::from_bound(bound.as_ref()?, &ty),
            };
            if keeps_nulls(&field.transform) && !contains_null {
                bounds.nulls = Some(0);
            }
            if let (Some(lowest), Some(highest)) = (read(lower_bound), read(upper_bound))
                && (!ty.is_floating() || *contains_nan == Some(false))
                && !(*contains_null && null_may_hide_values(&field.transform))
            {
                bounds.narrow_to_partitions(&field.transform, &lowest, &highest, &operand.ty);
            }
        }
        bounds
    }

    pub fn of_file(reader: &TableReader, file: &ContentFile, operand: &Operand) -> Self {
        let mut bounds = Self::default();
        if let Some(stats) = reader.stats(file, operand.id()) {
            bounds.nulls = if operand.path.is_top_level() {
                stats.nulls
            } else {
                stats.non_nulls().and_then(|non_nulls| file.record_count.checked_sub(non_nulls))
            };
            if operand.is_ordered_in(reader, file) {
                let read = |bound: Option<&[u8]>| Literal::from_bound(bound?, &operand.ty);
                let upper = read(stats.upper).map(|upper| end_of_millisecond(upper, &operand.ty));
                let [min, max] = [read(stats.lower), upper].map(|bound| bound?.typed(&operand.ty));
                bounds.narrow(min, max);
            }
        }
        for (field, value) in reader.partition(file).filter(|(field, _)| field.source_id == operand.id()) {
            if keeps_nulls(&field.transform) && !(*value == Literal::Null && null_may_hide_values(&field.transform)) {
                bounds.nulls = Some(if *value == Literal::Null { file.record_count } else { 0 });
            }
            bounds.narrow_to_partitions(&field.transform, value, value, &operand.ty);
        }
        bounds
    }

    fn narrow_to_partitions(&mut self, transform: &Transform, lowest: &Literal, highest: &Literal, ty: &DataType) {
        if let (Transform::Bucket(_), Literal::Long(lowest), Literal::Long(highest)) = (transform, lowest, highest) {
            self.buckets.push((transform.clone(), *lowest, *highest));
        }
        if let ([Some(min), _], [Some(_), max]) =
            (source_range(transform, lowest, ty), source_range(transform, highest, ty))
        {
            self.narrow(min.typed(ty), max.and_then(|max| max.typed(ty)));
        }
    }

    /// Tightens the bounds by another pair that also holds.
    pub fn narrow(&mut self, min: Option<ScalarValue>, max: Option<ScalarValue>) {
        let min = min.and_then(|min| usable(min, -0.0));
        let max = max.and_then(|max| usable(max, 0.0));
        // A writer that orders the type in another way, as Java once did UUIDs, gives itself away.
        if min.is_some() && max.is_some() && min > max {
            return;
        }
        if min.is_some() && min > self.min {
            self.min = min;
        }
        if max.is_some() && (self.max.is_none() || max < self.max) {
            self.max = max;
        }
    }
}

/// Whether the transform's value is null just when its source is.
fn keeps_nulls(transform: &Transform) -> bool {
    !matches!(transform, Transform::Void | Transform::Other(_))
}

/// Whether a null partition value may stand for non-null sources. The iceberg crate gives no year or month to a time
/// past the year 262,142.
fn null_may_hide_values(transform: &Transform) -> bool {
    matches!(transform, Transform::Year | Transform::Month)
}

/// Rounds a timestamp's upper bound up to the end of its millisecond, since Delta's UniForm cuts it to whole ones.
fn end_of_millisecond(bound: Literal, ty: &DataType) -> Literal {
    let DataType::Timestamp(unit, _) = ty else { return bound };
    let millisecond = (ticks_per_hour(*unit) / 3_600_000).max(1);
    match bound {
        Literal::Long(ticks) if ticks % millisecond == 0 => Literal::Long(ticks.saturating_add(millisecond - 1)),
        _ => bound,
    }
}

/// Drops a bound that says nothing, and moves a zero outward, since writers differ on its sign.
fn usable(bound: ScalarValue, zero: f32) -> Option<ScalarValue> {
    match bound {
        ScalarValue::Float32(Some(value)) if value.is_nan() => None,
        ScalarValue::Float64(Some(value)) if value.is_nan() => None,
        ScalarValue::Float32(Some(0.0)) => Some(zero.into()),
        ScalarValue::Float64(Some(0.0)) => Some(f64::from(zero).into()),
        bound if bound.is_null() => None,
        bound => Some(bound),
    }
}

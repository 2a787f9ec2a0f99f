//! Casts. Every route into a column has these, and so has every query.

mod from_json;
mod nested;
mod numbers;
mod report;
mod text;
mod times;
mod to_json;
mod variant;

use datafusion::arrow::array::{Array, ArrayRef, new_null_array};
use datafusion::arrow::compute::{CastOptions, can_cast_types, cast_with_options};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::format::DEFAULT_CAST_OPTIONS;

use self::from_json::FromJson;
pub(super) use self::from_json::{JsonObject, unquoted};
pub(super) use self::nested::FieldNames;
use self::nested::Nested;
pub(super) use self::numbers::{DOUBLE_DIGITS, prints_as, shortest_digits};
pub(crate) use self::report::CastKind;
pub(super) use self::report::Report;
pub(super) use self::to_json::{has_json, to_json};
use super::arrays::{in_form, shown};
use super::exact::QUOTIENT;
use super::family::{Family, plain, sql_name};
use super::outcome::Outcomes;
use super::refuse;
use crate::evolve::model::{Column, Name, Type};

/// What Arrow's `FixedSizeBinary(16)`, which is the type of both a `UUID` and a `FIXED(16)`, stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum SixteenBytes {
    #[default]
    Uuid,
    Fixed,
    Either,
}

impl SixteenBytes {
    /// In an expression that reads these columns.
    pub fn among<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Self {
        let (mut has_uuid, mut has_fixed) = (false, false);
        for field in columns.into_iter().flat_map(Column::walk) {
            has_uuid |= field.ty == Type::Uuid;
            has_fixed |= field.ty == Type::Fixed(16);
        }
        match (has_fixed, has_uuid) {
            (false, _) => Self::Uuid,
            (true, false) => Self::Fixed,
            (true, true) => Self::Either,
        }
    }
}

/// What values are cast to.
#[derive(Clone, Debug)]
pub(super) struct Destination<'a> {
    pub ty: DataType,
    /// The column or field of that type, which also has defaults, and tells a UUID from its bytes.
    pub column: Option<&'a Column>,
    pub path: String,
    pub kind: CastKind,
    pub sixteen_bytes: SixteenBytes,
}

impl<'a> Destination<'a> {
    pub fn of_type(ty: DataType, kind: CastKind) -> Self {
        Self { ty, column: None, path: "the type".into(), kind, sixteen_bytes: SixteenBytes::default() }
    }

    pub fn of_column(column: &'a Column, ty: DataType, kind: CastKind) -> Self {
        Self { column: Some(column), path: Name::exact(&column.name).to_string(), ..Self::of_type(ty, kind) }
    }

    pub fn report<'b>(&'b self, outcomes: &'b mut Outcomes) -> Report<'b> {
        Report { kind: self.kind, to: &self.ty, name: None, path: &self.path, outcomes, is_of_fractions: false }
    }

    /// A struct's field, a list's element, or a map's key or value.
    fn child(&self, position: usize, name: &str, ty: &DataType) -> Self {
        let column = self.column.and_then(|column| column.ty.children().get(position));
        let path = format!("{}.{}", self.path, Name::exact(name));
        Self { ty: ty.clone(), column, path, ..*self }
    }

    fn family(&self) -> Family {
        match self.column.map(|column| &column.ty) {
            Some(Type::Struct(_)) => Family::Struct,
            _ => Family::of(&self.ty),
        }
    }

    fn is_uuid(&self) -> bool {
        self.ty == DataType::FixedSizeBinary(16) && self.column.is_none_or(|column| column.ty == Type::Uuid)
    }

    fn name(&self) -> String {
        if self.is_uuid() { "UUID".into() } else { sql_name(&self.ty) }
    }
}

/// Casts values that have no parts, and reports on each row. Its result may be in another form than the report's type.
type Leaf = fn(&ArrayRef, &mut Report) -> Result<ArrayRef>;

/// The cast from one type to another.
#[derive(Debug)]
pub(super) struct Conversion {
    step: Step,
    to: DataType,
    name: String,
    path: String,
    kind: CastKind,
}

#[derive(Debug)]
enum Step {
    Same,
    Leaf(Leaf),
    Nested(Box<Nested>),
    FromJson(Box<FromJson>),
    /// Goes by way of another type.
    Through(Leaf, Box<Conversion>),
}

impl Conversion {
    /// Fails if no value of the type may be cast in this way.
    pub fn new(from: &DataType, to: &Destination) -> Result<Self> {
        Ok(Self::of(Self::step(&plain(from), to)?, to))
    }

    fn of(step: Step, to: &Destination) -> Self {
        Self { step, to: to.ty.clone(), name: to.name(), path: to.path.clone(), kind: to.kind }
    }

    fn step(from: &DataType, to: &Destination) -> Result<Step> {
        use Family::*;
        let (given, wanted) = (Family::of(from), to.family());
        let no = |fix: &str| -> Result<Step> { refuse!("Cannot cast {} to {}. {fix}", sql_name(from), to.name()) };
        let through = |leaf: Leaf, ty: DataType| Ok(Step::Through(leaf, Self::new(&ty, to)?.into()));
        let is_sixteen_bytes = *from == DataType::FixedSizeBinary(16);
        Ok(Step::Leaf(match (given, wanted) {
            (Null, _) => |values, report| Ok(new_null_array(report.to, values.len())),
            // Arrow checks neither of these, so a column may have been given anything.
            (Decimal, Decimal) if to.column.is_some() => numbers::exact_to_exact,
            (Time, Time) => times::convert,
            _ if *from == to.ty && !(wanted.is_nested() && wanted != Variant && to.column.is_some()) => {
                return Ok(Step::Same);
            }
            (_, Null) => return no("Only NULL can be stored there."),

            (Integer | Decimal, Integer | Decimal) => numbers::exact_to_exact,
            (Integer | Decimal, Float) => numbers::exact_to_float,
            (Float, Integer | Decimal) => numbers::float_to_exact,
            (Float, Float) => numbers::float_to_float,
            (Integer | Decimal | Float, Boolean) => numbers::to_boolean,
            (Boolean, Integer | Decimal | Float) => {
                return through(|values, _| in_form(values, &DataType::Int32), DataType::Int32);
            }
            (Integer | Decimal | Float, Date) => {
                return no("A number could count days, or spell a date like 20240131. \
                           Write date_from_unix_date(n), or CAST(CAST(n AS STRING) AS DATE).");
            }
            (Integer | Decimal | Float, Time | Timestamp | Interval) => {
                return no("A number could be seconds or another unit. \
                           Use a function such as to_timestamp_seconds or to_timestamp_millis.");
            }
            (Boolean | Integer | Decimal | Float | Date | Time | Timestamp, Binary) => {
                return no("For the bytes of its text, cast it to STRING first.");
            }

            (Date, Date | Timestamp) | (Timestamp, Date | Time | Timestamp) => times::convert,
            (Timestamp, Integer | Decimal | Float) if to.kind.is_written() => {
                return through(times::microseconds, DataType::Int64);
            }
            (Date | Time | Timestamp | Interval, Integer | Decimal | Float) => {
                return no("Name the unit, as unix_date, unix_seconds, unix_micros and extract(epoch FROM ..) do.");
            }

            (Text, Integer | Decimal) => text::to_exact,
            (Text, Float) => text::to_float,
            (Text, Boolean) => text::to_boolean,
            (Text, Date | Time | Timestamp) => text::to_time,
            (Text, Binary) if to.is_uuid() => text::to_uuid,
            (Text, Binary) => return through(|values, _| in_form(values, &DataType::Binary), DataType::Binary),
            (Text, List | Map | Struct | Variant) => return Ok(Step::FromJson(FromJson::new(to)?.into())),

            (Binary, Text) if is_sixteen_bytes && to.sixteen_bytes == SixteenBytes::Uuid => text::from_uuid,
            (Binary, Text) if is_sixteen_bytes && to.sixteen_bytes == SixteenBytes::Either => {
                return no("It could be a UUID or 16 bytes of text. Cast it to UUID or to BINARY first.");
            }
            (Binary, Text) => text::from_bytes,
            (Decimal, Text) if *from == QUOTIENT => text::from_quotient,
            (List, Text) if !to.kind.is_written() => {
                return no("Write to_json(..) for its JSON text, or array_to_string(.., ',') for its items.");
            }
            (List | Map | Struct | Variant, Text) => {
                has_json(from, to.sixteen_bytes)?;
                to_json
            }
            (Boolean | Integer | Decimal | Float | Date | Time | Timestamp | Interval | Text, Text)
            | (Binary, Binary)
            | (Text | Interval, Interval)
            | (Boolean, Boolean)
                if can_cast_types(from, &to.ty) =>
            {
                by_arrow
            }

            (List, List) | (Map, Map) | (Struct | Variant, Struct) if given != Variant || *from == to.ty => {
                return Ok(Step::Nested(Nested::new(from, to)?.into()));
            }
            (Struct, Variant) if variant::is_encoded(from) => variant::from_encoded,
            (Boolean | Integer | Decimal | Float | List | Map | Struct, Variant) | (Variant, _) => {
                has_json(from, to.sixteen_bytes)?;
                let from_json = Self::of(Step::FromJson(FromJson::new(to)?.into()), to);
                return Ok(Step::Through(to_json, from_json.into()));
            }
            (_, List) => return no("For a list of one, write [value]."),
            (List, _) => return no("For its first item, write list[1]."),
            _ => return no("Compute the value with a function."),
        }))
    }

    /// Whether the values stay as they are, unchecked.
    pub fn is_identity(&self) -> bool {
        matches!(self.step, Step::Same)
    }

    /// A row that fails may have any value.
    #[recursive::recursive]
    pub fn apply(&self, values: &ArrayRef, outcomes: &mut Outcomes) -> Result<ArrayRef> {
        let values = &in_form(values, &plain(values.data_type()))?;
        let to = &plain(&self.to);
        let mut report =
            Report { kind: self.kind, to, name: Some(&self.name), path: &self.path, outcomes, is_of_fractions: false };
        let result = match &self.step {
            Step::Same => values.clone(),
            Step::Leaf(leaf) => leaf(values, &mut report)?,
            Step::Nested(nested) => nested.apply(values, &mut report)?,
            Step::FromJson(from_json) => from_json.apply(values, &mut report)?,
            Step::Through(leaf, then) => then.apply(&leaf(values, &mut report)?, outcomes)?,
        };
        in_form(&result, &self.to)
    }
}

/// Arrow's cast, where that is right.
fn by_arrow(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    let result = cast_with_options(values, report.to, &CastOptions { safe: true, ..DEFAULT_CAST_OPTIONS })?;
    if result.null_count() > values.null_count() {
        for row in (0..values.len()).filter(|row| result.is_null(*row) && values.is_valid(*row)) {
            report.misfit::<()>(row, || shown(values, row), "");
        }
    }
    Ok(result)
}

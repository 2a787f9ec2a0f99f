//! Arrow's types, and the Iceberg types that hold them.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::TimeUnit::*;
use datafusion::arrow::datatypes::{Field, IntervalUnit, Schema, UnionFields, UnionMode};
use datafusion_evolve::Target;

fn field(name: &str, ty: DataType) -> Field {
    Field::new(name, ty, true)
}

fn convert(fields: Vec<Field>) -> Result<String, String> {
    let target = Target::from_arrow(&Schema::new(fields)).map_err(|error| error.to_string())?;
    Ok(target.columns()[0].ty.to_string())
}

#[test]
fn each_type_maps_to_one_that_holds_it() {
    let item = Arc::new(field("item", Int8));
    let utc = || Some("+01:00".into());
    let map = Field::new_map("m", "entries", Field::new("k", Utf8, false), Field::new("v", UInt32, false), false, true);
    let cases = [
        (vec![Int8, Int16, Int32, UInt8, UInt16], "INT"),
        (vec![Int64, UInt32], "BIGINT"),
        (vec![UInt64, Decimal128(20, 0), Decimal256(20, 0), Decimal64(18, -2)], "DECIMAL(20, 0)"),
        (vec![Decimal32(9, 2)], "DECIMAL(9, 2)"),
        (vec![Float16, Float32], "FLOAT"),
        (vec![Utf8, LargeUtf8, Utf8View, Dictionary(Box::new(Int8), Box::new(Utf8))], "STRING"),
        (vec![RunEndEncoded(Arc::new(Field::new("ends", Int32, false)), item.clone())], "INT"),
        (vec![Binary, LargeBinary, BinaryView], "BINARY"),
        (vec![FixedSizeBinary(16)], "FIXED(16)"),
        (vec![Date32, Date64], "DATE"),
        (vec![Time32(Second), Time64(Nanosecond)], "TIME"),
        ([Second, Millisecond, Microsecond].map(|unit| Timestamp(unit, None)).into(), "TIMESTAMP"),
        ([Second, Millisecond, Microsecond].map(|unit| Timestamp(unit, utc())).into(), "TIMESTAMPTZ"),
        (vec![Timestamp(Nanosecond, None)], "TIMESTAMP_NS"),
        (vec![Timestamp(Nanosecond, utc())], "TIMESTAMPTZ_NS"),
        (
            vec![List(item.clone()), LargeList(item.clone()), ListView(item.clone()), FixedSizeList(item, 3)],
            "ARRAY<INT>",
        ),
        (vec![map.data_type().clone()], "MAP<STRING, BIGINT NOT NULL>"),
        (vec![Null], "UNKNOWN"),
    ];
    for (sources, expected) in cases {
        for source in sources {
            assert_eq!(convert(vec![field("c", source.clone())]).as_deref(), Ok(expected), "{source}");
        }
    }
    let marked = [("ARROW:extension:name".into(), "arrow.uuid".into())].into();
    assert_eq!(convert(vec![field("c", FixedSizeBinary(16)).with_metadata(marked)]).unwrap(), "UUID");
}

#[test]
fn a_fault_names_the_path_of_its_column() {
    let union = Union(UnionFields::from_fields([field("i", Int8), field("s", Utf8)]), UnionMode::Dense);
    for (fields, message) in [
        (vec![field("x", Duration(Second))], "Column c.element.x has the type Duration(s)"),
        (vec![field("x", Interval(IntervalUnit::DayTime))], "Column c.element.x has the type Interval"),
        (vec![field("x", union)], "Column c.element.x has the type Union"),
        (vec![field("x", Decimal256(39, 0))], "Column c.element.x has the type decimal(39, 0)"),
        (vec![field("x", Int8), field("x", Int8)], "Column c.element.x appears twice"),
        (vec![field("x", Int8), field("X", Int8)], "c.element.x and c.element.\"X\" differ only in letter case"),
        (vec![field("x", Int8), field("", Int8)], "Column c.element has no name for field 2"),
        (vec![], "Column c.element has no fields"),
    ] {
        let error = convert(vec![field("c", DataType::new_list(Struct(fields.into()), true))]).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn the_limits_are_exact() {
    let nested = |depth| vec![field("c", (0..depth).fold(Int8, |ty, _| DataType::new_list(ty, true)))];
    assert!(convert(nested(100)).is_ok());
    assert!(convert(nested(101)).unwrap_err().contains("more than 100 levels"));
    let wide = |width| (0..width).map(|number| field(&format!("c{number}"), Int8)).collect();
    assert!(convert(wide(100_000)).is_ok());
    assert!(convert(wide(100_001)).unwrap_err().contains("more than 100000 fields"));
}

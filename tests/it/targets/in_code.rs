//! Targets built in Rust.

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion_evolve::{Column, Definition, Target, Type, diff};
use iceberg::spec::{Literal, NestedField, PrimitiveType};

fn steps(target: &Target) -> Vec<String> {
    let table = Target::parse(
        "(id INT NOT NULL, price FLOAT COMMENT 'net', note STRING) TBLPROPERTIES ('format-version' = '3')",
    );
    let current = Definition::create(&table.unwrap()).unwrap();
    diff(&current, target).unwrap().iter().map(ToString::to_string).collect()
}

#[test]
fn an_arrow_schema_asks_only_for_room() {
    let fields = [("ID", DataType::Int8), ("cost", DataType::Float64), ("Extra", DataType::Utf8)];
    let schema = Schema::new(fields.map(|(name, ty)| Field::new(name, ty, false)).to_vec());
    let target = Target::from_arrow(&schema).unwrap().rename("price", "cost");
    let room = ["RENAME COLUMN price TO cost", "ALTER COLUMN cost TYPE DOUBLE", "ADD COLUMN \"Extra\" STRING"];
    assert_eq!(steps(&target), [&["DROP COLUMN note"], &room[..]].concat());
    assert_eq!(steps(&target.keep_other_columns(true)), room);
}

#[test]
fn an_iceberg_schema_is_exact_and_matches_by_name_or_id() {
    let fields = [
        NestedField::required(1, "id", PrimitiveType::Int.into()),
        NestedField::optional(2, "cost", PrimitiveType::Float.into()),
        NestedField::optional(3, "note", PrimitiveType::String.into()).with_write_default(Literal::string("none")),
    ];
    let schema = iceberg::spec::Schema::builder().with_fields(fields.map(Into::into)).with_identifier_field_ids([1]);
    let target = Target::from_iceberg(&schema.build().unwrap()).unwrap();
    let renamed = [
        "RENAME COLUMN price TO cost",
        "ALTER COLUMN note SET DEFAULT 'none'",
        "ALTER COLUMN cost DROP COMMENT",
        "SET IDENTIFIER FIELDS (id)",
    ];
    assert_eq!(steps(&target)[0], "DROP COLUMN price");
    assert_eq!(steps(&target.clone().rename("price", "cost")), renamed);
    assert_eq!(steps(&target.by_field_id(true)), renamed);
}

#[test]
fn a_contract_in_code_is_strict_unless_it_keeps_other_columns() {
    let contract = Target::new([Column::new("remark", Type::String).renamed_from("note")]);
    assert_eq!(steps(&contract), ["DROP COLUMN id", "DROP COLUMN price", "RENAME COLUMN note TO remark"]);
    assert_eq!(steps(&contract.keep_other_columns(true)), ["RENAME COLUMN note TO remark"]);
}

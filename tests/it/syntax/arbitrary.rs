//! Random steps whose names and values are as hostile to SQL text as can be.

use datafusion_evolve::{
    Column, Constant, Expiry, Name, PartitionRef, PartitionTerm, Path, Position, RefKind, SortTerm, Step, Target, Term,
    Transform, Type,
};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

/// Runs `law` on the same `cases` values every time.
pub fn check<S: Strategy>(cases: u32, values: S, law: impl Fn(S::Value)) {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&values, |value| {
        law(value);
        Ok(())
    });
    outcome.unwrap();
}

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "a", "b", "e", "n", "r", "u", "x", "q", "_", "1", "Z", " ", ".", ",", ":", ";", "'", "''", "\"", "`", "\\", "\\0041",
    "\n", "\r", "\r\n", "\t", "\0", "\u{85}", "\u{2028}", "\u{feff}", "--", "/*", "*/", "/*!", "$$", "#!", "U&", "(", ")",
    "<", ">", "é", "İ", "日本", "🧊", "\n-- migrate:down\n", "-- migrate:up", "'; DROP TABLE t; --",
];

#[rustfmt::skip]
const KEYWORDS: &[&str] = &[
    "add", "after", "allow", "alter", "array", "as", "asc", "bucket", "column", "columns", "comment", "constraint", "day",
    "default", "desc", "down", "drop", "element", "evolve", "exists", "expect", "field", "first", "iceberg", "identity", "if",
    "int", "into", "key", "like", "migrate", "not", "null", "nulls", "partition", "primary", "raise", "restored", "set",
    "struct", "table", "to", "type", "using", "version", "with", "write",
];

pub fn text() -> BoxedStrategy<String> {
    prop_oneof![3 => vec(select(PIECES), 0..5).prop_map(|pieces| pieces.concat()), 1 => select(KEYWORDS).prop_map_into()]
        .boxed()
}

pub fn name() -> impl Strategy<Value = Name> {
    text().prop_map(Name::exact)
}

fn path() -> impl Strategy<Value = Path> {
    vec(text(), 1..4).prop_map(Path::new)
}

fn position() -> impl Strategy<Value = Position> {
    option::of(name()).prop_map(|name| name.map_or(Position::First, Position::After))
}

fn constant() -> impl Strategy<Value = Constant> {
    prop_oneof![
        any::<bool>().prop_map(Constant::Boolean),
        select(&["0", "-1", "12.50", "-1.5e-7", "1e+300", "9223372036854775807"][..])
            .prop_map(|n| Constant::Number(n.into())),
        text().prop_map(Constant::Text),
        vec(any::<u8>(), 0..4).prop_map(Constant::Bytes),
    ]
}

fn data_type() -> BoxedStrategy<Type> {
    use Type::*;
    let plain = vec![
        Boolean,
        Int,
        Long,
        Float,
        Double,
        Date,
        Time,
        Timestamp,
        Timestamptz,
        TimestampNs,
        TimestamptzNs,
        String,
        Uuid,
        Binary,
        Unknown,
        Variant,
        Fixed(2),
        Decimal { precision: 38, scale: 0 },
        Decimal { precision: 9, scale: 2 },
    ];
    let primitive = prop_oneof![
        8 => select(plain),
        1 => option::of(text()).prop_map(|crs| Geometry { crs }),
        1 => (option::of(text()), option::of(Just("karney".into()))).prop_map(|(crs, algorithm)| Geography { crs, algorithm }),
    ];
    let nest = |inner: BoxedStrategy<Type>| {
        prop_oneof![
            vec(column(inner.clone()), 0..4).prop_map(Struct),
            (inner.clone(), any::<bool>()).prop_map(|(element, required)| Type::list(element, required)),
            (inner.clone(), inner, any::<bool>()).prop_map(|(key, value, required)| Type::map(key, value, required)),
        ]
    };
    primitive.prop_recursive(3, 12, 3, nest).boxed()
}

fn column(types: BoxedStrategy<Type>) -> impl Strategy<Value = Column> {
    (text(), types, any::<bool>(), option::of(text()), constant()).prop_map(|(name, ty, required, comment, default)| {
        let mut column = Column::new(name, ty).with_required(required);
        column.comment = comment;
        column.clone().with_default(&default).unwrap_or(column)
    })
}

fn term() -> impl Strategy<Value = Term> {
    use Transform::*;
    let transforms = vec![Identity, Year, Month, Day, Hour, Void, Bucket(16), Truncate(4), Other("zorder[2]".into())];
    (select(transforms), path()).prop_map(|(transform, source)| Term { transform, source })
}

/// `a AS a` is left out: it is written as `a`, which means the same.
fn partition_term() -> impl Strategy<Value = PartitionTerm> {
    (term(), option::of(name()))
        .prop_map(|(term, name)| PartitionTerm { name: name.filter(|name| term.source.names()[0] != *name), term })
}

fn sort_term() -> impl Strategy<Value = SortTerm> {
    any::<[bool; 2]>().prop_flat_map(|[descending, nulls_first]| {
        term().prop_map(move |term| SortTerm { term, descending, nulls_first })
    })
}

pub fn target() -> impl Strategy<Value = Target> {
    let layout = (vec(path(), 1..3), vec(partition_term(), 1..3), vec(sort_term(), 1..3));
    (vec(column(data_type()), 1..4), option::of(layout), vec((text(), text()), 0..3)).prop_map(
        |(columns, layout, properties)| {
            let target =
                properties.into_iter().fold(Target::new(columns), |target, (key, value)| target.property(key, value));
            match layout {
                Some((key, partitioning, order)) => {
                    target.primary_key(key).partitioned_by(partitioning).sorted_by(order)
                }
                None => target,
            }
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        (1..=3u8).prop_map(Step::UpgradeFormat),
        name().prop_map(|name| Step::RemovePartitionField(PartitionRef::Name(name))),
        term().prop_map(|term| Step::RemovePartitionField(PartitionRef::Term(term))),
        path().prop_map(Step::DeleteColumn),
        (path(), name()).prop_map(|(path, to)| Step::RenameColumn { path, to }),
        (path(), data_type()).prop_map(|(path, to)| Step::ChangeType { path, to }),
        (vec(text(), 0..3), column(data_type()), option::of(position())).prop_map(|(parent, column, position)| {
            Step::AddColumn { parent: Path::new(parent), column: Box::new(column), position }
        }),
        (path(), option::weighted(0.1, 1..99), option::of(position()))
            .prop_map(|(path, field_id, position)| Step::RestoreColumn { path, field_id, position }),
        (path(), any::<bool>()).prop_map(|(path, required)| Step::SetNullability { path, required }),
        (path(), option::of(constant())).prop_map(|(path, value)| Step::SetDefault { path, value }),
        (path(), option::of(text())).prop_map(|(path, comment)| Step::SetComment { path, comment }),
        (path(), position()).prop_map(|(path, position)| Step::MoveColumn { path, position }),
        vec(path(), 0..3).prop_map(Step::SetIdentifierFields),
        (name(), name()).prop_map(|(from, to)| Step::RenamePartitionField { from, to }),
        partition_term().prop_map(Step::AddPartitionField),
        vec(sort_term(), 0..3).prop_map(Step::SetSortOrder),
        text().prop_map(Step::RemoveProperty),
        Just(Step::RewriteData { filter: None }),
        (name(), any::<Option<i64>>()).prop_map(|(name, snapshot_id)| Step::DropRef {
            kind: RefKind::Tag,
            name,
            snapshot_id
        }),
        name().prop_map(|name| Step::IfNeeded(Step::DropRef { kind: RefKind::Branch, name, snapshot_id: None }.into())),
        option::of(path()).prop_map(|path| Step::ExpireSnapshots(path.map_or(Expiry::Due, Expiry::HoldingColumn))),
        (text(), text()).prop_map(|(key, value)| Step::SetProperty { key, value }),
    ]
}

/// The steps of one statement.
pub fn steps() -> BoxedStrategy<Vec<Step>> {
    prop_oneof![
        20 => vec(step(), 1..6),
        4 => target().prop_map(|target| vec![Step::CreateTable(Box::new(target))]),
        1 => Just(vec![Step::DropTable]),
    ]
    .boxed()
}

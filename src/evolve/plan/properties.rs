//! Steps that change properties, and the properties that follow a column.

use super::draft::Draft;
use super::row::Row;
use super::tree::{Node, ROOT};
use crate::evolve::model::MappedField;
use crate::evolve::model::{ENCRYPTION_KEY, NAME_MAPPING, Step, secret, why_invalid};
use crate::evolve::settings::table_key_meant_by;

const METRICS: &str = "write.metadata.metrics.column.";

/// The prefixes of the keys that end in a column's dotted name.
pub(crate) const COLUMN_PREFIXES: [&str; 6] = [
    METRICS,
    "write.parquet.bloom-filter-enabled.column.",
    "write.parquet.bloom-filter-fpp.column.",
    "write.parquet.bloom-filter-ndv.column.",
    "write.parquet.dict-encoding-enabled.column.",
    "write.parquet.stats-enabled.column.",
];

/// The keys that Iceberg reports as properties, but derives from the table.
const DERIVED: [&str; 9] = [
    "format-version",
    "uuid",
    "snapshot-count",
    "current-snapshot-id",
    "current-snapshot-summary",
    "current-snapshot-timestamp-ms",
    "current-schema",
    "default-partition-spec",
    "default-sort-order",
];

/// A property that belongs to a column.
pub(super) struct ColumnProperty {
    pub key: String,
    pub value: String,
    prefix: &'static str,
    column: Node,
}

impl Draft<'_> {
    pub(super) fn set_property(&mut self, key: &str, value: Option<&String>) -> Option<Row> {
        let old = match value {
            Some(value) => self.properties.insert(key.into(), value.clone()),
            None => self.properties.remove(key),
        };
        if old.as_ref() == value {
            return None;
        }
        let step = |value: Option<&String>| match value {
            Some(value) => Step::SetProperty { key: key.into(), value: value.clone() },
            None => Step::RemoveProperty(key.into()),
        };
        let shown = |value: Option<&String>| Some(secret::masked(key, value?));
        let row = Row::new(step(value)).named(key).undone_by([step(old.as_ref())]);
        let mut row = row.values(shown(old.as_ref()), shown(value));
        if let Some(why) = value.and_then(|value| why_not_storable(key, value)) {
            row.block(why);
        }
        if key == ENCRYPTION_KEY && !self.is_new {
            row.block(
                "A table's encryption is fixed when it is created. For another key, or none, copy its rows into a new \
                 table with Spark.",
            );
        }
        let codec = if key.ends_with("parquet.compression-codec") { value } else { None };
        match codec.map(|codec| codec.to_lowercase()).as_deref() {
            Some("brotli") => row.remark("Spark cannot read or write such files unless a Brotli codec is installed."),
            Some("lzo") => {
                row.remark("Spark needs an LZO codec for such files, and datafusion-evolve cannot read or write them.")
            }
            _ => {}
        }
        if key == NAME_MAPPING {
            row.remark("Files without field IDs are read through this property.");
        }
        Some(row)
    }

    /// Removes the properties of the column at `node` and of all below it.
    pub(super) fn take_column_properties(&mut self, node: Node) -> Vec<ColumnProperty> {
        let top = self.tree.ancestry(node).last().map_or("", |top| &self.tree.field(top).name);
        let mut taken = vec![];
        for prefix in COLUMN_PREFIXES {
            let start = [prefix, top].concat();
            for (key, value) in
                self.properties.range::<String, _>(&start..).take_while(|(key, _)| key.starts_with(&start))
            {
                let columns = self.tree.by_dotted_name(ROOT, &key[prefix.len()..]);
                let within = columns.into_iter().find(|column| self.tree.ancestry(*column).any(|above| above == node));
                taken.extend(within.map(|column| ColumnProperty {
                    key: key.clone(),
                    value: value.clone(),
                    prefix,
                    column,
                }));
            }
        }
        for property in &taken {
            self.properties.remove(&property.key);
        }
        taken
    }

    /// Stores the properties again, under the names that their columns have now.
    pub(super) fn put_column_properties(&mut self, properties: Vec<ColumnProperty>) {
        for ColumnProperty { prefix, column, value, .. } in properties {
            self.properties.insert(format!("{prefix}{}", self.tree.path(column).dotted()), value);
        }
    }

    /// Blocks a `min-record-count` above the `max-record-count`, with which Java writes no file.
    pub(super) fn check_record_counts(&mut self) {
        let mut least = 100;
        let mut greatest = 10_000;
        // Delete files inherit the settings of data files.
        for files in ["write", "write.delete"] {
            let keys = ["min", "max"].map(|end| format!("{files}.parquet.row-group-check-{end}-record-count"));
            let [min, max] = keys.each_ref().map(|key| self.properties.get(key)?.parse::<i32>().ok());
            least = min.unwrap_or(least);
            greatest = max.unwrap_or(greatest);
            let is_cause = |row: &Row| match &row.planned.step {
                Step::SetProperty { key, .. } | Step::RemoveProperty(key) => keys.contains(key) && !row.is_blocked(),
                _ => false,
            };
            if least > greatest
                && let Some(row) = self.last_row(is_cause)
            {
                row.block(format!("The min-record-count, {least}, cannot be above the max-record-count, {greatest}."));
            }
        }
    }

    /// Blocks a metrics key that names no column, as Java then refuses every later change of properties.
    pub(super) fn check_metrics_keys(&mut self) {
        for row in &mut self.rows {
            if let Step::SetProperty { key, .. } = &row.planned.step
                && let Some(column) = key.strip_prefix(METRICS)
                && self.properties.contains_key(key)
                && self.tree.by_dotted_name(ROOT, column).is_empty()
            {
                row.block(format!("The table would have no column {column}. Put a column's final name in the key."));
            }
        }
    }
}

/// The reason why a property cannot be set. It covers the values on which other engines would fail.
fn why_not_storable(key: &str, value: &str) -> Option<String> {
    Some(match key {
        "" => "A property's key cannot be empty.".into(),
        _ if DERIVED.contains(&key) => "Iceberg derives this property and never stores it. Leave it out.".into(),
        NAME_MAPPING => format!("It is not a name mapping: {}.", MappedField::parse(value).err()?),
        _ if let Some(meant) = table_key_meant_by(key) => {
            format!("Iceberg has no such property, so every engine would ignore it. Did you mean {meant}?")
        }
        _ => return why_invalid(key, value),
    })
}

//! Trino's and Athena's names for a table's layout and properties. Those that Iceberg has no use for are left out.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::Tokens;
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{FORMAT_VERSION, Name, PartitionTerm, Path, SortTerm, Target, Term, Transform, quote};
use crate::evolve::syntax;

/// Properties that only have another name.
const RENAMED: [(&str, &str); 10] = [
    ("format_version", FORMAT_VERSION),
    // Trino's.
    ("max_commit_retry", "commit.retry.num-retries"),
    ("object_store_layout_enabled", "write.object-storage.enabled"),
    ("delete_after_commit_enabled", "write.metadata.delete-after-commit.enabled"),
    ("max_previous_versions", "write.metadata.previous-versions-max"),
    ("orc_bloom_filter_columns", "write.orc.bloom.filter.columns"),
    // Athena's.
    ("compression_level", "write.parquet.compression-level"),
    ("write_target_data_file_size_bytes", "write.target-file-size-bytes"),
    ("vacuum_min_snapshots_to_keep", "history.expire.min-snapshots-to-keep"),
    ("vacuum_max_metadata_files_to_keep", "write.metadata.previous-versions-max"),
];

/// Applies the entries of `WITH (..)`.
pub(super) fn of_trino(options: &[Tokens], target: &mut Target) -> Result<()> {
    for (key, values) in options.iter().filter_map(|option| entry(option)) {
        match key.as_str() {
            "partitioning" => {
                target.partitioning = Some(values.iter().map(|it| partition_term(it)).collect::<Result<_>>()?)
            }
            // Of a Hive table.
            "partitioned_by" => {
                let term = |name: &String| partition_term(&Name::exact(name).to_string());
                target.partitioning = Some(values.iter().map(term).collect::<Result<_>>()?);
            }
            "sorted_by" => target.sort_order = Some(values.iter().map(|it| sort_term(it)).collect::<Result<_>>()?),
            "parquet_bloom_filter_columns" => {
                let key = |column| format!("write.parquet.bloom-filter-enabled.column.{column}");
                target.properties.extend(values.iter().map(|column| (key(column), "true".into())));
            }
            // `MAP(ARRAY[keys], ARRAY[values])`.
            "extra_properties" => {
                let (keys, values) = values.split_at(values.len() / 2);
                target.properties.extend(keys.iter().cloned().zip(values.iter().cloned()));
            }
            key => translate(key, values.join(","), target),
        }
    }
    name_codec_by_format(target);
    // In format 1, this is what remains of a dropped field.
    if let Some(fields) = &mut target.partitioning {
        fields.retain(|field| field.term.transform != Transform::Void);
    }
    split_paths(target);
    Ok(())
}

/// Splits the paths of structs' fields, which Trino quotes as one name.
fn split_paths(Target { columns, partitioning, sort_order, .. }: &mut Target) {
    let partitioned = partitioning.iter_mut().flatten().map(|field| &mut field.term.source);
    for path in partitioned.chain(sort_order.iter_mut().flatten().map(|field| &mut field.term.source)) {
        if let [name] = path.names()
            && name.pick(columns.as_slice(), |column| &column.name).is_none()
        {
            *path = Path(name.as_str().split('.').map(Name::any_case).collect());
        }
    }
}

/// Applies the entries of `TBLPROPERTIES (..)`. A Hive table's say nothing of an Iceberg table.
pub(super) fn of_athena(properties: &[Tokens], target: &mut Target) -> Result<()> {
    let entries: Vec<_> = properties.iter().filter_map(|it| entry(it)).map(|(key, it)| (key, it.concat())).collect();
    if !entries.iter().any(|(key, value)| key == "table_type" && value.eq_ignore_ascii_case("iceberg")) {
        return Ok(());
    }
    for (key, value) in entries {
        match key.as_str() {
            "vacuum_max_snapshot_age_seconds" => {
                let Some(age) = value.trim().parse::<i64>().ok().and_then(|seconds| seconds.checked_mul(1000)) else {
                    invalid!("'{key}' must be a number of seconds, not {}.", quote(&value));
                };
                target.properties.insert("history.expire.max-snapshot-age-ms".into(), age.to_string());
            }
            _ if key.contains('.') || key == FORMAT_VERSION => drop(target.properties.insert(key, value)),
            key => translate(key, value, target),
        }
    }
    name_codec_by_format(target);
    Ok(())
}

const CODEC: &str = "write.parquet.compression-codec";

fn translate(key: &str, value: String, target: &mut Target) {
    let lower = value.to_lowercase();
    let entry = match (key, lower.as_str()) {
        ("format", "parquet" | "orc" | "avro") => Some(("write.format.default", lower)),
        // A format that only Hive has.
        ("format", _) => None,
        ("compression_codec" | "write_compression", "none") => Some((CODEC, "uncompressed".into())),
        ("compression_codec" | "write_compression", _) => Some((CODEC, lower)),
        _ => RENAMED.iter().find(|(theirs, _)| *theirs == key).map(|(_, ours)| (*ours, value)),
    };
    target.properties.extend(entry.map(|(key, value)| (key.to_owned(), value)));
}

/// Moves the codec to the property of the table's file format, as Iceberg has one for each.
fn name_codec_by_format(target: &mut Target) {
    if let Some(format) = target.properties.get("write.format.default").cloned()
        && let Some(codec) = target.properties.remove(CODEC)
    {
        target.properties.insert(format!("write.{format}.compression-codec"), codec);
    }
}

/// The key of `key = value`, and the literals in its value.
fn entry(tokens: Tokens) -> Option<(String, Vec<String>)> {
    let literal = |token: &Token| match token {
        Token::SingleQuotedString(text) | Token::DoubleQuotedString(text) | Token::Number(text, _) => {
            Some(text.clone())
        }
        Token::Word(word) if ["true", "false"].contains(&&*word.value.to_lowercase()) => {
            Some(word.value.to_lowercase())
        }
        _ => None,
    };
    let (key, value) = tokens.split_first()?;
    let key = if let Token::Word(word) = &key.token { word.value.to_lowercase() } else { literal(&key.token)? };
    Some((key, value.iter().filter_map(|token| literal(&token.token)).collect()))
}

pub(super) fn partition_term(text: &str) -> Result<PartitionTerm> {
    Ok(PartitionTerm { term: sort_term(text)?.term, name: None })
}

/// Parses a term whose names match in any letter case, as they do in these engines, in quotes or not.
fn sort_term(text: &str) -> Result<SortTerm> {
    let unreadable = |_| Error::Invalid(format!("{} is not a column, or a transform of one.", quote(text)));
    let mut field = syntax::sort_term(text).map_err(unreadable)?;
    let Term { source, .. } = &mut field.term;
    for name in source.0.iter_mut() {
        name.any_case = true;
    }
    Ok(field)
}

//! The values that Iceberg's Java library takes for each table property that it parses.

use itertools::Itertools;

/// The values that a property may have. Java trims none, and ignores the letter case of words.
#[derive(Clone, Copy)]
enum Domain {
    /// From this number up to the greatest `INT`.
    Int(i32),
    /// From this number up to the greatest `BIGINT`.
    Long(i64),
    OneOf(&'static [&'static str]),
    Probability,
    MetricsMode,
    Location,
    /// No value. Java has given the property up for `write.data.path`, and fails where it is set.
    Retired,
}

use Domain::*;

/// The two words for a boolean. Java silently reads any other as false.
const BOOLEAN: Domain = OneOf(&["true", "false"]);
const DISTRIBUTION: Domain = OneOf(&["none", "hash", "range"]);
const AVRO_CODEC: Domain = OneOf(&["uncompressed", "snappy", "gzip", "zstd"]);

/// The reason, as a sentence, why Java would fail on this value of the property `key` or misread it.
pub(crate) fn why_invalid(key: &str, value: &str) -> Option<String> {
    domain(key).filter(|domain| !domain.has(value)).map(|domain| format!("It must be {}.", domain.describe(value)))
}

fn domain(key: &str) -> Option<Domain> {
    if let Some((setting, _column)) = key.split_once(".column.") {
        return Some(match setting.strip_prefix("write.")? {
            "metadata.metrics" => MetricsMode,
            "parquet.bloom-filter-enabled" | "parquet.stats-enabled" | "parquet.dict-encoding-enabled" => BOOLEAN,
            "parquet.bloom-filter-fpp" => Probability,
            "parquet.bloom-filter-ndv" => Long(1),
            _ => return None,
        });
    }
    if let Some(setting) = key.strip_prefix("write.") {
        return of_files(setting.strip_prefix("delete.").unwrap_or(setting)).or_else(|| of_writes(setting));
    }
    Some(match key {
        "commit.retry.num-retries"
        | "commit.retry.min-wait-ms"
        | "commit.retry.max-wait-ms"
        | "commit.retry.total-timeout-ms"
        | "commit.status-check.num-retries"
        | "commit.manifest.min-count-to-merge" => Int(0),
        "commit.status-check.min-wait-ms"
        | "commit.status-check.max-wait-ms"
        | "commit.status-check.total-timeout-ms"
        | "read.split.open-file-cost"
        | "history.expire.max-snapshot-age-ms"
        | "history.expire.max-ref-age-ms" => Long(0),
        "read.split.planning-lookback"
        | "read.parquet.vectorization.batch-size"
        | "read.orc.vectorization.batch-size"
        | "history.expire.min-snapshots-to-keep" => Int(1),
        "commit.manifest.target-size-bytes" | "read.split.target-size" | "read.split.metadata-target-size" => Long(1),
        "commit.manifest-merge.enabled"
        | "read.split.adaptive-size.enabled"
        | "read.parquet.vectorization.enabled"
        | "read.orc.vectorization.enabled"
        | "identifier-fields.rely"
        | "compatibility.snapshot-id-inheritance.enabled"
        | "engine.hive.enabled"
        | "engine.hive.lock-enabled"
        | "gc.enabled" => BOOLEAN,
        "read.data-planning-mode" | "read.delete-planning-mode" => OneOf(&["auto", "local", "distributed"]),
        "encryption.data-key-length" => OneOf(&["16", "24", "32"]),
        _ => return None,
    })
}

/// The domain of a setting that follows `write.` for data files, and `write.delete.` for delete files.
fn of_files(setting: &str) -> Option<Domain> {
    Some(match setting {
        "format.default" => OneOf(&["parquet", "avro", "orc"]),
        "target-file-size-bytes" | "orc.stripe-size-bytes" | "orc.block-size-bytes" => Long(1),
        "parquet.row-group-size-bytes"
        | "parquet.row-group-limit"
        | "parquet.page-size-bytes"
        | "parquet.page-row-limit"
        | "parquet.dict-size-bytes"
        | "parquet.row-group-check-min-record-count"
        | "parquet.row-group-check-max-record-count"
        | "orc.vectorized.batch-size" => Int(1),
        "parquet.page-version" => OneOf(&["v1", "v2"]),
        "parquet.compression-codec" => {
            OneOf(&["uncompressed", "snappy", "gzip", "lzo", "brotli", "lz4", "lz4_raw", "zstd"])
        }
        "parquet.compression-level" | "avro.compression-level" => Int(i32::MIN),
        "avro.compression-codec" => AVRO_CODEC,
        "orc.compression-codec" => OneOf(&["none", "zlib", "snappy", "lzo", "lz4", "zstd", "brotli"]),
        "orc.compression-strategy" => OneOf(&["speed", "compression"]),
        _ => return None,
    })
}

/// The domain of any other setting that follows `write.`.
fn of_writes(setting: &str) -> Option<Domain> {
    Some(match setting {
        "delete.mode" | "update.mode" | "merge.mode" => OneOf(&["copy-on-write", "merge-on-read"]),
        "delete.isolation-level" | "update.isolation-level" | "merge.isolation-level" => {
            OneOf(&["serializable", "snapshot"])
        }
        "distribution-mode" | "delete.distribution-mode" | "update.distribution-mode" | "merge.distribution-mode" => {
            DISTRIBUTION
        }
        "delete.granularity" => OneOf(&["file", "partition"]),
        "manifest.compression-codec" => AVRO_CODEC,
        "manifest.compression-level" => Int(i32::MIN),
        "metadata.compression-codec" => OneOf(&["none", "gzip"]),
        "metadata.metrics.default" => MetricsMode,
        "metadata.previous-versions-max"
        | "metadata.metrics.max-inferred-column-defaults"
        | "summary.partition-limit" => Int(0),
        "parquet.bloom-filter-max-bytes" | "parquet.variant-inference-buffer-size" => Int(1),
        "spark.advisory-partition-size-bytes" => Long(1),
        "orc.bloom.filter.fpp" => Probability,
        "data.path" | "metadata.path" => Location,
        "folder-storage.path" | "object-storage.path" => Retired,
        "metadata.delete-after-commit.enabled"
        | "manifest-lists.enabled"
        | "object-storage.enabled"
        | "object-storage.partitioned-paths"
        | "parquet.bloom-filter-adaptive-enabled"
        | "parquet.row-group-size-track-uncompressed"
        | "parquet.shred-variants"
        | "spark.accept-any-schema"
        | "spark.auto-schema-evolution.enabled"
        | "spark.fanout.enabled"
        | "upsert.enabled"
        | "wap.enabled" => BOOLEAN,
        _ => return None,
    })
}

impl Domain {
    fn has(self, value: &str) -> bool {
        match self {
            Int(least) => value.parse::<i32>().is_ok_and(|number| number >= least),
            Long(least) => value.parse::<i64>().is_ok_and(|number| number >= least),
            OneOf(words) => words.iter().any(|word| word.eq_ignore_ascii_case(value)),
            Probability => value.parse::<f64>().is_ok_and(|chance| chance > 0.0 && chance < 1.0),
            MetricsMode => match value.to_lowercase().strip_prefix("truncate(") {
                Some(rest) => rest.strip_suffix(')').is_some_and(|width| !width.starts_with('+') && Int(1).has(width)),
                None => OneOf(&["none", "counts", "full"]).has(value),
            },
            Location => !value.is_empty(),
            Retired => false,
        }
    }

    fn describe(self, refused: &str) -> String {
        match self {
            Int(least) if Long(least.into()).has(refused) => format!("at most {}", i32::MAX),
            Int(i32::MIN) => "a whole number".into(),
            Int(least) => Long(least.into()).describe(refused),
            Long(least)
                if refused.starts_with(|first: char| first.is_ascii_digit())
                    && refused.ends_with(char::is_alphabetic) =>
            {
                format!("a whole number, {least} or more, without a unit")
            }
            Long(least) => format!("a whole number, {least} or more"),
            OneOf(words) => {
                let (others, last) = words.split_at(words.len() - 1);
                format!("'{}' or '{}'", others.iter().format("', '"), last[0])
            }
            Probability => "a number above 0 and below 1".into(),
            MetricsMode => "'none', 'counts', 'full' or 'truncate(n)'".into(),
            Location => "a folder's location".into(),
            Retired => "left out, as Java no longer takes it. Set 'write.data.path' instead".into(),
        }
    }
}

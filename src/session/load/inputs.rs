//! The files that a location stands for: one file, those in a folder, or those that match a pattern.

use std::sync::Arc;

use datafusion::arrow::datatypes::TimeUnit;
use glob::{MatchOptions, Pattern};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use tokio::sync::OnceCell;

use crate::error::{Error, Result, invalid};
use crate::sources::file::{File, Format};
use crate::table::io::{FileAccess, found, redact};

#[derive(Clone)]
pub(crate) struct Input {
    pub file: File,
    pub size: u64,
    /// The partition values in the folders above it, as Hive names them: `region=eu/`.
    pub partition: Vec<(String, Option<String>)>,
    /// The unit of its `INT96` timestamps. Finding it reads them all.
    pub(super) int96_unit: Arc<OnceCell<TimeUnit>>,
}

impl Input {
    fn new(file: File, size: u64, partition: Vec<(String, Option<String>)>) -> Self {
        Self { file, size, partition, int96_unit: Arc::default() }
    }

    pub(super) fn format(&self) -> Result<Format> {
        match self.file.format() {
            Ok(it @ (Format::Parquet | Format::ArrowIpc | Format::Csv | Format::JsonLines | Format::Json)) => Ok(it),
            _ => {
                Err(self
                    .refusal(Error::Invalid("its name must end in .parquet, .arrow, .csv, .jsonl or .json.".into())))
            }
        }
    }

    /// `error`, with the name of the file.
    pub(super) fn refusal(&self, error: Error) -> Error {
        match error {
            Error::NotFound(_) | Error::Storage { .. } => error,
            why => Error::Invalid(format!("Cannot load {}: {why}", redact(&self.file.location))),
        }
    }
}

/// At least one file.
pub(crate) async fn inputs(files: &FileAccess, location: &str) -> Result<Vec<Input>> {
    if !location.ends_with('/')
        && let Some(size) = found(files.length(location).await)?
    {
        return Ok(vec![Input::new(File::new(files, location), size, vec![])]);
    }
    let (folder, pattern) = match location.find(['*', '?', '[']) {
        Some(at) if !files.is_web(location).unwrap_or(false) && !files.folder_exists(location).await? => {
            let (folder, pattern) = location.split_at(location[..at].rfind('/').map_or(0, |slash| slash + 1));
            let unusable = |error| Error::Invalid(format!("Cannot load {}: {error}.", redact(location)));
            (if folder.is_empty() { "./" } else { folder }, Some(Pattern::new(pattern).map_err(unusable)?))
        }
        _ => (location, None),
    };
    let mut inputs = vec![];
    for listed in files.list_files(folder).await? {
        let within = listed.location.get(folder.trim_end_matches('/').len() + 1..).unwrap_or_default();
        if pattern.as_ref().is_some_and(|pattern| !is_match(pattern, within)) {
            continue;
        }
        if listed.location.contains("/_delta_log/") || within.ends_with(".metadata.json") {
            invalid!("Cannot load {}: it holds a table, whose files are not its rows. Use INSERT.", redact(location));
        }
        // Such as `_SUCCESS` and `.part-0.crc`.
        if within.split('/').any(|name| name.starts_with(['_', '.']) && !name.contains('=')) {
            continue;
        }
        let input = Input::new(File::new(files, &listed.location), listed.size, partition(within));
        // In a bucket, PyArrow and Hadoop mark each folder with an empty object.
        if input.size > 0 || input.format().is_ok() {
            inputs.push(input);
        }
    }
    if inputs.is_empty() {
        return Err(Error::NotFound(format!("{} is no file, and no folder with files in it.", redact(location))));
    }
    Ok(inputs)
}

/// As in DataFusion, a pattern need not spell the folders of partitions.
fn is_match(pattern: &Pattern, path: &str) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    pattern.matches_with(path, options)
        || pattern.matches_with(&path.split('/').filter(|name| !name.contains('=')).join("/"), options)
}

fn partition(path: &str) -> Vec<(String, Option<String>)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
    let values = folders.filter_map(|folder| folder.split_once('='));
    values.map(|(name, value)| (decode(name), (value != "__HIVE_DEFAULT_PARTITION__").then(|| decode(value)))).collect()
}

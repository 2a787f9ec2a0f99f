//! A file that a statement names: its format, and its content.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use futures::executor::block_on;
use object_store::{ObjectMeta, ObjectStore};

use crate::error::{Error, Result, invalid};
use crate::table::io::{FileAccess, redact};

pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const MAX_SCHEMA_FILE: u64 = 64 * MIB;
/// The number of bytes that are fetched at a time, and that tell rows of JSON from a document.
const SAMPLE: u64 = 16 * MIB;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Parquet,
    ArrowIpc,
    Csv,
    JsonLines,
    /// A schema or rows: only the content tells which.
    Json,
    Avro,
    Protobuf,
    Yaml,
    Sql,
}

#[derive(Clone)]
pub(crate) struct File {
    pub files: FileAccess,
    pub location: String,
    /// The last extension, or the one before that of a compression.
    extension: String,
    pub compression: FileCompressionType,
}

impl File {
    pub fn new(files: &FileAccess, location: &str) -> Self {
        let name = redact(location).to_lowercase();
        let mut extensions = name.rsplit('.');
        let last = extensions.next().unwrap_or_default();
        let (extension, compression) = match (last, last.parse::<FileCompressionType>()) {
            (_, Ok(compression)) if compression.is_compressed() => (extensions.next().unwrap_or_default(), compression),
            _ if name.ends_with(".gz.metadata.json") => (last, FileCompressionType::GZIP),
            _ => (last, FileCompressionType::UNCOMPRESSED),
        };
        Self { files: files.clone(), location: location.into(), extension: extension.into(), compression }
    }

    pub fn format(&self) -> Result<Format> {
        Ok(match self.extension.as_str() {
            "parquet" | "parq" | "pq" => Format::Parquet,
            "arrow" | "arrows" | "feather" | "ipc" => Format::ArrowIpc,
            "csv" | "tsv" => Format::Csv,
            "jsonl" | "ndjson" => Format::JsonLines,
            "json" => Format::Json,
            "avsc" => Format::Avro,
            "proto" => Format::Protobuf,
            "yaml" | "yml" => Format::Yaml,
            "sql" | "ddl" => Format::Sql,
            _ => invalid!(
                "Its name must end in .parquet, .arrow, .csv, .jsonl, .json, .avsc, .proto, .yaml or .sql. \
                 For a folder of files, use SCHEMA OF (SELECT * FROM 'folder/')."
            ),
        })
    }

    pub fn refusal(&self, why: impl Display) -> Error {
        let why = why.to_string();
        let stop = if why.ends_with('?') { "" } else { "." };
        Error::Invalid(format!(
            "Cannot take a schema from {}: {}{stop}",
            redact(&self.location),
            why.trim_end_matches('.')
        ))
    }

    /// The store and the object, for readers that pick their own byte ranges.
    pub async fn object(&self) -> Result<(Arc<dyn ObjectStore>, ObjectMeta)> {
        let size = self.length().await?;
        let (store, location) = self.files.resolve(&self.location)?;
        Ok((store, ObjectMeta { location, size, last_modified: Default::default(), e_tag: None, version: None }))
    }

    /// The whole of a schema file.
    pub async fn text(&self) -> Result<String> {
        let length = self.length().await?;
        if length <= MAX_SCHEMA_FILE
            && let (bytes, true) = self.head(length, MAX_SCHEMA_FILE).await?
        {
            // A comment would otherwise run past a bare CR, to the end of the file.
            return decode(&bytes).map(|text| if text.contains('\n') { text } else { text.replace('\r', "\n") });
        }
        invalid!(
            "It is larger than {} MiB, which is the limit for a schema file. Save only this table's schema.",
            MAX_SCHEMA_FILE / MIB
        )
    }

    /// The first lines of a file of rows.
    pub async fn sample(&self) -> Result<String> {
        let (bytes, is_whole) = self.head(self.length().await?, SAMPLE).await?;
        match bytes.iter().rposition(|byte| *byte == b'\n') {
            _ if is_whole => decode(&bytes),
            Some(end) => decode(&bytes[..end]),
            None => Ok(String::new()),
        }
    }

    /// The content, without a byte order mark. This call and the reader block.
    pub fn content(&self) -> Result<impl BufRead + Send + use<>> {
        let length = block_on(self.files.length(&self.location))?;
        let stored = Stored { file: self.clone(), chunk: Bytes::new(), offset: 0, length };
        let mut content = BufReader::new(self.compression.convert_read(stored)?);
        if content.fill_buf().map_err(|error| failed_read(&error))?.starts_with("\u{feff}".as_bytes()) {
            content.consume(3);
        }
        Ok(content)
    }

    pub async fn length(&self) -> Result<u64> {
        match self.files.length(&self.location).await? {
            0 => invalid!("It is empty. Save or copy it again."),
            length => Ok(length),
        }
    }

    /// Up to `limit` bytes of the content, and whether that is all of it.
    async fn head(&self, length: u64, limit: u64) -> Result<(Vec<u8>, bool)> {
        // Not every web server answers a request for a range.
        let stored = if length <= limit {
            self.files.read(&self.location).await?
        } else {
            self.files.read_range(&self.location, 0..limit).await?
        };
        // Only the pages in use take memory, where growing would take it twice.
        let most = if self.compression.is_compressed() { limit } else { length.min(limit) };
        let mut content = Vec::with_capacity(most as usize + 1);
        let read = self.compression.convert_read(Cursor::new(stored))?.take(limit + 1).read_to_end(&mut content);
        match read {
            // A part of a compressed file ends too early, of course.
            Err(error) if length <= limit => invalid!("It does not decompress: {error}."),
            _ => {
                let is_whole = length.max(content.len() as u64) <= limit;
                Ok((content, is_whole))
            }
        }
    }
}

/// A file's bytes, fetched a chunk at a time.
struct Stored {
    file: File,
    chunk: Bytes,
    offset: u64,
    length: u64,
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self { file: File { files, location, .. }, offset, length, .. } = self;
        if self.chunk.is_empty() && offset < length {
            let end = (*length).min(*offset + SAMPLE);
            // Not every web server answers a request for a range.
            let chunk = if end - *offset == *length {
                block_on(files.read(location))
            } else {
                block_on(files.read_range(location, *offset..end))
            };
            self.chunk = chunk.map_err(io::Error::other)?;
            if self.chunk.len() as u64 != end - *offset {
                return Err(io::Error::other(Error::Invalid("It changed while it was read. Load it again.".into())));
            }
            *offset = end;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

/// The cause of an error in reading [`File::content`].
pub(super) fn failed_read(error: &io::Error) -> Error {
    let ours = error.get_ref().and_then(|cause| cause.downcast_ref::<Error>());
    ours.cloned().unwrap_or_else(|| Error::Invalid(format!("It does not decompress: {error}.")))
}

fn decode(bytes: &[u8]) -> Result<String> {
    match str::from_utf8(bytes) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) => invalid!("It is not UTF-8 text ({error}). Save it as UTF-8."),
    }
}

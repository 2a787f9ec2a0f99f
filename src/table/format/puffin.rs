//! The footer of a Puffin file, which holds statistics or deletion vectors.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::table::io::FileAccess;

const MAGIC: &[u8] = b"PFA1";
/// The offset of a file's first blob.
pub(super) const FIRST_BLOB: u64 = MAGIC.len() as u64;
/// The footer's length, its flags and the magic bytes.
const TRAILER: u64 = 12;

#[derive(Deserialize)]
struct Footer {
    blobs: Vec<Blob>,
}

#[derive(Deserialize)]
struct Blob {
    fields: Vec<i32>,
}

/// The IDs of the fields that the file's blobs were computed from.
pub(crate) async fn blob_fields(files: &FileAccess, location: &str) -> Result<Vec<i32>> {
    let damaged = || Error::Damaged { location: location.into(), message: "it has no plain Puffin footer".into() };
    let end = files.length(location).await?.checked_sub(TRAILER).ok_or_else(damaged)?;
    let length = files.read_range(location, end..end + 4).await?.first_chunk().copied().map(u32::from_le_bytes);
    let start = length.and_then(|length| end.checked_sub(length.into())).ok_or_else(damaged)?;
    let footer: Footer =
        serde_json::from_slice(&files.read_range(location, start..end).await?).map_err(|_| damaged())?;
    Ok(footer.blobs.into_iter().flat_map(|blob| blob.fields).collect())
}

/// A whole file. `description` is the blob's entry in the footer, but for where it lies.
pub(super) fn with_one_blob(blob: &[u8], mut description: Value) -> Vec<u8> {
    description["offset"] = FIRST_BLOB.into();
    description["length"] = blob.len().into();
    let writer = concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"));
    let footer = json!({"blobs": [description], "properties": {"created-by": writer}}).to_string();
    let flags = [0; 4];
    [MAGIC, blob, MAGIC, footer.as_bytes(), &(footer.len() as u32).to_le_bytes(), &flags, MAGIC].concat()
}

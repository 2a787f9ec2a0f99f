//! The two forms of deleted positions: the columns of a position delete file, and a deletion vector.

use std::ops::Range;

use roaring::RoaringTreemap;
use serde_json::json;

use super::puffin::{FIRST_BLOB, with_one_blob};
use crate::evolve::model::{Column, Type};

/// The IDs that Iceberg reserves for the columns of a position delete file.
pub(crate) const PATH_ID: i32 = 2147483546;
const POSITION_ID: i32 = 2147483545;
/// The ID that it reserves for a row's position in its own file.
pub(crate) const ROW_POSITION_ID: i32 = 2147483645;

const VECTOR_MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];

pub(crate) fn position_delete_columns() -> [Column; 2] {
    [(PATH_ID, "file_path", Type::String), (POSITION_ID, "pos", Type::Long)].map(|(id, name, ty)| Column {
        id,
        required: true,
        ..Column::new(name, ty)
    })
}

/// Decodes a deletion vector. A blob is a length, the magic bytes and a bitmap, and a checksum of those two.
pub(crate) fn decode_vector(blob: &[u8]) -> Option<RoaringTreemap> {
    let (body, stored) = blob.get(4..)?.split_last_chunk()?;
    if checksum(body) != *stored {
        return None;
    }
    RoaringTreemap::deserialize_from(body.strip_prefix(&VECTOR_MAGIC)?).ok()
}

/// A Puffin file with the deletion vector of the data file at `target`, and where in it that is.
pub(crate) fn vector_file(target: &str, positions: &RoaringTreemap) -> (Vec<u8>, Range<u64>) {
    let mut body = VECTOR_MAGIC.to_vec();
    positions.serialize_into(&mut body).expect("a Vec takes any bytes");
    let blob = [&(body.len() as u32).to_be_bytes()[..], &body, &checksum(&body)].concat();
    // The snapshot and its number are not known yet, for which the specification has -1.
    let description = json!({
        "type": "deletion-vector-v1",
        "fields": [ROW_POSITION_ID],
        "snapshot-id": -1,
        "sequence-number": -1,
        "properties": {"referenced-data-file": target, "cardinality": positions.len().to_string()},
    });
    (with_one_blob(&blob, description), FIRST_BLOB..FIRST_BLOB + blob.len() as u64)
}

fn checksum(body: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(body);
    crc.sum().to_be_bytes()
}

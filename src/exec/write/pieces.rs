//! The bytes of a Parquet file that have been laid out and not yet stored.
//!
//! The Parquet writer must see every byte, to know the offsets. For a chunk that is copied from another file it is
//! given zeros, and the real bytes go from storage to storage, so that no row group has to fit in memory.

use std::io::{self, Write};

use bytes::Bytes;
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::reader::{ChunkReader, Length};

use crate::table::io::PIECE_BYTES;

/// The size of the first piece, which is all that a footer or a small row group needs.
const FIRST_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Pieces {
    pieces: Vec<Vec<u8>>,
    /// The number of zeros that come next.
    zeros: u64,
}

impl Pieces {
    /// Notes that the next bytes will stand for a copy.
    pub fn expect_zeros(&mut self, length: u64) {
        self.zeros += length;
    }

    pub fn take(&mut self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.pieces)
    }
}

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.zeros > 0 {
            let length = self.zeros.min(bytes.len() as u64);
            self.zeros -= length;
            return Ok(length as usize);
        }
        match self.pieces.last_mut() {
            // A piece that grew would be copied, into pages that the system must first clear.
            Some(last) if last.len() + bytes.len() <= last.capacity() => last.extend(bytes),
            last => {
                let mut piece = Vec::with_capacity(if last.is_some() { PIECE_BYTES } else { FIRST_BYTES });
                piece.extend(bytes);
                self.pieces.push(piece);
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The endless zeros that the Parquet writer reads in place of a copied chunk.
pub(super) struct Zeros;

impl Length for Zeros {
    fn len(&self) -> u64 {
        u64::MAX
    }
}

impl ChunkReader for Zeros {
    type T = io::Repeat;

    fn get_read(&self, _: u64) -> ParquetResult<io::Repeat> {
        Ok(io::repeat(0))
    }

    fn get_bytes(&self, _: u64, length: usize) -> ParquetResult<Bytes> {
        Ok(vec![0; length].into())
    }
}

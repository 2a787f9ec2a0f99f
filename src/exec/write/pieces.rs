//! The bytes of a Parquet file that have been laid out and not yet stored.
//!
//! The Parquet writer must see every byte, to know the offsets. For a chunk that is copied from another file it is
//! given zeros, and the real bytes go from storage to storage, so that no row group has to fit in memory.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::ops::Range;

use bytes::Bytes;
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::reader::{ChunkReader, Length};

/// The size of the pieces that go to storage.
pub(super) const PIECE_BYTES: usize = 4 << 20;

pub(super) enum Piece {
    Encoded(Vec<u8>),
    /// These bytes of the other file.
    Copied(Range<u64>),
}

#[derive(Default)]
pub(super) struct Pieces {
    pieces: Vec<Piece>,
    written: u64,
    /// The offsets at which zeros will come, each with the bytes that they stand for.
    gaps: VecDeque<(u64, Range<u64>)>,
}

impl Pieces {
    /// Notes that the bytes written from `start` on will stand for `original`.
    pub fn expect_copy(&mut self, start: u64, original: Range<u64>) {
        if !original.is_empty() {
            self.gaps.push_back((start, original));
        }
    }

    pub fn take(&mut self) -> Vec<Piece> {
        std::mem::take(&mut self.pieces)
    }

    fn add_copied(&mut self, range: Range<u64>) {
        match self.pieces.last_mut() {
            Some(Piece::Copied(last)) if last.end == range.start && range.end - last.start <= PIECE_BYTES as u64 => {
                last.end = range.end
            }
            _ => self.pieces.push(Piece::Copied(range)),
        }
    }

    fn add_encoded(&mut self, bytes: &[u8]) {
        match self.pieces.last_mut() {
            Some(Piece::Encoded(last)) if last.len() + bytes.len() <= PIECE_BYTES => last.extend(bytes),
            _ => self.pieces.push(Piece::Encoded(bytes.into())),
        }
    }
}

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut length = bytes.len() as u64;
        match self.gaps.front_mut() {
            Some((start, original)) if *start <= self.written => {
                length = length.min(original.end - original.start);
                let taken = original.start..original.start + length;
                original.start = taken.end;
                if original.is_empty() {
                    self.gaps.pop_front();
                }
                self.add_copied(taken);
            }
            next => {
                length = next.map_or(length, |(start, _)| length.min(*start - self.written));
                self.add_encoded(&bytes[..length as usize]);
            }
        }
        self.written += length;
        Ok(length as usize)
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

//! A reader of Avro files that decodes only what it is asked for, and borrows what it can.
//!
//! A general decoder builds a value for every statistic of every column, which is most of a manifest.

mod record;
mod shape;

use std::collections::HashMap;
use std::io::Read;

use apache_avro::Codec;
use flate2::bufread::DeflateDecoder;

use super::literal::{Literal, unscaled};
use super::panics::catching;
pub(super) use record::{Record, container};
use shape::Shape;

/// A value, or the reason why the file is damaged.
pub(super) type Decoded<T> = Result<T, String>;

const SYNC_MARKER: usize = 16;

/// An Avro file whose header has been read.
#[derive(Clone)]
pub(super) struct AvroFile<'a> {
    pub header: HashMap<&'a [u8], &'a [u8]>,
    sync_marker: &'a [u8],
    blocks: &'a [u8],
    /// The encoding of a `fixed` of some size that has no logical type.
    fixed: fn(usize) -> Shape,
}

impl<'a> AvroFile<'a> {
    pub fn open(file: &'a [u8]) -> Decoded<Self> {
        let mut input = file.strip_prefix(b"Obj\x01").ok_or("it is not an Avro file")?;
        let mut header = HashMap::new();
        each_item(&mut input, |input| {
            header.insert(bytes(input)?, bytes(input)?);
            Ok(())
        })?;
        Ok(Self { header, sync_marker: take(&mut input, SYNC_MARKER)?, blocks: input, fixed: Shape::Fixed })
    }

    /// The file as recent versions of Iceberg Java write it, with a length before each `fixed`, if Java wrote it.
    pub fn as_from_java(&self) -> Option<Self> {
        self.header
            .contains_key(&b"iceberg.schema"[..])
            .then(|| Self { fixed: Shape::FixedAfterLength, ..self.clone() })
    }

    /// Calls `visit` with each of the file's records.
    pub fn records(&self, mut visit: impl FnMut(Value) -> Decoded<()>) -> Decoded<()> {
        let schema = self.header.get(&b"avro.schema"[..]).and_then(|json| serde_json::from_slice(json).ok());
        let shape = schema.and_then(|json| Shape::parse(&json, self.fixed, &mut Default::default()));
        let shape = shape.ok_or("its Avro schema is not valid")?;
        let mut input = self.blocks;
        let mut buffer = vec![];
        while !input.is_empty() {
            let count = long(&mut input)?;
            self.decompress(bytes(&mut input)?, &mut buffer)?;
            let mut block = &buffer[..];
            for _ in 0..checked_count(count, block)? {
                visit(Value::new(&shape, &mut block)?)?;
            }
            if !block.is_empty() || take(&mut input, SYNC_MARKER)? != self.sync_marker {
                return Err("a block does not end where it should".into());
            }
        }
        Ok(())
    }

    fn decompress(&self, block: &[u8], buffer: &mut Vec<u8>) -> Decoded<()> {
        let name = self.header.get(&b"avro.codec"[..]).map_or("null".into(), |name| String::from_utf8_lossy(name));
        let fault = |error: &dyn std::error::Error| format!("a block is not valid {name}: {error}");
        buffer.clear();
        match name.parse().map_err(|_| format!("its codec, {name}, is unknown"))? {
            // The usual codec, and most of the time: this decoder is the faster one.
            Codec::Deflate(_) => {
                DeflateDecoder::new(block).read_to_end(buffer).map(drop).map_err(|error| fault(&error))
            }
            Codec::Snappy if block.len() < 4 => Err(ends_early()),
            codec => {
                buffer.extend(block);
                // The decoders of bzip2 and xz panic on a damaged block.
                catching(|| codec.decompress(buffer).map_err(|error| fault(&error)))?
            }
        }
    }
}

/// The next value of the input. Exactly one method must consume it.
#[must_use]
pub(super) struct Value<'s, 'i, 'a> {
    shape: &'s Shape,
    input: &'i mut &'a [u8],
}

impl<'s, 'i, 'a> Value<'s, 'i, 'a> {
    #[inline]
    fn new(mut shape: &'s Shape, input: &'i mut &'a [u8]) -> Decoded<Self> {
        if let Shape::Union(branches) = shape {
            shape = branches.get(long(input)? as usize).ok_or("a union has no such branch")?;
        }
        Ok(Self { shape, input })
    }

    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Null)
    }

    #[inline]
    pub fn number<T: TryFrom<i64>>(self) -> Decoded<Option<T>> {
        match self.shape {
            Shape::Null => Ok(None),
            // Some writers put -1 for a count that they do not know.
            Shape::Long => Ok(long(self.input)?.try_into().ok()),
            _ => Err("a field that should be a number is not".into()),
        }
    }

    pub fn bytes(self) -> Decoded<Option<&'a [u8]>> {
        match self.shape {
            Shape::Null => Ok(None),
            Shape::Bytes => bytes(self.input).map(Some),
            Shape::Fixed(length) => take(self.input, *length).map(Some),
            Shape::FixedAfterLength(length) => match bytes(self.input)? {
                value if value.len() == *length => Ok(Some(value)),
                _ => Err("a fixed value has another length".into()),
            },
            _ => Err("a field that should be bytes or text is not".into()),
        }
    }

    pub fn text(self) -> Decoded<Option<&'a str>> {
        self.bytes()?.map(str::from_utf8).transpose().map_err(|error| error.to_string())
    }

    pub fn literal(self) -> Decoded<Literal> {
        Ok(match self.shape {
            Shape::Boolean => Literal::Boolean(array(self.input)? != [0]),
            Shape::Long => Literal::Long(long(self.input)?),
            Shape::Float => Literal::double(f32::from_le_bytes(array(self.input)?).into()),
            Shape::Double => Literal::double(f64::from_le_bytes(array(self.input)?)),
            Shape::Decimal(shape) => {
                let digits = Value::new(shape, self.input)?.bytes()?.and_then(unscaled);
                Literal::Decimal(digits.ok_or("a decimal is out of range")?)
            }
            _ => self.bytes()?.map_or(Literal::Null, |bytes| Literal::Bytes(bytes.into())),
        })
    }

    /// Calls `visit` with each field of a record, and its name.
    #[inline]
    pub fn fields(self, mut visit: impl FnMut(&str, Value<'_, '_, 'a>) -> Decoded<()>) -> Decoded<()> {
        match self.shape {
            Shape::Null => Ok(()),
            Shape::Record(fields) => {
                fields.iter().try_for_each(|(name, shape)| visit(name, Value::new(shape, self.input)?))
            }
            _ => Err("a field that should be a record is not".into()),
        }
    }

    /// Calls `visit` with each item of an array.
    #[inline]
    pub fn items(self, mut visit: impl FnMut(Value<'_, '_, 'a>) -> Decoded<()>) -> Decoded<()> {
        match self.shape {
            Shape::Null => Ok(()),
            Shape::Array(shape) => each_item(self.input, |input| visit(Value::new(shape, input)?)),
            _ => Err("a field that should be an array is not".into()),
        }
    }

    #[inline]
    pub fn skip(self) -> Decoded<()> {
        match self.shape {
            Shape::Long => long(self.input).map(drop),
            Shape::Bytes => bytes(self.input).map(drop),
            _ => self.skip_other(),
        }
    }

    fn skip_other(self) -> Decoded<()> {
        match self.shape {
            Shape::Record(_) => self.fields(|_, field| field.skip()),
            Shape::Array(_) => self.items(|item| item.skip()),
            _ => self.literal().map(drop),
        }
    }
}

#[inline]
fn each_item<'a>(input: &mut &'a [u8], mut visit: impl FnMut(&mut &'a [u8]) -> Decoded<()>) -> Decoded<()> {
    loop {
        let count = long(input)?;
        match count {
            0 => return Ok(()),
            // A negative count is followed by the block's size.
            ..0 => drop(long(input)?),
            _ => {}
        }
        let count = checked_count(count, input)?;
        let before = input.len();
        (0..count).try_for_each(|_| visit(input))?;
        if ((before - input.len()) as u64) < count {
            return Err("an array has items of no size".into());
        }
    }
}

/// Refuses a count above the bytes that are left. Every item takes a byte or more, so a damaged count cannot keep a
/// loop busy.
fn checked_count(count: i64, input: &[u8]) -> Decoded<u64> {
    let count = count.unsigned_abs();
    if count <= input.len() as u64 { Ok(count) } else { Err(ends_early()) }
}

#[inline]
fn long(input: &mut &[u8]) -> Decoded<i64> {
    let mut zigzag = 0u64;
    for (index, byte) in input.iter().take(10).enumerate() {
        zigzag |= u64::from(byte & 0x7f) << (7 * index);
        if byte & 0x80 == 0 {
            *input = &input[index + 1..];
            return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    Err(ends_early())
}

#[inline]
fn bytes<'a>(input: &mut &'a [u8]) -> Decoded<&'a [u8]> {
    let length = long(input)?;
    take(input, length as usize)
}

#[inline]
fn take<'a>(input: &mut &'a [u8], length: usize) -> Decoded<&'a [u8]> {
    input.split_off(..length).ok_or_else(ends_early)
}

fn array<const N: usize>(input: &mut &[u8]) -> Decoded<[u8; N]> {
    take(input, N)?.try_into().map_err(|_| ends_early())
}

#[cold]
fn ends_early() -> String {
    "it ends in the middle of a value".into()
}

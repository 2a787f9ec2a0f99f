//! Thrift structs as their bytes, so that the fields of a later Hive, which our definitions lack, are not lost.

use std::collections::BTreeMap;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{BufMut, Bytes, BytesMut};
use pilota::thrift::binary::TBinaryProtocol;
use pilota::thrift::{Message, TInputProtocol, TType, ThriftException};
use tokio::io::{AsyncRead, ReadBuf};

/// One struct in the binary protocol.
#[derive(Clone, Default)]
pub(super) struct Verbatim(pub Bytes);

impl Verbatim {
    pub fn of(message: &impl Message) -> Result<Self, ThriftException> {
        let mut bytes = BytesMut::new();
        message.encode(&mut TBinaryProtocol::new(&mut bytes, false))?;
        Ok(Self(bytes.freeze()))
    }

    /// The struct in the field `id`.
    pub fn field(&self, id: i16) -> Option<Self> {
        self.fields().ok()?.remove(&id).filter(|(kind, _)| *kind == TType::Struct).map(|(_, value)| Self(value))
    }

    /// The struct that has only this one in it, as the field `id`.
    pub fn within(&self, id: i16) -> Self {
        Self::from_fields([(id, (TType::Struct, self.0.clone()))].into())
    }

    /// This struct, with every field of `original` that it lacks, at any depth of structs.
    pub fn filled_from(&self, original: &Self) -> Result<Self, ThriftException> {
        let mut fields = self.fields()?;
        for (id, (kind, value)) in original.fields()? {
            match fields.get_mut(&id) {
                Some((TType::Struct, own)) if kind == TType::Struct => {
                    *own = Self(own.clone()).filled_from(&Self(value))?.0;
                }
                Some(_) => {}
                None => drop(fields.insert(id, (kind, value))),
            }
        }
        Ok(Self::from_fields(fields))
    }

    fn fields(&self) -> Result<BTreeMap<i16, (TType, Bytes)>, ThriftException> {
        let mut rest = self.0.clone();
        let mut fields = BTreeMap::new();
        loop {
            let field = TBinaryProtocol::new(&mut rest, false).read_field_begin()?;
            let Some(id) = field.id.filter(|_| field.field_type != TType::Stop) else { return Ok(fields) };
            let value = rest.clone();
            TBinaryProtocol::new(&mut rest, false).skip(field.field_type)?;
            fields.insert(id, (field.field_type, value.slice(..value.len() - rest.len())));
        }
    }

    fn from_fields(fields: BTreeMap<i16, (TType, Bytes)>) -> Self {
        let mut bytes = BytesMut::new();
        for (id, (kind, value)) in fields {
            bytes.put_u8(kind as u8);
            bytes.put_i16(id);
            bytes.put(value);
        }
        bytes.put_u8(TType::Stop as u8);
        Self(bytes.freeze())
    }
}

/// A reader that keeps what passes through it. A message does not state its length, so only decoding finds its end.
pub(super) struct Recorder<R> {
    pub source: R,
    pub seen: Vec<u8>,
}

impl<R: AsyncRead + Unpin> AsyncRead for Recorder<R> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.source).poll_read(context, buffer))?;
        self.seen.extend(&buffer.filled()[start..]);
        Poll::Ready(Ok(()))
    }
}

//! Rows as JSON, with the values that Arrow's writer turns into `null` or refuses.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, AsArray, MapArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, JsonArray, JsonFormat, LineDelimited, NullableEncoder, WriterBuilder,
    make_encoder,
};

type Result<T> = std::result::Result<T, ArrowError>;

/// One array of objects, or nothing if there is no row.
pub(super) fn array(batches: &[RecordBatch]) -> Result<Vec<u8>> {
    if batches.iter().all(|batch| batch.num_rows() == 0) {
        return Ok(vec![]);
    }
    let mut text = write::<JsonArray>(batches)?;
    text.push(b'\n');
    Ok(text)
}

pub(super) fn lines(batches: &[RecordBatch]) -> Result<Vec<u8>> {
    write::<LineDelimited>(batches)
}

fn write<F: JsonFormat>(batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let mut writer = WriterBuilder::new().with_encoder_factory(Arc::new(Encoders)).build::<_, F>(vec![]);
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    writer.finish()?;
    Ok(writer.into_inner())
}

#[derive(Debug)]
struct Encoders;

impl EncoderFactory for Encoders {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>> {
        let encoder: Box<dyn Encoder + 'a> = match array.data_type() {
            ty if ty.is_floating() => Box::new(Floats::new(field, array)?),
            DataType::Map(..) => {
                let map = array.as_map();
                let keys = make_encoder(field, map.keys(), options)?;
                let values = make_encoder(field, map.values(), options)?;
                Box::new(Maps { map, keys, values })
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

/// An encoder of floats. JSON has no number for NaN and infinity, so they are the strings that Spark and JavaScript
/// use.
struct Floats<'a> {
    finite: NullableEncoder<'a>,
    doubles: Vec<f64>,
}

impl<'a> Floats<'a> {
    fn new(field: &'a FieldRef, array: &'a dyn Array) -> Result<Self> {
        static PLAIN: LazyLock<EncoderOptions> = LazyLock::new(EncoderOptions::default);
        let doubles = cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().values().to_vec();
        Ok(Self { finite: make_encoder(field, array, &PLAIN)?, doubles })
    }
}

impl Encoder for Floats<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        match self.doubles[row] {
            value if value.is_nan() => out.extend(br#""NaN""#),
            f64::INFINITY => out.extend(br#""Infinity""#),
            f64::NEG_INFINITY => out.extend(br#""-Infinity""#),
            _ => self.finite.encode(row, out),
        }
    }
}

/// An encoder of maps. A key that is no string becomes the string of its JSON. A key whose value is NULL is kept.
struct Maps<'a> {
    map: &'a MapArray,
    keys: NullableEncoder<'a>,
    values: NullableEncoder<'a>,
}

impl Encoder for Maps<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let [start, end] = [row, row + 1].map(|at| self.map.value_offsets()[at] as usize);
        out.push(b'{');
        for entry in start..end {
            if entry > start {
                out.push(b',');
            }
            let mut key = vec![];
            self.keys.encode(entry, &mut key);
            if key.starts_with(b"\"") {
                out.extend(key)
            } else {
                out.extend(serde_json::Value::from(String::from_utf8_lossy(&key)).to_string().bytes())
            }
            out.push(b':');
            if self.values.is_null(entry) { out.extend(b"null") } else { self.values.encode(entry, out) }
        }
        out.push(b'}');
    }
}

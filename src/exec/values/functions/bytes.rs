//! Hashes, and bytes as text.

use std::sync::Arc;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use datafusion::arrow::array::{ArrayRef, AsArray, Int32Array, Int64Array, LargeBinaryArray, StringViewArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::call::{Call, each_row};
use crate::exec::values::arrays::{in_form, longs, shown, texts};
use crate::exec::values::family::Family;
use crate::exec::values::kernel::Kernel;
use crate::exec::values::typed::Typed;

/// It writes padding, and reads text with or without.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

fn bytes(values: &ArrayRef) -> Result<LargeBinaryArray> {
    let values = if values.data_type().is_string() { &in_form(values, &DataType::LargeUtf8)? } else { values };
    Ok(in_form(values, &DataType::LargeBinary)?.as_binary::<i64>().clone())
}

/// `sha1`, `crc32`, `base64` and `hex`.
pub(super) fn encode(call: Call) -> Result<Typed> {
    let encode: fn(&[u8]) -> String = match call.name {
        "base64" => |bytes| BASE64.encode(bytes),
        "hex" => |bytes| hex::encode_upper(bytes),
        "crc32" => return Ok(crc32().call(call.arguments)),
        _ => |bytes| hex::encode(Sha1::digest(bytes)),
    };
    let kernel = Kernel::new(format!("bytes_{}", call.name), DataType::Utf8View, move |arguments, _| {
        Ok(Arc::new(bytes(&arguments[0])?.iter().map(|bytes| bytes.map(encode)).collect::<StringViewArray>()))
    });
    Ok(kernel.call(call.arguments))
}

fn crc32() -> Kernel {
    let sum = |bytes: &[u8]| {
        let mut crc = flate2::Crc::new();
        crc.update(bytes);
        i64::from(crc.sum())
    };
    Kernel::new("bytes_crc32", DataType::Int64, move |arguments, _| {
        Ok(Arc::new(bytes(&arguments[0])?.iter().map(|bytes| bytes.map(sum)).collect::<Int64Array>()))
    })
}

pub(super) fn sha2(call: Call) -> Result<Typed> {
    let kernel = Kernel::new("bytes_sha2", DataType::Utf8View, |arguments, outcomes| {
        let (bytes, bits) = (bytes(&arguments[0])?, longs(&arguments[1])?);
        Ok(Arc::new(each_row::<_, StringViewArray>(arguments, outcomes, |row| {
            let bytes = bytes.value(row);
            Ok(Some(match bits.value(row) {
                224 => hex::encode(Sha224::digest(bytes)),
                0 | 256 => hex::encode(Sha256::digest(bytes)),
                384 => hex::encode(Sha384::digest(bytes)),
                512 => hex::encode(Sha512::digest(bytes)),
                other => return Err(format!("sha2 has 224, 256, 384 or 512 bits, and not {other}")),
            }))
        })))
    });
    Ok(kernel.call(call.arguments))
}

/// `unbase64` and `unhex`. Spark would give NULL or other bytes for text that is neither, and we fail.
pub(super) fn decode(call: Call) -> Result<Typed> {
    let is_hex = call.name == "unhex";
    let kernel = Kernel::new(format!("bytes_{}", call.name), DataType::Binary, move |arguments, outcomes| {
        let texts = texts(&arguments[0])?;
        Ok(Arc::new(each_row::<_, LargeBinaryArray>(arguments, outcomes, |row| {
            let text = texts.value(row);
            let (bytes, code) = match is_hex {
                true => (hex::decode(format!("{}{text}", "0".repeat(text.len() % 2))).ok(), "hexadecimal"),
                // Spark breaks its lines.
                false => (BASE64.decode(text.replace(['\r', '\n'], "")).ok(), "Base64"),
            };
            bytes.map(Some).ok_or_else(|| format!("{} is not {code}", shown(&texts, row)))
        })))
    });
    Ok(kernel.call(call.arguments))
}

/// `to_hex` in lower case, and `hex` in upper. A negative number has 64 bits, whatever its type.
pub(super) fn to_hex(mut call: Call) -> Result<Typed> {
    let [number] = call.take()?;
    let number = if number.ty().is_signed_integer() { call.cast(number, &DataType::Int64)? } else { number };
    let digits = call.scalar(datafusion::functions::string::to_hex(), vec![number])?;
    if call.name == "hex" { call.scalar(datafusion::functions::string::upper(), vec![digits]) } else { Ok(digits) }
}

pub(super) fn length(mut call: Call) -> Result<Typed> {
    if call.arguments[0].family() != Family::Binary {
        let [value] = call.take()?;
        return call.scalar(datafusion::functions::string::octet_length(), vec![call.text(value)?]);
    }
    let kernel = Kernel::new("bytes_length", DataType::Int32, |arguments, _| {
        Ok(Arc::new(bytes(&arguments[0])?.iter().map(|bytes| Some(bytes?.len() as i32)).collect::<Int32Array>()))
    });
    Ok(kernel.call(call.arguments))
}

pub(super) fn concatenate(call: Call) -> Result<Typed> {
    let kernel = Kernel::new("bytes_concat", DataType::Binary, |arguments, outcomes| {
        let (left, right) = (bytes(&arguments[0])?, bytes(&arguments[1])?);
        let joined = |row| Ok(Some([left.value(row), right.value(row)].concat()));
        Ok(Arc::new(each_row::<_, LargeBinaryArray>(arguments, outcomes, joined)))
    });
    Ok(kernel.call(call.arguments))
}

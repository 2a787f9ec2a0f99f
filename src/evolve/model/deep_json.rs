//! JSON that may be nested as deep as a schema.

use serde::de::DeserializeOwned;

use super::MAX_DEPTH;

/// Parses JSON that may hold types nested to [`MAX_DEPTH`], which is past `serde_json`'s own limit.
pub(crate) fn from_deep_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    let json = str::from_utf8(json).map_err(|error| error.to_string())?;
    // Nearly every schema is shallow, and then needs no pass to measure its depth.
    if let Ok(value) = serde_json::from_str(json) {
        return Ok(value);
    }
    // Each level of struct takes three levels of JSON: the type, its field list and the field.
    if nesting(json.as_bytes()) > 3 * (MAX_DEPTH + 3) {
        return Err(format!("types are nested more than {MAX_DEPTH} levels deep, which is the limit"));
    }
    let mut deserializer = serde_json::Deserializer::from_str(json);
    deserializer.disable_recursion_limit();
    let value = T::deserialize(&mut deserializer).and_then(|value| deserializer.end().map(|()| value));
    value.map_err(|error| error.to_string())
}

fn nesting(json: &[u8]) -> usize {
    let mut depth = 0usize;
    let mut deepest = 0;
    let mut in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => drop(bytes.next()),
            b'{' | b'[' if !in_string => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

//! Settings under their Iceberg names, some of them secret.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crate::error::{Result, invalid};

/// The properties of a catalog or a store. `Debug` shows only their keys.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Properties(pub BTreeMap<String, String>);

impl Properties {
    /// The trimmed value of `key`. An empty one counts as absent.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The value of the first key that is set. Java and PyIceberg name many settings differently.
    pub fn first(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.get(key))
    }

    /// The value of `key`, checked for use in a header. `object_store` panics on a credential that cannot go into a
    /// header.
    pub fn header_value(&self, key: &str) -> Result<Option<String>> {
        match self.get(key) {
            Some(value) if value.contains(char::is_control) => {
                invalid!("The property {key} holds a control character. Copy it again, without line breaks.")
            }
            value => Ok(value.map(Into::into)),
        }
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.parsed(key, "true or false")
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.parsed(key, "a number, 0 or more")
    }

    fn parsed<T: FromStr>(&self, key: &str, expected: &str) -> Result<Option<T>> {
        let Some(value) = self.get(key) else { return Ok(None) };
        match value.to_lowercase().parse() {
            Ok(value) => Ok(Some(value)),
            Err(_) => invalid!("The property {key} must be {expected}, not '{value}'."),
        }
    }

    /// These properties, with `other` on top.
    pub fn with(&self, other: &Self) -> Self {
        self.0.iter().chain(&other.0).collect()
    }

    /// `text` without any secret of these properties. Servers quote requests in their errors.
    pub fn scrub(&self, text: &str) -> String {
        let secrets = self.0.iter().filter(|(key, _)| is_secret(key)).map(|(_, value)| value.trim());
        // The part after a colon is the secret of a `credential`. A very short one would blank out ordinary words.
        let secrets = secrets.flat_map(|secret| [Some(secret), secret.split_once(':').map(|(_, rest)| rest)]).flatten();
        secrets.filter(|secret| secret.len() >= 4).fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

fn is_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    let marks = ["secret", "token", "password", "credential", "-key", ".key", "connection-string", "header."];
    // A token's address, and the path of a file with credentials, are worth showing.
    marks.iter().any(|mark| key.contains(mark)) && !["url", "path"].iter().any(|end| key.ends_with(end))
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Properties {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

//! What is read of an Iceberg view: the SQL of its current version.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use serde::Deserialize;

use super::Namespace;
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct View {
    /// The view's SQL in each dialect.
    pub queries: Vec<(String, String)>,
    pub default_namespace: Namespace,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct ViewMetadata {
    current_version_id: i64,
    versions: Vec<Version>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Version {
    version_id: i64,
    representations: Vec<Representation>,
    #[serde(default)]
    default_namespace: Namespace,
}

/// A view's query. Only the type `sql` has these fields.
#[derive(Deserialize)]
struct Representation {
    dialect: Option<String>,
    sql: Option<String>,
}

impl ViewMetadata {
    /// The view as its current version has it. Without one, it has no query.
    pub fn current(self) -> View {
        let current = self.versions.into_iter().find(|version| version.version_id == self.current_version_id);
        let (representations, default_namespace) =
            current.map(|version| (version.representations, version.default_namespace)).unwrap_or_default();
        let queries = representations.into_iter().filter_map(|each| each.dialect.zip(each.sql)).collect();
        View { queries, default_namespace }
    }

    /// Reads the file at `location`. Its name says whether it is compressed, as Java's are.
    pub fn parse(location: &str, file: &[u8]) -> Result<Self> {
        let is_compressed = location.ends_with(".gz.metadata.json") || location.ends_with(".metadata.json.gz");
        let json: Box<dyn Read + '_> = if is_compressed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let damaged =
            |error: serde_json::Error| Error::Damaged { location: location.into(), message: error.to_string() };
        serde_json::from_reader(std::io::BufReader::new(json)).map_err(damaged)
    }
}

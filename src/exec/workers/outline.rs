//! The part of a table that an executor is sent: no credential, no snapshot, and only the properties that shape its
//! files.

use serde::{Deserialize, Serialize};

use crate::error::{Result, invalid};
use crate::evolve::model::{Definition, NAME_MAPPING, OWN_PREFIX};
use crate::table::catalog::{Table, TableName};
use crate::table::io::{FileAccess, WriteSettings, is_relative, redact};
use crate::table::metadata::TableMetadata;

/// The prefixes of the properties that reading or writing a data file needs. Any other may hold a secret.
const NEEDED: [&str; 10] = [
    "write.data.path",
    "write.folder-storage.path",
    "write.location-provider.impl",
    "write.metadata.",
    "write.object-storage.",
    "write.parquet.",
    "write.py-location-provider.impl",
    "write.target-file-size-bytes",
    NAME_MAPPING,
    OWN_PREFIX,
];

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Outline {
    name: TableName,
    /// The table's metadata before and after the plan, as JSON.
    before: String,
    after: String,
    write_settings: WriteSettings,
}

impl Outline {
    pub fn new(table: &Table, after: &Definition) -> Result<Self> {
        check_reachable(table, after)?;
        let metadata = |definition: &Definition| {
            let mut definition = definition.clone();
            definition.properties.retain(|key, _| NEEDED.iter().any(|start| key.starts_with(start)));
            table.metadata.without_data(definition)
        };
        Ok(Self {
            name: table.name.clone(),
            before: metadata(table.metadata.definition()),
            after: metadata(after),
            write_settings: WriteSettings::of(&table.files, &table.metadata.data_folder_under(after))?,
        })
    }

    /// The table, reached through an executor's own `files`, and its definition after the plan.
    pub fn open(self, files: &FileAccess) -> Result<(Table, Definition)> {
        let files = &self.write_settings.applied_to(files)?;
        let parse = |json: String| TableMetadata::parse(&format!("the metadata of {}", self.name), json.into());
        let table = Table::new(&self.name, parse(self.before)?, String::new(), files);
        Ok((table, parse(self.after)?.definition().clone()))
    }
}

/// Refuses a table whose location is relative or rebased. An executor takes locations as they are stored, and must
/// never work on the original of a copy.
fn check_reachable(table: &Table, after: &Definition) -> Result<()> {
    let metadata = &table.metadata;
    let unmoved = FileAccess::default().with_table_location(metadata.location());
    let refuse = |location: &str, fault: &str| {
        invalid!(
            "A cluster cannot work on {}: its location {} {fault}, so an executor would find other files there. \
             Run this without a cluster.",
            table.name,
            redact(location)
        )
    };
    if is_relative(metadata.location()) {
        return refuse(metadata.location(), "is relative");
    }
    let new_data = metadata.data_folder_under(after);
    for location in [metadata.location().into(), metadata.data_folder(), new_data, metadata.metadata_folder()] {
        if table.files.absolute(&location)? != unmoved.absolute(&location)? {
            return refuse(&location, "is rebased");
        }
    }
    Ok(())
}

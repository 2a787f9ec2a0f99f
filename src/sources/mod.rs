//! Turns a schema that exists already, in a file or in memory, into a [`Target`].

mod arrow;
mod avro;
mod choice;
mod connect;
mod contract;
pub(crate) mod data;
mod dbt;
mod ddl;
pub(crate) mod file;
mod folder;
mod iceberg;
mod json;
#[cfg_attr(not(feature = "schema-files"), path = "no_json_schema.rs")]
mod json_schema;
#[cfg_attr(not(feature = "schema-files"), path = "no_protobuf.rs")]
mod protobuf;
mod registry;
pub(crate) mod rows;
mod spark;
mod sql;
mod walk;
mod yaml;

use std::sync::Arc;
use std::thread;

use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use futures::channel::oneshot;

pub(crate) use self::choice::Choice;
use self::file::{File, Format};
use self::folder::Folder;
use self::rows::{Purpose, Survey};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::Target;
use crate::table::io::FileAccess;

/// The stack of a parser's thread. Parsers recurse in large frames, too large for an async worker's stack at 100
/// levels.
const STACK_BYTES: usize = 64 << 20;

/// The schema that `SCHEMA OF 'file'` found.
pub(crate) struct FileTarget {
    pub target: Target,
    /// The table that a metadata file describes.
    pub table_uuid: Option<String>,
    /// Whether the columns carry Iceberg's field IDs.
    pub has_field_ids: bool,
}

impl From<Target> for FileTarget {
    fn from(target: Target) -> Self {
        Self { target, table_uuid: None, has_field_ids: false }
    }
}

/// The settings that the parser of a schema file needs beside its text.
struct Context {
    choice: Choice,
    folder: Arc<Folder>,
    /// Whether unquoted names in our SQL become lower case.
    normalize: bool,
}

/// Reads the schema of the file at `location`.
pub(crate) async fn from_file(
    state: &SessionState,
    files: &FileAccess,
    location: &str,
    choice: Choice,
) -> Result<FileTarget> {
    let file = File::new(files, location);
    read(state, &file, choice).await.map_err(|error| match error {
        Error::NotFound(_) if location.contains('*') => {
            file.refusal("SCHEMA OF takes one file. For a pattern, write SCHEMA OF (SELECT * FROM 'pattern').")
        }
        Error::NotFound(_) | Error::Storage { .. } => error,
        Error::Damaged { message, .. } => file.refusal(message),
        error => file.refusal(error),
    })
}

async fn read(state: &SessionState, file: &File, choice: Choice) -> Result<FileTarget> {
    type Parse = fn(&str, &Context) -> Result<FileTarget>;
    let of_rows = async |format| Survey::new(Purpose::Target).with_file(file.clone(), format).await?.target();
    let (text, parse): (_, Parse) = match file.format()? {
        Format::Parquet => return choice.only(data::parquet(state, file).await?),
        Format::ArrowIpc => return choice.only(data::arrow_ipc(state, file).await?),
        Format::Csv => {
            file.length().await?;
            return choice.only(of_rows(Format::Csv).await?);
        }
        Format::Json | Format::JsonLines => match file.sample().await? {
            sample if json::has_many_values(&sample) => {
                json::check_starts_with_a_row(&sample)?;
                return choice.only(of_rows(Format::JsonLines).await?);
            }
            _ => (file.text().await?, json::parse_document),
        },
        Format::Avro => (file.text().await?, json::parse_avro),
        Format::Protobuf => (file.text().await?, |text, context| Ok(protobuf::parse(text, context)?.into())),
        Format::Yaml => (file.text().await?, |text, context| Ok(yaml::parse(text, context)?.into())),
        Format::Sql => (file.text().await?, |text, context| Ok(sql::parse(text, context)?.into())),
    };
    let context = Context {
        choice,
        folder: Arc::new(Folder::of(file, text.len())?),
        normalize: state.config_options().sql_parser.enable_ident_normalization,
    };
    let (sender, receiver) = oneshot::channel();
    let parser =
        thread::Builder::new().stack_size(STACK_BYTES).spawn(move || drop(sender.send(parse(&text, &context))));
    parser.map_err(DataFusionError::from)?;
    receiver.await.unwrap_or_else(|_| invalid!("Its parser gave up on it. It may be damaged: save or copy it again."))
}

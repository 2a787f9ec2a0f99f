//! Data files, whose schema is what DataFusion would read them as.

use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::arrow::ArrowFormat;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};

use super::file::File;
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Column, Target, Type};

const NOT_IPC: &str = "It is neither an Arrow IPC file nor an Arrow IPC stream.";

/// The schema of a Parquet file, from its footer alone.
pub(crate) async fn parquet(state: &SessionState, file: &File) -> Result<Target> {
    let (store, object) = file.object().await?;
    let footer = DFParquetMetadata::new(&*store, &object).fetch_metadata().await.map_err(not("Parquet"))?;
    let footer = footer.file_metadata();
    let schema = parquet_to_arrow_schema(footer.schema_descr(), footer.key_value_metadata());
    let mut target = Target::from_arrow(&schema.map_err(not("Parquet"))?)?;

    // Arrow's types lose some of what the footer says.
    let options = &state.config_options().execution.parquet;
    let mut leaves = Vec::new();
    collect_leaves(&mut target.columns, &mut leaves);
    if leaves.len() == footer.schema_descr().num_columns() {
        for (ty, stored) in leaves.into_iter().zip(footer.schema_descr().columns()) {
            if stored.logical_type_ref() == Some(&LogicalType::Uuid) {
                *ty = Type::Uuid;
            } else if stored.physical_type() == PhysicalType::INT96 && *ty == Type::TimestampNs {
                *ty = if options.coerce_int96_tz.is_some() { Type::Timestamptz } else { Type::Timestamp };
            } else if stored.converted_type() == ConvertedType::ENUM
                || (options.binary_as_string && *ty == Type::Binary)
            {
                *ty = Type::String;
            }
        }
    }
    Ok(target)
}

fn collect_leaves<'a>(columns: &'a mut [Column], leaves: &mut Vec<&'a mut Type>) {
    for Column { ty, .. } in columns {
        if ty.is_nested() { collect_leaves(ty.children_mut(), leaves) } else { leaves.push(ty) }
    }
}

pub(crate) async fn arrow_ipc(state: &SessionState, file: &File) -> Result<Target> {
    let (store, object) = file.object().await?;
    check_ipc_start(&file.files.read_range(&file.location, 0..object.size.min(8)).await?, object.size)?;
    match ArrowFormat.infer_schema(state, &store, &[object]).await {
        Ok(schema) => Target::from_arrow(&schema),
        Err(DataFusionError::Internal(_)) => invalid!("{NOT_IPC}"),
        Err(error) => Err(not("Arrow IPC")(error)),
    }
}

/// Refuses a file that does not start as Arrow IPC. A stream begins with a length, and Arrow's readers take that much
/// memory before they look further.
pub(crate) fn check_ipc_start(start: &[u8], size: u64) -> Result<()> {
    let length = start.strip_prefix(&[0xFF; 4]).unwrap_or(start).first_chunk().map(|bytes| u32::from_le_bytes(*bytes));
    if !start.starts_with(b"ARROW1") && length.is_none_or(|length| u64::from(length) > size) {
        invalid!("{NOT_IPC}");
    }
    Ok(())
}

/// Words a reader's error without the prefixes of the layers it came through.
pub(crate) fn not<E: Into<DataFusionError>>(format: &str) -> impl Fn(E) -> Error {
    move |error| {
        let error = error.into();
        let cause = match error.find_root() {
            DataFusionError::ArrowError(error, _) => error.to_string(),
            DataFusionError::ParquetError(error) => error.to_string(),
            other => other.to_string(),
        };
        Error::Invalid(format!("It does not read as {format}. {cause}"))
    }
}

//! Prints rows to standard output, and what is said about them to standard error.

use std::io::{ErrorKind, Write, stderr, stdout};
use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::util::display::ArrayFormatter;
use datafusion::config::FormatOptions;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlanProperties, execute_stream};
use datafusion::prelude::DataFrame;
use datafusion_cli::object_storage::instrumented::{
    InstrumentedObjectStoreMode as Profiling, InstrumentedObjectStoreRegistry, RequestSummaries,
};
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;
use futures::TryStreamExt;

use super::args::Args;
use super::format::Format;
use super::{json, layout};
use crate::Plan;

pub(super) struct Output {
    pub format: PrintFormat,
    pub quiet: bool,
    pub stores: Arc<InstrumentedObjectStoreRegistry>,
    /// The plans that are to make one document, if that was asked for.
    pub held: Option<Vec<Plan>>,
    /// Whether standard output is kept for a report of the run.
    pub awaits_report: bool,
    pub verbose: bool,
    max_rows: MaxRows,
    /// Whether the reader has left, as `head` does. Statements go on, so that a script is not left half done.
    closed: bool,
}

/// The number of rows in a result, and of those that were printed.
#[derive(Clone, Copy)]
pub(super) struct Count {
    pub rows: usize,
    pub shown: usize,
}

impl Count {
    pub fn is_empty(self) -> bool {
        self.rows == 0
    }
}

impl Output {
    pub fn new(args: &Args, stores: Arc<InstrumentedObjectStoreRegistry>) -> Self {
        let format = args.format.of_rows();
        let awaits_report = args.format == Format::Markdown;
        let quiet = args.quiet;
        let verbose = args.verbose;
        let max_rows = args.maxrows;
        Self { format, quiet, stores, held: verbose.then(Vec::new), awaits_report, verbose, max_rows, closed: false }
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> std::io::Result<()> {
        let mut out: Box<dyn Write> = if self.awaits_report { Box::new(stderr()) } else { Box::new(stdout().lock()) };
        match out.write_all(bytes.as_ref()).and_then(|()| out.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.closed = true,
            written => written?,
        }
        Ok(())
    }

    pub fn is_table(&self) -> bool {
        matches!(self.format, PrintFormat::Table | PrintFormat::Automatic)
    }

    /// Prints the steps of a plan. As a table, they stay within the terminal's width.
    pub fn print_steps(&mut self, schema: SchemaRef, batches: &[RecordBatch], options: &FormatOptions) -> Result<()> {
        match self.is_table().then(layout::width).flatten() {
            _ if batches.iter().all(|batch| batch.num_rows() == 0) => Ok(()),
            Some(width) => Ok(self.write(layout::fit(&schema, batches, options, width)?)?),
            None => self.print(self.format, schema, batches, MaxRows::Unlimited, true, options),
        }
    }

    pub async fn print_query(&mut self, frame: DataFrame, sql: &str) -> Result<Count> {
        let limit = match self.max_rows {
            MaxRows::Limited(limit) if self.is_table() && !is_report(&frame, sql) => limit,
            _ => usize::MAX,
        };
        let task = frame.task_ctx();
        let options = task.session_config().options().format.clone();
        let plan = frame.create_physical_plan().await?;
        let schema = plan.schema();
        // A table or a JSON array needs all its rows, which an endless source never has.
        let format = match self.format {
            PrintFormat::Table | PrintFormat::Automatic if plan.boundedness().is_unbounded() => PrintFormat::Csv,
            PrintFormat::Json if plan.boundedness().is_unbounded() => PrintFormat::NdJson,
            format => format,
        };
        let streams = matches!(format, PrintFormat::Csv | PrintFormat::Tsv | PrintFormat::NdJson);

        let mut stream = execute_stream(plan, Arc::new(task))?;
        let mut held = Vec::new();
        let mut rows = 0;
        while let Some(batch) = stream.try_next().await? {
            let rows_before = rows;
            rows += batch.num_rows();
            if streams {
                self.print(format, schema.clone(), &[batch], MaxRows::Unlimited, rows_before == 0, &options)?;
            } else if rows_before <= limit {
                held.push(batch);
            }
            if self.closed {
                break;
            }
        }
        if !streams && rows <= limit && layout::has_steps(&schema) {
            self.print_steps(schema, &held, &options)?;
        } else if !streams {
            self.print(format, schema, &held, MaxRows::Limited(limit), true, &options)?;
        }
        Ok(Count { rows, shown: if streams { rows } else { rows.min(limit) } })
    }

    fn print(
        &mut self,
        format: PrintFormat,
        schema: SchemaRef,
        batches: &[RecordBatch],
        limit: MaxRows,
        header: bool,
        options: &FormatOptions,
    ) -> Result<()> {
        let (format, batches) = match format {
            PrintFormat::Automatic => (PrintFormat::Table, batches.to_vec()),
            PrintFormat::Csv | PrintFormat::Tsv => {
                (format, batches.iter().map(|batch| flatten(batch, options)).collect::<Result<_>>()?)
            }
            PrintFormat::Json => return Ok(self.write(json::array(batches)?)?),
            PrintFormat::NdJson => return Ok(self.write(json::lines(batches)?)?),
            PrintFormat::Table => (format, batches.to_vec()),
        };
        let mut text = Vec::new();
        format.print_batches(&mut text, schema, &batches, limit, header, options)?;
        Ok(self.write(text)?)
    }

    pub fn print_footer(&self, Count { rows, shown }: Count, started: Instant) {
        let cut =
            if shown < rows { format!(" (First {shown} displayed. Use --maxrows to adjust)") } else { String::new() };
        if self.quiet || self.closed || self.awaits_report {
            return;
        }
        say!("{rows} row(s) fetched.{cut}\nElapsed {:.3} seconds.\n", started.elapsed().as_secs_f64());
        for store in self.stores.stores() {
            let requests = store.take_requests();
            if !requests.is_empty() {
                say!("{store}");
                if self.stores.instrument_mode() == Profiling::Trace {
                    for request in &requests {
                        say!("{request}");
                    }
                }
                say!("{}\n", RequestSummaries::new(&requests));
            }
        }
    }
}

/// Whether the rows describe something, so that a part of them would mislead.
fn is_report(frame: &DataFrame, sql: &str) -> bool {
    let word = sql.split_whitespace().next().unwrap_or_default();
    ["SHOW", "DESCRIBE", "DESC"].iter().any(|report| word.eq_ignore_ascii_case(report))
        || matches!(frame.logical_plan(), LogicalPlan::Explain(_) | LogicalPlan::Analyze(_))
}

/// Turns nested values, which CSV lacks, into the text that a table shows.
fn flatten(batch: &RecordBatch, options: &FormatOptions) -> Result<RecordBatch> {
    if !batch.columns().iter().any(|column| column.data_type().is_nested()) {
        return Ok(batch.clone());
    }
    let options = options.try_into()?;
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let flat: ArrayRef = if column.data_type().is_nested() {
            let formatter = ArrayFormatter::try_new(column, &options)?;
            let text = |row| column.is_valid(row).then(|| formatter.value(row).try_to_string()).transpose();
            Arc::new((0..column.len()).map(text).collect::<Result<StringArray, _>>()?)
        } else {
            column.clone()
        };
        columns.push((field.name(), flat));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}

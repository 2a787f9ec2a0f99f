//! Prints plans: each as it comes, all as one document, or as a report.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::config::FormatOptions;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::collect;
use datafusion::prelude::DataFrame;
use datafusion_cli::print_format::PrintFormat;
use itertools::Itertools;

use super::output::{Count, Output};
use super::runner::Stop;
use crate::session::engine::plan_rows;
use crate::{Changeset, Plan, Result};

impl Output {
    /// Prints every step of one statement, whatever `--maxrows` says.
    pub async fn print_plans(&mut self, plans: &[Plan], frame: DataFrame, is_dry: bool) -> Result<Count> {
        let rows = plans.iter().map(|plan| plan.steps.len()).sum();
        if rows > 0 {
            let (state, plan) = frame.into_parts();
            // The rows are in memory, and optimizing a query for them would take longer than most changes do.
            let scan = match &plan {
                LogicalPlan::TableScan(scan) => source_as_provider(&scan.source)?.scan(&state, None, &[], None).await?,
                other => state.create_physical_plan(other).await?,
            };
            let steps = concat_batches(&scan.schema(), &collect(scan, state.task_ctx()).await?)?;
            self.print_under_names(plans, &steps, &state.config_options().format, is_dry)?;
        } else if !is_dry && !self.quiet {
            say!("{}: no changes.", plans.iter().map(|plan| &plan.table).unique().join(", "));
        }
        Ok(Count { rows, shown: rows })
    }

    /// Prints the plans of a whole run, as their statements would have.
    pub fn print_run(&mut self, plans: &[Plan], options: &FormatOptions) -> Result<()> {
        let mut each = plans.chunks(1).filter(|plan| !plan[0].steps.is_empty());
        each.try_for_each(|plan| self.print_under_names(plan, &plan_rows(plan, self.verbose), options, true))
    }

    fn print_under_names(
        &mut self,
        plans: &[Plan],
        steps: &RecordBatch,
        options: &FormatOptions,
        must_name: bool,
    ) -> Result<()> {
        let is_table = self.is_table();
        if self.awaits_report {
            return Ok(());
        }
        if !is_table && let Some(held) = &mut self.held {
            held.extend_from_slice(plans);
            return Ok(());
        }
        let mut shown = 0;
        // A format for programs stays one result, with nothing else in it.
        for group in plans.chunks(if is_table { 1 } else { plans.len() }) {
            let title = format!("Plan for {}:", group.iter().map(|plan| &plan.table).unique().join(", "));
            let count = group.iter().map(|plan| plan.steps.len()).sum();
            match count {
                0 => continue,
                _ if is_table => self.write(title + "\n").map_err(datafusion::error::DataFusionError::from)?,
                _ if must_name || !self.quiet => say!("{title}"),
                _ => {}
            }
            self.print_steps(steps.schema(), &[steps.slice(shown, count)], options)?;
            shown += count;
        }
        Ok(())
    }

    /// Prints the plans that were held for one document. Without any, it is still a document.
    pub fn print_held(&mut self) -> Result<(), Stop> {
        if self.is_table() {
            return Ok(());
        }
        let Some(plans) = self.held.as_mut().map(std::mem::take) else { return Ok(()) };
        let rows = plan_rows(&plans, true);
        let header = |separator| rows.schema().fields().iter().map(|field| field.name()).join(separator) + "\n";
        match (rows.num_rows(), self.format) {
            (0, PrintFormat::Json) => self.write("[]\n")?,
            (0, PrintFormat::Csv) => self.write(header(","))?,
            (0, PrintFormat::Tsv) => self.write(header("\t"))?,
            _ => self
                .print_steps(rows.schema(), std::slice::from_ref(&rows), &FormatOptions::default())
                .map_err(crate::Error::from)?,
        }
        Ok(())
    }

    pub fn print_unmanaged(&mut self, tables: &[String]) -> std::io::Result<()> {
        for line in tables.iter().map(|table| format!("Unmanaged table: {table}")) {
            if self.is_table() { self.write(line + "\n")? } else { say!("{line}") }
        }
        Ok(())
    }

    pub fn print_report(&mut self, run: &Changeset) -> std::io::Result<()> {
        if std::mem::take(&mut self.awaits_report) { self.write(run.to_markdown()) } else { Ok(()) }
    }
}

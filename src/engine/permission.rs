//! DataFusion's `SQLOptions`, applied to our statements.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::DFSchema;
use datafusion::logical_expr::logical_plan::builder::LogicalTableSource;
use datafusion::logical_expr::{DdlStatement, DmlStatement, DropTable, LogicalPlan, WriteOp};

use super::run::Run;
use crate::error::{Result, invalid};

#[derive(Clone, Copy, Debug)]
pub(super) enum Write {
    /// To a catalog, which takes DDL.
    Definition,
    /// Of rows or a file, which takes DML.
    File,
}

/// In a query's configuration: `evolve_table` must not commit.
#[derive(Debug)]
pub(super) struct NoDdl;

impl Run<'_> {
    pub fn permit(&self, write: Write) -> Result<()> {
        // The options only tell what they allow by judging a plan.
        let (example, kind) = match write {
            Write::Definition => {
                let drop = DropTable { name: "".into(), if_exists: false, schema: Arc::new(DFSchema::empty()) };
                (LogicalPlan::Ddl(DdlStatement::DropTable(drop)), "DDL")
            }
            Write::File => {
                let table = Arc::new(LogicalTableSource::new(Arc::new(Schema::empty())));
                (LogicalPlan::Dml(DmlStatement::new("".into(), table, WriteOp::Delete, Arc::default())), "DML")
            }
        };
        if self.session.options.verify_plan(&example).is_err() {
            invalid!("This session's SQLOptions allow no {kind}. EXPLAIN MIGRATION shows a change without writing.");
        }
        Ok(())
    }
}

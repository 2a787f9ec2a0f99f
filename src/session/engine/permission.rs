//! DataFusion's `SQLOptions`, applied to our statements.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::DFSchema;
use datafusion::logical_expr::logical_plan::builder::LogicalTableSource;
use datafusion::logical_expr::{DdlStatement, DmlStatement, DropTable, LogicalPlan, SetVariable, Statement, WriteOp};
use datafusion::prelude::SQLOptions;

use crate::error::{Result, invalid};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Write {
    /// To a catalog, which takes DDL.
    Definition,
    /// Of rows or a file, which takes DML.
    File,
    /// Of the session's settings, which takes statements.
    Setting,
}

impl Write {
    pub fn is_allowed(self, options: &SQLOptions) -> bool {
        // The options only tell what they allow by judging a plan.
        let example = match self {
            Self::Definition => {
                let drop = DropTable { name: "".into(), if_exists: false, schema: Arc::new(DFSchema::empty()) };
                LogicalPlan::Ddl(DdlStatement::DropTable(drop))
            }
            Self::File => {
                let table = Arc::new(LogicalTableSource::new(Arc::new(Schema::empty())));
                LogicalPlan::Dml(DmlStatement::new("".into(), table, WriteOp::Delete, Arc::default()))
            }
            Self::Setting => {
                LogicalPlan::Statement(Statement::SetVariable(SetVariable { variable: "".into(), value: "".into() }))
            }
        };
        options.verify_plan(&example).is_ok()
    }

    pub fn check(self, options: &SQLOptions) -> Result<()> {
        if !self.is_allowed(options) {
            let kind = match self {
                Write::Definition => "DDL",
                Write::File => "DML",
                Write::Setting => {
                    invalid!("This session's SQLOptions allow no statements. Name the schema with each table.")
                }
            };
            invalid!("This session's SQLOptions allow no {kind}. EXPLAIN MIGRATION shows a change without writing.");
        }
        Ok(())
    }
}

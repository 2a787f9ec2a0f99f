//! The tables after a schedule, as a session reads them.

use std::collections::BTreeMap;

use datafusion_evolve::{Definition, Error, Result, Session, Statement, Type};
use itertools::Itertools;

use super::history::Run;
use super::rewrites::CATCH_UP;
use crate::support::cells;

/// A row's cells by column, without the nulls. Every cell is a number.
#[derive(Debug)]
pub struct Row(BTreeMap<String, i32>);

/// The rows of `t`, by branch.
pub type Branches = BTreeMap<String, Vec<Row>>;

#[derive(Debug)]
pub struct Tables {
    /// The definition of `t`.
    pub definition: Definition,
    pub branches: Branches,
    /// The rows after a last `CATCH UP`. Empty unless the column `q` has been converted.
    pub caught_up: Branches,
    /// Whether that needed `ALLOW (loses_values)`, and its notices.
    pub has_counted_loss: bool,
    pub notices: Vec<String>,
    /// The definition of `s`.
    pub second_definition: Definition,
    /// The rows of the tables that writers set out to create, if those exist.
    pub created: BTreeMap<String, Vec<Row>>,
}

impl Row {
    pub fn id(&self) -> i32 {
        self.0["id"]
    }

    pub fn get(&self, column: &str) -> Option<i32> {
        self.0.get(column).copied()
    }
}

impl Tables {
    /// Reads every column of every row, and so every live file. It may commit a `CATCH UP`.
    pub async fn read(session: &Session, runs: &[Run], other_branches: &[String]) -> Result<Self> {
        let mut created = BTreeMap::new();
        let new_table = |run: &Run| Some(run.sql().strip_prefix("CREATE TABLE ")?.split(' ').next()?.to_owned());
        for table in runs.iter().filter_map(new_table).unique() {
            if !matches!(session.definition(&table).await, Err(Error::NotFound(_))) {
                created.insert(table.clone(), read_rows(session, &table).await?);
            }
        }
        let definition = session.definition("t").await?;
        let branches = read_branches(session, other_branches).await?;
        let (mut caught_up, mut has_counted_loss, mut notices) = (Branches::new(), false, vec![]);
        if definition.schema.columns.iter().any(|column| column.name == "q" && column.ty == Type::Int) {
            match session.execute(&Statement::split(CATCH_UP)?[0]).await {
                Err(Error::Blocked(_)) => {
                    has_counted_loss = true;
                    session.sql(&format!("{CATCH_UP} ALLOW (loses_values)")).await?;
                }
                outcome => notices = outcome?.notices,
            }
            caught_up = read_branches(session, other_branches).await?;
        }
        let second_definition = session.definition("s").await?;
        Ok(Self { definition, branches, caught_up, has_counted_loss, notices, second_definition, created })
    }

    pub fn main(&self) -> &[Row] {
        &self.branches["main"]
    }

    /// Counts the rows of `main` that have this `id` and `v`.
    pub fn count_rows(&self, id: i32, v: Option<i32>) -> usize {
        self.main().iter().filter(|row| row.id() == id && row.get("v") == v).count()
    }

    pub fn count_columns(&self, name: &str) -> usize {
        self.definition.schema.columns.iter().filter(|column| column.name == name).count()
    }

    pub fn is_required(&self, name: &str) -> bool {
        self.definition.schema.columns.iter().any(|column| column.name == name && column.required)
    }
}

async fn read_branches(session: &Session, other_branches: &[String]) -> Result<Branches> {
    let mut branches = Branches::from([("main".into(), read_rows(session, "t").await?)]);
    for name in other_branches {
        branches.insert(name.clone(), read_rows(session, &format!("t VERSION AS OF '{name}'")).await?);
    }
    Ok(branches)
}

async fn read_rows(session: &Session, table: &str) -> Result<Vec<Row>> {
    let frame = session.sql(&format!("SELECT * FROM {table}")).await?;
    let names = frame.schema().fields().iter().map(|field| field.name().clone()).collect_vec();
    let row = |cells: Vec<String>| {
        let named = names.iter().cloned().zip(cells).filter(|(_, cell)| cell != "NULL");
        Row(named.map(|(name, cell)| (name, cell.parse().unwrap())).collect())
    };
    Ok(cells(&frame.collect().await?).into_iter().map(row).collect())
}

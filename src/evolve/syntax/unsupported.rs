//! Advice for the statements that other engines take and we do not. Such a statement is told so, and what to do
//! instead.
//!
//! It is recognised only once it has failed, so whatever a host's own planner can run still runs.

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::tokenizer::Location;

use super::cursor::Cursor;
use super::hints::with_hint;
use super::{ParseOptions, Statement};
use crate::error::Error;

/// Phrases, and the advice for each of them.
type Advice = (&'static [&'static str], &'static str);

// These two are refused before DataFusion sees them.
pub(super) const TRANSACTIONS: &[&str] = &["BEGIN", "START TRANSACTION", "COMMIT", "ROLLBACK"];
pub(super) const COMMENT_ON: &[&str] = &["COMMENT ON"];

const OTHER_ENGINE: &str = "Do that with Spark or Trino.";
const NO_CONSTRAINTS: &str = "Iceberg's only constraints are NOT NULL and one PRIMARY KEY. Leave it out.";
const NO_SCHEMA_SETTINGS: &str = "A schema is only created and dropped here. Change it with Spark or Trino.";

/// The first words of unsupported statements.
const STATEMENTS: &[Advice] = &[
    (&["MERGE INTO"], "Change or remove rows with Spark or Trino. To change a whole column, give it a USING."),
    (
        &["CALL", "OPTIMIZE", "VACUUM", "ANALYZE TABLE", "MSCK", "REPAIR TABLE", "RESTORE TABLE"],
        "ALTER TABLE has REWRITE DATA and EXPIRE SNAPSHOTS. Compact, analyze and roll back tables with Spark or Trino.",
    ),
    (&["REFRESH"], "It is not needed: every statement reads the table as it is now."),
    (&["GRANT", "REVOKE"], "Set privileges in the catalog."),
    (
        TRANSACTIONS,
        "Each statement commits on its own. To commit a whole file or nothing, and to undo it, use --apply.",
    ),
    (
        COMMENT_ON,
        "Write ALTER TABLE .. ALTER COLUMN .. COMMENT 'text' for a column, \
         and ALTER TABLE .. SET TBLPROPERTIES ('comment' = 'text') for a table.",
    ),
    (&["REPLACE TABLE"], "It would discard the table's history. Use CREATE OR EVOLVE TABLE, or DROP TABLE first."),
    (&["ALTER SCHEMA", "ALTER NAMESPACE", "ALTER DATABASE"], NO_SCHEMA_SETTINGS),
    (&["DROP DATABASE"], "Write DROP SCHEMA."),
    (&["DESCRIBE SCHEMA", "DESCRIBE NAMESPACE", "DESCRIBE DATABASE"], "SHOW TABLES IN lists a schema's tables."),
    (&["ALTER VIEW", "CREATE MATERIALIZED VIEW"], "The catalog's views are only listed here. Use Spark or Trino."),
    (&["DESCRIBE HISTORY"], "Query table_history('t') for the definition, or \"t$history\" for the snapshots."),
    (&["SHOW PARTITIONS", "SHOW STATS"], "Query \"t$files\", which has each file's partition and statistics."),
    (&["SHOW TABLE EXTENDED"], "Use SHOW TABLES and SHOW CREATE TABLE."),
    (&["USE CATALOG"], "Write USE catalog.schema."),
];

/// The unsupported clauses at which `ALTER TABLE` or `CREATE TABLE` may fail to parse.
const TABLE_CLAUSES: &[Advice] = &[
    (&["CREATE BRANCH", "CREATE OR REPLACE BRANCH", "REPLACE BRANCH"], OTHER_ENGINE),
    (&["CREATE TAG", "CREATE OR REPLACE TAG", "REPLACE TAG"], OTHER_ENGINE),
    (&["EXECUTE"], OTHER_ENGINE),
    (&["SET LOCATION"], "A table is never moved. To put new files elsewhere, set the property 'write.data.path'."),
    (&["SET PROPERTIES"], "Write SET TBLPROPERTIES ('key' = 'value'), with Iceberg's names for the keys."),
    (&["WITH NO DATA", "WITH DATA"], "Leave it out. For a table with no rows, end the query with LIMIT 0."),
    (&["WITH"], "Write PARTITIONED BY, SORTED BY and TBLPROPERTIES, or save Trino's DDL and use SCHEMA OF 'file.sql'."),
    (&["OWNER TO", "SET AUTHORIZATION"], "Set privileges in the catalog."),
    (&["ADD PRIMARY KEY", "DROP PRIMARY KEY"], "Write SET IDENTIFIER FIELDS (..). An empty list drops the key."),
    (&["ADD CONSTRAINT", "DROP CONSTRAINT", "CHECK", "UNIQUE", "REFERENCES", "FOREIGN KEY"], NO_CONSTRAINTS),
    (
        &["ADD PARTITION", "DROP PARTITION"],
        "Partitions come and go with their rows. To change how rows are partitioned, write ADD or DROP PARTITION FIELD.",
    ),
    (&["MODIFY"], "Write ALTER COLUMN name TYPE type."),
    (&["REPLACE COLUMNS"], "Write EVOLVE TO (..), which keeps the data of the columns that stay."),
];

const SCHEMA_CLAUSES: &[Advice] = &[(&["WITH", "COMMENT", "LOCATION", "AUTHORIZATION"], NO_SCHEMA_SETTINGS)];
const DROP_CLAUSES: &[Advice] = &[(&["CASCADE"], "Only what is named is dropped. Drop each table or view first.")];

/// For each unsupported clause of `INSERT`: the start of DataFusion's refusal, our name for the clause, and the advice.
const INSERT_CLAUSES: &[(&str, &str, &str)] = &[
    ("Partitioned inserts", "INSERT .. PARTITION", "Leave it out, and give those values as columns of each row."),
    ("Insert-on clause", "INSERT .. ON", "Rows are only appended here. Upsert with MERGE INTO in Spark or Trino."),
    ("Insert-ignore clause", "INSERT IGNORE", "Leave known rows out with INSERT .. SELECT .. WHERE NOT EXISTS."),
    ("Insert-returning clause", "RETURNING", "Query the table afterwards."),
];

impl Statement {
    /// The error as the user should see it: plain about what is not supported, and without any secret.
    pub(crate) fn explain(&self, error: Error) -> Error {
        let start = self.cursor(&ParseOptions::default());
        let found = match error {
            Error::Syntax { line, column, .. } => {
                advice(start, STATEMENTS).or_else(|| clause_at(start, Location::new(line, column)))
            }
            _ => not_planned(&error).and_then(|reason| advice(start, STATEMENTS).or_else(|| insert_clause(reason))),
        };
        match found {
            Some((phrase, advice)) => Error::Unsupported(format!("{phrase} is not supported. {advice}")),
            None => self.conceal(with_hint(error, start)),
        }
    }
}

/// The reason why DataFusion has no plan for the statement.
fn not_planned(error: &Error) -> Option<&str> {
    let Error::DataFusion(error) = error else { return None };
    let (DataFusionError::NotImplemented(reason) | DataFusionError::Plan(reason)) = error.find_root() else {
        return None;
    };
    Some(reason)
}

fn insert_clause(reason: &str) -> Option<(&'static str, &'static str)> {
    INSERT_CLAUSES.iter().find(|(start, ..)| reason.starts_with(start)).map(|(_, clause, advice)| (*clause, *advice))
}

fn advice(mut cursor: Cursor, table: &[Advice]) -> Option<(&'static str, &'static str)> {
    table.iter().find_map(|(phrases, advice)| Some((cursor.eat_any(phrases)?, *advice)))
}

/// The clause that has the token at `fault`. The parser may also have taken both words of one, and failed after them.
fn clause_at(mut cursor: Cursor, fault: Location) -> Option<(&'static str, &'static str)> {
    let table = match cursor.eat_any(&["CREATE SCHEMA", "CREATE NAMESPACE", "DROP", "ALTER TABLE", "CREATE"])? {
        "DROP" => DROP_CLAUSES,
        "ALTER TABLE" | "CREATE" => TABLE_CLAUSES,
        _ => SCHEMA_CLAUSES,
    };
    while cursor.ahead().ahead().location() < fault && !cursor.at_end() {
        cursor.advance();
    }
    let reaches_fault = |start: Cursor| {
        let (phrase, advice) = advice(start, table)?;
        let mut end = start;
        end.eat(phrase);
        let is_cut_short = phrase.contains(' ') && end.location() == fault && end.word().is_none();
        (start.location() <= fault && fault < end.location() || is_cut_short).then_some((phrase, advice))
    };
    [cursor, cursor.ahead(), cursor.ahead().ahead()].into_iter().find_map(reaches_fault)
}

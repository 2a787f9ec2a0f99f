//! Tab completion at the prompt: keywords, schemas, tables and columns.

use itertools::Itertools;

use crate::session::provider::wait;
use crate::{Name, Session};

const KEYWORDS: &str = "ADD AFTER ALLOW ALTER AND ARRAY AS ASC BETWEEN BIGINT BINARY BOOLEAN BY CASE CAST CATALOG \
    CATALOGS CATCH COLUMN COLUMNS COMMENT COPY CREATE DATE DECIMAL DEFAULT DESC DESCRIBE DISTINCT DOUBLE DOWN DROP ELSE \
    END EVOLVE EXISTS EXPECT EXPLAIN EXTERNAL FIELD FIELDS FILL FIRST FLOAT FROM FULL GROUP HAVING IDENTIFIER IF IN INNER \
    INSERT INT INTO IS JOIN KEEP KEY LEFT LIKE LIMIT LOCATION MAP MIGRATE MIGRATION MIGRATIONS NOT NULL NULLS OF ON ONLY \
    OR ORDER ORDERED OTHER OUTER PARTITION PARTITIONED PRIMARY PROPERTIES PURGE RENAME RENAMED REPLACE RESTORE RESTORED \
    RIGHT SCHEMA SCHEMAS SELECT SET SHOW SORTED STRING STRUCT TABLE TABLES TBLPROPERTIES THEN TIME TIMESTAMP TIMESTAMPTZ \
    TO TYPE UNION UNORDERED UNSET UP USE USING UUID VALUES VERBOSE VERSION VIEW VIEWS WHEN WHERE WITH WRITE";

/// The words that a table's or a schema's name follows.
const BEFORE_TABLE: [&str; 13] = [
    "FROM",
    "JOIN",
    "TABLE",
    "INTO",
    "DESCRIBE",
    "EXISTS",
    "LIKE",
    "OF",
    "USE",
    "IN",
    "TBLPROPERTIES",
    "\\d",
    "\\dump",
];

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$' | '"' | '.' | '\\')
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c| !is_in_word(c)).filter(|word| !word.is_empty())
}

fn precedes_table(word: &str) -> bool {
    BEFORE_TABLE.iter().any(|known| known.eq_ignore_ascii_case(word))
}

/// The start of the name at `position`, and its completions. A catalog that fails offers nothing.
pub(super) fn complete(session: &Session, line: &str, position: usize) -> (usize, Vec<String>) {
    let before = line[..position].trim_end_matches(is_in_word);
    let word = &line[before.len()..position];
    let (qualifier, typed) = word.rsplit_once('.').unwrap_or(("", word));
    let previous = words(before).next_back().filter(|previous| before.trim_end().ends_with(previous));
    let names =
        if previous.is_some_and(precedes_table) { wait(session.names_in(qualifier)) } else { columns(session, line) };
    let start = typed.trim_start_matches('"').to_lowercase();
    let fits = |name: &&str| name.to_lowercase().starts_with(&start);
    let names = names.iter().map(String::as_str).filter(fits).map(|name| Name::exact(name).to_string());
    let mut found = names.sorted().dedup().collect_vec();
    // Where a name fits, a keyword would only keep Tab from finishing it.
    if qualifier.is_empty()
        && !typed.is_empty()
        && !typed.starts_with('"')
        && (found.is_empty() || typed.starts_with(char::is_uppercase))
    {
        let spell =
            |keyword: &str| if typed.starts_with(char::is_uppercase) { keyword.into() } else { keyword.to_lowercase() };
        found.extend(KEYWORDS.split_whitespace().filter(fits).map(spell));
    }
    (position - typed.len(), found)
}

/// The columns of every table that the entry names, before the cursor or after it.
fn columns(session: &Session, line: &str) -> Vec<String> {
    let tables = words(line).tuple_windows().filter(|(previous, _)| precedes_table(previous)).map(|(_, table)| table);
    tables.unique().flat_map(|table| wait(session.column_names(table))).collect()
}

//! The history file, which leaves out whatever may hold a secret.

use std::path::PathBuf;

use rustyline::Config;
use rustyline::history::{FileHistory, History};

use crate::evolve::syntax::may_hold_secret;

pub(super) fn path() -> Option<PathBuf> {
    Some(dirs::home_dir()?.join(".datafusion_evolve_history"))
}

/// Appends an entry to the file at once, so that a killed shell or a second one loses nothing.
pub(super) fn save(entry: &str, config: &Config) -> rustyline::Result<()> {
    if may_hold_secret(entry) {
        return Ok(());
    }
    let Some(path) = path() else { return Ok(()) };
    let mut history = FileHistory::with_config(config);
    history.add(entry)?;
    history.append(&path)
}

#[cfg(test)]
mod tests {
    use super::may_hold_secret;

    #[test]
    fn entries_with_credentials_are_recognized_even_if_mistyped() {
        for entry in [
            "CREATE CATALOG c WITH ('header.x-custom' = 'abc');",
            "CRATE CATALGO c WITH ('token' = 'abc');",
            "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 's3://b/t' OPTIONS ('aws.session' 'abc');",
            "ALTER TABLE t SET TBLPROPERTIES ('adls.account-key' = 'abc');",
            "CREATE SECRET (TYPE s3, SECRET abc);",
            "SET s3_secret_access_key TO abc;",
            "ATTACH 'postgresql:/user:abc@host/db';",
            "SELECT * FROM 'https://user:abc@host/t.csv';",
            "CREATE TABLE t SCHEMA OF 'https://host/t.avsc?sig=abc';",
        ] {
            assert!(may_hold_secret(entry), "{entry}");
        }
        for entry in
            ["SELECT token FROM t;", "SELECT * FROM 's3://b/t.csv';", "ALTER TABLE t ADD COLUMN key INT COMMENT 'x';"]
        {
            assert!(!may_hold_secret(entry), "{entry}");
        }
    }
}

//! The history file, which leaves out whatever may hold a secret.

use std::path::PathBuf;

use rustyline::Config;
use rustyline::history::{FileHistory, History};

/// Words that stand near a secret. `catalog` and `options` cover keys that no list could know.
const SIGNS: [&str; 16] = [
    "catalog",
    "options",
    "secret",
    "password",
    "passwd",
    "token",
    "credential",
    "authorization",
    "bearer",
    "accesskey",
    "accountkey",
    "apikey",
    "privatekey",
    "ssekey",
    "serviceaccount",
    "connectionstring",
];

pub(super) fn path() -> Option<PathBuf> {
    Some(dirs::home_dir()?.join(".datafusion_evolve_history"))
}

/// Appends at once, so that a killed shell or a second one loses nothing.
pub(super) fn save(entry: &str, config: &Config) -> rustyline::Result<()> {
    let Some(path) = path().filter(|_| !may_hold_secret(entry)) else { return Ok(()) };
    let mut history = FileHistory::with_config(config);
    history.add(entry)?;
    history.append(&path)
}

/// Goes by the text and not its syntax tree, since a mistyped statement holds the same secret.
fn may_hold_secret(entry: &str) -> bool {
    let letters: String = entry.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect();
    let has_value = entry.contains(['\'', '"', '=', '$']);
    let mut urls = entry.split("://").skip(1).filter_map(|rest| rest.lines().next());
    (has_value && SIGNS.iter().any(|sign| letters.contains(sign))) || urls.any(|url| url.contains(['@', '?']))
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

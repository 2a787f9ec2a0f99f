//! Finding the statements of a script.

use datafusion_evolve::Statement;

fn split(script: &str) -> Vec<(u64, String)> {
    Statement::split(script).unwrap().iter().map(|statement| (statement.line(), statement.text().to_owned())).collect()
}

fn refusal(script: &str) -> String {
    Statement::split(script).unwrap_err().to_string()
}

#[test]
fn statements_keep_their_text_and_line() {
    let script =
        "#!/usr/bin/env datafusion-evolve -f\n-- it's; a comment\nSELECT 'é;' /* ; */, \"a;\";;\n\n ; SELECT\n2 -- end";
    let expected = [(3, "SELECT 'é;' /* ; */, \"a;\"".to_owned()), (5, "SELECT\n2".to_owned())];
    assert_eq!(split(script), expected);
    let from_windows = split(&format!("\u{feff}{}", script.replace('\n', "\r\n")));
    assert_eq!(from_windows, expected.map(|(line, text)| (line, text.replace('\n', "\r\n"))));
}

#[test]
fn a_script_may_be_empty_or_joined_from_files_with_byte_order_marks() {
    assert_eq!(split(" \n-- nothing\n;"), []);
    assert_eq!(split("\u{feff}SELECT 1;\n\u{feff}SELECT 2;")[1].1, "SELECT 2");
}

#[test]
fn a_prompt_waits_for_a_semicolon_outside_quotes_and_comments() {
    for complete in ["SELECT 1;", "SELECT 1; -- done", "SELECT ';';\n", "SELECT U&'\\zzzz';"] {
        assert!(Statement::is_complete(complete), "{complete}");
    }
    for open in
        ["", "SELECT 1", "SELECT ';", "SELECT \"a;", "SELECT 1 -- ;", "SELECT 1 /* ;", "SELECT $$;", "SELECT 1; SELECT"]
    {
        assert!(!Statement::is_complete(open), "{open}");
    }
}

#[test]
fn what_would_hide_or_undo_statements_is_refused() {
    assert_eq!(refusal("SELECT 1;\nSELECT 'a"), "Syntax error at line 2, column 8: Unterminated string literal.");
    assert!(refusal("COMMENT 'it\\'s'").ends_with("Write a quote inside a string as '', not as \\'."));
    assert!(refusal("-- old Mac\rSELECT 1;\r").contains("bare CR"));
    let migration = "-- migrate:up\nCREATE TABLE t (a INT);\n-- migrate:down\n";
    assert_eq!(split(migration).len(), 1);
    assert!(refusal(&format!("{migration}DROP TABLE t;")).contains("line 3, column 1: this is a migration file"));
}

#[test]
fn debug_text_shows_no_secret() {
    let statements = Statement::split("CREATE CATALOG c WITH ('token' = 'hunter2')").unwrap();
    assert_eq!(format!("{statements:?}"), "[Statement { line: 1, .. }]");
}

//! The SQL in the manual runs. A page's `sql` blocks are one script; `sql ignore` marks those that need more.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{copy_folder, project};

/// Runs the shell in `folder`, and returns what it printed.
fn shell(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut shell = Command::new(env!("CARGO_BIN_EXE_datafusion-evolve"));
    let output = shell.args(arguments).current_dir(folder).env_clear().env("HOME", folder).output().unwrap();
    let [results, messages] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(results) } else { Err(messages) }
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn folder_with_scripts() -> TempDir {
    let folder = TempDir::new().unwrap();
    copy_folder(&project("sql"), &folder.path().join("sql"));
    folder
}

#[test]
fn every_page_runs() {
    let mut failures = vec![];
    for page in fs::read_dir(project("docs")).unwrap().map(|entry| entry.unwrap().path()) {
        let (folder, text) = (folder_with_scripts(), fs::read_to_string(&page).unwrap_or_default());
        fs::write(folder.path().join("page.sql"), blocks(&text, "sql").join("\n;\n")).unwrap();
        failures
            .extend(shell(folder.path(), &["-q", "-f", "page.sql"]).err().map(|error| format!("{page:?}: {error}")));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_quick_start_can_be_repeated_and_shows_the_readmes_plan() {
    let (folder, readme) = (folder_with_scripts(), fs::read_to_string(project("README.md")).unwrap());
    let run = || shell(folder.path(), &["-f", "sql/quickstart.sql"]).unwrap();
    let first = run();
    assert_eq!(run(), first);
    assert!(fs::read_to_string(project("sql/quickstart.sql")).unwrap().contains(blocks(&readme, "sql")[0]));
    let printed = first.split_whitespace().collect::<Vec<_>>().join(" ");
    let plan: Vec<_> =
        readme.lines().skip_while(|line| !line.starts_with("| 1 |")).take_while(|line| !line.is_empty()).collect();
    assert!(!plan.is_empty() && printed.contains(&format!("{} +-", plan.join(" "))), "{first}");
}

//! Ctrl-C in a script.

use std::io::{BufRead, BufReader, Read};
use std::process::Command;

use super::Home;

#[test]
fn ctrl_c_stops_a_query_and_the_script() {
    let home = Home::new();
    home.write("s.sql", "SELECT * FROM range(9000000000000);\nCREATE TABLE t (a INT);");
    let mut shell = home.command(&["--format", "csv", "-f", "s.sql"]).spawn().unwrap();
    let mut rows = BufReader::new(shell.stdout.take().unwrap());
    rows.read_line(&mut String::new()).unwrap();
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", shell.id())]).status().unwrap().success());
    // If the signal is ignored, closing the pipe ends the query, and the test fails instead of hanging.
    std::io::copy(&mut rows.take(100_000_000), &mut std::io::sink()).unwrap();

    let mut said = String::new();
    shell.stderr.take().unwrap().read_to_string(&mut said).unwrap();
    assert_eq!((shell.wait().unwrap().code(), said.as_str()), (Some(130), "s.sql:1: Interrupted.\n"));
    assert!(!home.path("warehouse").exists());
}

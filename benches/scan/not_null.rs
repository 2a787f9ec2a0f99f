//! `SET NOT NULL` on a table of many files, against the time that PyIceberg takes to plan a scan of it.
//!
//! The data files do not exist, so the proof can only come from the manifests.

use std::process::Command;
use std::time::{Duration, Instant};

use datafusion_evolve::{Result, Session};

use crate::median_ms;

const FILES: u64 = 100_000;
const ROUNDS: usize = 3;

pub async fn compare(session: &Session, warehouse: &str) -> Result<()> {
    pyiceberg(&["make", warehouse, &FILES.to_string()]);
    let refusal = session.sql("ALTER TABLE many ALTER COLUMN discount SET NOT NULL").await.expect_err("it has nulls");
    assert!(refusal.to_string().contains(&format!("{FILES} nulls")), "{refusal}");

    let (mut ours, mut theirs) = (vec![], vec![]);
    for _ in 0..ROUNDS {
        let started = Instant::now();
        session.sql("ALTER TABLE many ALTER COLUMN quantity SET NOT NULL").await?;
        ours.push(started.elapsed());
        let columns = &session.definition("many").await?.schema.columns;
        assert!(columns.iter().any(|column| column.name == "quantity" && column.required));
        session.sql("ALTER TABLE many ALTER COLUMN quantity DROP NOT NULL").await?;

        let report = pyiceberg(&["plan", warehouse]);
        let seconds = report.trim().strip_prefix(&format!("{FILES} ")).expect("PyIceberg plans every file");
        theirs.push(Duration::from_secs_f64(seconds.parse().expect("a number of seconds")));
    }
    let (ours, theirs) = (median_ms(ours), median_ms(theirs));
    println!("{FILES} data files, median of {ROUNDS} rounds");
    println!("SET NOT NULL, with load and commit {ours:10.1} ms");
    println!("PyIceberg, plan_files() alone      {theirs:10.1} ms");
    println!("PyIceberg/SET NOT NULL             {:10.1}", theirs / ours);
    Ok(())
}

fn pyiceberg(arguments: &[&str]) -> String {
    let python = std::env::var("EVOLVE_TEST_PYTHON").unwrap_or_else(|_| "python3".into());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/scan/many_files.py");
    let output = Command::new(python).arg(script).args(arguments).output().expect("a Python to run");
    assert!(output.status.success(), "PyIceberg failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

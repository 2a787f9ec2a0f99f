//! One table of cases, `cases.txt`, runs through every route into a column, and through a query.

use std::fs;

use itertools::Itertools;

use crate::support::{project, rows, session_in, try_rows};

/// Each route's statements. The last gives the value.
const ROUTES: [(&str, &[&str]); 5] = [
    ("query", &["SELECT CAST(@expression AS @type) FROM t"]),
    ("create", &["CREATE TABLE c AS SELECT CAST(@expression AS @type) AS r FROM t", "SELECT r FROM c"]),
    ("insert", &["CREATE TABLE i (r @type)", "INSERT INTO i SELECT @expression FROM t", "SELECT r FROM i"]),
    (
        "copy",
        &[
            "COPY (SELECT @expression AS r FROM t) TO '@folder/r.parquet'",
            "CREATE TABLE l (r @type)",
            "COPY l FROM '@folder/r.parquet'",
            "SELECT r FROM l",
        ],
    ),
    ("using", &["ALTER TABLE t ADD COLUMN r @type USING @expression", "SELECT r FROM t"]),
];

/// What each route gives for a case, where that is not what the case wants.
async fn faults_of(case: &str) -> Vec<String> {
    let [inputs, expression, ty, usual, exceptions @ ..] = &case.split(" | ").map(str::trim).collect_vec()[..] else {
        panic!("too few parts: {case}")
    };
    let folder = tempfile::tempdir().unwrap();
    let session = session_in(&folder.path().join("warehouse"));
    let (columns, values): (Vec<_>, Vec<_>) = inputs.split("; ").map(|it| it.split_once(" = ").unwrap()).unzip();
    rows(&session, &format!("CREATE TABLE t ({})", columns.join(", "))).await;
    rows(&session, &format!("INSERT INTO t VALUES ({})", values.join(", "))).await;

    let mut faults = vec![];
    for (route, statements) in ROUTES {
        let mut exceptions = exceptions.iter().map(|exception| exception.split_once(": ").unwrap());
        let own = exceptions.find(|(routes, _)| routes.split(", ").contains(&route));
        let wanted = own.map_or(*usual, |(_, wanted)| wanted);
        let mut found = Ok(vec![]);
        for sql in statements {
            let sql = sql.replace("@expression", expression).replace("@type", ty);
            if found.is_ok() {
                found = try_rows(&session, &sql.replace("@folder", folder.path().to_str().unwrap())).await;
            }
        }
        let is_right = match (&found, wanted.strip_prefix("! ")) {
            (Ok(rows), None) => *rows == [wanted],
            (Err(error), Some(words)) => error.to_string().contains(words),
            _ => false,
        };
        if !is_right {
            faults.push(format!("{case}\n    {route} gives {:?}", found.map_err(|error| error.to_string())));
        }
    }
    faults
}

#[tokio::test]
async fn every_route_gives_the_right_value_or_refuses() {
    let table = fs::read_to_string(project("tests/it/values/cases.txt")).unwrap();
    let cases = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect_vec();
    assert!(!cases.is_empty());
    let mut faults = vec![];
    for case in cases {
        faults.extend(faults_of(case).await);
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

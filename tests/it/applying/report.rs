//! The Markdown report, as GitHub's own renderer reads it.

use itertools::Itertools;

use super::{plan, session_with};
use crate::lake::Lake;
use crate::shell::Home;
use crate::support::{assert_has, python};

const LIMIT: usize = 65_536;

const AWKWARD: [&str; 16] = [
    "a|b",
    "a\\|b",
    "`tick`",
    "``` fence",
    "**bold** _it_ ~~no~~",
    "<img src=x> </details> <!--",
    "[link](http://x.example)",
    "https://x.example www.x.example",
    "me@x.example @team",
    "#12 GH-12 deadbeef",
    ":smile: $x$",
    "&amp; &#65;",
    "two\nlines\r\n# head",
    " padded ",
    "end\\",
    "\u{202e}desrever",
];

fn identifier(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}

/// Each text is a column that is renamed, a comment and a property, and stands in a new table.
async fn awkward_report() -> String {
    let lake = Lake::disk();
    let columns = |suffix: &str| {
        AWKWARD.iter().map(|text| format!("{} INT COMMENT '{text}'", identifier(&format!("{text}{suffix}")))).join(", ")
    };
    let session = session_with(&lake, &format!("CREATE TABLE \"@old *t*\" ({})", columns(""))).await;
    let steps = AWKWARD.iter().map(|text| {
        format!(
            "RENAME COLUMN {} TO {}, SET TBLPROPERTIES ('{text}' = '{text}')",
            identifier(text),
            identifier(&format!("{text}2"))
        )
    });
    plan(
        &session,
        &format!("ALTER TABLE \"@old *t*\" {}; CREATE TABLE \"`new`\" ({})", steps.format(", "), columns("")),
    )
    .await
    .to_markdown()
}

#[tokio::test]
#[ignore = "needs cmark-gfm"]
async fn users_text_stays_text() {
    let rendered: serde_json::Value =
        serde_json::from_str(&python("render_markdown.py", [awkward_report().await])).unwrap();
    let texts = |key: &str| rendered[key].as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect_vec();
    let ours = ["br", "code", "h3", "p", "pre", "strong", "table", "tbody", "td", "th", "thead", "tr"];
    assert_eq!(texts("tags").into_iter().sorted().dedup().collect_vec(), ours);
    assert_eq!(texts("tags").iter().filter(|tag| **tag == "td").count(), 5 * 2 * AWKWARD.len());
    // GitHub makes mentions, references, emoji and formulas of what is outside code.
    assert!(!texts("outside_code").concat().contains(['@', '#', '$', '<', '\u{202e}']), "{rendered}");
    assert!(
        !texts("outside_code").concat().contains(":smile:") && !texts("outside_code").concat().contains("deadbeef")
    );
    for text in AWKWARD.iter().filter(|text| !text.contains(['\n', '\u{202e}'])) {
        assert!(texts("code").contains(text), "{text} is not in {rendered}");
    }
}

#[tokio::test]
async fn a_long_report_fits_a_comment_and_keeps_the_hazards() {
    let lake = Lake::disk();
    let session = session_with(&lake, "CREATE TABLE risky (a INT, b INT)").await;
    let columns = (0..20).map(|column| format!("c{column} STRING COMMENT '{}'", "é".repeat(column))).join(", ");
    for tables in [3, 200, 1500] {
        let columns = if tables > 200 { "a INT" } else { &columns };
        let plain = (0..tables).map(|table| format!("CREATE TABLE t{table} ({columns});")).join("");
        let report = plan(&session, &format!("{plain} ALTER TABLE risky DROP COLUMN b")).await.to_markdown();
        assert!(report.len() <= LIMIT, "{} bytes", report.len());
        assert!(report.starts_with(&format!("**{0} tables would change, in {0} steps.**", tables + 1)));
        assert!(report.find("risky").unwrap() < report.find(".t0").unwrap());
        let whole = report.matches("CREATE TABLE").count();
        match tables {
            3 => assert!(whole == 3 && !report.contains("Left out")),
            _ => assert_has(&report, &format!("no room for the steps of {} tables", tables - whole)),
        }
        assert_eq!(report.contains("no room to name"), tables > 200);
        assert_eq!(report.matches("<details>").count(), report.matches("</details>").count());
    }
}

#[tokio::test]
async fn one_wide_table_says_what_it_leaves_out() {
    let lake = Lake::disk();
    let session = session_with(&lake, "CREATE TABLE t (a INT, b INT)").await;
    let adds = (0..2000).map(|column| format!("ADD COLUMN c{column} INT")).join(", ");
    let script =
        format!("ALTER TABLE t ALTER COLUMN a COMMENT '{}', {adds}, ALTER COLUMN b TYPE DATE", "x".repeat(100_000));
    let report = plan(&session, &script).await.to_markdown();
    assert!(report.len() <= LIMIT && report.find("Blocked").unwrap() < report.find("`c0`").unwrap());
    ["1 step cannot run", "99800 more characters left out", "more steps left out"]
        .iter()
        .for_each(|part| assert_has(&report, part));
}

#[test]
fn standard_output_holds_the_report_alone() {
    let home = Home::new();
    let run = |script: &str| home.run(&["--format", "markdown", "-c", script]);
    let created = run("SELECT 42; CREATE TABLE t (a INT); CREATE TABLE u (a INT); DROP TABLE u").ends(0, "42").out;
    assert!(created.starts_with("**2 tables changed, in 3 steps.**") && !created.contains("42"), "{created}");
    assert_eq!(run("CREATE OR EVOLVE TABLE t (a INT)").succeeds().out, "**No changes.** 1 table unchanged.\n");
    let failed = run("ALTER TABLE t ADD COLUMN b INT; ALTER TABLE absent ADD COLUMN b INT").ends(1, "absent").out;
    assert_has(&failed, "**1 table changed, in 1 step; 1 statement failed.**");
}

#[test]
fn a_property_shows_no_secret_whether_it_is_created_changed_removed_or_mistyped() {
    let home = Home::new();
    let run = |script: &str| home.run(&["--format", "markdown", "-c", script]);
    let properties = |secret: &str| {
        format!(
            "TBLPROPERTIES ('s3.secret-access-key' = '{secret}', 'apiKey' = '{secret}', 'owner' = 'ann',
               'source' = 'postgresql://me:{secret}@db/shop', 'odbc' = 'Server=db;Password={secret}')"
        )
    };
    let (first, second) = (properties("hunter2"), properties("hunter3"));
    let script = format!("CREATE TABLE t (a INT) {first}; ALTER TABLE t SET {second}");
    let report = run(&format!("{script}; ALTER TABLE t EVOLVE TO (a INT) DROP OTHER PROPERTIES")).succeeds().out;
    assert!(!report.contains("hunter"), "{report}");
    ["'apiKey' = '***'", "`***` → `***`", "was `postgresql://me:***@db/shop`", "was `ann`"]
        .iter()
        .for_each(|part| assert_has(&report, part));
    let failed = run("ALTER TABLE t SET TBLPROPERTIES ('owner' = 'ann', 'token' = 'x' 'hunter2')");
    assert!(failed.code == 1 && !(failed.out + &failed.err).contains("hunter"));
}

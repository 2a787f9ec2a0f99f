//! A REST server assigns the IDs of schemas and specs itself, and no commit can require that a branch be absent
//! without naming it. So another engine can get in a rewrite's way without making it lose the race.

use std::sync::mpsc::channel;
use std::sync::{Arc, RwLock};
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

use super::recording::watched;
use super::run;
use crate::lake::{Lake, variable};
use crate::support::spark;

async fn assert_assigns_ids_as_java_does(lake: Lake, prefix: &str) {
    lake.with_table().await;
    let url = format!("{}/v1/{prefix}namespaces/{}/tables/t", lake.properties["uri"], lake.namespace);
    // The IDs of the current schema and spec afterwards, or `None` if the commit is refused as invalid.
    let commit = async |updates: &[Value]| {
        let body = json!({"requirements": [], "updates": updates});
        let response = reqwest::Client::new().post(&url).json(&body).send().await.unwrap();
        if response.status() == 400 {
            return None;
        }
        let table = response.json::<Value>().await.unwrap()["metadata"].take();
        Some((table["current-schema-id"].as_i64().unwrap(), table["default-spec-id"].as_i64().unwrap()))
    };
    let add_schema = |name: &str| {
        let fields = json!([{"id": 1, "name": "a", "required": false, "type": "int", "doc": name}]);
        json!({"action": "add-schema", "schema": {"type": "struct", "schema-id": 77, "fields": fields}})
    };
    let add_spec = |name: &str| {
        let fields = json!([{"source-id": 1, "field-id": 1000, "name": name, "transform": "bucket[2]"}]);
        json!({"action": "add-spec", "spec": {"spec-id": 77, "fields": fields}})
    };
    let set_schema = |id: i32| json!({"action": "set-current-schema", "schema-id": id});
    let set_spec = |id: i32| json!({"action": "set-default-spec", "spec-id": id});
    let add_both = |name| [add_schema(name), set_schema(-1), add_spec(name), set_spec(-1)];
    let remove_both = |id: i32| {
        [
            json!({"action": "remove-schemas", "schema-ids": [id]}),
            json!({"action": "remove-partition-specs", "spec-ids": [id]}),
        ]
    };

    assert_eq!(commit(&add_both("one")).await, Some((1, 1)), "the stated ID is ignored");
    assert_eq!(commit(&add_both("two")).await, Some((2, 2)));
    assert_eq!(commit(&[add_schema("one"), add_spec("one")]).await, Some((2, 2)));
    assert_eq!(commit(&[add_schema("one"), set_schema(-1)]).await, None, "a stored schema is not added");
    assert_eq!(commit(&[add_spec("one"), set_spec(-1)]).await, None, "a stored spec is not added");
    assert_eq!(commit(&remove_both(1)).await, Some((2, 2)));
    assert_eq!(commit(&add_both("three")).await, Some((3, 3)), "a gap is not filled");
    assert_eq!(commit(&[set_schema(0), set_spec(0)]).await, Some((0, 0)));
    assert_eq!(commit(&remove_both(3)).await, Some((0, 0)));
    assert_eq!(commit(&add_both("four")).await, Some((3, 3)), "the highest ID is given again");
}

#[tokio::test]
async fn the_fake_assigns_ids_as_java_does() {
    assert_assigns_ids_as_java_does(Lake::fake_rest(), "lakes/one%3A1/").await;
}

#[tokio::test]
#[ignore = "needs Iceberg Java's REST handlers"]
async fn java_assigns_ids_as_the_fake_does() {
    assert_assigns_ids_as_java_does(Lake::java_rest(), "").await;
}

/// In each statement, `$t` stands for the table.
struct Case {
    /// Leads from a table that is partitioned by `qty` to the start of the race.
    setup: &'static str,
    /// What Spark does while `qty` is converted.
    meanwhile: &'static str,
    /// A branch that must have the converted values afterwards.
    branch: &'static str,
}

const CLEAN: &str = "CALL system.expire_snapshots(table => '$t', clean_expired_metadata => true)";
const CONVERT: &str = "ALTER TABLE t ALTER COLUMN qty TYPE INT USING CAST(qty AS INT) * 10 ALLOW (breaks_readers)";
const UNUSED_SPEC: &str = "ALTER TABLE t ADD PARTITION FIELD id; ALTER TABLE t DROP PARTITION FIELD id";
const UNUSED_SCHEMA: &str = "ALTER TABLE t ADD COLUMN unused INT; ALTER TABLE t DROP COLUMN unused";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    DuringRewrite,
    /// After the session's last load, while its commit is on the way.
    BeforeCommit,
}

/// Converts `qty`, and calls `pause` at the moment. It may do so again after a lost race.
#[tokio::main]
async fn convert(lake: &Lake, moment: Moment, pause: impl Fn() + Clone + Send + Sync + 'static) {
    let session = match moment {
        Moment::DuringRewrite => lake.session().await.with_progress(move |progress| {
            if progress.task == "Rewriting data files" {
                pause();
            }
        }),
        Moment::BeforeCommit => {
            let proxy = watched(&lake.properties["uri"], move |request| {
                if request.method() == "POST" {
                    pause();
                }
            });
            lake.clone().with("uri", &proxy).with("rest.request-timeout", "600").session().await
        }
    };
    run(&session, CONVERT).await;
}

#[tokio::main]
async fn lake_for(case: &Case) -> Lake {
    let lake = Lake::java_rest();
    let create = "CREATE TABLE t (id INT, qty STRING) PARTITIONED BY (bucket(2, qty))";
    let insert = "INSERT INTO t VALUES (1, '1'), (2, '2')";
    lake.run(&format!("CREATE SCHEMA {}; {create}; {insert}; {}", lake.namespace, case.setup)).await;
    lake
}

/// Runs all cases side by side, since Spark takes long to start.
#[test]
#[ignore = "needs Iceberg Java's REST handlers and Spark"]
fn spark_reads_a_table_that_it_cleaned_or_branched_during_a_conversion() {
    let cases = [
        Case { setup: UNUSED_SPEC, meanwhile: CLEAN, branch: "main" },
        Case { setup: UNUSED_SCHEMA, meanwhile: CLEAN, branch: "main" },
        Case { setup: "", meanwhile: "ALTER TABLE $t CREATE BRANCH audit", branch: "audit" },
    ];
    let moments = [Moment::DuringRewrite, Moment::BeforeCommit];
    let races =
        cases.iter().cartesian_product(moments).map(|(case, moment)| (case, moment, lake_for(case))).collect_vec();
    let on = |lake: &Lake, sql: &str| sql.replace("$t", &format!("{}.t", lake.namespace));
    let by_spark = |statements: Vec<String>| spark(variable("EVOLVE_TEST_REST").as_ref(), &statements);

    let gate = Arc::new(RwLock::new(()));
    std::thread::scope(|scope| {
        let _closed = gate.write().unwrap();
        for (_, moment, lake) in &races {
            let (paused, has_paused) = channel();
            let gate = gate.clone();
            let pause = move || {
                _ = paused.send(());
                drop(gate.read());
            };
            scope.spawn(move || convert(lake, *moment, pause));
            has_paused.recv_timeout(Duration::from_secs(120)).expect("the conversion gets to its moment");
        }
        let answers = by_spark(races.iter().map(|(case, _, lake)| on(lake, case.meanwhile)).collect());
        assert!(answers.iter().all(Value::is_array), "{answers:?}");
    });

    let converted = json!([{"id": 1, "qty": 10}, {"id": 2, "qty": 20}]);
    let mut checks = vec![];
    for (case, moment, lake) in &races {
        let mut expect = |sql: &str, rows: &Value| {
            checks.push((format!("{} {} {moment:?}", case.setup, case.meanwhile), on(lake, sql), rows.clone()));
        };
        expect(&format!("SELECT * FROM $t VERSION AS OF '{}' ORDER BY id", case.branch), &converted);
        // A tag is read with the schema that its snapshot names.
        expect("ALTER TABLE $t CREATE TAG converted", &json!([]));
        expect("SELECT * FROM $t VERSION AS OF 'converted' ORDER BY id", &converted);
        expect("DELETE FROM $t WHERE qty = 10", &json!([]));
        expect("SELECT * FROM $t", &json!([converted[1]]));
    }
    let answers = by_spark(checks.iter().map(|(_, sql, _)| sql.clone()).collect());
    let wrong = checks.iter().zip(answers).filter(|((_, _, rows), answer)| answer != rows);
    let wrong = wrong.map(|((race, sql, _), answer)| format!("{race}: {sql} gave {answer}")).collect_vec();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

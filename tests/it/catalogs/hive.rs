//! What we store in a real Hive metastore, its locks, and its guard on the types of columns.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use bytes::Bytes;
use datafusion_evolve::Error;
use hive_metastore as hms;
use itertools::Itertools;
use pilota::FastStr;
use pilota::thrift::TMessageType;

use super::fake::hive::Hive;
use super::server::closed_port;
use super::thrift::{call, decode, encode, forward, method, serve};
use super::{SECRET, assert_says, columns, failure, run, try_run};
use crate::lake::{Lake, variable};

const ALTER: &str = "alter_table_with_environment_context";
const GUARD: &str = "hive.metastore.disallow.incompatible.col.type.changes";

fn metastore() -> String {
    variable("EVOLVE_TEST_HIVE")
}

/// The same tables, behind Hive's default guard. It says that a lock expires after a second.
fn guarded() -> String {
    variable("EVOLVE_TEST_GUARDED_HIVE")
}

fn entry(lake: &Lake) -> hms::Table {
    let arguments =
        hms::ThriftHiveMetastoreGetTableArgsSend { dbname: FastStr::new(&lake.namespace), tbl_name: "t".into() };
    match call(&metastore(), "get_table", &arguments) {
        hms::ThriftHiveMetastoreGetTableResultRecv::Ok(table) => table,
        refusal => panic!("{refusal:?}"),
    }
}

fn locks(lake: &Lake) -> Vec<i64> {
    let rqst = hms::ShowLocksRequest { dbname: Some(FastStr::new(&lake.namespace)), ..Default::default() };
    let hms::ThriftHiveMetastoreShowLocksResultRecv::Ok(shown) =
        call(&metastore(), "show_locks", &hms::ThriftHiveMetastoreShowLocksArgsSend { rqst });
    shown.locks.into_iter().flatten().map(|lock| lock.lockid).collect()
}

/// A way to the metastore on which `hook` answers the first call of `name`.
fn once(name: &'static str, hook: impl FnOnce(&Bytes) -> Option<Bytes> + Send + 'static) -> String {
    let hook = Mutex::new(Some(hook));
    serve(move |message| {
        let hook = hook.lock().unwrap().take_if(|_| method(message) == name);
        hook.map_or_else(|| Some(forward(&metastore(), message)), |hook| hook(message))
    })
}

#[tokio::test]
#[ignore = "needs a Hive metastore"]
async fn an_entry_shows_the_columns_and_properties_and_other_kinds_of_table_are_left_alone() {
    let lake = Lake::hive().with("ugi", "ann:sales");
    let session = lake.with_table().await;
    run(
        &session,
        "ALTER TABLE t ADD COLUMN m MAP<STRING, UUID> COMMENT 'tags', SET TBLPROPERTIES ('k' = 'v', 'EXTERNAL' = 'no')",
    )
    .await;
    let mut table = entry(&lake);
    let stored = table.sd.as_ref().unwrap().cols.iter().flatten();
    let shown =
        stored.map(|column| [&column.name, &column.r#type, &column.comment].into_iter().flatten().join(" ")).join(", ");
    assert_eq!((&*shown, table.owner.as_deref()), ("a int, m map<string,string> tags", Some("ann")));
    let parameters = table.parameters.replace(Default::default()).unwrap();
    assert_eq!(["table_type", "EXTERNAL", "k", "numRows"].map(|key| &*parameters[key]), ["ICEBERG", "TRUE", "v", "1"]);

    table.table_name = Some("plain".into());
    let created = call(&metastore(), "create_table", &hms::ThriftHiveMetastoreCreateTableArgsSend { tbl: table });
    assert!(matches!(created, hms::ThriftHiveMetastoreCreateTableResultRecv::Ok(())), "{created:?}");
    assert_eq!(session.context().catalog("iceberg").unwrap().schema(&lake.namespace).unwrap().table_names(), ["t"]);
    for sql in ["SELECT * FROM plain", "DROP TABLE plain", "CREATE OR EVOLVE TABLE plain (a INT)"] {
        assert_says(&failure(&session, sql).await, &["plain", "not an Iceberg table"]);
    }
    assert_says(&failure(&session, "CREATE TABLE \"a-b\" (a INT)").await, &["letters, digits and underscores"]);
}

#[tokio::test]
#[ignore = "needs a Hive metastore"]
async fn the_plan_is_blocked_exactly_where_the_guard_would_refuse() {
    let reticent = serve(|message| (method(message) != "get_config_value").then(|| forward(&guarded(), message)));
    let lake = Lake::hive_at(&guarded());
    let told = lake.with_table().await;
    let untold = lake.with("uri", &reticent);
    let session = untold.session().await;
    for (n, (change, passes)) in [
        ("ADD COLUMN z DATE", true),
        ("DROP COLUMN s", true),
        ("ALTER COLUMN i TYPE BIGINT, RENAME COLUMN w TO word", true),
        ("ALTER COLUMN d TYPE DECIMAL(12,2)", true),
        ("DROP COLUMN i", false),
        ("ALTER COLUMN w FIRST", false),
        ("ADD COLUMN z DATE FIRST", false),
        ("ADD COLUMN s.y INT", false),
    ]
    .into_iter()
    .enumerate()
    {
        run(&told, &format!("CREATE TABLE t{n} (i INT, d DECIMAL(9,2), w STRING, s STRUCT<x INT>)")).await;
        let plan = run(&told, &format!("EXPLAIN MIGRATION ALTER TABLE t{n} {change}")).await;
        assert_eq!(plan.contains("blocked") && plan.contains(GUARD), !passes, "{change}: {plan}");
        match try_run(&session, &format!("ALTER TABLE t{n} {change}")).await {
            Ok(_) => assert!(passes, "{change}"),
            Err(error) => {
                assert!(!passes && matches!(&error, Error::Invalid(why) if why.contains(GUARD)), "{change}: {error}")
            }
        }
    }
    assert_eq!(locks(&untold), [0; 0]);
}

#[tokio::test]
#[ignore = "needs a Hive metastore"]
async fn a_lost_reply_commits_once_and_leaves_no_lock() {
    for name in ["create_database", "create_table", "lock", "heartbeat", ALTER, "unlock", "drop_table"] {
        let is_lost = Arc::new(AtomicBool::new(false));
        let raised = is_lost.clone();
        let lake = Lake::hive_at(&once(name, move |message| {
            raised.store(!forward(&metastore(), message).is_empty(), SeqCst);
            None
        }));
        let session = lake.with_table().await;
        assert_eq!(run(&session, "CREATE TABLE u (b INT); DROP TABLE u; SELECT * FROM t").await, "1");
        assert!(is_lost.load(SeqCst) && locks(&lake).is_empty(), "{name}");
    }
}

#[tokio::test]
#[ignore = "needs a Hive metastore"]
async fn a_killed_writers_lock_is_named_and_lasts_only_the_metastores_timeout() {
    let lake = Lake::hive();
    let session = lake.with_table().await;
    let ((arrive, arrived), (kill, killed)) = (mpsc::channel(), mpsc::channel::<()>());
    let stalling = once(ALTER, move |_| arrive.send(()).ok().and(killed.recv().ok()).and(None));
    let lake = lake.with("uri", &stalling);
    let mut writer = lake.shell().args(["-P", "ugi=ann:sales", "-c", "INSERT INTO t VALUES (2)"]).spawn().unwrap();
    arrived.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
    writer.kill().and_then(|()| writer.wait()).unwrap();
    drop(kill);

    let lake = lake.with("uri", &metastore()).with("iceberg.hive.lock-timeout-ms", "1500");
    let refusal = failure(&lake.session().await, "INSERT INTO t VALUES (3)").await;
    assert_says(&refusal, &["ann on", &format!("holds lock {}", locks(&lake)[0]), "iceberg.hive.lock-timeout-ms"]);
    assert_eq!(locks(&lake).len(), 1);

    let lake = lake.with("uri", &guarded()).with("iceberg.hive.lock-timeout-ms", "");
    run(&lake.session().await, "INSERT INTO t VALUES (4)").await;
    assert_eq!((run(&session, "SELECT * FROM t ORDER BY a").await, locks(&lake)), ("1;4".into(), vec![]));
}

#[tokio::test]
#[ignore = "needs a Hive metastore"]
async fn a_writer_whose_lock_expired_does_not_overwrite_the_next_commit() {
    let lake = Lake::hive_at(&guarded());
    lake.with_table().await;
    let mut other = lake.shell();
    // It has read the entry under its lock, and stalls until another writer has taken that over.
    let lake = lake.with("hive.request-timeout", "120").with(
        "uri",
        &once("heartbeat", move |message| {
            assert!(other.args(["-c", "ALTER TABLE t ADD COLUMN b INT"]).output().unwrap().status.success());
            Some(forward(&metastore(), message))
        }),
    );
    let session = lake.session().await;
    run(&session, "INSERT INTO t VALUES (2)").await;
    assert_eq!(columns(&session, "t").await, "a,b");
    assert_eq!((run(&session, "SELECT a FROM t ORDER BY a").await, locks(&lake)), ("1;2".into(), vec![]));
}

#[tokio::test]
async fn a_conversion_that_the_guard_objected_to_once_is_not_committed_without_its_files() {
    let (hive, is_guarded) = (Mutex::new(Hive::default()), AtomicBool::new(true));
    let lake = Lake::hive_at(&serve(move |message| {
        Some(if method(message) == "get_config_value" && is_guarded.swap(false, SeqCst) {
            encode("", TMessageType::Reply, &hms::ThriftHiveMetastoreGetConfigValueResultRecv::Ok("true".into()))
        } else {
            hive.lock().unwrap().answer(message)
        })
    }));
    let session = lake.session().await;
    run(&session, "CREATE TABLE t AS SELECT '7' AS a").await;
    let convert = "ALTER TABLE t ALTER COLUMN a TYPE INT USING CAST(a AS INT)";
    assert_says(&failure(&session, convert).await, &[GUARD]);
    assert_eq!(run(&session, &format!("{convert}; SELECT a + 1 FROM t")).await, "8");
}

#[tokio::test]
async fn pyicebergs_file_opens_the_first_metastore_that_answers() {
    let (hive, introduced) = (Mutex::new(Hive::default()), Arc::new(Mutex::new(None)));
    let shared = introduced.clone();
    let uri = serve(move |message| {
        if method(message) == "set_ugi" {
            *shared.lock().unwrap() = Some(decode::<hms::ThriftHiveMetastoreSetUgiArgsSend>(message));
        }
        Some(hive.lock().unwrap().answer(message))
    });
    let mut lake = Lake::disk();
    let yaml = format!(
        "catalog:\n  prod:\n    uri: thrift://{}, {uri}\n    ugi: ann:sales\n    warehouse: {}\n    \
         hive.hive2-compatible: true\n    hive.kerberos-authentication: false\n    lock-check-min-wait-time: 0.1\n",
        closed_port(),
        lake.warehouse()
    );
    lake.properties.clear();
    std::fs::write(lake.folder().join(".pyiceberg.yaml"), yaml).unwrap();
    let sql = "CREATE TABLE t (a INT); INSERT INTO t VALUES (7); SELECT * FROM t";
    let output = lake.shell().args(["--catalog", "prod", "-c", sql]).output().unwrap();
    assert!(output.stdout.ends_with(b"a\n7\n"), "{output:?}");
    let ugi = introduced.lock().unwrap().take().unwrap();
    assert_eq!((&*ugi.user_name, &*ugi.group_names[0]), ("ann", "sales"));
}

#[tokio::test]
async fn a_failure_to_connect_names_the_setting_to_look_at() {
    let down = format!("thrift://{}", closed_port());
    for (key, value, words) in [
        ("uri", &*down, "Check the property uri"),
        ("uri", &format!("thrift://me:{SECRET}@127.0.0.1:1"), "must be thrift://host:port"),
        ("hive.kerberos-authentication", "true", "Kerberos is not supported"),
        ("iceberg.hive.lock-timeout-ms", "3min", "iceberg.hive.lock-timeout-ms must be a number"),
    ] {
        assert_says(&Lake::hive_at(&down).with(key, value).open().await.unwrap_err(), &[words]);
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    for (uri, words) in [
        (serve(|_| None), "without Kerberos or TLS"),
        (serve(|_| Some("HTTP/1.1 400 Bad Request\r\n\r\n".into())), "uri"),
        (format!("thrift://{}", listener.local_addr().unwrap()), "uri"),
    ] {
        let session =
            Lake::hive_at(&uri).with("hive.request-timeout", if words == "uri" { "0.3" } else { "60" }).session().await;
        assert_says(&failure(&session, "SELECT * FROM t").await, &[&uri, words]);
    }
}

#[tokio::test]
async fn a_conversion_keeps_a_comment_of_hives_and_takes_back_the_claim_of_accurate_statistics() {
    let hive = Arc::new(Mutex::new(Hive::default()));
    let shared = hive.clone();
    let lake = Lake::hive_at(&serve(move |message| Some(shared.lock().unwrap().answer(message))));
    let session = lake.with_table().await;
    if let Some(entry) = hive.lock().unwrap().tables.get_mut("t") {
        entry.parameters.as_mut().unwrap().insert("COLUMN_STATS_ACCURATE".into(), "{}".into());
        entry.sd.as_mut().unwrap().cols.as_mut().unwrap()[0].comment = Some("theirs".into());
    }
    run(&session, "ALTER TABLE t ALTER COLUMN a TYPE STRING USING CAST(a AS STRING)").await;
    let entry = hive.lock().unwrap().tables["t"].clone();
    assert!(!entry.parameters.unwrap().contains_key("COLUMN_STATS_ACCURATE"));
    let column = &entry.sd.unwrap().cols.unwrap()[0];
    assert_eq!([column.r#type.as_deref(), column.comment.as_deref()], [Some("string"), Some("theirs")]);
}

#[tokio::test]
async fn the_fields_of_a_later_hive_go_back_to_it() {
    // A field is its type, its ID and its value. These are a table's `ownerType` and a SerDe's `description`.
    const OWNER_TYPE: &[u8] = b"\x08\0\x12\0\0\0\x02";
    const DESCRIPTION: &[u8] = b"\x0b\0\x04\0\0\0\x06theirs";
    let find = |message: &[u8], part: &[u8]| message.windows(part.len()).position(|window| window == part);
    let (hive, altered) = (Mutex::new(Hive::default()), Arc::new(Mutex::new(vec![])));
    let shared = altered.clone();
    let lake = Lake::hive_at(&serve(move |message| {
        shared.lock().unwrap().extend((method(message) == ALTER).then(|| message.clone()));
        let mut reply = hive.lock().unwrap().answer(message).to_vec();
        for (after, field) in [(&b"EXTERNAL_TABLE"[..], OWNER_TYPE), (b"LazySimpleSerDe", DESCRIPTION)] {
            if let Some(end) = find(&reply, after).map(|start| start + after.len()) {
                reply.splice(end..end, field.iter().copied());
            }
        }
        Some(reply.into())
    }));
    let session = lake.with_table().await;
    assert_eq!(run(&session, "ALTER TABLE t ADD COLUMN b INT; SELECT * FROM t").await, "1,");
    let altered = altered.lock().unwrap();
    assert_eq!(altered.len(), 2);
    assert!(altered.iter().all(|message| find(message, OWNER_TYPE).and(find(message, DESCRIPTION)).is_some()));
}

#[tokio::test]
async fn a_metastore_that_cannot_compare_takes_a_commit_only_under_a_lock() {
    use hms::ThriftHiveMetastoreAlterTableWithEnvironmentContextArgsSend as Call;
    use hms::ThriftHiveMetastoreAlterTableWithEnvironmentContextResultRecv as Reply;
    const COMPLAINT: &str = "Cannot update parameter with JDO, make sure direct SQL is enabled";
    let hive = Mutex::new(Hive::default());
    let lake = Lake::hive_at(&serve(move |message| {
        let context = (method(message) == ALTER).then(|| decode::<Call>(message).environment_context.properties);
        Some(if context.flatten().is_some_and(|context| context.contains_key("expected_parameter_key")) {
            encode("", TMessageType::Reply, &Reply::O2(hms::MetaException { message: Some(COMPLAINT.into()) }))
        } else {
            hive.lock().unwrap().answer(message)
        })
    }));
    lake.with_table().await;
    let unlocked = lake.clone().with("iceberg.engine.hive.lock-enabled", "false").session().await;
    assert_says(&failure(&unlocked, "INSERT INTO t VALUES (2)").await, &[COMPLAINT]);
    assert_eq!(run(&unlocked, "SELECT * FROM t").await, "1");
}

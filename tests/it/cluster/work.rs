//! A cluster gives what one machine gives.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::tap::Tap;
use super::{CONVERT, Cluster, assert_converted, table};
use crate::catalogs::fake::header;
use crate::catalogs::server::Server;
use crate::lake::{Lake, variable};
use crate::rewriting::deletes::{Kind, files, with_deletes};
use crate::support::{assert_has, rows, spark, try_rows};

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_work_gives_the_same_plans_errors_and_rows_as_one_machine() {
    let script = [
        "ALTER TABLE t ADD COLUMN s STRUCT<a INT, b STRING>, ADD COLUMN ssn STRING",
        "INSERT INTO t VALUES (7, 'seven', {a: NULL, b: 'x'}, 'secret')",
        CONVERT,
        &format!("EXPLAIN MIGRATION {CONVERT}"),
        "ALTER TABLE t ALTER COLUMN qty TYPE INT USING TRY_CAST(qty AS INT)",
        "ALTER TABLE t ALTER COLUMN qty TYPE INT USING TRY_CAST(qty AS INT) ALLOW (loses_values)",
        "ALTER TABLE t ALTER COLUMN s.a SET NOT NULL",
        "ALTER TABLE t ALTER COLUMN s.b SET NOT NULL",
        "ALTER TABLE t ALTER COLUMN qty SET NOT NULL USING id * 10",
        "ALTER TABLE t ADD COLUMN seen TIMESTAMPTZ USING now()",
        "SELECT count(DISTINCT seen) FROM t",
        "ALTER TABLE t DROP COLUMN ssn PURGE, DROP COLUMN seen PURGE",
        "ALTER TABLE t DROP PARTITION FIELD id, WRITE ORDERED BY qty DESC, REWRITE DATA",
        "ALTER TABLE t CATCH UP, REWRITE DATA",
        "SELECT * FROM t ORDER BY id",
        "ALTER TABLE t ALTER COLUMN qty TYPE INT USING qty / 2 ALLOW (rounds_values MAX 1)",
        "ALTER TABLE t ALTER COLUMN qty TYPE INT USING qty / 2 ALLOW (rounds_values MAX 2)",
    ];
    let (lakes, mut answers) = ([Lake::disk(), Lake::disk()], [vec![], vec![]]);
    let cluster = Cluster::start(2, &Default::default());
    for (index, (lake, answers)) in lakes.iter().zip(&mut answers).enumerate() {
        let alone = table(lake, 4).await;
        let session = if index == 0 { alone } else { cluster.session(lake).await };
        for sql in script {
            let answer = try_rows(&session, sql).await.unwrap_or_else(|error| vec![error.to_string()]).join("\n");
            // The size of a file depends on the time that it holds.
            let size = answer.split(['(', ')']).find(|part| part.ends_with(" bytes") || part.ends_with(" KB"));
            answers.push(answer.replace(size.unwrap_or("\0"), "").replace(&lake.namespace, "db"));
        }
        let folder = lake.files().list_children(&lake.metadata("")).await.unwrap();
        assert_eq!(folder.folders, [""; 0], "the receipts are removed");
    }
    assert_eq!(answers[1], answers[0]);
    assert_has(&answers[1][2], "qty = 'seven'");
    assert_has(&answers[1][12], "Rewrites 5 rows in 5 files");
    assert_eq!(answers[1][13], "");
    assert_eq!(answers[1][14], "1 1 NULL\n2 2 NULL\n3 3 NULL\n4 4 NULL\n7 70 {a: NULL, b: x}");
    assert_has(&answers[1][15], "Add ALLOW (rounds_values(qty) MAX 2)");
    assert_has(&answers[1][16], "applied");
    assert!(
        cluster.stop()[1..].iter().all(|log| log.contains("IcebergFileTasksExec") || log.contains("Finished task"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn many_files_go_in_bundles_and_progress_counts_each() {
    let (lake, cluster) = (Lake::disk(), Cluster::start(2, &Default::default()));
    let (alone, seen) = (table(&lake, 520).await, Arc::new(Mutex::new(vec![])));
    let report = seen.clone();
    let session = cluster.session(&lake).await.with_progress(move |progress| {
        report.lock().unwrap().extend((progress.task == "Rewriting data files").then_some(progress.done));
    });
    rows(&session, CONVERT).await;
    assert_converted(&alone, 520).await;
    assert!(seen.lock().unwrap().iter().copied().eq(0..=520));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Spark and the S3 server"]
async fn spark_reads_a_table_that_was_converted_on_s3_by_a_client_that_reads_no_data_and_sends_no_secret() {
    let (mut lake, mirror) = (Lake::s3(), tempfile::tempdir().unwrap());
    lake.namespace = "db".into();
    let (files, mirror) = (lake.files(), mirror.path().display().to_string());
    let warehouse = PathBuf::from(format!("{}={mirror}", lake.warehouse()));
    let folders = [lake.warehouse().replace("s3://lake", &mirror), lake.warehouse().into()];
    let copy = async |from: &str, to: &str| {
        for file in files.list(from).await.unwrap().iter().filter(|file| !file.ends_with(".crc")) {
            files.write(&file.replace(from, to), files.read(file).await.unwrap()).await.unwrap();
        }
    };
    let create = "CREATE TABLE db.t (id INT, qty STRING, s STRUCT<a: INT>) USING iceberg TBLPROPERTIES
                  ('format-version' = '3', 'write.delete.mode' = 'merge-on-read', 'my.token' = 'hunter2hunter2')";
    let insert =
        "INSERT INTO db.t SELECT int(id), concat('0', id), IF(id % 2 = 0, NULL, struct(1)) FROM range(0, 600, 1, 6)";
    let delete = "DELETE FROM db.t WHERE id % 100 = 7 AND id < 300";
    let check = "SELECT count(*) AS n, sum(_row_id * qty) AS ids, max(typeof(qty)) AS type FROM db.t WHERE id = qty";
    let mut expected = spark(&warehouse, &[create, insert, delete, &check.replace("* qty", "* id")]).remove(3);
    copy(&folders[0], &folders[1]).await;

    let cluster = Cluster::start(2, &lake.properties);
    let (to_scheduler, to_store) = (Tap::before(&cluster.address), Tap::before(&variable("EVOLVE_TEST_S3")));
    let session = lake.with("s3.endpoint", &to_store.url).session().await.with_cluster(&to_scheduler.url).unwrap();
    rows(&session, &format!("{CONVERT}, ALTER COLUMN s.a SET NOT NULL")).await;

    let (plans, requests) = (to_scheduler.sent(), to_store.sent());
    let read: Vec<_> = requests.split("GET /").skip(1).filter_map(|rest| rest.split(' ').next()).collect();
    assert!(read.iter().any(|file| file.ends_with(".avro")) && plans.contains(".parquet"));
    assert!(!read.iter().any(|file| file.ends_with(".parquet") || file.ends_with(".puffin")), "{read:?}");
    for text in cluster.stop().into_iter().chain([plans]) {
        assert!(!text.contains("dummy-secret") && !text.contains("hunter2"));
    }
    std::fs::remove_dir_all(&folders[0]).unwrap();
    copy(&folders[1], &folders[0]).await;
    expected[0]["type"] = json!("int");
    assert_eq!((expected[0]["n"].as_u64(), &spark(&warehouse, &[check])[0]), (Some(597), &expected));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_executor_encrypts_as_the_client_would_or_refuses() {
    let store = Server::store();
    let [key, other_key] = ["A", "B"].map(|letter| letter.repeat(42) + "A=");
    let plain = Lake::s3_at(&store.url);
    let custom = |key: &str| plain.clone().with("s3.sse.type", "custom").with("s3.sse.key", key);
    let (alone, cluster) = (table(&plain, 2).await, Cluster::start(1, &custom(&key).properties));
    let tap = Tap::before(&cluster.address);
    let convert = async |lake: Lake| {
        store.requests();
        try_rows(&lake.session().await.with_cluster(&tap.url).unwrap(), &format!("{CONVERT} + 0")).await
    };
    let written_with = |name: &str| {
        let requests = store.requests().into_iter();
        let files = requests.filter(|request| request.method() == "PUT" && request.uri().path().ends_with(".parquet"));
        files.map(|request| header(&request, name).unwrap_or_default().to_owned()).collect::<Vec<_>>()
    };
    rows(&alone, CONVERT).await;

    assert_has(&convert(custom(&other_key)).await.unwrap_err().to_string(), "an executor lacks it");
    assert_eq!(written_with("host"), [""; 0]);
    convert(custom(&key)).await.unwrap();
    assert_eq!(written_with("x-amz-server-side-encryption-customer-key"), [&*key; 2]);
    for id in ["alias/lake", ""] {
        convert(plain.clone().with("s3.sse.type", "kms").with("s3.sse.key", id)).await.unwrap();
        assert_eq!(written_with("x-amz-server-side-encryption-aws-kms-key-id"), [id; 2]);
    }
    assert!(!tap.sent().contains(&key) && !tap.sent().contains(&other_key));
    assert_converted(&alone, 2).await;
}

#[test]
fn an_executor_does_not_start_with_a_setting_that_is_misspelt_or_cannot_be_honoured() {
    let nobody = crate::catalogs::server::closed_port();
    for (key, words) in [("s3.sse.typ", "Did you mean s3.sse.type?"), ("gcs.encryption-key", "cannot be honoured")] {
        let mut executor =
            super::Process::start(&["executor", "--scheduler", &nobody], &[(key.into(), "x".into())].into());
        assert_has(&std::io::read_to_string(executor.0.stderr.take().unwrap()).unwrap(), words);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_executor_carries_deletes_over() {
    let cluster = Cluster::start(1, &Default::default());
    for (kind, format) in [(Kind::ByKey, "PARQUET"), (Kind::Vector, "PUFFIN")] {
        let lake = Lake::new();
        with_deletes(&lake, "t", kind, 6, 4, &[1, 4].into()).await;
        rows(&cluster.session(&lake).await, CONVERT).await;
        assert_eq!(lake.rows("SELECT qty FROM t").await, "1; 3; 4; 6");
        assert_eq!(files(&lake).await, format!("0 PARQUET 6; 1 {format} 2"));
    }
}

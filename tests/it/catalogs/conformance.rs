//! One suite, unchanged, for every catalog and store.

use std::collections::BTreeSet;

use datafusion_evolve::Error;
use futures::TryStreamExt;
use itertools::Itertools;

use super::{assert_says, columns, failure, run};
use crate::lake::Lake;

macro_rules! suite {
    ($lake:ident, $($test:ident),+ $(; $needs:literal)?) => {
        mod $lake {
            suite!(@each $lake [$($needs)?] $($test)+);
        }
    };
    (@each $lake:ident [$($needs:literal)?] $test:ident $($more:ident)*) => {
        #[tokio::test]
        $(#[ignore = $needs])?
        async fn $test() {
            super::$test(super::Lake::$lake()).await
        }
        suite!(@each $lake [$($needs)?] $($more)*);
    };
    (@each $lake:ident [$($needs:literal)?]) => {};
}

suite!(disk, tables, rewrites, schemas, migrations, race, files);
suite!(s3, tables, rewrites, schemas, migrations, race, files; "needs SeaweedFS");
suite!(azure, tables, rewrites, schemas, migrations, race, files; "needs Azurite");
suite!(fake_gcs, tables, rewrites, schemas, migrations, files);
suite!(java_rest, tables, rewrites, renames, schemas, migrations, race; "needs Iceberg Java's REST handlers");
suite!(fake_rest, tables, rewrites, schemas, migrations);
// No race: this server itself loses racing commits.
suite!(sigv4_rest, tables; "needs SeaweedFS");
suite!(sqlite, tables, rewrites, renames, schemas, migrations, race);
suite!(postgres, tables, rewrites, renames, schemas, migrations, race; "needs PostgreSQL");
suite!(glue, tables, rewrites, renames, flat_schemas, migrations, race; "needs MiniStack");
suite!(fake_glue, tables, rewrites, renames, flat_schemas, migrations);
suite!(hive, tables, rewrites, renames, flat_schemas, migrations, race; "needs a Hive metastore");

async fn tables(lake: Lake) {
    let (session, other) = (lake.session().await, lake.session().await);
    let create = "CREATE TABLE t (id INT NOT NULL, city STRING, s STRUCT<x INT>, note STRING) PARTITIONED BY (city)";
    run(&session, &format!("CREATE SCHEMA {}; {create}", lake.namespace)).await;
    assert!(matches!(failure(&other, create).await, Error::AlreadyExists(_)));
    run(&session, "INSERT INTO t VALUES (1, 'São Paulo 100%', named_struct('x', 7), 'n'), (2, 'a=b+c/d', NULL, NULL)")
        .await;

    let evolve = "ALTER TABLE t EVOLVE TO (id BIGINT NOT NULL, town STRING RENAMED FROM city, s STRUCT<x INT, y STRING>) \
                  PARTITIONED BY (bucket(4, id)) SORTED BY (id DESC) TBLPROPERTIES ('owner' = 'sales') ALLOW (drop_column)";
    assert!(run(&session, evolve).await.contains("applied"));
    assert_eq!(run(&other, evolve).await, "");
    run(&other, "INSERT INTO t (id, town) VALUES (5000000000, 'Oslo')").await;
    let rows = run(&session, "SELECT id, town, s.x, s.y FROM t ORDER BY id").await;
    assert_eq!(rows, "1,São Paulo 100%,7,;2,a=b+c/d,,;5000000000,Oslo,,");

    // Dropping the newest column leads back to a stored schema. Its ID must not be given out again.
    run(&session, "ALTER TABLE t ADD COLUMN b INT; INSERT INTO t (id, b) VALUES (4, 4)").await;
    run(&session, "ALTER TABLE t DROP COLUMN b; ALTER TABLE t ADD COLUMN b INT").await;
    assert_eq!(run(&other, "SELECT count(*), count(b) FROM t").await, "4,0");

    let version = run(&session, "SELECT table_version('t')").await;
    run(&other, "ALTER TABLE t WRITE UNORDERED, UNSET TBLPROPERTIES ('owner')").await;
    let stale = failure(&session, &format!("ALTER TABLE t ADD COLUMN late INT EXPECT VERSION '{version}'")).await;
    assert!(matches!(stale, Error::Conflict(_)), "{stale}");

    run(&session, "DROP TABLE t").await;
    assert!(matches!(failure(&other, "ALTER TABLE t ADD COLUMN c INT").await, Error::NotFound(_)));
    run(&other, create).await;
    assert_eq!(run(&session, "SELECT count(*) FROM t").await, "0");
}

async fn rewrites(lake: Lake) {
    let (session, other) = (lake.session().await, lake.session().await);
    let create = "CREATE TABLE t (qty STRING, cents BIGINT, region STRING) PARTITIONED BY (region)";
    run(&session, &format!("CREATE SCHEMA {}; {create}", lake.namespace)).await;
    run(&session, "INSERT INTO t VALUES (' 2', 1250, NULL), ('40', 99, 'eu')").await;
    let evolve = "ALTER TABLE t EVOLVE TO (qty INT USING CAST(trim(qty) AS INT), total DECIMAL(12, 2) USING cents / 100.0, \
                  region STRING NOT NULL USING coalesce(region, 'unknown')) ALLOW (drop_column(cents))";
    assert!(run(&session, evolve).await.contains("applied"));
    assert_eq!(run(&other, evolve).await, "");
    assert_eq!(run(&other, "SELECT qty + 1, total, region FROM t ORDER BY qty").await, "3,12.50,unknown;41,0.99,eu");

    let unreadable = failure(&other, "ALTER TABLE t ALTER COLUMN qty TYPE DATE USING CAST('no' || qty AS DATE)").await;
    assert!(matches!(unreadable, Error::Blocked(_)), "{unreadable}");
    run(&other, "ALTER TABLE t DROP COLUMN qty, RESTORE COLUMN qty").await;
    assert_eq!(run(&session, "SELECT qty FROM t ORDER BY total").await, "40; 2");
}

async fn renames(lake: Lake) {
    let (session, other, elsewhere) = (lake.with_table().await, lake.session().await, format!("{}_2", lake.namespace));
    run(&session, "CREATE TABLE taken (b INT); ALTER TABLE t RENAME TO u").await;
    assert!(matches!(failure(&other, "ALTER TABLE t ADD COLUMN b INT").await, Error::NotFound(_)));
    assert_says(&failure(&other, "ALTER TABLE u RENAME TO taken").await, &["exists already"]);
    run(&other, "INSERT INTO u VALUES (2); CREATE TABLE t (c INT)").await;

    let hinted = format!("CREATE OR EVOLVE TABLE {elsewhere}.v (a BIGINT) RENAMED FROM {}.u", lake.namespace);
    run(&session, &format!("CREATE SCHEMA {elsewhere}; {hinted}")).await;
    assert_eq!(run(&other, &hinted).await, "");
    assert_eq!(run(&other, &format!("SELECT * FROM {elsewhere}.v ORDER BY a")).await, "1;2");
    assert_eq!(
        session.context().catalog("iceberg").unwrap().schema(&lake.namespace).unwrap().table_names(),
        ["t", "taken"]
    );
    assert_eq!(run(&session, "SELECT count(c) FROM t").await, "0");
}

async fn schemas(lake: Lake) {
    let (session, outer) = (lake.with_table().await, &lake.namespace);
    let inner = format!("\"{outer}.inner\"");
    run(&session, &format!("CREATE SCHEMA {inner}; CREATE TABLE {inner}.u (b INT); CREATE TABLE v (c INT)")).await;
    let listed = || {
        let catalog = session.context().catalog("iceberg").unwrap();
        let schemas = catalog.schema_names().into_iter().filter(|name| name.starts_with(outer)).sorted();
        schemas
            .map(|name| format!("{}{:?}", name.replace(outer, "n"), catalog.schema(&name).unwrap().table_names()))
            .join(" ")
    };
    assert_eq!(listed(), r#"n["t", "v"] n.inner["u"]"#);
    assert!(matches!(failure(&session, &format!("CREATE SCHEMA {outer}")).await, Error::AlreadyExists(_)));
    assert_says(&failure(&session, &format!("DROP SCHEMA {inner}")).await, &["not empty"]);

    run(&session, &format!("DROP TABLE {inner}.u; DROP SCHEMA {inner}; DROP TABLE t; DROP TABLE v")).await;
    assert_eq!(listed(), "n[]");
    run(&session, &format!("DROP SCHEMA {outer}")).await;
    assert_eq!(listed(), "");
    run(&session, &format!("CREATE SCHEMA {outer}")).await;
    assert_eq!(listed(), "n[]");
}

/// Schemas do not nest, and names are kept in lower case.
async fn flat_schemas(lake: Lake) {
    let (session, schema) = (lake.with_table().await, &lake.namespace);
    run(&session, "CREATE TABLE \"Mixed\" (b INT); CREATE TABLE u (c INT); INSERT INTO mixed VALUES (2)").await;
    assert_eq!(run(&session, "SELECT * FROM \"MIXED\"").await, "2");
    let catalog = session.context().catalog("iceberg").unwrap();
    assert_eq!(catalog.schema(schema).unwrap().table_names(), ["mixed", "t", "u"]);
    assert!(catalog.schema_names().contains(schema));
    assert!(matches!(failure(&session, &format!("CREATE SCHEMA {schema}")).await, Error::AlreadyExists(_)));
    assert_says(&failure(&session, &format!("CREATE SCHEMA \"{schema}.inner\"")).await, &["no nested schemas"]);
    assert_says(&failure(&session, &format!("DROP SCHEMA {schema}")).await, &["not empty"]);

    run(&session, &format!("DROP TABLE mixed; DROP TABLE t; DROP TABLE u; DROP SCHEMA {schema}")).await;
    assert!(!catalog.schema_names().contains(schema) && catalog.schema(schema).unwrap().table_names().is_empty());
    assert!(matches!(failure(&session, &format!("DROP SCHEMA {schema}")).await, Error::NotFound(_)));
}

async fn migrations(lake: Lake) {
    let (session, folder) = (lake.session().await, tempfile::tempdir().unwrap());
    let folder = format!("'{}/'", folder.path().display());
    run(&session, &format!("CREATE SCHEMA {}", lake.namespace)).await;
    for (change, then) in [
        ("CREATE TABLE t (s STRUCT<x INT>, note STRING) PARTITIONED BY (s.x)", "INSERT INTO t VALUES ({x: 1}, 'kept')"),
        ("ALTER TABLE t DROP COLUMN note, RENAME COLUMN s.x TO y, WRITE ORDERED BY (s.y)", "SELECT s.y FROM t"),
    ] {
        run(&session, &format!("EXPLAIN MIGRATION {change} INTO {folder}; MIGRATE UP FROM {folder}")).await;
        assert_eq!(run(&session, then).await, "1");
    }
    assert_eq!(run(&session, &format!("MIGRATE UP FROM {folder}")).await, "");
    run(&session, &format!("MIGRATE DOWN FROM {folder} TO '0001'")).await;
    assert_eq!(run(&session, "SELECT s.x, note FROM t").await, "1,kept");
    run(&session, &format!("MIGRATE DOWN FROM {folder} TO '0000' ALLOW (drop_table)")).await;
    assert!(matches!(failure(&session, "SELECT * FROM t").await, Error::NotFound(_)));
}

/// 16 processes each add a column and fill it in one row. A shared field ID would show a value twice.
async fn race(lake: Lake) {
    let session = lake.with_table().await;
    let patient =
        "'commit.retry.num-retries' = '200', 'commit.retry.min-wait-ms' = '20', 'commit.retry.max-wait-ms' = '500'";
    run(&session, &format!("ALTER TABLE t SET TBLPROPERTIES ({patient})")).await;
    let writer = |n| format!("ALTER TABLE t ADD COLUMN c{n} INT; INSERT INTO t (a, c{n}) VALUES (0, {n})");
    let writers: Vec<_> = (0..16).map(|n| lake.shell().args(["-c", &writer(n)]).spawn().unwrap()).collect();
    for output in writers.into_iter().map(|writer| writer.wait_with_output().unwrap()).collect_vec() {
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    assert_eq!(columns(&session, "t").await.split(',').count(), 17);
    let each = (0..16).map(|n| format!("count(c{n}), max(c{n})")).join(", ");
    let expected = (0..16).map(|n| format!("1,{n}")).join(",");
    assert_eq!(run(&session, &format!("SELECT count(*), {each} FROM t")).await, format!("17,{expected}"));
    let ids = run(&session, "SELECT field_id FROM schema_history('t') WHERE op = 'add_column' AND name <> 'a'").await;
    assert_eq!(ids.split(';').map(|id| id.parse().unwrap()).collect::<BTreeSet<i32>>(), (2..=17).collect());
}

async fn files(lake: Lake) {
    let (files, root) = (lake.files(), lake.warehouse());
    let names = ["a b/100%.txt", "a b/x=1+2/é#?.txt", "a%20b/c", "top"];
    let locations = names.map(|name| format!("{root}/{name}"));
    for (location, name) in locations.iter().zip(names) {
        files.write_new(location, name.into()).await.unwrap();
    }
    assert_eq!(files.list(root).await.unwrap(), locations);
    assert_eq!(files.read_many(&locations).try_collect::<Vec<_>>().await.unwrap(), names);
    let children = files.list_children(&format!("{root}/a b/")).await.unwrap();
    assert_eq!((children.files, children.folders), (vec!["100%.txt".to_owned()], vec!["x=1+2".to_owned()]));

    let file = &locations[1];
    assert!(matches!(files.write_new(file, names[1].into()).await, Err(Error::AlreadyExists(_))));
    files.write(file, "0123456789".into()).await.unwrap();
    assert_eq!(files.length(file).await.unwrap(), 10);
    assert_eq!(files.read_range(file, 8..20).await.unwrap(), "89");
    assert!(matches!(files.read_range(file, 11..20).await, Err(Error::Storage { .. })));
    assert_eq!(files.read_ranges(file, &[7..9, 3..3, 0..2]).await.unwrap(), ["78", "", "01"]);

    for _ in 0..2 {
        files.delete(file).await.unwrap();
    }
    assert!(!files.exists(file).await.unwrap() && files.exists(&locations[0]).await.unwrap());
    assert!(matches!(files.read(file).await, Err(Error::NotFound(_))));
    assert_eq!(files.list(&format!("{root}/nothing")).await.unwrap(), [""; 0]);

    let contenders = (0..16).map(|n| files.write_new(file, n.to_string().into()));
    let winners =
        futures::future::join_all(contenders).await.into_iter().positions(|result| result.is_ok()).collect_vec();
    assert_eq!(files.read(file).await.unwrap(), winners.iter().join(" and "));

    // Large enough to be sent in parts, except to the fake store, which takes none.
    let io = iceberg::io::FileIOBuilder::new(std::sync::Arc::new(files.clone())).build();
    let parts = if root.starts_with("gs:") { 2 } else { 12 };
    let mut writer = io.new_output(file).unwrap().writer().await.unwrap();
    for part in 0..parts {
        writer.write(vec![part; 1 << 20].into()).await.unwrap();
    }
    let size = writer.close().await.unwrap().size;
    assert_eq!((size, files.length(file).await.unwrap()), (u64::from(parts) << 20, size));
    assert_eq!(files.read_range(file, size - 1..size).await.unwrap(), vec![parts - 1]);
}

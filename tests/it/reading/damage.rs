//! Files that are cut short, altered or gone.

use std::fs;

use apache_avro::Codec;
use datafusion::physical_plan::collect;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion_evolve::Error;
use iceberg::spec::{DataContentType, DataFileFormat};
use itertools::Itertools;

use super::forge::{Forge, reencode, with_ids};
use crate::lake::{Lake, text_rows};
use crate::shell::Home;
use crate::support::{assert_has, project};

const TABLE: &str = "CREATE TABLE t (id INT, a STRING) PARTITIONED BY (a); INSERT INTO t VALUES (1, 'x'), (2, 'x')";

#[tokio::test]
async fn a_missing_or_truncated_file_is_named() {
    let lake = Lake::after(TABLE).await;
    for file in [lake.table_files("t", ".avro"), lake.table_files("t", ".parquet")].concat() {
        let (bytes, name) = (fs::read(&file).unwrap(), file.file_name().unwrap().to_str().unwrap());
        for length in [0, 3, bytes.len() / 2, bytes.len() - 17, bytes.len() - 1] {
            fs::write(&file, &bytes[..length]).unwrap();
            assert_has(&lake.error("SELECT * FROM t").await, name);
        }
        fs::remove_file(&file).unwrap();
        assert_has(&lake.error("SELECT * FROM t").await, name);
        fs::write(&file, bytes).unwrap();
    }
    assert_eq!(lake.rows("SELECT * FROM t").await, "1 x; 2 x");
}

#[tokio::test]
async fn an_avro_file_that_is_cut_after_its_header_does_not_read_as_empty() {
    let lake = Lake::after(TABLE).await;
    for file in lake.table_files("t", ".avro") {
        let bytes = fs::read(&file).unwrap();
        let header = bytes.windows(16).position(|window| bytes.ends_with(window)).unwrap() + 16;
        fs::write(&file, &bytes[..header]).unwrap();
        assert!(matches!(lake.try_run("SELECT * FROM t").await, Err(Error::Damaged { .. })), "{file:?}");
        fs::write(&file, bytes).unwrap();
    }
}

#[tokio::test]
async fn an_altered_byte_in_a_manifest_never_panics() {
    let lake = Lake::after("CREATE TABLE t (id BIGINT)").await;
    let forge = Forge::new(&lake, "t");
    let rows = with_ids([(1, "id", lake.run("SELECT 1").await[0].column(0).clone())]);
    forge.commit(&forge.data(&rows)).await;
    let mut refusals = 0;
    for file in lake.table_files("t", ".avro") {
        let bytes = fs::read(&file).unwrap();
        for position in bytes.len() - 150..bytes.len() {
            let mut altered = bytes.clone();
            altered[position] ^= 0x81;
            fs::write(&file, altered).unwrap();
            refusals += usize::from(lake.try_run("SELECT * FROM t").await.is_err());
        }
        fs::write(&file, bytes).unwrap();
    }
    assert!(refusals > 200, "{refusals}");
}

#[tokio::test]
async fn manifests_are_read_in_every_codec_and_a_damaged_block_is_named() {
    for codec in ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"] {
        let lake = Lake::after(TABLE).await;
        let files = lake.table_files("t", ".avro");
        files.iter().for_each(|file| reencode(file, codec.parse().unwrap(), |_| ()));
        assert_eq!(lake.rows("SELECT * FROM t").await, "1 x; 2 x", "{codec}");
        let mut bytes = fs::read(&files[0]).unwrap();
        let end = bytes.len() - 16;
        bytes[end - 30..end].fill(0xff);
        fs::write(&files[0], bytes).unwrap();
        let run = Home::new().run(&["-w", lake.folder().to_str().unwrap(), "-c", "SELECT * FROM t"]);
        let run = run.ends(1, files[0].file_name().unwrap().to_str().unwrap());
        assert!(!run.err.contains("panicked"), "{}", run.err);
    }
}

#[tokio::test]
async fn a_manifest_list_that_is_cut_between_two_blocks_stops_reads_proofs_and_writes() {
    let lake = Lake::after(&format!("{TABLE}; INSERT INTO t VALUES (3, 'y'); INSERT INTO t VALUES (4, 'z')")).await;
    let head = Forge::new(&lake, "t").metadata()["snapshots"][2]["manifest-list"].as_str().unwrap().to_owned();
    let list = lake.table_files("t", head.rsplit('/').next().unwrap()).remove(0);
    reencode(&list, Codec::Null, |_| ());
    let bytes = fs::read(&list).unwrap();
    let ends = bytes.windows(16).positions(|window| bytes.ends_with(window)).collect_vec();
    fs::write(&list, &bytes[..ends[2] + 16]).unwrap();
    for sql in [
        "SELECT * FROM t",
        "SELECT count(*) FROM t",
        "INSERT INTO t VALUES (5, 'x')",
        "ALTER TABLE t ALTER COLUMN id SET NOT NULL",
    ] {
        assert_has(&lake.error(sql).await, "it lists 2 of the 3 files");
    }
}

#[tokio::test]
async fn a_table_with_wrong_totals_can_be_read() {
    let lake = Lake::after(TABLE).await;
    Forge::new(&lake, "t").edit(|metadata| metadata["snapshots"][0]["summary"]["total-data-files"] = "2".into());
    assert_has(&lake.error("SELECT * FROM t").await, "set the table property 'evolve.check-totals' to 'false'");
    lake.run("ALTER TABLE t SET TBLPROPERTIES ('evolve.check-totals' = 'false')").await;
    assert_eq!(lake.rows("SELECT * FROM t").await, "1 x; 2 x");
}

#[tokio::test]
async fn a_data_or_delete_file_with_too_few_rows_is_named() {
    for is_data in [true, false] {
        let lake = Lake::after("CREATE TABLE t (id BIGINT); INSERT INTO t VALUES (1), (2)").await;
        let forge = Forge::new(&lake, "t");
        let rows = with_ids([(1, "id", lake.run("SELECT 1").await[0].column(0).clone())]);
        let mut file = if is_data { forge.data(&rows) } else { forge.equality_deletes(&[1], &rows) };
        forge.commit(file.record_count(2)).await;
        assert_has(&lake.error("SELECT * FROM t").await, ".parquet is damaged: it has 1 of the 2 rows");
    }
}

/// Without checksums, a changed byte may be a changed value. It is never a panic or a lost row.
#[tokio::test]
async fn an_altered_byte_in_a_data_file_gives_all_rows_or_names_the_file() {
    let lake = Lake::after(
        "CREATE TABLE t (id INT NOT NULL, a STRING, l ARRAY<DECIMAL(20, 2)>)
         TBLPROPERTIES ('write.parquet.compression-codec' = 'uncompressed');
         INSERT INTO t VALUES (1, 'x', [1, 2]), (2, NULL, []), (3, 'y', NULL)",
    )
    .await;
    let file = lake.table_files("t", ".parquet").remove(0);
    let (bytes, name) = (fs::read(&file).unwrap(), file.file_name().unwrap().to_str().unwrap());
    let context = lake.shared_session().await.context();
    let mut refusals = 0;
    for (filter, mask) in [("true", 0x01), ("true", 0xff), ("id <> 7", 0x81)] {
        let plan = lake.shared_session().await.sql(&format!("SELECT * FROM t WHERE {filter}")).await.unwrap();
        let plan = plan.create_physical_plan().await.unwrap();
        for position in 0..bytes.len() {
            let mut altered = bytes.clone();
            altered[position] ^= mask;
            fs::write(&file, altered).unwrap();
            match collect(reset_plan_states(plan.clone()).unwrap(), context.task_ctx()).await {
                Ok(batches) => assert!(filter != "true" || text_rows(&batches).len() == 3, "byte {position}"),
                Err(error) => {
                    assert_has(&error.to_string(), name);
                    refusals += 1;
                }
            }
        }
    }
    assert!(refusals > bytes.len(), "{refusals}");
}

/// PyArrow wrote the sample, with `write_page_checksum=True` and no compression.
#[tokio::test]
async fn a_page_that_fails_its_checksum_is_named() {
    let whole = fs::read(project("tests/golden/checksummed.parquet")).unwrap();
    let mut altered = whole.clone();
    altered[whole.windows(5).position(|window| window == b"apple").unwrap()] = b'A';
    let lake = Lake::after("CREATE TABLE t (a STRING)").await;
    let forge = Forge::new(&lake, "t");
    forge.commit(&forge.file(DataContentType::Data, DataFileFormat::Parquet, &whole, 2)).await;
    assert_eq!(lake.rows("SELECT * FROM t").await, "apple; pear");
    fs::write(&lake.table_files("t", ".parquet")[0], altered).unwrap();
    assert_has(&lake.error("SELECT * FROM t").await, "Page CRC checksum mismatch");
}

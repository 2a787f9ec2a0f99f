//! Files that are cut short, altered or gone.

use std::fs;

use datafusion_evolve::Error;

use super::forge::Forge;
use super::lake::Lake;
use crate::support::assert_has;

const TABLE: &str = "CREATE TABLE t (id INT, a STRING) PARTITIONED BY (a); INSERT INTO t VALUES (1, 'x'), (2, 'x')";

#[tokio::test]
async fn a_missing_or_truncated_file_is_named() {
    let lake = Lake::after(TABLE).await;
    for file in [lake.files("t", ".avro"), lake.files("t", ".parquet")].concat() {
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
    for file in lake.files("t", ".avro") {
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
    let rows = super::forge::with_ids([(1, "id", lake.run("SELECT 1").await[0].column(0).clone())]);
    forge.commit(&forge.data(&rows)).await;
    let mut refusals = 0;
    for file in lake.files("t", ".avro") {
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

//! JSON text as a `VARIANT` or a struct, judged by Iceberg Java.

use crate::support::{assert_has, python};

#[test]
#[ignore = "needs Spark"]
fn java_reads_converted_json_back_equal() {
    let folder = tempfile::tempdir().unwrap();
    let printed = python("json_columns.py", [env!("CARGO_BIN_EXE_datafusion-evolve"), folder.path().to_str().unwrap()]);
    assert_has(&printed, "27 values are equal");
}

//! What locations mean.

use datafusion_evolve::FileAccess;
use futures::executor::block_on;

use super::{SECRET, assert_says};

#[test]
fn the_first_rebase_that_matches_whole_segments_wins() {
    let files = FileAccess::default()
        .with_rebase("s3://lake/db/", "/first")
        .with_rebase("s3://lake", "gs://second/")
        .with_rebase("file:///warehouse", "/third")
        .with_rebase("data/persistent", "/fourth");
    for (stored, reached) in [
        ("s3://lake/db", "/first"),
        ("s3://lake/db/t/a.parquet", "/first/t/a.parquet"),
        ("s3://lake/db2/t", "gs://second/db2/t"),
        ("s3://lakes/db", "s3://lakes/db"),
        ("file:///warehouse/t", "/third/t"),
        ("file:/warehouse/t", "/third/t"),
        ("/warehouse/t", "/third/t"),
        ("file:///warehouse2/a%20b", "/warehouse2/a%20b"),
        ("./data/persistent/t", "/fourth/t"),
    ] {
        assert_eq!(files.absolute(stored).unwrap(), reached, "{stored}");
    }
}

#[test]
fn a_relative_location_starts_at_the_table_or_else_the_working_directory() {
    let here = std::env::current_dir().unwrap();
    assert_eq!(FileAccess::default().absolute("a/../b").unwrap(), here.join("b").to_str().unwrap());
    let files = FileAccess::default().with_table_location("s3://lake/t/");
    assert_eq!(files.absolute("data/a").unwrap(), "s3://lake/t/data/a");
    assert_eq!(files.with_rebase("s3://lake", "/copy").absolute("./data/a").unwrap(), "/copy/t/data/a");
}

#[test]
fn a_tilde_by_itself_is_the_home_folder() {
    let (home, here) = (std::env::home_dir().unwrap(), std::env::current_dir().unwrap());
    for (typed, meant) in [("~/a", home.join("a")), ("~", home), ("~a", here.join("~a")), ("./~/a", here.join("~/a"))] {
        assert_eq!(FileAccess::default().absolute(typed).unwrap(), meant.to_str().unwrap());
    }
}

#[test]
fn an_unusable_location_is_named_without_its_secrets() {
    for (location, words) in [
        ("hdfs://host/t".to_owned(), "schemes are"),
        ("file://host/t".to_owned(), "three slashes"),
        ("s3:///t".to_owned(), "name of a bucket"),
        ("s3://lake/a/../b".to_owned(), "not a usable location"),
        (format!("s3://key:{SECRET}/x@lake/t"), "s3://lake/t"),
        (format!("http://user:{SECRET}@127.0.0.1/t?signature={SECRET}"), "'http://127.0.0.1/t'"),
    ] {
        assert_says(&FileAccess::default().absolute(&location).unwrap_err(), &[words]);
    }
}

#[test]
fn properties_can_be_asked_for_and_are_never_printed() {
    let files = FileAccess::new([("s3.secret-access-key", SECRET)]);
    assert_eq!(files.properties("s3://lake/t")["s3.secret-access-key"], SECRET);
    assert!(!format!("{files:?}").contains(SECRET));
    assert!(serde_json::to_string(&files).is_err());
}

#[test]
#[cfg(unix)]
fn a_written_file_has_the_usual_mode_and_no_leftovers() {
    let (folder, files) = (tempfile::tempdir().unwrap(), FileAccess::default());
    let path = |name: &str| format!("{}/{name}", folder.path().display());
    std::fs::write(path("plain"), "").unwrap();
    block_on(files.write_new(&path("ours"), "a".into())).unwrap();
    block_on(files.write_new(&path("ours"), "b".into())).unwrap_err();
    let mode = |name| std::fs::metadata(path(name)).unwrap().permissions();
    assert_eq!(mode("ours"), mode("plain"));
    assert_eq!(block_on(files.list_children(&path(""))).unwrap().files, ["ours", "plain"]);
}

//! Rewrites on S3, where the store copies the chunks that stay.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use itertools::Itertools;

use super::CONVERT;
use crate::catalogs::fake::store::Store;
use crate::catalogs::fake::{Request, Response, header, query, reply, with_header};
use crate::catalogs::remote_signing::signing_catalog;
use crate::catalogs::server::Server;
use crate::lake::{Lake, variable};
use crate::proxy;
use crate::support::assert_has;

const MIB: usize = 1 << 20;
const SOURCE: &str = "x-amz-copy-source";
const CUSTOM_KEY: &str = "ZHVtbXlkdW1teWR1bW15ZHVtbXlkdW1teWR1bW15MTI=";

/// Makes `t` with these many files and row groups in each. `wide` takes `mib` of a row group, and the rest is small.
async fn fill(lake: &Lake, files: usize, groups: usize, mib: usize) {
    lake.run(&format!(
        "CREATE SCHEMA {}; CREATE TABLE t (id BIGINT, qty STRING, note STRING, wide STRING) TBLPROPERTIES (
           'write.parquet.compression-codec' = 'uncompressed', 'write.parquet.row-group-limit' = '64',
           'write.parquet.row-group-size-bytes' = '1000000000', 'write.parquet.dict-size-bytes' = '1')",
        lake.namespace
    ))
    .await;
    let rows = format!("value, value % 50, nullif(value % 3, 0), repeat(md5(value::string), {})", mib * MIB / 64 / 32);
    for _ in 0..files {
        lake.run(&format!("INSERT INTO t SELECT {rows} FROM range({})", 64 * groups)).await;
    }
}

async fn live_files(lake: &Lake) -> Vec<Bytes> {
    let mut files = vec![];
    for location in lake.rows("SELECT file_path FROM \"t$files\"").await.split("; ") {
        files.push(lake.files().read(location).await.unwrap());
    }
    files
}

/// The file that a disk has after each of the `changes`.
async fn on_disk(groups: usize, mib: usize, changes: &[&str]) -> Vec<Bytes> {
    let (lake, mut files) = (Lake::disk(), vec![]);
    fill(&lake, 1, groups, mib).await;
    for change in changes {
        lake.run(change).await;
        files.extend(live_files(&lake).await);
    }
    files
}

fn is_copy(request: &Request) -> bool {
    header(request, SOURCE).is_some()
}

fn error(status: u16, code: &str) -> Response {
    reply(status, format!("<?xml version=\"1.0\"?>\n  <Error><Code>{code}</Code><Message>No.</Message></Error>"))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs SeaweedFS"]
async fn little_passes_through_the_client_and_the_files_are_those_of_a_disk() {
    let changes = [CONVERT, "ALTER TABLE t FILL COLUMN note USING 'none'", "ALTER TABLE t DROP COLUMN id PURGE"];
    let expected = on_disk(2, 36, &changes).await;
    let (relay, passed) = proxy::counting(&variable("EVOLVE_TEST_S3"));
    let lake = Lake::s3_at(&relay);
    fill(&lake, 1, 2, 36).await;
    // Where small chunks lie before a copy, their part is filled up to 5 MiB, which come down and go up again.
    for ((change, expected), filled_parts) in changes.iter().zip(expected).zip([1, 2, 2]) {
        passed.store(0, Ordering::Relaxed);
        lake.run(change).await;
        let passed = passed.load(Ordering::Relaxed);
        assert!(passed < filled_parts * 10 * MIB + MIB, "{change}: {passed} bytes");
        assert!(live_files(&lake).await == [expected], "{change}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs SeaweedFS"]
async fn the_file_is_right_under_every_setting_though_the_store_garbles_encrypted_ranges() {
    let expected = on_disk(1, 6, &[CONVERT]).await;
    let (relay, passed) = proxy::counting(&variable("EVOLVE_TEST_S3"));
    let (signed_remotely, _catalog) = signing_catalog(&relay, "dummy-secret");
    let lakes = [
        Lake::s3_at(&relay).with("s3.checksum-enabled", "true").with("s3.write.tags.team", "a b"),
        Lake::s3_at(&relay).with("s3.sse.type", "custom").with("s3.sse.key", CUSTOM_KEY),
        Lake::s3_at(&relay).with("s3.sse.type", "s3"),
        signed_remotely.with("s3.access-key-id", "dummy").with("s3.secret-access-key", "dummy-secret"),
    ];
    for lake in lakes {
        fill(&lake, 1, 1, 6).await;
        passed.store(0, Ordering::Relaxed);
        lake.run(CONVERT).await;
        let is_encrypted = lake.properties.contains_key("s3.sse.type");
        assert!(is_encrypted || passed.load(Ordering::Relaxed) < MIB, "{:?}", lake.properties);
        assert!(live_files(&lake).await == expected, "{:?}", lake.properties);
    }
}

#[tokio::test]
async fn a_copied_object_is_created_with_the_settings_of_any_other() {
    let server = Server::store();
    let settings = [
        ("s3.acl", "x-amz-acl", "bucket-owner-full-control"),
        ("s3.write.storage-class", "x-amz-storage-class", "STANDARD_IA"),
        ("s3.sse.key", "x-amz-server-side-encryption-customer-key", CUSTOM_KEY),
    ];
    let lake = Lake::s3_at(&server.url).with("s3.sse.type", "custom").with("s3.write.tags.team", "a");
    let lake = settings.iter().fold(lake, |lake, (key, _, value)| lake.with(key, value));
    fill(&lake, 1, 1, 6).await;
    server.requests();
    lake.run(CONVERT).await;

    let requests = server.requests();
    let begun = requests.iter().filter(|request| query(request, "uploads").is_some()).exactly_one().ok().unwrap();
    for (_, name, value) in settings.into_iter().chain([("", "x-amz-tagging", "team=a")]) {
        assert_eq!(header(begun, name), Some(value));
    }
    let copy = requests.iter().filter(|request| is_copy(request)).exactly_one().ok().unwrap();
    for start in ["x-amz", SOURCE] {
        let name = format!("{start}-server-side-encryption-customer-key");
        assert_eq!(header(copy, &name), Some(CUSTOM_KEY));
        assert_has(header(copy, "authorization").unwrap(), &name);
    }
}

type Fault = fn(&mut Store, &Request) -> Option<Response>;

/// Converts two files on a store with this fault, and gives the number of copies that it was asked for.
async fn copies_asked(
    expected: &Bytes,
    fault: impl FnMut(&mut Store, &Request) -> Option<Response> + Send + 'static,
) -> usize {
    let server = Server::store();
    let lake = Lake::s3_at(&server.url).with("s3.retry.min-wait-ms", "1");
    fill(&lake, 2, 1, 6).await;
    server.intercept(fault);
    assert_has(&lake.rows(CONVERT).await, "128 rows");
    assert!(live_files(&lake).await.iter().all(|file| file == expected));
    // The next statement knows what the first has learnt.
    lake.run("ALTER TABLE t ALTER COLUMN qty TYPE STRING USING qty").await;
    assert_eq!(server.with(|store| store.uploads.len()), 0);
    server.requests().iter().filter(|request| is_copy(request)).count()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_does_not_copy_is_asked_once_and_gets_the_bytes() {
    let expected = on_disk(1, 6, &[CONVERT]).await.remove(0);
    let refusals: [Fault; 4] = [
        |_, request| is_copy(request).then(|| error(501, "NotImplemented")),
        |_, request| is_copy(request).then(|| error(403, "AccessDenied")),
        |_, request| is_copy(request).then(|| error(200, "AccessDenied")),
        // It takes the request for an empty part.
        |_, request| is_copy(request).then(|| with_header(reply(200, ""), "etag", "\"1\"")),
    ];
    for refusal in refusals {
        assert_eq!(copies_asked(&expected, refusal).await, 1);
    }
    let late_refusals: [Fault; 3] = [
        // As R2 does, unless all parts but the last have one size.
        |_, request| {
            (request.method() == "POST" && query(request, "uploadId").is_some()).then(|| error(400, "InvalidPart"))
        },
        |store, request| {
            let mut shifted = request.clone();
            let range = shifted.headers_mut().get_mut("x-amz-copy-source-range")?;
            let last: usize = range.to_str().unwrap().strip_prefix("bytes=0-").unwrap().parse().unwrap();
            *range = format!("bytes=1-{}", last + 1).parse().unwrap();
            Some(store.answer(&shifted))
        },
        |store, request| {
            let mut whole = request.clone();
            whole.headers_mut().remove("x-amz-copy-source-range").map(|_| store.answer(&whole))
        },
    ];
    for refusal in late_refusals {
        assert!((1..=2).contains(&copies_asked(&expected, refusal).await));
    }
    let mut passing = vec![error(200, "InternalError"), error(503, "SlowDown")];
    assert_eq!(copies_asked(&expected, move |_, request| passing.pop_if(|_| is_copy(request))).await, 2 + 4);
    assert_eq!(copies_asked(&expected, |_, request| is_copy(request).then(|| error(200, "InternalError"))).await, 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_after_a_copy_leaves_no_upload_open() {
    let server = Server::store();
    let lake = Lake::s3_at(&server.url);
    fill(&lake, 1, 1, 6).await;
    server.intercept(|_, request| {
        (query(request, "partNumber").is_some() && !is_copy(request)).then(|| error(403, "AccessDenied"))
    });
    assert_has(&lake.error(CONVERT).await, "AccessDenied");
    assert!(server.requests().iter().any(is_copy));
    assert_eq!(server.with(|store| store.uploads.len()), 0);
}

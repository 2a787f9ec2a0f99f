//! Several writers commit to one table through a faulty network. Afterwards, the chain of versions
//! must agree with what each writer was told.

#[path = "../../../tests/it/catalogs/fake/mod.rs"]
mod fake;
mod network;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::channel::oneshot;
use object_store::client::HttpClient;
use rand::Rng;
use serde_json::{Value, json};

use super::rest::Rest;
use super::sql::Sql;
use super::{Backend, Filesystem, TableName};
use crate::error::{Error, Result};
use crate::io::{FileAccess, Properties, detach};
use crate::metadata::{Commit, Document};
use crate::model::{Column, Definition, Schema, Type};
use network::Network;

const WAREHOUSE: &str = "s3://bucket";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Filesystem,
    Rest,
    RestWithKeys,
    Sql,
}

const KINDS: [Kind; 4] = [Kind::Filesystem, Kind::Rest, Kind::RestWithKeys, Kind::Sql];

/// Each but `GoBack` leaves its tag in the version that it makes.
#[derive(Clone, Copy, Debug)]
enum Change {
    AddColumn,
    Rename,
    /// All writers set the same key.
    SetProperty,
    Append,
    /// Makes the first schema current again, so that requirements which had failed hold once more.
    GoBack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Told {
    Committed,
    Failed,
    Unknown,
}

fn name() -> TableName {
    TableName { namespace: vec!["db".into()], name: "t".into() }
}

fn column(id: i32, name: &str) -> Column {
    Column { id, ..Column::new(name, Type::Int) }
}

impl Change {
    fn commit(self, tag: &str, base: &Document, snapshot_id: i64) -> Result<Commit> {
        let mut after = base.definition().clone();
        let next_id = after.history.last_column_id + 1;
        match self {
            Self::AddColumn => Arc::make_mut(&mut after.schema).columns.push(column(next_id, tag)),
            Self::Rename => Arc::make_mut(&mut after.schema).columns[0].name = tag.into(),
            Self::SetProperty => _ = after.properties.insert("owner".into(), tag.into()),
            Self::GoBack => Arc::make_mut(&mut after.schema).columns[0].name = "id".into(),
            Self::Append => {
                let snapshot = json!({
                    "snapshot-id": snapshot_id,
                    "parent-snapshot-id": base.current_snapshot_id()?,
                    "sequence-number": base.get::<i64>("last-sequence-number")?.unwrap() + 1,
                    "timestamp-ms": chrono::Utc::now().timestamp_millis(),
                    "manifest-list": tag,
                    "summary": {"operation": "append"},
                });
                return Commit::append(base, snapshot);
            }
        }
        Commit::evolve(base, &after, false)
    }

    /// Commits as the engine does: again after a conflict, and never after anything else.
    async fn run(self, tag: &str, backend: &dyn Backend, first_snapshot_id: i64) -> Told {
        for attempt in 0..4 {
            let Ok(base) = backend.load(&name()).await else { continue };
            let base = base.expect("the table is never dropped");
            let commit = self.commit(tag, &base.document, first_snapshot_id + attempt).unwrap();
            match backend.commit(&base, &commit).await {
                Ok(()) => return Told::Committed,
                Err(Error::Conflict(_)) => {}
                Err(Error::UnknownOutcome(_)) => return Told::Unknown,
                Err(_) => break,
            }
        }
        Told::Failed
    }
}

async fn open(kind: Kind, network: &Network) -> Arc<dyn Backend> {
    let retries = network.with(|state| state.random.random_range(0..2)).to_string();
    let properties = Properties::from_iter([
        ("uri", if kind == Kind::Sql { "sqlite:///:memory:" } else { "http://127.0.0.1" }),
        ("warehouse", WAREHOUSE),
        ("commit.allow-object-store", "true"),
        ("commit.status-check.min-wait-ms", "0"),
        ("s3.endpoint", "http://127.0.0.1"),
        ("s3.access-key-id", "dummy"),
        ("s3.secret-access-key", "dummy"),
        ("s3.anonymous", "true"),
        ("s3.retry.num-retries", &retries),
        ("s3.retry.min-wait-ms", "1"),
    ]);
    let http = HttpClient::new(network.clone());
    let files = FileAccess::default().with_properties(&properties).with_client(http.clone());
    if kind == Kind::RestWithKeys {
        network.with(|state| state.catalog.config["idempotency-key-lifetime"] = json!("PT30M"));
    }
    match kind {
        Kind::Filesystem => Arc::new(Filesystem::new(WAREHOUSE, &properties, &files).unwrap()),
        Kind::Rest | Kind::RestWithKeys => Arc::new(Rest::connect(&properties, files, http).await.unwrap()),
        Kind::Sql => Arc::new(Sql::open("test", &properties, &files).await.unwrap()),
    }
}

/// A third of the tables keep one old version only, which takes evidence away and frees version numbers.
fn definition(forgetful: bool) -> Definition {
    let forget =
        [("write.metadata.previous-versions-max", "1"), ("write.metadata.delete-after-commit.enabled", "true")];
    Definition {
        format_version: 2,
        schema: Arc::new(Schema { columns: vec![column(1, "id")], identifier_ids: vec![] }),
        partitioning: vec![],
        sort_order: vec![],
        properties: forget
            .iter()
            .filter(|_| forgetful)
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect(),
        history: Default::default(),
    }
}

/// The tags in each version from `newest` back to the first, read without the code under test.
fn chain(network: &Network, newest: &str) -> Vec<Vec<Value>> {
    let read = |file: &str| -> Value {
        network.with(|state| serde_json::from_slice(&state.store.archive[file.trim_start_matches("s3://")]).unwrap())
    };
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let previous = |version: &Value| Some(read(list(&version["metadata-log"]).last()?["metadata-file"].as_str()?));
    let tags = |version: Value| {
        let schema =
            list(&version["schemas"]).into_iter().find(|schema| schema["schema-id"] == version["current-schema-id"]);
        let columns = list(&schema.unwrap()["fields"]).into_iter().map(|field| field["name"].clone());
        let snapshots = list(&version["snapshots"]).into_iter().map(|snapshot| snapshot["manifest-list"].clone());
        columns.chain(snapshots).chain([version["properties"]["owner"].clone()]).collect()
    };
    std::iter::successors(Some(read(newest)), previous).map(tags).collect()
}

/// Runs one schedule. Gives what each writer was told, and how many faults there were.
async fn schedule(seed: u64) -> (Vec<Told>, usize) {
    let (kind, network) = (KINDS[seed as usize % KINDS.len()], Network::new(seed, WAREHOUSE));
    let backend = open(kind, &network).await;
    if kind != Kind::Filesystem {
        backend.create_namespace(&name().namespace).await.unwrap();
    }
    backend.create(&name(), &definition(seed.is_multiple_of(3)), None).await.unwrap();

    let writers: Vec<_> = network.with(|state| {
        (state.fault_rate, state.writers) = (state.random.random_range(0.05..0.3), state.random.random_range(2..=5));
        let changes = [Change::AddColumn, Change::Rename, Change::SetProperty, Change::Append, Change::GoBack];
        let writer = |_| {
            let (start, started) = oneshot::channel();
            state.unstarted.push(start);
            (changes[state.random.random_range(0..changes.len())], started)
        };
        (0..state.writers).map(writer).collect()
    });
    let (network, backend) = (&network, &*backend);
    let work = |(index, (change, started)): (i64, (Change, oneshot::Receiver<()>))| async move {
        started.await.unwrap();
        let tag = format!("tag{index}");
        let told = change.run(&tag, backend, index * 10).await;
        network.with(|state| {
            state.writers -= 1;
            state.step();
        });
        (change, tag, told)
    };
    network.with(|state| state.step());
    let outcomes = futures::future::join_all((1..).zip(writers).map(work)).await;

    let faults = network.with(|state| {
        state.deliver_late_requests();
        (state.fault_rate, state.writers) = (0.0, 1);
        state.faults
    });
    let versions = chain(network, &backend.load(&name()).await.unwrap().unwrap().metadata_location);
    for (change, tag, told) in outcomes.iter().filter(|(change, ..)| !matches!(change, Change::GoBack)) {
        let count = |tags: &Vec<Value>| tags.iter().filter(|other| *other == tag).count();
        let applied: usize = versions.windows(2).map(|pair| count(&pair[0]).saturating_sub(count(&pair[1]))).sum();
        let allowed = match told {
            Told::Committed => 1..=1,
            Told::Failed => 0..=0,
            Told::Unknown => 0..=1,
        };
        assert!(
            allowed.contains(&applied),
            "seed {seed}, {kind:?}: {change:?} {tag} was {told:?}, and applied {applied} times"
        );
    }
    (outcomes.into_iter().map(|(.., told)| told).collect(), faults)
}

fn simulate(seeds: std::ops::Range<u64>) -> Vec<(Vec<Told>, usize)> {
    let seeds: Vec<_> = seeds.collect();
    // On several threads, and many at once on each, so that their pauses overlap.
    let thread =
        |seeds: &[u64]| detach(futures::stream::iter(seeds.to_vec()).map(schedule).buffered(64).collect::<Vec<_>>());
    futures::executor::block_on(futures::future::join_all(seeds.chunks(seeds.len().div_ceil(4)).map(thread))).concat()
}

fn check(seeds: std::ops::Range<u64>) {
    let (mut told, mut faults) = (BTreeMap::<Told, usize>::new(), 0);
    for (outcomes, count) in simulate(seeds.clone()) {
        outcomes.into_iter().for_each(|outcome| *told.entry(outcome).or_default() += 1);
        faults += count;
    }
    println!("seeds {seeds:?}: {faults} faults, {told:?}");
    assert!(told[&Told::Failed] > 0 && told[&Told::Unknown] > 0, "the faults are too mild: {told:?}");
    assert!(told[&Told::Committed] > 5 * told[&Told::Unknown], "too few outcomes are settled: {told:?}");
}

#[test]
fn faults_lose_no_commit_and_repeat_none() {
    check(0..200);
}

#[test]
#[ignore = "needs a few minutes"]
fn faults_lose_no_commit_and_repeat_none_in_10_000_schedules() {
    check(200..10_200);
}

#[test]
fn a_seed_repeats_its_schedule() {
    assert_eq!(simulate(0..24), simulate(0..24));
}

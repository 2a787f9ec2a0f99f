//! The parts of one `EVOLVE TO` with ten changes, on wide tables.

use std::time::Duration;

use criterion::{BatchSize, Criterion};
use datafusion::prelude::SessionContext;
use datafusion_evolve::{Catalog, Definition, Session, Target, diff};
use itertools::Itertools;
use tempfile::TempDir;
use tokio::runtime::Runtime;

fn before(columns: usize) -> String {
    (0..columns).map(|index| format!("c{index} INT")).join(", ")
}

/// Three renames, three widenings, two drops and two adds.
fn after(columns: usize) -> String {
    let kept = (0..columns).filter_map(|index| match index {
        0..3 => Some(format!("r{index} INT RENAMED FROM c{index}")),
        3..6 => Some(format!("c{index} BIGINT")),
        6..8 => None,
        _ => Some(format!("c{index} INT")),
    });
    format!("{}, n0 STRING, n1 STRING", kept.format(", "))
}

fn parts(criterion: &mut Criterion) {
    let runtime = Runtime::new().unwrap();
    for columns in [1_000, 10_000] {
        let mut group = criterion.benchmark_group(format!("{columns} columns"));
        let (old, sql) =
            (Target::parse(&before(columns)).unwrap(), format!("({}) ALLOW (drop_column)", after(columns)));
        let (current, target) = (Definition::create(&old).unwrap(), Target::parse(&sql).unwrap());
        assert_eq!(diff(&current, &target).unwrap().len(), 10);
        let warehouse = || {
            let (folder, session) = (TempDir::new().unwrap(), Session::new(SessionContext::new()));
            session.register_catalog(Catalog::filesystem(folder.path().to_str().unwrap()).unwrap());
            session.use_namespace("iceberg", "default");
            runtime.block_on(session.evolve("t", &old)).unwrap();
            (folder, session)
        };

        group.bench_function("parse", |bench| bench.iter(|| Target::parse(&sql).unwrap()));
        group.bench_function("diff", |bench| bench.iter(|| diff(&current, &target).unwrap()));
        let (_folder, session) = warehouse();
        group.bench_function("load", |bench| bench.iter(|| runtime.block_on(session.definition("t")).unwrap()));
        group.bench_function("load, plan and commit", |bench| {
            let commit =
                |(_, session): &mut (TempDir, Session)| runtime.block_on(session.evolve("t", &target)).unwrap();
            bench.iter_batched_ref(warehouse, commit, BatchSize::PerIteration)
        });
    }
}

fn main() {
    let mut criterion =
        Criterion::default().sample_size(20).measurement_time(Duration::from_secs(2)).configure_from_args();
    parts(&mut criterion);
    criterion.final_summary();
}

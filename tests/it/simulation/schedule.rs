//! One schedule: drawn from its seed, run, and checked.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, Mutex};

use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_evolve::{Catalog, Error, Result, Session};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tempfile::{NamedTempFile, TempPath};
use tokio::runtime::Runtime;

use super::checks::{self, Aftermath, LastExpiry};
use super::faults::Fault;
use super::history::{Outcome, Run};
use super::metastore::{self, Port};
use super::network::Network;
use super::other_engine::{OPERATIONS, Operation};
use super::rewrites::{CONVERT, EXPIRE, REWRITES};
use super::setup::{CatalogKind, Setup};
use super::statements::{STATEMENTS, Statement};
use super::tables::Tables;
use super::world::World;

const MOST_WRITERS: usize = 4;
const MOST_OPERATIONS: usize = 12;

/// Who does what in a schedule. When they do it is drawn by the network.
pub struct Schedule {
    pub setup: Setup,
    /// One for each writer.
    pub statements: Vec<&'static Statement>,
    /// What the other engine does, as far as it gets before the writers finish, and what it does after.
    pub operations: Vec<&'static Operation>,
    pub later_operations: Vec<&'static Operation>,
    pub fault_rate: f64,
    store_retries: u32,
}

impl Schedule {
    fn draw(setup: Setup, world: &World, random: &mut impl Rng) -> Self {
        let suits = |statement: &&Statement| (statement.suits)(setup, world);
        let mut rewrites = REWRITES.iter().filter(suits).collect_vec();
        let all = STATEMENTS.iter().chain(REWRITES).filter(suits).collect_vec();
        let other_writes_rows = setup.catalog == CatalogKind::Rest && setup.has_rows && random.random_bool(0.4);
        // Only a conversion makes rows late.
        if other_writes_rows && !setup.has_late_row && random.random_bool(0.6) {
            rewrites.retain(|statement| statement.sql == CONVERT);
        }
        let mut statements = vec![];
        for number in 1..=random.random_range(2..=MOST_WRITERS) {
            // Rewrites have the most to fear from another engine.
            let must_rewrite = number == 1
                && setup.catalog == CatalogKind::Rest
                && setup.has_rows
                && (other_writes_rows || random.random_bool(0.6));
            let choices = if must_rewrite { &rewrites } else { &all };
            statements.push(*choices.choose_weighted(random, |statement| statement.weight).unwrap());
        }

        Self {
            setup,
            statements,
            operations: if setup.catalog == CatalogKind::Rest {
                draw_operations(other_writes_rows, random)
            } else {
                vec![]
            },
            later_operations: if other_writes_rows { draw_operations(true, random) } else { vec![] },
            fault_rate: if random.random_bool(0.2) { 0.0 } else { random.random_range(0.05..0.25) },
            store_retries: random.random_range(0..2),
        }
    }
}

/// Draws from a few kinds only. With all at once, those that merely make a writer lose its race would hide the others.
fn draw_operations(writes_rows: bool, random: &mut impl Rng) -> Vec<&'static Operation> {
    let weight = |kind: &Operation| kind.weights[usize::from(writes_rows)];
    let (kinds, count) = (random.random_range(2..=6), random.random_range(0..=MOST_OPERATIONS));
    let kinds = OPERATIONS.choose_multiple_weighted(random, kinds, weight).unwrap().collect_vec();
    (0..count).map(|_| *kinds.choose(random).unwrap()).collect()
}

pub struct Report {
    pub outcomes: Vec<Outcome>,
    pub faults: Vec<Fault>,
    /// What has happened that gives the checks something to judge.
    pub events: Vec<&'static str>,
    pub broken_rules: Vec<&'static str>,
    /// What is wrong, and how it came about.
    pub story: String,
}

/// What one writer runs on.
struct Client {
    runtime: Runtime,
    session: Session,
    port: Port,
}

/// Runs one schedule after another. It keeps its sessions, as a new one costs more than a statement does.
pub struct Runner {
    clients: Vec<Client>,
}

impl Runner {
    pub fn new() -> Self {
        let client = |number| {
            let session = Session::new(SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1)));
            session.use_namespace("iceberg", "db");
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            Client { runtime, session, port: Port::open(number) }
        };
        Self { clients: (1..=MOST_WRITERS).map(client).collect() }
    }

    pub fn run(&self, seed: u64) -> Report {
        let mut random = StdRng::seed_from_u64(seed);
        let setup = Setup::draw(&mut random);
        let mut world = self.world(setup);
        let servers = world.vary(&mut random);
        let schedule = Schedule::draw(setup, &world, &mut random);

        let network = Network::new(world, random);
        let database = self.connect(&network, schedule.statements.len(), schedule.store_retries);
        network.start(&schedule);
        let runs = self.race(&network, &schedule.statements);

        // A copy, since the reading below commits too.
        let world = network.state().world.clone();
        let other_engine = std::mem::take(&mut network.state().other_engine);
        let history = std::mem::take(&mut network.state().history);
        let Client { runtime, session, .. } = &self.clients[0];
        let metadata = runtime.block_on(world.metadata(&database));
        let other_branches = other_engine
            .branches
            .keys()
            .filter(|name| metadata.snapshot_for_ref(name).is_some())
            .cloned()
            .collect_vec();
        let tables = runtime.block_on(Tables::read(session, &runs, &other_branches));
        let next_commit = runtime.block_on(session.sql("ALTER TABLE t SET TBLPROPERTIES ('next' = 'set')")).map(drop);
        let has_unfinished_expiry =
            history.failed_deletions.iter().any(|(writer, _)| runs[writer - 1].statement.sql == EXPIRE);
        let last_expiry = (has_unfinished_expiry && tables.is_ok()).then(|| {
            let result = runtime.block_on(session.sql(EXPIRE)).map(drop);
            let world = network.state().world.clone();
            LastExpiry { result, metadata: runtime.block_on(world.metadata(&database)), world }
        });

        let aftermath =
            Aftermath { schedule, runs, history, other_engine, world, metadata, tables, next_commit, last_expiry };
        let violations = checks::violations(&aftermath);
        let events = checks::events(&aftermath);
        let Aftermath { runs, history, .. } = aftermath;
        let broken = violations.iter().map(|(rule, detail)| format!("broken: {rule}: {detail}"));
        let results = runs.iter().map(|run| format!("{}: {} gave {:?}", run.number, run.sql(), run.result));
        let lines = broken.chain(results).chain(history.trace).join("\n  ");
        Report {
            outcomes: runs.iter().map(Run::outcome).collect(),
            faults: runs.iter().flat_map(|run| &run.writer.faults).map(|(fault, _)| *fault).collect(),
            events,
            broken_rules: violations.iter().map(|(rule, _)| *rule).unique().collect(),
            story: format!("seed {seed}, {setup:?} {servers}\n  {lines}"),
        }
    }

    /// The servers with the tables of `setup`, which are made once for all schedules.
    fn world(&self, setup: Setup) -> World {
        static WORLDS: LazyLock<Mutex<HashMap<Setup, World>>> = LazyLock::new(Mutex::default);
        if let Some(world) = WORLDS.lock().unwrap().get(&setup) {
            return world.clone();
        }
        let network = Network::new(World::new(setup.catalog), StdRng::seed_from_u64(0));
        let database = self.connect(&network, 1, 0);
        let Client { runtime, session, .. } = &self.clients[0];
        runtime.block_on(setup.create_tables(session)).unwrap();
        let mut world = network.state().world.clone();
        world.database = std::fs::read(database).unwrap();
        WORLDS.lock().unwrap().insert(setup, world.clone());
        world
    }

    /// Gives each writer a catalog of its own on the network. Returns the SQL catalog's file, which must outlive them.
    fn connect(&self, network: &Arc<Network>, writers: usize, store_retries: u32) -> TempPath {
        let database = NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&database, &network.state().world.database).unwrap();
        let catalog = network.state().world.catalog;
        for (number, Client { runtime, session, port }) in (1..=writers).zip(&self.clients) {
            port.lead_to(network);
            let mut builder = Catalog::builder("iceberg").properties(catalog.properties(&database, &port.uri));
            builder = builder.property("s3.retry.num-retries", store_retries.to_string());
            if matches!(catalog, CatalogKind::Hive | CatalogKind::OldHive) {
                builder = builder.property("ugi", metastore::user(number));
            }
            session.register_catalog(runtime.block_on(builder.http_client(network.client(number)).open()).unwrap());
        }
        database
    }

    fn race(&self, network: &Network, statements: &[&'static Statement]) -> Vec<Run> {
        let write = |number: usize, statement: &Statement| -> Result<Vec<String>> {
            let Client { runtime, session, .. } = &self.clients[number - 1];
            runtime.block_on(network.await_turn(number));
            // The others wait for its turn to end, also if it panics.
            let result = catch_unwind(AssertUnwindSafe(|| runtime.block_on(statement.run(session, number))));
            network.finish(number);
            result.unwrap_or_else(|_| Err(Error::Unsupported("it panicked".into())))
        };
        let results = std::thread::scope(|scope| {
            let start = |(number, &statement)| scope.spawn(move || write(number, statement));
            let threads = (1..).zip(statements).map(start).collect_vec();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect_vec()
        });
        let writers = std::mem::take(&mut network.state().history.writers);
        let run = |((number, writer), &statement, result)| Run { statement, number, writer, result };
        itertools::izip!(writers, statements, results).map(run).collect()
    }
}

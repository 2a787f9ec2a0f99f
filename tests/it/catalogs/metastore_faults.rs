//! Writers share a table in Glue or Hive while seeded faults befall their requests.
//! Afterwards the table must agree with what each writer was told. The order of their threads is not seeded.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use datafusion_evolve::{Error, Session};
use rand::prelude::*;
use serde_json::json;

use super::fake::glue::{Glue, exception, operation};
use super::fake::hive::Hive;
use super::fake::{Request, Response, reply};
use super::server::{HANG_UP, Server};
use super::{columns, run, thrift, try_run};
use crate::lake::Lake;

const WRITERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    LostRequest,
    LostReply,
    /// It gets no reply, and arrives before the statement's locks expire.
    Late,
    /// Nothing more of this statement arrives, and nobody hears how it ends.
    Killed,
    Throttled,
    FailedAfterwards,
    /// A gateway, or the metastore itself, runs it twice and passes on the second reply.
    Twice,
    LockExpired,
}

trait Service: Send + 'static {
    type Request: Clone + Send;
    type Reply;
    const FAULTS: &[Fault];

    fn name(request: &Self::Request) -> String;
    fn answer(&mut self, request: &Self::Request) -> Self::Reply;
    /// One of the faults of this service alone. `is_pending` if an earlier request of the writer may yet arrive.
    fn fail(&mut self, fault: Fault, request: &Self::Request, writer: &str, is_pending: bool) -> Self::Reply;
    /// Lets the timeout pass for the writer's locks. Gives how many it had left behind.
    fn age_locks(&mut self, writer: &str) -> usize;
    fn lake(respond: impl Fn(&Self::Request) -> Option<Self::Reply> + Send + Sync + 'static) -> Lake;
}

impl Service for Glue {
    type Request = Request;
    type Reply = Response;
    const FAULTS: &[Fault] = &[Fault::Throttled, Fault::FailedAfterwards];

    fn name(request: &Request) -> String {
        operation(request).unwrap().into()
    }

    fn answer(&mut self, request: &Request) -> Response {
        self.answer(request)
    }

    fn fail(&mut self, fault: Fault, request: &Request, _: &str, _: bool) -> Response {
        if fault == Fault::Throttled {
            return exception("ThrottlingException");
        }
        self.answer(request);
        exception("OperationTimeoutException")
    }

    fn age_locks(&mut self, _: &str) -> usize {
        0
    }

    fn lake(respond: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) -> Lake {
        let server = Server::start((), |_, _| reply(HANG_UP, ""));
        server.intercept(move |_, request| respond(request));
        Lake::glue_at(&server.url)
    }
}

impl Service for Hive {
    type Request = Bytes;
    type Reply = Bytes;
    const FAULTS: &[Fault] = &[Fault::LockExpired];

    fn name(request: &Bytes) -> String {
        thrift::method(request)
    }

    fn answer(&mut self, request: &Bytes) -> Bytes {
        self.answer(request)
    }

    fn fail(&mut self, _: Fault, request: &Bytes, writer: &str, is_pending: bool) -> Bytes {
        // Before Hive 2.3.10, nothing can stop a change that takes longer to arrive than its lock lasts.
        if self.compares || !(is_pending || Self::name(request).starts_with("alter")) {
            self.remove_locks(writer);
        }
        self.answer(request)
    }

    fn age_locks(&mut self, writer: &str) -> usize {
        self.age_locks(writer)
    }

    fn lake(respond: impl Fn(&Bytes) -> Option<Bytes> + Send + Sync + 'static) -> Lake {
        let lake = Lake::hive_at(&thrift::serve(respond)).with("iceberg.hive.lock-timeout-ms", "3000");
        lake.with("iceberg.hive.lock-check-min-wait-ms", "1").with("iceberg.hive.lock-check-max-wait-ms", "4")
    }
}

struct Network<S: Service> {
    service: S,
    /// `None` while all is well.
    faults: Option<StdRng>,
    late: Vec<(String, S::Request)>,
    /// What has befallen each writer's current statement, and on which call.
    suffered: BTreeMap<String, Vec<(Fault, String)>>,
    counts: BTreeMap<Fault, usize>,
}

impl<S: Service> Network<S> {
    fn carry(&mut self, writer: &str, request: &S::Request) -> Option<S::Reply> {
        let Some(rng) = &mut self.faults else { return Some(self.service.answer(request)) };
        for (_, late) in self.late.extract_if(.., |_| rng.random_bool(0.1)) {
            self.service.answer(&late);
        }
        let (suffered, name) = (self.suffered.entry(writer.into()).or_default(), S::name(request));
        if suffered.iter().any(|(fault, _)| *fault == Fault::Killed) {
            return None;
        }
        let is_change = ["alter", "create", "update"].iter().any(|verb| name.to_lowercase().starts_with(verb));
        if !rng.random_bool(if is_change { 0.4 } else { 0.04 }) {
            return Some(self.service.answer(request));
        }
        let faults =
            [&[Fault::LostRequest, Fault::LostReply, Fault::Late, Fault::Killed, Fault::Twice], S::FAULTS].concat();
        let fault = *faults.choose(rng).unwrap();
        suffered.push((fault, name));
        *self.counts.entry(fault).or_default() += 1;
        match fault {
            Fault::LostRequest | Fault::Killed => {}
            Fault::LostReply => _ = self.service.answer(request),
            Fault::Twice => return [(); 2].map(|()| self.service.answer(request)).into_iter().last(),
            Fault::Late => self.late.push((writer.into(), request.clone())),
            _ => {
                let is_pending = self.late.iter().any(|(sender, _)| sender == writer);
                return Some(self.service.fail(fault, request, writer, is_pending));
            }
        }
        None
    }

    /// Whether the statement that has ended so took effect, as far as its writer knows.
    fn conclude(&mut self, writer: &str, outcome: Result<String, Error>) -> Option<bool> {
        for (_, late) in self.late.extract_if(.., |(sender, _)| sender == writer) {
            self.service.answer(&late);
        }
        let suffered = self.suffered.remove(writer).unwrap_or_default();
        let is_killed = suffered.iter().any(|(fault, _)| *fault == Fault::Killed);
        let is_unknown = is_killed || matches!(outcome, Err(Error::UnknownOutcome(_)));
        // A late change may be found in the manifests only after its lock was left to expire.
        let leaves_lock = |(fault, call): &(Fault, String)| *fault == Fault::Late || call == "lock" || call == "unlock";
        let may_leave_lock = is_unknown || suffered.iter().any(leaves_lock);
        assert!(
            self.service.age_locks(writer) == 0 || may_leave_lock,
            "a lock is left: {outcome:?} after {suffered:?}"
        );
        (!is_unknown).then_some(outcome.is_ok())
    }
}

/// The statement number `n` on `table`.
fn statement(table: &str, n: usize) -> String {
    match n % 5 {
        0 => format!("ALTER TABLE {table} ADD COLUMN c{n} INT"),
        1 => format!("ALTER TABLE {table} SET TBLPROPERTIES ('p{n}' = 'set')"),
        2 => format!("CREATE TABLE {table}_{n} (a INT)"),
        _ => format!("INSERT INTO {table} (a) VALUES ({n})"),
    }
}

/// How often the effect of that statement is there.
async fn effects(session: &Session, table: &str, n: usize) -> usize {
    match n % 5 {
        0 => columns(session, table).await.split(',').filter(|name| *name == format!("c{n}")).count(),
        1 => run(session, &format!("SHOW TBLPROPERTIES {table}")).await.matches(&format!("p{n},set")).count(),
        2 => (run(session, "SHOW TABLES IN db").await + ";").matches(&format!(",{table}_{n};")).count(),
        _ => run(session, &format!("SELECT count(*) FROM {table} WHERE a = {n}")).await.parse().unwrap(),
    }
}

async fn simulate<S: Service>(service: S, seeds: u64) {
    let (late, suffered, counts) = Default::default();
    let network = Arc::new(Mutex::new(Network { service, faults: None, late, suffered, counts }));
    let mut writers = vec![];
    for writer in (0..WRITERS).map(|index| format!("writer{index}")) {
        let (shared, name) = (network.clone(), writer.clone());
        let mut lake = S::lake(move |request| shared.lock().unwrap().carry(&name, request)).with("ugi", &writer);
        lake.namespace = "db".into();
        writers.push((writer, lake.session().await, lake));
    }
    let (first, mut told) = (&writers[0].1, BTreeMap::<_, usize>::new());
    for seed in 0..seeds {
        let table = &format!("t{seed}");
        let retries =
            "'commit.retry.num-retries' = '8', 'commit.retry.min-wait-ms' = '1', 'commit.retry.max-wait-ms' = '8'";
        run(first, &format!("CREATE TABLE {table} (a INT) TBLPROPERTIES ({retries})")).await;
        network.lock().unwrap().faults = Some(StdRng::seed_from_u64(seed));
        let network = &network;
        let turns = writers.iter().enumerate().map(|(index, (writer, session, _))| async move {
            let mut verdicts = vec![];
            for n in (index..WRITERS * 5).step_by(WRITERS) {
                let outcome = try_run(session, &statement(table, n)).await;
                verdicts.push((n, network.lock().unwrap().conclude(writer, outcome)));
            }
            verdicts
        });
        let verdicts = futures::future::join_all(turns).await.concat();
        network.lock().unwrap().faults = None;
        // No lock that is left keeps the next writer out.
        run(first, &format!("INSERT INTO {table} (a) VALUES (-1)")).await;
        for (n, verdict) in verdicts {
            let found = effects(first, table, n).await;
            let agrees = verdict.map_or(found <= 1, |landed| found == usize::from(landed));
            assert!(agrees, "seed {seed}: {} was told {verdict:?}, and is there {found} times", statement(table, n));
            *told.entry(verdict).or_default() += 1;
        }
    }
    let counts = &network.lock().unwrap().counts;
    println!("told {told:?} after {counts:?}");
    assert_eq!(counts.len(), 5 + S::FAULTS.len());
    assert!(told[&Some(true)] > told[&None]);
}

fn glue() -> Glue {
    Glue { databases: [("db".into(), json!({"Name": "db"}))].into(), ..Default::default() }
}

fn hive(compares: bool) -> Hive {
    let mut hive = Hive::default();
    hive.compares = compares;
    hive
}

#[tokio::test]
async fn glue_loses_no_commit() {
    simulate(glue(), 6).await;
}

#[tokio::test]
async fn hive_loses_no_commit() {
    simulate(hive(false), 6).await;
    simulate(hive(true), 6).await;
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn many_more_schedules_lose_none() {
    simulate(glue(), 60).await;
    simulate(hive(false), 12).await;
    simulate(hive(true), 12).await;
}

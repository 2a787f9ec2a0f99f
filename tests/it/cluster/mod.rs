//! Rewrites and checks on a scheduler and its executors, each a process on loopback.

mod failures;
mod tap;
mod work;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};

use datafusion_evolve::Session;

use crate::lake::Lake;
use crate::support::rows;

const CONVERT: &str = "ALTER TABLE t ALTER COLUMN qty TYPE INT USING qty";

/// Killed when it is dropped.
struct Process(Child);

impl Process {
    fn start(arguments: &[&str], properties: &BTreeMap<String, String>) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_datafusion-evolve-cluster"));
        command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true").env("RUST_LOG", "ballista=debug");
        command.args(arguments).args(properties.iter().map(|(key, value)| format!("-P{key}={value}")));
        Self(command.stderr(Stdio::piped()).spawn().unwrap())
    }

    fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.0.id())]).status().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

struct Cluster {
    address: String,
    scheduler: Process,
    executors: Vec<Process>,
    /// Each gives what one process has logged, once that has ended.
    logs: Vec<std::thread::JoinHandle<String>>,
}

impl Cluster {
    /// Its executors have these storage properties.
    fn start(executors: usize, properties: &BTreeMap<String, String>) -> Self {
        let mut scheduler = Process::start(&["scheduler", "--port", "0"], &BTreeMap::new());
        let mut log = BufReader::new(scheduler.0.stderr.take().unwrap());
        let announced = |line: std::io::Result<String>| Some(line.unwrap().split_once("listens on ")?.1.to_owned());
        let address = log.by_ref().lines().find_map(announced).expect("the scheduler starts");
        let mut cluster = Self { address, scheduler, executors: vec![], logs: vec![] };
        cluster.keep(log);
        for _ in 0..executors {
            let mut executor =
                Process::start(&["executor", "--scheduler", &cluster.address, "--threads", "1"], properties);
            let mut log = BufReader::new(executor.0.stderr.take().unwrap());
            assert!(log.by_ref().lines().any(|line| line.unwrap().contains("registration succeed")));
            cluster.keep(log);
            cluster.executors.push(executor);
        }
        cluster
    }

    fn keep(&mut self, log: impl Read + Send + 'static) {
        self.logs.push(std::thread::spawn(|| std::io::read_to_string(log).unwrap()));
    }

    async fn session(&self, lake: &Lake) -> Session {
        lake.session().await.with_cluster(&self.address).unwrap()
    }

    /// Ends it, and gives the scheduler's log and each executor's.
    fn stop(self) -> Vec<String> {
        drop((self.executors, self.scheduler));
        self.logs.into_iter().map(|log| log.join().unwrap()).collect()
    }
}

/// A table `t` with a file for each of the quantities 1 to `files`, and a session without a cluster.
async fn table(lake: &Lake, files: u32) -> Session {
    let (session, namespace) = (lake.session().await, &lake.namespace);
    let all = format!("SELECT CAST(value AS INT), '0' || value FROM generate_series(1, {files})");
    let create = "CREATE TABLE t (id INT, qty STRING) PARTITIONED BY (id)";
    rows(&session, &format!("CREATE SCHEMA {namespace}; {create}; INSERT INTO t {all}")).await;
    session
}

async fn assert_converted(session: &Session, files: u32) {
    let check = "SELECT count(*), count(DISTINCT id), count(*) FILTER (WHERE id = qty), max(arrow_typeof(qty)) FROM t";
    assert_eq!(rows(session, check).await, [format!("{files} {files} {files} Int32")]);
}

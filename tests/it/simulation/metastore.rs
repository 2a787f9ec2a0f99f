//! Hive on the simulation's network. Its client opens sockets of its own, so each writer has a port that leads there.

use std::sync::{Arc, Mutex, Weak};

use super::network::Network;
use super::setup::CatalogKind;
use crate::catalogs::fake::hive::Hive;
use crate::catalogs::fake::{Request, Response, reply};
use crate::catalogs::thrift;

const ROUTE: &str = "/thrift/";
/// The clock by which locks expire, whether their writers have died or are only waiting for their turn.
const POLLS_PER_TIMEOUT: usize = 12;

/// One writer's port, for one schedule after another.
pub struct Port {
    pub uri: String,
    network: Arc<Mutex<Weak<Network>>>,
}

impl Port {
    pub fn open(writer: usize) -> Self {
        let network = Arc::new(Mutex::new(Weak::<Network>::new()));
        let current = network.clone();
        let uri = thrift::serve(move |message| {
            let network = current.lock().unwrap().upgrade()?;
            let request = http::Request::post(format!("{ROUTE}{}", thrift::method(message))).body(message.clone());
            // Thrift has no status, so any fault is a broken connection.
            let response = futures::executor::block_on(network.carry(writer, request.unwrap())).ok()?;
            response.status().is_success().then(|| response.into_body())
        });
        Self { uri, network }
    }

    pub fn lead_to(&self, network: &Arc<Network>) {
        *self.network.lock().unwrap() = Arc::downgrade(network);
    }
}

/// The fake metastore, with a clock for its locks.
#[derive(Clone)]
pub struct Metastore {
    pub hive: Hive,
    /// How often a lock was polled since one last expired.
    polls: usize,
    pub has_expired_a_lock: bool,
}

/// The user in whose name a writer takes its locks.
pub fn user(writer: usize) -> String {
    format!("writer{writer}")
}

impl Metastore {
    pub fn new(catalog: CatalogKind) -> Self {
        let mut hive = Hive::default();
        hive.compares = catalog != CatalogKind::OldHive;
        Self { hive, polls: 0, has_expired_a_lock: false }
    }

    pub fn answer(&mut self, request: &Request) -> Response {
        if method(request) == Some("check_lock") {
            self.polls += 1;
        }
        reply(200, self.hive.answer(request.body()))
    }

    pub fn expire_overdue_lock(&mut self) {
        if self.polls >= POLLS_PER_TIMEOUT {
            self.hive.expire_oldest_lock();
            self.polls = 0;
            self.has_expired_a_lock = true;
        }
    }

    pub fn remove_locks(&mut self, writer: usize) {
        self.hive.remove_locks(&user(writer));
    }

    /// Lets the timeout pass for a writer's locks, which stay until another writer releases them. Returns their number.
    pub fn age_locks(&mut self, writer: usize) -> usize {
        self.hive.age_locks(&user(writer))
    }
}

/// The Thrift method, if the request is a call to Hive.
pub fn method(request: &Request) -> Option<&str> {
    request.uri().path().strip_prefix(ROUTE)
}

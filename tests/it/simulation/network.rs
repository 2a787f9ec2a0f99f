//! A network on which a seed decides whose request moves next, and what goes wrong with it.
//!
//! One writer runs at a time. It can lose its turn only at a request that reads or moves a table's current version.
//! Those come one by one, whereas requests for other files overlap, and so the same seed gives the same schedule.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use itertools::Itertools;
use object_store::client::{HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use tokio::sync::watch;

use super::faults::Fault::{self, *};
use super::faults::{self, FILE_FAULTS, Failure};
use super::history::{History, Writer};
use super::other_engine::{Operation, OtherEngine};
use super::requests::{is_commit, is_for_catalog, is_for_rest, is_for_version, is_read, subject, updates};
use super::schedule::Schedule;
use super::setup::CatalogKind;
use super::world::World;
use crate::catalogs::fake::glue::exception;
use crate::catalogs::fake::{Request, Response, reply, with_header};

type Answer = Result<Response, HttpErrorKind>;

pub struct Network {
    state: Mutex<State>,
    /// The writer who runs.
    turn: watch::Sender<usize>,
}

pub struct State {
    pub world: World,
    pub history: History,
    pub other_engine: OtherEngine,
    random: StdRng,
    /// The share of reads that fail. That of writes is three times as high.
    fault_rate: f64,
    /// What the other engine has yet to do.
    operations: Vec<&'static Operation>,
    /// What it does after the last writer.
    later_operations: Vec<&'static Operation>,
    /// What befalls each deletion of a file whose name ends so.
    deletion_fault: Option<(&'static str, Fault)>,
    /// The requests that are still on their way, each with its writer.
    late: Vec<(usize, Request)>,
    /// The writers whose commit waits for its turn.
    committing: BTreeSet<usize>,
    /// What befalls a writer's requests for data files and manifests, until it next may lose its turn.
    file_faults: BTreeMap<usize, Option<Fault>>,
}

impl Network {
    /// A network that has no faults until it is [started](Self::start).
    pub fn new(world: World, random: StdRng) -> Arc<Self> {
        let state = State {
            world,
            history: History::default(),
            other_engine: OtherEngine::default(),
            random,
            fault_rate: 0.0,
            operations: vec![],
            later_operations: vec![],
            deletion_fault: None,
            late: vec![],
            committing: BTreeSet::new(),
            file_faults: BTreeMap::new(),
        };
        Arc::new(Self { state: state.into(), turn: watch::Sender::new(0) })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        // After a panic the turn must still be passed on, or the other writers would wait for ever.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn client(self: &Arc<Self>, writer: usize) -> HttpClient {
        HttpClient::new(Link { network: self.clone(), writer })
    }

    /// Gives the turn to the first of the writers, who are numbered from 1.
    pub fn start(&self, schedule: &Schedule) {
        let mut state = self.state();
        state.history.writers = (1..=schedule.statements.len()).map(|number| (number, Writer::default())).collect();
        state.other_engine = OtherEngine::new(schedule.setup);
        state.fault_rate = schedule.fault_rate;
        state.operations.clone_from(&schedule.operations);
        state.later_operations.clone_from(&schedule.later_operations);
        let fault = (
            *[".parquet", ".avro"].choose(&mut state.random).unwrap(),
            *FILE_FAULTS.choose(&mut state.random).unwrap(),
        );
        state.deletion_fault = state.random.random_bool(3.0 * schedule.fault_rate).then_some(fault);
        self.turn.send_replace(1);
    }

    pub async fn await_turn(&self, writer: usize) {
        self.turn.subscribe().wait_for(|turn| *turn == writer).await.unwrap();
    }

    /// Ends a writer's turn for good. After the last writer, all that is still on its way arrives.
    pub fn finish(&self, writer: usize) {
        let mut state = self.state();
        state.history.trace.push(format!("{writer}: returns"));
        state.history.writer(writer).finished_at = Some(state.history.now());
        if state.world.catalog == CatalogKind::OldHive {
            state.deliver_late(|sender| sender == writer);
        }
        state.history.writer(writer).locks_left = state.world.metastore.age_locks(writer);
        match state.any_writer() {
            Some(next) => _ = self.turn.send_replace(next),
            None => state.wind_up(),
        }
    }

    /// Lets others act, and gives the turn away with this chance. Fails for a request that has outlived its statement.
    async fn offer_turn(&self, writer: usize, chance: f64) -> Result<(), HttpErrorKind> {
        self.await_turn(writer).await;
        {
            let mut state = self.state();
            if !state.history.running().contains(&writer) {
                return Err(HttpErrorKind::Interrupted);
            }
            state.meanwhile();
            if state.random.random_bool(chance) {
                self.turn.send_replace(state.any_writer().unwrap());
            }
        }
        self.await_turn(writer).await;
        Ok(())
    }

    pub async fn carry(&self, writer: usize, request: Request) -> Answer {
        {
            let mut state = self.state();
            if !state.history.running().contains(&writer) {
                return Ok(state.world.answer(&request));
            }
            if state.history.writer(writer).is_killed() {
                return Err(HttpErrorKind::Connect);
            }
            if !is_for_version(&request) {
                return state.carry_file(writer, request);
            }
            if is_commit(&request) {
                state.committing.insert(writer);
            }
        }
        // Mostly the writer goes on, so that others fall whole commits behind.
        self.offer_turn(writer, if is_read(&request) { 0.25 } else { 0.6 }).await?;
        let fault = self.state().draw_fault(writer, &request);
        if is_commit(&request) {
            self.state().history.note_commit(writer, &request);
        }
        if fault == Some(Twice) {
            let status = self.state().arrive(writer, &request).status();
            self.state().history.trace.push(format!("{writer}: the first copy of its next request gets {status}"));
            self.offer_turn(writer, 0.5).await?;
        }
        let mut state = self.state();
        let answer = state.deliver(writer, &request, fault);
        state.committing.remove(&writer);
        let status = answer.as_ref().map(Response::status);
        state.history.trace.push(format!("{writer}: {} {fault:?} {status:?}", describe(&request)));
        if is_read(&request) && status.is_ok_and(|status| status.is_success()) {
            state.history.writer(writer).loaded_at = state.history.now();
        }
        answer
    }
}

impl State {
    fn any_writer(&mut self) -> Option<usize> {
        self.history.running().choose(&mut self.random)
    }

    /// What may happen between any two requests: a late one arrives, a lock expires, or the other engine commits.
    fn meanwhile(&mut self) {
        if !self.late.is_empty() && self.random.random_bool(0.15) {
            let (writer, request) = self.late.swap_remove(self.random.random_range(0..self.late.len()));
            self.arrive_late(writer, &request);
        }
        if self.may_expire_locks() {
            self.world.metastore.expire_overdue_lock();
        }
        // No load can show a writer what happens while its commit is on the way, so that moment is favoured.
        let chance = if self.committing.is_empty() { 0.12 } else { 0.6 };
        while let Some(operation) = self.operations.pop_if(|_| self.random.random_bool(chance)) {
            self.run_other_engine(operation);
        }
    }

    fn run_other_engine(&mut self, operation: &Operation) {
        if self.other_engine.run(operation, &mut self.world, self.history.now() + 1, &mut self.random) {
            self.history.trace.push(format!("another engine: {}", operation.name));
        }
    }

    /// Before Hive 2.3.10, nothing can stop a commit that arrives after its lock has gone.
    fn may_expire_locks(&self) -> bool {
        let has_commit_on_way = !self.committing.is_empty() || self.late.iter().any(|(_, request)| is_commit(request));
        self.world.catalog != CatalogKind::OldHive || !has_commit_on_way
    }

    fn wind_up(&mut self) {
        self.deliver_late(|_| true);
        while let Some(operation) = self.later_operations.pop() {
            self.run_other_engine(operation);
        }
        for writer in self.history.writers.keys() {
            self.world.metastore.age_locks(*writer);
        }
    }

    fn draw_fault(&mut self, writer: usize, request: &Request) -> Option<Fault> {
        let Self { random, fault_rate, world, .. } = self;
        let file_fault = random.random_bool(*fault_rate / 3.0).then(|| *FILE_FAULTS.choose(random).unwrap());
        self.file_faults.insert(writer, file_fault);
        if !random.random_bool(if is_read(request) { *fault_rate } else { *fault_rate * 3.0 }) {
            return None;
        }
        let fault = faults::choose(world.catalog, is_read(request), random);
        let is_possible = match fault {
            LocksExpire => self.may_expire_locks(),
            // It would arrive after its lock has been released.
            Echo => self.world.catalog != CatalogKind::OldHive || !is_commit(request),
            Before(Failure::GlueException(_)) | After(Failure::GlueException(_)) => is_for_catalog(request),
            _ => true,
        };
        if !is_possible {
            return None;
        }
        self.history.writer(writer).faults.push((fault, subject(request)));
        Some(fault)
    }

    fn carry_file(&mut self, writer: usize, request: Request) -> Answer {
        let key = subject(&request);
        let mut fault = self.file_faults.get(&writer).copied().flatten();
        match request.method().as_str() {
            _ if !key.ends_with(".parquet") && !key.ends_with(".avro") => fault = None,
            "GET" | "HEAD" => {}
            "PUT" => self.history.writer(writer).files.push(key),
            _ => {
                fault = fault.or(self.deletion_fault.filter(|(ending, _)| key.ends_with(ending)).map(|(_, it)| it));
                self.history.failed_deletions.extend(fault.map(|_| (writer, key.clone())));
                self.history.note_deletion(writer, key);
            }
        }
        self.deliver(writer, &request, fault)
    }

    fn deliver(&mut self, writer: usize, request: &Request, fault: Option<Fault>) -> Answer {
        let failure = match fault {
            None | Some(Twice) => return Ok(self.arrive(writer, request)),
            Some(Echo) => {
                let response = self.arrive(writer, request);
                if response.status().is_success() {
                    self.late.push((writer, request.clone()));
                }
                return Ok(response);
            }
            Some(LocksExpire) => {
                self.world.metastore.remove_locks(writer);
                return Ok(self.arrive(writer, request));
            }
            Some(Killed) => Failure::Unreachable,
            Some(Before(failure)) => failure,
            Some(After(failure)) => {
                self.arrive(writer, request);
                failure
            }
            Some(Late(failure)) => {
                self.late.push((writer, request.clone()));
                failure
            }
        };
        match failure {
            Failure::Unreachable => Err(HttpErrorKind::Connect),
            Failure::TimedOut => Err(HttpErrorKind::Timeout),
            Failure::HungUp => Err(HttpErrorKind::Interrupted),
            Failure::Status(status) => Ok(reply(status, "")),
            Failure::Busy => Ok(with_header(reply(503, ""), "retry-after", "0")),
            Failure::GlueException(name) => Ok(exception(name)),
        }
    }

    fn arrive(&mut self, writer: usize, request: &Request) -> Response {
        let old_q = self.world.field_id_of_q();
        let response = self.world.answer(request);
        if let Some(new_q) = self.world.field_id_of_q().filter(|id| Some(*id) != old_q) {
            self.history.conversions.insert(new_q, writer);
        }
        if let Some(commit) = &mut self.history.writer(writer).commit {
            commit.has_landed |=
                is_for_rest(request) && commit.body == request.body() && response.status().is_success();
        }
        response
    }

    fn arrive_late(&mut self, writer: usize, request: &Request) {
        let status = self.arrive(writer, request).status();
        self.history.trace.push(format!("late, of {writer}: {} {status}", describe(request)));
    }

    fn deliver_late(&mut self, is_due: impl Fn(usize) -> bool) {
        for (writer, request) in self.late.extract_if(.., |(writer, _)| is_due(*writer)).collect_vec() {
            self.arrive_late(writer, &request);
        }
    }
}

/// A request as the trace shows it.
fn describe(request: &Request) -> String {
    let actions = updates(request).iter().map(|update| format!(" {}", update["action"].as_str().unwrap())).join("");
    format!("{} {}{actions}", request.method(), subject(request))
}

/// One writer's end of the network.
struct Link {
    network: Arc<Network>,
    writer: usize,
}

#[async_trait]
impl HttpService for Link {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let body = object_store::client::HttpResponseBody::new(body).bytes().await?;
        match self.network.carry(self.writer, Request::from_parts(head, body)).await {
            Ok(response) => Ok(response.map(Into::into)),
            Err(kind) => Err(HttpError::new(kind, std::io::Error::other("injected"))),
        }
    }
}

impl std::fmt::Debug for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Link({})", self.writer)
    }
}

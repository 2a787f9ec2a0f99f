//! A network on which a seed decides which request moves next, and what goes wrong with it.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::channel::oneshot;
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::fake::catalog::Catalog;
use super::fake::store::Store;
use super::fake::{Request, Response, reply, with_header};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The request has no effect.
    Before(Ending),
    /// It takes effect, but the client is not told.
    After(Ending),
    /// It takes effect at some time after the client has given up.
    Late(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Broken(HttpErrorKind),
    Status(u16),
    /// 503 with `Retry-After`.
    Busy,
}

const FAULTS: [Fault; 15] = {
    use {Ending::*, Fault::*, HttpErrorKind::*};
    [
        Before(Broken(Connect)),
        Before(Broken(Timeout)),
        Before(Status(409)),
        Before(Status(429)),
        Before(Status(500)),
        Before(Status(503)),
        Before(Busy),
        After(Broken(Timeout)),
        After(Broken(Interrupted)),
        After(Broken(Request)),
        After(Status(500)),
        After(Status(502)),
        After(Busy),
        Late(Broken(Timeout)),
        Late(Status(504)),
    ]
};

type Answer = Result<Response, HttpErrorKind>;

#[derive(Clone)]
pub struct Network(pub Arc<Mutex<State>>);

pub struct State {
    pub store: Store,
    pub catalog: Catalog,
    pub random: StdRng,
    /// The share of reads that fail. That of writes is twice as high.
    pub fault_rate: f64,
    /// How many writers are at work. No request moves until each has sent one, which makes a run repeatable.
    pub writers: usize,
    /// The writers whose turn to start has not come.
    pub unstarted: Vec<oneshot::Sender<()>>,
    pub faults: usize,
    waiting: Vec<(Request, oneshot::Sender<Answer>)>,
    late: Vec<Request>,
}

impl Network {
    pub fn new(seed: u64, warehouse: &str) -> Self {
        Self(Arc::new(Mutex::new(State {
            store: Store::default(),
            catalog: Catalog::new(warehouse),
            random: StdRng::seed_from_u64(seed),
            fault_rate: 0.0,
            writers: 1,
            unstarted: vec![],
            faults: 0,
            waiting: vec![],
            late: vec![],
        })))
    }

    pub fn with<T>(&self, access: impl FnOnce(&mut State) -> T) -> T {
        access(&mut self.0.lock().unwrap())
    }
}

impl State {
    /// Lets one writer go on, if all are waiting.
    pub fn step(&mut self) {
        let blocked = self.waiting.len() + self.unstarted.len();
        if blocked < self.writers || blocked == 0 {
            return;
        }
        if let Some(start) = self.unstarted.pop() {
            return start.send(()).unwrap();
        }
        if !self.late.is_empty() && self.random.random_bool(0.15) {
            let request = self.late.swap_remove(self.random.random_range(0..self.late.len()));
            self.deliver(&request);
        }
        // Mostly the one that moved last, so that some writers fall whole commits behind.
        let last = self.waiting.len() - 1;
        let next = if self.random.random_bool(0.7) { last } else { self.random.random_range(0..=last) };
        let (request, client) = self.waiting.remove(next);
        client.send(self.handle(request)).unwrap();
    }

    pub fn deliver_late_requests(&mut self) {
        for request in std::mem::take(&mut self.late) {
            self.deliver(&request);
        }
    }

    fn handle(&mut self, request: Request) -> Answer {
        let rate = if request.method().is_safe() { self.fault_rate } else { self.fault_rate * 2.0 };
        if !self.random.random_bool(rate) {
            return Ok(self.deliver(&request));
        }
        self.faults += 1;
        let fault = *FAULTS.choose(&mut self.random).unwrap();
        let (Fault::Before(ending) | Fault::After(ending) | Fault::Late(ending)) = fault;
        match fault {
            Fault::Before(_) => {}
            Fault::After(_) => _ = self.deliver(&request),
            Fault::Late(_) => self.late.push(request),
        }
        match ending {
            Ending::Broken(kind) => Err(kind),
            Ending::Status(status) => Ok(reply(status, "")),
            Ending::Busy => Ok(with_header(reply(503, ""), "retry-after", "0")),
        }
    }

    fn deliver(&mut self, request: &Request) -> Response {
        if !request.uri().path().starts_with("/v1/") {
            return self.store.answer(request);
        }
        let response = self.catalog.answer(request);
        for (location, bytes) in self.catalog.written.drain(..) {
            self.store.put(location.trim_start_matches("s3://").into(), bytes);
        }
        response
    }
}

#[async_trait]
impl HttpService for Network {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let body = object_store::client::HttpResponseBody::new(body).bytes().await?;
        let (client, answer) = oneshot::channel();
        self.with(|state| {
            state.waiting.push((Request::from_parts(head, body), client));
            state.step();
        });
        match answer.await.unwrap() {
            Ok(response) => Ok(response.map(Into::into)),
            Err(kind) => Err(HttpError::new(kind, std::io::Error::other("injected"))),
        }
    }
}

impl std::fmt::Debug for Network {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Network")
    }
}

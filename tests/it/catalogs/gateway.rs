//! A gateway in front of any server, which sends a request of its own before each one that would change something.

use std::sync::Mutex;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion_evolve::{Catalog, Session};
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpResponseBody, HttpService};

use super::fake::Request;
use super::session_at;
use crate::lake::Lake;

/// The body of the gateway's own request, given the client's. The rest of the two is alike.
type Forerunner = Box<dyn FnMut(&Request) -> Option<Bytes> + Send>;

struct Gateway(reqwest::Client, Mutex<Forerunner>);

pub async fn session_behind(lake: &Lake, first: impl FnMut(&Request) -> Option<Bytes> + Send + 'static) -> Session {
    let client = HttpClient::new(Gateway(reqwest::Client::new(), Mutex::new(Box::new(first))));
    let catalog = Catalog::builder("iceberg").properties(&lake.properties).http_client(client).open().await;
    session_at(catalog.unwrap(), &lake.namespace)
}

#[async_trait]
impl HttpService for Gateway {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, HttpResponseBody::new(body).bytes().await?);
        let first = if request.method().is_safe() { None } else { self.1.lock().unwrap()(&request) };
        if let Some(body) = first {
            self.0.call(request.clone().map(|_| body.into())).await?;
        }
        self.0.call(request.map(Into::into)).await
    }
}

impl std::fmt::Debug for Gateway {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Gateway")
    }
}

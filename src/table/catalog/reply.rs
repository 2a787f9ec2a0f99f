//! The reply of a catalog that speaks HTTP.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, RETRY_AFTER};
use http::{HeaderValue, Request, StatusCode};
use itertools::Itertools;
use object_store::client::{HttpClient, HttpError};
use serde_json::Value;

use crate::table::io::Properties;

/// The longest pause before a retry, whatever the server asks for.
const LONGEST_DELAY: Duration = Duration::from_secs(30);

pub(super) struct Reply {
    pub status: StatusCode,
    pub body: Bytes,
    pub retry_after: Option<Duration>,
    /// The request's tokens, which a complaint may quote.
    secrets: Properties,
}

impl Reply {
    pub async fn fetch(http: &HttpClient, request: Request<Bytes>) -> Result<Self, HttpError> {
        let token =
            |name| Some((format!("token.{name}"), request.headers().get(name)?.to_str().ok()?.rsplit(' ').next()?));
        let secrets = [AUTHORIZATION.as_str(), "original-authorization", "x-amz-security-token"];
        let secrets = secrets.into_iter().filter_map(token).collect();
        let (head, body) = http.execute(request.map(Into::into)).await?.into_parts();
        let seconds = |value: &HeaderValue| value.to_str().ok()?.parse().ok();
        let retry_after = head.headers.get(RETRY_AFTER).map(|value| Duration::from_secs(seconds(value).unwrap_or(1)));
        let retry_after = retry_after.map(|delay| delay.min(LONGEST_DELAY));
        Ok(Self { status: head.status, body: body.bytes().await?, retry_after, secrets })
    }

    /// The status and the server's words, as Iceberg, OAuth2 or AWS lays them out.
    pub fn complaint(&self) -> String {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let places = ["/__type", "/error/message", "/error", "/error_description", "/message", "/Message"];
        let words = places.iter().filter_map(|place| json.pointer(place)?.as_str());
        // AWS goes on to print the signed request, session token included.
        let words = words.filter_map(|text| text.lines().next());
        self.secrets.scrub(&[self.status.to_string().as_str()].into_iter().chain(words).join(": "))
    }
}

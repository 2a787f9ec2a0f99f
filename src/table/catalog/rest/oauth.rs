//! OAuth2's client credentials flow.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Request};
use object_store::client::HttpClient;
use serde_json::Value;

use super::super::reply::Reply;
use super::auth::authorization;
use super::client::own_headers;
use crate::error::{Error, Result};
use crate::table::io::{Properties, causes, endpoint, redact};

/// An OAuth2 server, and our client credentials for it.
pub(super) struct Issuer {
    http: HttpClient,
    url: String,
    headers: HeaderMap,
    form: String,
    /// Of a token that comes without one.
    lifetime: Duration,
    secrets: Properties,
    /// The properties to look at if it fails.
    settings: &'static str,
}

impl Issuer {
    /// `None` if the properties hold no client secret.
    pub fn new(uri: &str, properties: &Properties, http: &HttpClient) -> Result<Option<Self>> {
        // In the name of a variable, an underscore stands for a hyphen.
        let nested = |name: &str| {
            properties.first(&[&format!("auth.oauth2.{name}"), &format!("auth.oauth2.{}", name.replace('_', "-"))])
        };
        let mut headers = own_headers(properties, HeaderMap::new())?;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        let scope = properties.get("scope").or(nested("scope"));
        let mut secrets = properties.clone();
        let (id, secret, scope, settings) = match (properties.get("credential"), nested("client_secret")) {
            (Some(both), _) => {
                let (id, secret) = both.split_once(':').map_or((None, both), |(id, secret)| (Some(id), secret));
                (id, Some(secret), scope.or(Some("catalog")), "credential, scope and oauth2-server-uri")
            }
            // PyIceberg's newer form, which follows RFC 6749 and not Iceberg's own endpoint.
            (None, Some(secret)) => {
                let basic = BASE64_STANDARD.encode(format!("{}:{secret}", nested("client_id").unwrap_or_default()));
                headers.insert(AUTHORIZATION, authorization("Basic", &basic)?);
                secrets.0.insert("secret".into(), basic);
                (None, None, scope, "the properties under auth.oauth2")
            }
            (None, None) => return Ok(None),
        };
        let url = match properties.get("oauth2-server-uri").or(nested("token_url")) {
            Some(url) => endpoint("oauth2-server-uri", url)?.into(),
            None => format!("{uri}/v1/oauth/tokens"),
        };
        let fields = [
            ("grant_type", Some("client_credentials")),
            ("client_id", id),
            ("client_secret", secret),
            ("scope", scope),
            ("audience", properties.get("audience")),
            ("resource", properties.get("resource")),
        ];
        let fields = fields.into_iter().filter_map(|(key, value)| Some((key, value?)));
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let lifetime = nested("expires_in").and_then(seconds).unwrap_or(Duration::MAX);
        Ok(Some(Self { http: http.clone(), url, headers, form, lifetime, secrets, settings }))
    }

    /// An `Authorization` header, and how long it holds.
    pub async fn issue(&self) -> Result<(HeaderValue, Duration)> {
        let failed = |cause: &str| Error::Storage {
            location: redact(&self.url),
            message: format!("{}. Check {}.", self.secrets.scrub(cause).trim_end_matches('.'), self.settings),
        };
        let request = Request::post(&self.url).body(Bytes::from(self.form.clone()));
        let mut request = request.map_err(|error| failed(&error.to_string()))?;
        *request.headers_mut() = self.headers.clone();
        let reply = Reply::fetch(&self.http, request).await.map_err(|error| failed(&causes(&error)))?;
        if !reply.status.is_success() {
            return Err(failed(&reply.complaint()));
        }
        let issued: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let token = issued["access_token"].as_str().ok_or_else(|| failed("it sent no access token"))?;
        // Entra sends the number as text.
        let lifetime = seconds(issued["expires_in"].to_string().trim_matches('"'));
        Ok((authorization("Bearer", token)?, lifetime.unwrap_or(self.lifetime)))
    }
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

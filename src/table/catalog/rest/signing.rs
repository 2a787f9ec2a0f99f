//! Remote signing: the catalog holds the keys to S3, and signs each of our requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use http::header::CACHE_CONTROL;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use itertools::Itertools;
use object_store::client::HttpRequest;
use serde::Deserialize;
use serde_json::json;

use super::client::{Call, Client};
use crate::error::Result;
use crate::table::io::{Properties, RequestSigner, endpoint, spawn};

type Headers = BTreeMap<String, Vec<String>>;

/// A table's `remote-signing-config`.
#[derive(Default, Deserialize)]
pub(super) struct SigningConfig {
    properties: Option<BTreeMap<String, String>>,
    headers: Option<Headers>,
}

pub(super) struct RemoteSigner {
    client: Arc<Client>,
    /// A route of the catalog's, or a whole URL.
    route: String,
    headers: HeaderMap,
    properties: Option<BTreeMap<String, String>>,
    table_token: Option<String>,
}

impl RemoteSigner {
    /// `None` unless the table at `route`, which came with `vended_properties` and `config`, is to be reached so.
    pub fn new(
        client: &Arc<Client>,
        route: &str,
        vended_properties: &Properties,
        config: Option<SigningConfig>,
    ) -> Result<Option<Self>> {
        const ENABLED: &str = "s3.remote-signing-enabled";
        let all = client.properties.with(vended_properties);
        let is_pyicebergs = all.get("s3.signer") == Some("S3V4RestSigner");
        if client.own.flag(ENABLED)? == Some(false) || !all.flag(ENABLED)?.unwrap_or(is_pyicebergs || config.is_some())
        {
            return Ok(None);
        }
        let base = all.first(&["signer.uri", "s3.signer.uri"]);
        // Servers that came before the route `sign` have one endpoint for all tables.
        let is_older = config.is_none() && (is_pyicebergs || all.get("s3.signer.uri").is_some());
        let route = match all.first(&["signer.endpoint", "s3.signer.endpoint"]).or(is_older.then_some("v1/aws/s3/sign"))
        {
            Some(url) if url.contains("://") => endpoint("signer.endpoint", url)?.into(),
            Some(path) => {
                let base = base.or(client.properties.get("uri")).unwrap_or_default().trim_end_matches('/');
                endpoint("signer.uri", &format!("{base}/{}", path.trim_start_matches('/')))?.into()
            }
            None => format!("{route}/sign"),
        };
        let SigningConfig { properties, headers } = config.unwrap_or_default();
        let headers = header_map(headers.unwrap_or_default()).ok_or_else(|| client.inaccessible(&route, NOT_HTTP))?;
        let table_token = vended_properties.get("token").map(Into::into);
        Ok(Some(Self { client: client.clone(), route, headers, properties, table_token }))
    }
}

const NOT_HTTP: &str = "the signer's headers or URI are not valid in HTTP";

#[async_trait]
impl RequestSigner for RemoteSigner {
    async fn sign(&self, request: &mut HttpRequest, region: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Signed {
            uri: String,
            headers: Headers,
        }
        let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let mut body = json!({
            "region": region,
            "uri": request.uri().to_string(),
            "method": request.method().as_str(),
            "headers": headers.into_group_map(),
        });
        if let Some(properties) = &self.properties {
            body["properties"] = json!(properties);
        }
        // The signer must see which keys are to go.
        if let (Some("delete"), Some(keys)) = (request.uri().query(), request.body().as_bytes()) {
            body["body"] = json!(String::from_utf8_lossy(keys));
        }
        let mut call = Call::new(Method::POST, &self.route, body.to_string().into());
        call.headers = self.headers.clone();
        call.table_token = self.table_token.clone();
        let client = self.client.clone();
        let reply = spawn(async move { client.ask(&call).await }).await?;
        let signed: Signed = self.client.parse(&self.route, &reply)?;
        let (Ok(uri), Some(mut headers)) = (signed.uri.parse::<Uri>(), header_map(signed.headers)) else {
            return Err(self.client.inaccessible(&self.route, NOT_HTTP));
        };
        // That one is about the signature. It would be stored with the object.
        headers.remove(CACHE_CONTROL);
        *request.uri_mut() = uri;
        request.headers_mut().extend(headers);
        Ok(())
    }
}

fn header_map(headers: Headers) -> Option<HeaderMap> {
    let header = |(name, values): (String, Vec<String>)| {
        HeaderName::try_from(name).ok().zip(HeaderValue::try_from(values.join(",")).ok())
    };
    headers.into_iter().map(header).collect()
}

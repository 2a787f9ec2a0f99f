//! Proving to a REST catalog who we are: a bearer token, OAuth2 client credentials, a password, or SigV4.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use aws_sigv4::http_request::{PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredentialProvider};
use object_store::client::HttpClient;
use object_store::{RetryConfig, StaticCredentialProvider};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::client::Reply;
use crate::error::{Error, Result, invalid};
use crate::io::{Properties, aws_credential, causes, endpoint, redact};

pub(super) struct Auth {
    /// The value of the `Authorization` header.
    current: Mutex<Option<Token>>,
    issuer: Option<Issuer>,
    signer: Option<Signer>,
}

struct Token {
    header: HeaderValue,
    renew_at: Option<Instant>,
}

impl Token {
    fn new(scheme: &str, secret: &str, renew_at: Option<Instant>) -> Result<Self> {
        let Ok(mut header) = HeaderValue::try_from(format!("{scheme} {secret}")) else {
            invalid!("The catalog's token holds a character that HTTP does not allow.");
        };
        header.set_sensitive(true);
        Ok(Self { header, renew_at })
    }
}

impl Auth {
    pub fn new(uri: &str, properties: &Properties, http: &HttpClient) -> Result<Self> {
        let kind = properties.first(&["rest.auth.type", "auth.type"]).map(str::to_lowercase);
        let basic = |part: &str| properties.first(&[&format!("rest.auth.basic.{part}"), &format!("auth.basic.{part}")]);
        let token = match kind.as_deref() {
            Some("basic") => {
                let (Some(user), Some(password)) = (basic("username"), basic("password")) else {
                    invalid!("Basic authentication needs rest.auth.basic.username and rest.auth.basic.password.");
                };
                Some(Token::new("Basic", &BASE64_STANDARD.encode(format!("{user}:{password}")), None)?)
            }
            None | Some("none" | "noop" | "oauth2" | "sigv4") => {
                properties.get("token").map(|token| Token::new("Bearer", token, None)).transpose()?
            }
            Some(other) => invalid!("The authentication type must be none, basic, oauth2 or sigv4, not '{other}'."),
        };
        let signs = kind.as_deref() == Some("sigv4") || properties.flag("rest.sigv4-enabled")? == Some(true);
        let signer = signs.then(|| Signer::new(properties)).transpose()?;
        Ok(Self { current: Mutex::new(token), issuer: Issuer::new(uri, properties, http)?, signer })
    }

    /// Adds the headers. Returns the token among them, to be passed to [`Self::forget`].
    pub async fn authorize(
        &self,
        request: &mut Request<Bytes>,
        table_token: Option<&str>,
    ) -> Result<Option<HeaderValue>> {
        let token = match table_token {
            Some(token) => Some(Token::new("Bearer", token, None)?.header),
            None => self.token().await?,
        };
        if let Some(token) = &token {
            request.headers_mut().insert(AUTHORIZATION, token.clone());
        }
        if let Some(signer) = &self.signer {
            signer.sign(request).await?;
        }
        Ok(token)
    }

    async fn token(&self) -> Result<Option<HeaderValue>> {
        let mut current = self.current.lock().await;
        let is_due = |token: &Token| token.renew_at.is_some_and(|time| time <= Instant::now());
        if let Some(issuer) = self.issuer.as_ref().filter(|_| current.as_ref().is_none_or(is_due)) {
            *current = Some(issuer.issue().await?);
        }
        Ok(current.as_ref().map(|token| token.header.clone()))
    }

    /// Gives up a token that the server refused. False if there is no way to another.
    pub async fn forget(&self, refused: Option<&HeaderValue>) -> bool {
        if self.issuer.is_some() {
            self.current.lock().await.take_if(|token| Some(&token.header) == refused);
        }
        self.issuer.is_some()
    }
}

/// An OAuth2 server, and our client credentials for it.
struct Issuer {
    http: HttpClient,
    url: String,
    form: String,
    secrets: Properties,
}

impl Issuer {
    fn new(uri: &str, properties: &Properties, http: &HttpClient) -> Result<Option<Self>> {
        let (id, secret) = match (properties.get("credential"), properties.get("auth.oauth2.client_secret")) {
            (Some(both), _) => both.split_once(':').map_or((None, both), |(id, secret)| (Some(id), secret)),
            (None, Some(secret)) => (properties.get("auth.oauth2.client_id"), secret),
            (None, None) => return Ok(None),
        };
        let url = match properties.first(&["oauth2-server-uri", "auth.oauth2.token_url"]) {
            Some(url) => endpoint("oauth2-server-uri", url)?.into(),
            None => format!("{uri}/v1/oauth/tokens"),
        };
        let fields = [
            ("grant_type", Some("client_credentials")),
            ("client_id", id),
            ("client_secret", Some(secret)),
            ("scope", properties.first(&["scope", "auth.oauth2.scope"]).or(Some("catalog"))),
            ("audience", properties.get("audience")),
            ("resource", properties.get("resource")),
        ];
        let fields = fields.into_iter().filter_map(|(key, value)| Some((key, value?)));
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        Ok(Some(Self { http: http.clone(), url, form, secrets: properties.clone() }))
    }

    async fn issue(&self) -> Result<Token> {
        #[derive(Deserialize)]
        struct Issued {
            access_token: String,
            expires_in: Option<u32>,
        }
        let failed = |message| Error::Storage { location: redact(&self.url), message };
        let request = Request::post(&self.url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let request = request.body(Bytes::from(self.form.clone())).map_err(|error| failed(error.to_string()))?;
        let asked = Instant::now();
        let reply = Reply::fetch(&self.http, request).await.map_err(|error| failed(causes(&error)))?;
        if !reply.status.is_success() {
            return Err(failed(self.secrets.scrub(&reply.complaint())));
        }
        // The parser's message could quote the token.
        let issued: Issued =
            serde_json::from_slice(&reply.body).map_err(|_| failed("it sent no access token".into()))?;
        let renew_at = issued.expires_in.map(|seconds| asked + Duration::from_secs(seconds.into()) * 9 / 10);
        Token::new("Bearer", &issued.access_token, renew_at)
    }
}

/// AWS Signature Version 4, for Glue and S3 Tables.
struct Signer {
    credentials: AwsCredentialProvider,
    region: String,
    service: String,
}

impl Signer {
    fn new(properties: &Properties) -> Result<Self> {
        let environment = AmazonS3Builder::from_env();
        let named = properties.first(&["rest.signing-region", "client.region", "s3.region"]).map(String::from);
        let keys = [AmazonS3ConfigKey::Region, AmazonS3ConfigKey::DefaultRegion];
        let Some(region) = named.or_else(|| keys.iter().find_map(|key| environment.get_config_value(key))) else {
            invalid!("SigV4 needs the property rest.signing-region.");
        };
        let credentials: AwsCredentialProvider = match aws_credential(properties, &["rest", "client", "s3"])? {
            Some(credential) => Arc::new(StaticCredentialProvider::new(credential)),
            // Only a store gives out object_store's search of the environment. This one is never asked for a file.
            None => {
                let retry = RetryConfig { max_retries: 2, ..Default::default() };
                let store = environment.with_bucket_name("unused").with_retry(retry).build();
                store.map_err(|error| cannot_sign(&error))?.credentials().clone()
            }
        };
        Ok(Self { credentials, region, service: properties.get("rest.signing-name").unwrap_or("execute-api").into() })
    }

    async fn sign(&self, request: &mut Request<Bytes>) -> Result<()> {
        // The signature takes the header's place, and Java's client moves a token aside like this.
        if let Some(token) = request.headers_mut().remove(AUTHORIZATION) {
            request.headers_mut().insert("original-authorization", token);
        }
        let keys = self.credentials.get_credential().await.map_err(|error| cannot_sign(&error))?;
        let identity =
            aws_credential_types::Credentials::new(&keys.key_id, &keys.secret_key, keys.token.clone(), None, "catalog");
        let identity = identity.into();
        let mut settings = SigningSettings::default();
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        let parameters = SigningParams::builder().identity(&identity).region(&self.region).name(&self.service);
        let parameters = parameters.time(SystemTime::now()).settings(settings).build();
        let parameters = parameters.map_err(|error| cannot_sign(&error))?.into();
        let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Bytes(request.body());
        let signed = SignableRequest::new(request.method().as_str(), request.uri().to_string(), headers, body)
            .and_then(|signable| sign(signable, &parameters));
        signed.map_err(|error| cannot_sign(&error))?.into_parts().0.apply_to_request_http1x(request);
        Ok(())
    }
}

fn cannot_sign(error: &(dyn std::error::Error + 'static)) -> Error {
    Error::Invalid(format!("Cannot sign for the catalog with AWS credentials: {}", causes(error)))
}

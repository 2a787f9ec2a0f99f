//! Google's access tokens. `object_store` knows every source but workload identity federation (AIP-4117).

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::Request;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use object_store::CredentialProvider;
use object_store::client::{HttpClient, HttpConnector};
use object_store::gcp::{GcpCredential, GcpCredentialProvider, GoogleCloudStorageBuilder};
use serde::Deserialize;
use serde_json::{Value, json};

use super::expiring::Expiring;
use super::http::Transport;
use super::{causes, redact};
use crate::error::{Error, Result, invalid};

/// The one scope that is asked for. It covers every Google Cloud service.
pub(crate) const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

/// The tokens of a credentials file, or else of Google's application default credentials.
pub(crate) fn tokens(file: Option<&str>, transport: Transport) -> Result<GcpCredentialProvider> {
    let json = file.map(read).transpose()?;
    if let Some(federated) = federated(json.as_deref(), &transport)? {
        return Ok(federated);
    }
    let builder = file.map_or_else(GoogleCloudStorageBuilder::from_env, |file| {
        GoogleCloudStorageBuilder::new().with_application_credentials(file)
    });
    // Only a store gives out its credentials. This one is never asked for a file.
    match builder.with_bucket_name("unused").with_http_connector(transport).build() {
        Ok(store) => Ok(store.credentials().clone()),
        Err(error) => invalid!("Google's credentials are not valid: {error}"),
    }
}

/// The tokens of workload identity federation, if `json`, or else the application default credentials, describe an
/// `external_account`.
pub(super) fn federated(json: Option<&str>, transport: &Transport) -> Result<Option<GcpCredentialProvider>> {
    let default = || {
        let named = std::env::var_os("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
        let usual = || Some(std::env::home_dir()?.join(".config/gcloud/application_default_credentials.json"));
        std::fs::read_to_string(named.or_else(usual)?).ok()
    };
    let json = json.map(String::from).or_else(default).unwrap_or_default();
    let json: Value = serde_json::from_str(json.trim_start_matches('\u{feff}')).unwrap_or_default();
    if json["type"] != "external_account" {
        return Ok(None);
    }
    if ["environment_id", "executable", "certificate"].iter().any(|kind| !json["credential_source"][kind].is_null()) {
        return Err(Error::Unsupported(
            "Google's external_account credentials are supported only with a credential_source that is a file or a \
             url. Set gcs.oauth2.token, or a REST catalog's token, to what gcloud auth print-access-token prints."
                .into(),
        ));
    }
    let Ok(account) = ExternalAccount::deserialize(&json) else {
        invalid!("Google's external_account file needs audience, subject_token_type, token_url and credential_source.");
    };
    let http = transport.connect(&Default::default()).map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(Some(Arc::new(Federated { account, http, token: Expiring::default() })))
}

fn read(file: &str) -> Result<String> {
    std::fs::read_to_string(file).map_err(|error| Error::Storage { location: file.into(), message: error.to_string() })
}

#[derive(Deserialize)]
struct ExternalAccount {
    audience: String,
    subject_token_type: String,
    token_url: String,
    service_account_impersonation_url: Option<String>,
    workforce_pool_user_project: Option<String>,
    credential_source: CredentialSource,
}

/// The file or URL that has the other identity provider's token.
#[derive(Deserialize)]
struct CredentialSource {
    file: Option<String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    format: Value,
}

struct Federated {
    account: ExternalAccount,
    http: HttpClient,
    token: Expiring<Arc<GcpCredential>>,
}

impl Federated {
    async fn subject_token(&self) -> Result<String> {
        let CredentialSource { file, url, headers, format } = &self.account.credential_source;
        let (source, text) = match (file, url) {
            (Some(file), _) => (file, read(file)?),
            (None, Some(url)) => {
                let request =
                    headers.iter().fold(Request::get(url), |request, (name, value)| request.header(name, value));
                (url, self.send(url, request, String::new()).await?)
            }
            (None, None) => invalid!("The credential_source of Google's external_account file needs a file or a url."),
        };
        match format["subject_token_field_name"].as_str() {
            Some(field) if format["type"] == "json" => token_in(source, &text, field),
            _ => Ok(text.trim().into()),
        }
    }

    async fn exchange(&self) -> Result<(Arc<GcpCredential>, Duration)> {
        let account = &self.account;
        let subject = self.subject_token().await?;
        let project = account.workforce_pool_user_project.as_ref();
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")
            .append_pair("requested_token_type", "urn:ietf:params:oauth:token-type:access_token")
            .append_pair("audience", &account.audience)
            .append_pair("scope", SCOPE)
            .append_pair("subject_token_type", &account.subject_token_type)
            .append_pair("subject_token", &subject)
            .extend_pairs(project.map(|project| ("options", json!({"userProject": project}).to_string())))
            .finish();
        let request = Request::post(&account.token_url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let reply = self.send(&account.token_url, request, form).await?;
        let mut bearer = token_in(&account.token_url, &reply, "access_token")?;
        let mut seconds =
            serde_json::from_str::<Value>(&reply).unwrap_or_default()["expires_in"].as_u64().unwrap_or(600);
        if let Some(url) = &account.service_account_impersonation_url {
            seconds = 3600;
            let request = Request::post(url).header(CONTENT_TYPE, "application/json");
            let request = request.header(AUTHORIZATION, format!("Bearer {bearer}"));
            let body = json!({"scope": [SCOPE], "lifetime": format!("{seconds}s")}).to_string();
            bearer = token_in(url, &self.send(url, request, body).await?, "accessToken")?;
        }
        Ok((Arc::new(GcpCredential { bearer }), Duration::from_secs(seconds)))
    }

    async fn send(&self, url: &str, request: http::request::Builder, body: String) -> Result<String> {
        let failed = |message| Error::Storage { location: redact(url), message };
        let request = request.body(body.into()).map_err(|error| failed(error.to_string()))?;
        let (head, body) = self.http.execute(request).await.map_err(|error| failed(causes(&error)))?.into_parts();
        let text = String::from_utf8_lossy(&body.bytes().await.map_err(|error| failed(causes(&error)))?).into_owned();
        if head.status.is_success() { Ok(text) } else { Err(failed(format!("{}: {text}", head.status))) }
    }
}

fn token_in(source: &str, json: &str, field: &str) -> Result<String> {
    let json: Value = serde_json::from_str(json).unwrap_or_default();
    let token = json[field].as_str().filter(|token| !token.contains(char::is_control));
    token
        .map(Into::into)
        .ok_or_else(|| Error::Storage { location: redact(source), message: format!("it has no {field}") })
}

#[async_trait]
impl CredentialProvider for Federated {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        let token = self.token.get(|| self.exchange()).await;
        token.map_err(|error| object_store::Error::Generic { store: "Google", source: error.into() })
    }
}

impl std::fmt::Debug for Federated {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Federated").field("audience", &self.account.audience).finish_non_exhaustive()
    }
}

//! Proving to a REST catalog who we are: by a token, a password, OAuth2, a cloud's identity, or SigV4.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request};
use object_store::azure::{AzureCredential, AzureCredentialProvider, MicrosoftAzureBuilder};
use object_store::client::HttpClient;
use object_store::gcp::GcpCredentialProvider;

use super::super::sigv4::Signer;
use super::oauth::Issuer;
use crate::error::{Error, Result, invalid};
use crate::table::io::{Aws, Expiring, Properties, Transport, causes, google};

/// The one scope that `object_store` asks Entra for. OneLake takes it.
const ENTRA_SCOPE: &str = "https://storage.azure.com/.default";

pub(super) struct Auth {
    source: Authorization,
    signer: Option<Signer>,
}

/// Where the `Authorization` header comes from.
enum Authorization {
    Fixed(Option<HeaderValue>),
    OAuth2(Box<Issuer>, Expiring<HeaderValue>),
    Google(GcpCredentialProvider),
    Entra(AzureCredentialProvider),
}

impl Auth {
    pub fn new(uri: &str, properties: &Properties, http: &HttpClient) -> Result<Self> {
        let kind = properties.first(&["rest.auth.type", "auth.type"]).map(str::to_lowercase);
        let source = match kind.as_deref() {
            Some("basic") => Authorization::Fixed(Some(basic(properties)?)),
            Some("google" | "org.apache.iceberg.gcp.auth.googleauthmanager") => google(properties)?,
            Some("entra") => entra(properties)?,
            None | Some("none" | "noop" | "oauth2" | "sigv4") => {
                let token = properties.get("token").map(|token| authorization("Bearer", token)).transpose()?;
                match Issuer::new(uri, properties, http)? {
                    Some(issuer) => {
                        Authorization::OAuth2(issuer.into(), token.map(Expiring::holding).unwrap_or_default())
                    }
                    None => Authorization::Fixed(token),
                }
            }
            Some(other) => {
                invalid!("The authentication type must be none, basic, oauth2, sigv4, google or entra, not '{other}'.")
            }
        };
        let signs = kind.as_deref() == Some("sigv4") || properties.flag("rest.sigv4-enabled")? == Some(true);
        Ok(Self { source, signer: signs.then(|| signer(properties)).transpose()? })
    }

    /// Adds the headers. Returns the token among them, to be passed to [`Self::forget`].
    pub async fn authorize(
        &self,
        request: &mut Request<Bytes>,
        table_token: Option<&str>,
    ) -> Result<Option<HeaderValue>> {
        let token = match table_token {
            Some(token) => Some(authorization("Bearer", token)?),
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
        let failed = |error: object_store::Error, advice: &str| {
            Error::Invalid(format!("Cannot get a token for the catalog. {advice} ({})", causes(&error)))
        };
        match &self.source {
            Authorization::Fixed(token) => Ok(token.clone()),
            Authorization::OAuth2(issuer, token) => token.get(|| issuer.issue()).await.map(Some),
            Authorization::Google(tokens) => {
                let advice = "Check auth.google.credentials_path, or run gcloud auth application-default login.";
                let token = tokens.get_credential().await.map_err(|error| failed(error, advice))?;
                authorization("Bearer", &token.bearer).map(Some)
            }
            Authorization::Entra(tokens) => {
                let advice = "Check AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, or run az login.";
                match &*tokens.get_credential().await.map_err(|error| failed(error, advice))? {
                    AzureCredential::BearerToken(token) => authorization("Bearer", token).map(Some),
                    _ => invalid!("Entra gave no token for the catalog. {advice}"),
                }
            }
        }
    }

    /// Gives up a token that the server refused. False if there is no way to another.
    pub async fn forget(&self, refused: Option<&HeaderValue>) -> bool {
        let Authorization::OAuth2(_, token) = &self.source else { return false };
        token.forget(|token| Some(token) == refused).await;
        true
    }

    /// The properties to look at if the server does not let us in.
    pub fn settings(&self) -> &'static str {
        match (&self.signer, &self.source) {
            (Some(_), _) => "rest.signing-name, rest.signing-region and the AWS credentials",
            (None, Authorization::Fixed(_)) => "token, credential or auth.type",
            (None, Authorization::OAuth2(..)) => "the client's rights, and scope",
            (None, Authorization::Google(_)) => "the account's rights, and header.x-goog-user-project",
            (None, Authorization::Entra(_)) => "the rights of the Entra identity",
        }
    }
}

pub(super) fn authorization(scheme: &str, secret: &str) -> Result<HeaderValue> {
    let Ok(mut header) = HeaderValue::try_from(format!("{scheme} {secret}")) else {
        invalid!("The catalog's token holds a character that HTTP does not allow. Copy it again, without line breaks.");
    };
    header.set_sensitive(true);
    Ok(header)
}

fn basic(properties: &Properties) -> Result<HeaderValue> {
    let part = |part: &str| properties.first(&[&format!("rest.auth.basic.{part}"), &format!("auth.basic.{part}")]);
    let (Some(user), Some(password)) = (part("username"), part("password")) else {
        invalid!("Basic authentication needs rest.auth.basic.username and rest.auth.basic.password.");
    };
    authorization("Basic", &BASE64_STANDARD.encode(format!("{user}:{password}")))
}

fn signer(properties: &Properties) -> Result<Signer> {
    let aws = Aws { properties, families: &["rest", "client", "s3"] };
    let Some(region) = aws.region(&["rest.signing-region", "client.region", "s3.region"])? else {
        invalid!("SigV4 needs the property rest.signing-region.");
    };
    Signer::new(&aws, &region, properties.get("rest.signing-name").unwrap_or("execute-api"))
}

fn google(properties: &Properties) -> Result<Authorization> {
    check_scope(properties, &["auth.google.scopes", "gcp.auth.scopes"], google::SCOPE)?;
    let file = ["auth.google.credentials_path", "auth.google.credentials-path", "gcp.auth.credentials-path"];
    Ok(Authorization::Google(google::tokens(properties.first(&file), Transport::of(properties, "rest")?)?))
}

/// The identities of Azure's `DefaultAzureCredential`. Storage keys in the environment are no tokens, and are left out.
fn entra(properties: &Properties) -> Result<Authorization> {
    check_scope(properties, &["auth.entra.scopes"], ENTRA_SCOPE)?;
    let identity =
        ["TENANT_ID", "CLIENT_ID", "CLIENT_SECRET", "FEDERATED_TOKEN_FILE", "AUTHORITY_HOST", "USE_AZURE_CLI"];
    let has_logged_in = std::env::home_dir().is_some_and(|home| home.join(".azure/azureProfile.json").exists());
    let mut builder = MicrosoftAzureBuilder::new().with_use_azure_cli(has_logged_in);
    for name in identity.map(|name| format!("AZURE_{name}")) {
        if let (Ok(key), Ok(value)) = (name.to_lowercase().parse(), std::env::var(name)) {
            builder = builder.with_config(key, value);
        }
    }
    if let Ok(url) = std::env::var("IDENTITY_ENDPOINT") {
        builder = builder.with_msi_endpoint(url);
    }
    for key in properties.0.keys().filter(|key| key.starts_with("auth.entra.") && *key != "auth.entra.scopes") {
        if key.replace('-', "_") != "auth.entra.managed_identity_client_id" {
            return Err(Error::Unsupported(format!("The property {key} cannot be honoured. Set AZURE_* variables.")));
        }
        builder = builder.with_client_id(&properties.0[key]);
    }
    // Only a store gives out its credentials. This one is never asked for a file.
    let builder = builder.with_account("unused").with_container_name("unused");
    match builder.with_http_connector(Transport::of(properties, "rest")?).build() {
        Ok(store) => Ok(Authorization::Entra(store.credentials().clone())),
        Err(error) => invalid!("The AZURE_* variables are not valid: {error}"),
    }
}

fn check_scope(properties: &Properties, keys: &[&str], only: &str) -> Result<()> {
    match keys.iter().find(|key| properties.get(key).is_some_and(|scopes| scopes != only)) {
        Some(key) => Err(Error::Unsupported(format!(
            "The property {key} can only be {only}. For another scope, use credential, oauth2-server-uri and scope."
        ))),
        None => Ok(()),
    }
}

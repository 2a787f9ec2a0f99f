//! Iceberg's storage properties, as the settings of `object_store`.

use std::sync::Arc;

use async_trait::async_trait;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureAccessKey, AzureConfigKey, AzureCredential, MicrosoftAzureBuilder};
use object_store::client::HttpClient;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::http::HttpBuilder;
use object_store::{CredentialProvider, ObjectStore};
use url::{Host, Url};

use super::location::{Root, redact};
use super::part_copy::Copying;
use super::patience::{Contacts, Patient, retry_config};
use super::s3_writes::{self, ObjectHeaders, Signing};
use super::vended::Vended;
use super::{Aws, Properties, Redirects, RequestSigner, Transport, google, http_client};
use crate::error::{Error, Result, invalid};
use crate::evolve::settings::{self, Scope};

/// The settings from which one store is built. What it leaves open comes from the environment.
pub(super) struct Settings {
    pub own: Properties,
    pub vended_properties: Properties,
    /// The credentials that renew `vended_properties`, and the location that those are for.
    pub vended: Option<(Arc<Vended>, String)>,
    pub signer: Option<Arc<dyn RequestSigner>>,
    pub client: Option<HttpClient>,
    pub contacts: Contacts,
}

type Store = Arc<dyn ObjectStore>;

impl Settings {
    pub fn build(&self, root: &Root) -> Result<Store> {
        let properties = self.own.with(&self.vended_properties);
        let scopes: &[Scope] = match root {
            Root::S3 { .. } => &[Scope::Storage, Scope::Aws, Scope::S3],
            Root::Gcs { .. } => &[Scope::Storage, Scope::Gcs],
            Root::Azure { .. } => &[Scope::Storage, Scope::Azure],
            Root::Web { .. } => &[],
        };
        settings::check_honoured(&properties.0, scopes)?;
        match root {
            Root::S3 { bucket } => self.s3(&properties, bucket),
            Root::Gcs { bucket } => self.gcs(&properties, bucket),
            Root::Azure { container, host } => self.azure(&properties, container, host.as_deref()),
            Root::Web { origin, query } => {
                let mut link = self.connection(&properties, "http")?;
                link.transport.query = query.clone();
                built(
                    HttpBuilder::new()
                        .with_url(origin)
                        .with_retry(link.retry.clone())
                        .with_http_connector(link)
                        .build(),
                )
            }
        }
    }

    fn s3(&self, properties: &Properties, bucket: &str) -> Result<Store> {
        let mut link = self.connection(properties, "s3")?;
        // A bucket is most likely where its catalog is.
        let regions = ["s3.region", "client.region", "rest.signing-region", "glue.region", "client.assume-role.region"];
        let region = aws(properties).region(&regions)?.unwrap_or("us-east-1".into());
        link.transport.signer = self.signer.clone().map(|signer| (signer, region.clone()));
        let credentials = match self.vended(|properties| aws(properties).keys())? {
            Some(vended) => vended,
            None => aws(&self.own).credentials(&region)?,
        };
        let signing = Signing { credentials: credentials.clone(), region: region.clone() };
        link.transport.object_headers = ObjectHeaders::of(properties, &signing)?;
        let builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_region(&region);
        let mut builder = builder
            .with_credentials(credentials)
            .with_retry(link.retry.clone())
            .with_http_connector(Copying { link, signing });
        let mut virtual_host = properties.flag("s3.path-style-access")? == Some(false)
            || properties.flag("s3.force-virtual-addressing")? == Some(true);
        let from_environment = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
        let from_environment = from_environment.iter().find_map(|key| builder.get_config_value(key));
        if let Some(text) = properties.get("s3.endpoint").or(from_environment.as_deref()) {
            let mut url = endpoint("s3.endpoint", text)?;
            let named_host = matches!(url.host(), Some(Host::Domain(_)));
            let host = format!("{bucket}.{}", url.host_str().unwrap_or_default());
            virtual_host = virtual_host && named_host && url.set_host(Some(&host)).is_ok();
            builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, url.as_str().trim_end_matches('/'));
        }
        builder = builder.with_virtual_hosted_style_request(virtual_host);
        let is_anonymous = properties.flag("s3.anonymous")?.or(properties.flag("s3.allow-anonymous")?) == Some(true);
        if is_anonymous || self.signer.is_some() {
            builder = builder.with_skip_signature(true);
        }
        built(s3_writes::configure(builder, properties)?.build())
    }

    fn gcs(&self, properties: &Properties, bucket: &str) -> Result<Store> {
        let link = self.connection(properties, "gcs")?;
        let key = properties.get("gcs.credentials-json");
        let token = |properties: &Properties| {
            Ok(properties.header_value("gcs.oauth2.token")?.map(|bearer| GcpCredential { bearer }))
        };
        let is_anonymous = properties.flag("gcs.no-auth")? == Some(true);
        let credentials = match self.credentials(token)? {
            None if !is_anonymous => google::federated(key, &link.transport)?,
            found => found,
        };
        let builder = match (credentials, key) {
            (Some(credentials), _) => GoogleCloudStorageBuilder::from_env().with_credentials(credentials),
            (None, Some(key)) => GoogleCloudStorageBuilder::new().with_service_account_key(key),
            (None, None) => GoogleCloudStorageBuilder::from_env(),
        };
        let mut builder = builder.with_bucket_name(bucket).with_retry(link.retry.clone()).with_http_connector(link);
        if let Some(text) = properties.get("gcs.service.host") {
            builder = builder.with_base_url(endpoint("gcs.service.host", text)?.as_str().trim_end_matches('/'));
        }
        if is_anonymous {
            // Writes ask for a credential even so, and would look for one on the network.
            let nobody = object_store::StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
            builder = builder.with_skip_signature(true).with_credentials(Arc::new(nobody));
        }
        built(builder.build())
    }

    fn azure(&self, properties: &Properties, container: &str, host: Option<&str>) -> Result<Store> {
        let link = self.connection(properties, "adls")?;
        let mut builder = MicrosoftAzureBuilder::from_env();
        let properties = &with_connection_string(properties);
        let named = properties.first(&["adls.account-name", "adls.auth.shared-key.account.name"]);
        let account = host.and_then(|host| host.split('.').next()).or(named).map(String::from);
        let Some(account) = account.or_else(|| builder.get_config_value(&AzureConfigKey::AccountName)) else {
            invalid!(
                "Name the Azure account: write abfss://{container}@ACCOUNT.dfs.core.windows.net/, or set adls.account-name."
            );
        };
        let host = host.filter(|host| host.contains('.'));
        let host = host.map_or_else(|| format!("{account}.dfs.core.windows.net"), Into::into);
        let keys = [format!("adls.connection-string.{host}"), format!("adls.connection-string.{account}")];
        let named = properties.first(&["adls.endpoint", &keys[0], &keys[1]]).map(String::from);
        let url = match named.or_else(|| pyicebergs_endpoint(properties, &account)) {
            Some(text) => Some(endpoint("adls.endpoint", &text)?.into()),
            None => builder.get_config_value(&AzureConfigKey::Endpoint),
        };
        builder = builder
            .with_endpoint(url.unwrap_or_else(|| format!("https://{}", host.replacen(".dfs.", ".blob.", 1))))
            .with_account(&account)
            .with_container_name(container);
        for (key, setting) in [
            ("adls.tenant-id", AzureConfigKey::AuthorityId),
            ("adls.client-id", AzureConfigKey::ClientId),
            ("adls.client-secret", AzureConfigKey::ClientSecret),
            ("adls.authority-host", AzureConfigKey::AuthorityHost),
        ] {
            if let Some(value) = properties.get(key) {
                builder = builder.with_config(setting, value);
            }
        }
        if let Some(credentials) = self.credentials(move |properties| azure_credential(properties, &account, &host))? {
            builder = builder.with_credentials(credentials);
        }
        if properties.flag("adls.anon")? == Some(true) {
            builder = builder.with_skip_signature(true);
        }
        built(builder.with_retry(link.retry.clone()).with_http_connector(link).build())
    }

    fn connection(&self, properties: &Properties, family: &str) -> Result<Patient> {
        let client = self.client.clone().map_or_else(|| http_client(properties, family, Redirects::Follow), Ok)?;
        let transport = Transport::new(client, properties);
        Ok(Patient { transport, retry: retry_config(properties, family)?, contacts: self.contacts.clone() })
    }

    /// The credential that `read` finds, taken whole from one source so that keys and tokens never mix.
    fn credentials<T: std::fmt::Debug + Send + Sync + 'static>(
        &self,
        read: impl Fn(&Properties) -> Result<Option<T>> + Send + Sync + 'static,
    ) -> Result<Option<Arc<dyn CredentialProvider<Credential = T>>>> {
        let own = read(&self.own);
        match self.vended(read)? {
            None => Ok(own?.map(|fixed| Arc::new(object_store::StaticCredentialProvider::new(fixed)) as _)),
            vended => Ok(vended),
        }
    }

    fn vended<T: Send + Sync + 'static>(
        &self,
        read: impl Fn(&Properties) -> Result<Option<T>> + Send + Sync + 'static,
    ) -> Result<Option<Arc<dyn CredentialProvider<Credential = T>>>> {
        let (Some((vended, location)), Some(_)) = (self.vended.clone(), read(&self.vended_properties)?) else {
            return Ok(None);
        };
        Ok(Some(Arc::new(Renewing { vended, location, read: Box::new(read) })))
    }
}

fn aws(properties: &Properties) -> Aws<'_> {
    Aws { properties, families: &["s3", "client"] }
}

fn built(store: object_store::Result<impl ObjectStore>) -> Result<Store> {
    Ok(Arc::new(store.map_err(|error| Error::Invalid(format!("The storage settings are not valid: {error}")))?))
}

/// Parses the URL of a server.
pub(crate) fn endpoint(key: &str, text: &str) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if url.password().is_some() => invalid!("The property {key} cannot hold a password."),
        Ok(url) if ["http", "https"].contains(&url.scheme()) && url.as_str().parse::<http::Uri>().is_ok() => Ok(url),
        _ => invalid!("The property {key} must be a URL that starts with http:// or https://, not '{}'.", redact(text)),
    }
}

/// The properties, with the parts of an `adls.connection-string` spelled out. Properties of their own win.
fn with_connection_string(properties: &Properties) -> Properties {
    let parts = properties.get("adls.connection-string").unwrap_or_default().split(';');
    let spelled = parts.filter_map(|part| match part.trim().split_once('=')? {
        ("AccountName", value) => Some(("adls.account-name", value)),
        ("AccountKey", value) => Some(("adls.account-key", value)),
        ("BlobEndpoint", value) => Some(("adls.endpoint", value)),
        ("SharedAccessSignature", value) => Some(("adls.sas-token", value)),
        _ => None,
    });
    spelled.collect::<Properties>().with(properties)
}

/// The address of an Azure account, as PyIceberg's properties spell it.
fn pyicebergs_endpoint(properties: &Properties, account: &str) -> Option<String> {
    let scheme = properties.get("adls.blob-storage-scheme").unwrap_or("https");
    Some(match properties.get("adls.blob-storage-authority") {
        Some(domain) if domain.starts_with('.') => format!("{scheme}://{account}{domain}"),
        Some(server) => format!("{scheme}://{server}/{account}"),
        None => format!("{scheme}://{}", properties.get("adls.account-host")?.replacen(".dfs.", ".blob.", 1)),
    })
}

fn azure_credential(properties: &Properties, account: &str, host: &str) -> Result<Option<AzureCredential>> {
    let properties = with_connection_string(properties);
    let keys = [format!("adls.sas-token.{host}"), format!("adls.sas-token.{account}")];
    if let Some(token) = properties.first(&[&keys[0], &keys[1], "adls.sas-token"]) {
        // A `+` in the signature is Base64, not a space.
        let query = token.trim_start_matches('?').replace('+', "%2B");
        let pairs = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        return Ok(Some(AzureCredential::SASToken(pairs)));
    }
    if let Some(key) = properties.first(&["adls.account-key", "adls.auth.shared-key.account.key"]) {
        let Ok(key) = AzureAccessKey::try_new(key) else {
            invalid!("The adls.account-key is not Base64 text. Copy it again from the storage account's keys.")
        };
        return Ok(Some(AzureCredential::AccessKey(key)));
    }
    Ok(properties.header_value("adls.token")?.map(AzureCredential::BearerToken))
}

type Reader<T> = Box<dyn Fn(&Properties) -> Result<Option<T>> + Send + Sync>;

/// A vended credential that is renewed while a store uses it.
struct Renewing<T> {
    vended: Arc<Vended>,
    location: String,
    read: Reader<T>,
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for Renewing<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let withdrawn = || {
            Error::Invalid("the catalog no longer vends credentials for it. Check this client's rights there".into())
        };
        let properties = self.vended.fresh(&self.location).await;
        let credential = properties.and_then(|properties| (self.read)(&properties)?.ok_or_else(withdrawn));
        credential
            .map(Arc::new)
            .map_err(|error| object_store::Error::Generic { store: "catalog", source: error.into() })
    }
}

impl<T> std::fmt::Debug for Renewing<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.vended.fmt(f)
    }
}

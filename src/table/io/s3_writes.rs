//! What S3 is told about each new object: its encryption, access list, tags and storage class.

use std::collections::BTreeMap;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method};
use itertools::Itertools;
use object_store::aws::{AmazonS3Builder, AwsAuthorizer, AwsCredentialProvider, Checksum};
use object_store::client::HttpRequest;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{FileAccess, Properties};
use crate::error::{Result, invalid};

const ACL: &str = "s3.acl";
const STORAGE_CLASS: &str = "s3.write.storage-class";
const TAGS: &str = "s3.write.tags.";
const CHECKSUM: &str = "s3.checksum-enabled";
pub(super) const DELETE_ENABLED: &str = "s3.delete-enabled";
/// Java's names, and PyIceberg's.
const SSE_TYPE: [&str; 2] = ["s3.sse.type", "s3.server-side-encryption"];
const SSE_KEY: [&str; 2] = ["s3.sse.key", "s3.sse-kms-key-id"];

enum Encryption<'a> {
    BucketDefault,
    /// With a key that AWS holds: the value of S3's header, and the ID of a KMS key.
    Managed(&'static str, Option<&'a str>),
    /// With a key that goes along with each request, and is a secret.
    Custom(&'a str),
}

impl<'a> Encryption<'a> {
    fn of(properties: &'a Properties) -> Result<Self> {
        Ok(match (properties.first(&SSE_TYPE).map(str::to_lowercase).as_deref(), properties.first(&SSE_KEY)) {
            (None, None) | (Some("none"), _) => Self::BucketDefault,
            (Some("s3" | "aes256"), _) => Self::Managed("AES256", None),
            (Some("kms" | "aws:kms"), key) => Self::Managed("aws:kms", key),
            (Some("dsse-kms" | "aws:kms:dsse"), key) => Self::Managed("aws:kms:dsse", key),
            (Some("custom"), Some(key)) => Self::Custom(key),
            (None, Some(_)) => invalid!("A key for S3's encryption needs s3.sse.type: kms, dsse-kms or custom."),
            _ => invalid!("The property s3.sse.type must be none, s3, kms, dsse-kms, or custom with an s3.sse.key."),
        })
    }

    /// Tells a custom key from any other, and does not give it away.
    fn fingerprint(&self) -> Option<String> {
        let Self::Custom(key) = self else { return None };
        Some(hex::encode(Sha256::digest(key)))
    }
}

/// Applies the settings that `object_store` has.
pub(super) fn configure(mut builder: AmazonS3Builder, properties: &Properties) -> Result<AmazonS3Builder> {
    if properties.flag(CHECKSUM)? == Some(true) {
        builder = builder.with_checksum_algorithm(Checksum::SHA256);
    }
    Ok(match Encryption::of(properties)? {
        Encryption::BucketDefault => builder,
        Encryption::Managed("aws:kms", Some(key)) => builder.with_sse_kms_encryption(key),
        Encryption::Managed(_, Some(key)) => builder.with_dsse_kms_encryption(key),
        Encryption::Managed(kind, None) => match "server_side_encryption".parse() {
            Ok(setting) => builder.with_config(setting, kind),
            Err(error) => invalid!("The property s3.sse.type cannot be applied: {error}"),
        },
        Encryption::Custom(key) => builder.with_ssec_encryption(key),
    })
}

/// What a bucket's requests are signed with.
#[derive(Clone)]
pub(super) struct Signing {
    pub credentials: AwsCredentialProvider,
    pub region: String,
}

impl Signing {
    /// Signs a request again whose headers have changed, if it was signed.
    pub async fn renew(&self, request: &mut HttpRequest) -> object_store::Result<()> {
        if request.headers_mut().remove(AUTHORIZATION).is_some() {
            let digest = request.headers().get("x-amz-content-sha256").and_then(|digest| hex::decode(digest).ok());
            let credential = self.credentials.get_credential().await?;
            let authorizer = AwsAuthorizer::new(&credential, "s3", &self.region).with_sign_payload(digest.is_some());
            authorizer.authorize(request, digest.as_deref());
        }
        Ok(())
    }
}

impl std::fmt::Debug for Signing {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Signing").finish_non_exhaustive()
    }
}

/// The headers that `object_store` has no setting for. S3 takes them only on a request that creates an object.
#[derive(Clone)]
pub(super) struct ObjectHeaders {
    headers: HeaderMap,
    signing: Signing,
}

impl ObjectHeaders {
    pub fn of(properties: &Properties, signing: &Signing) -> Result<Option<Self>> {
        let escape = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let tags = properties.0.iter().filter_map(|(key, value)| Some((key.strip_prefix(TAGS)?, value.trim())));
        let tags = tags.map(|(name, value)| format!("{}={}", escape(name), escape(value))).join("&");
        let mut headers = HeaderMap::new();
        for (key, name, value) in [
            (ACL, "x-amz-acl", properties.get(ACL)),
            (STORAGE_CLASS, "x-amz-storage-class", properties.get(STORAGE_CLASS)),
            (TAGS, "x-amz-tagging", Some(tags.as_str()).filter(|tags| !tags.is_empty())),
        ] {
            match value.map(|value| HeaderValue::try_from(value).ok().filter(|_| value.is_ascii())) {
                Some(Some(value)) => drop(headers.insert(name, value)),
                Some(None) => invalid!("The property {key} must be one of S3's words, in plain letters."),
                None => {}
            }
        }
        Ok((!headers.is_empty()).then(|| Self { headers, signing: signing.clone() }))
    }

    /// Adds them if the request creates an object.
    pub async fn add_to(&self, request: &mut HttpRequest) -> object_store::Result<()> {
        let creates = match request.uri().query() {
            None => request.method() == Method::PUT,
            Some(query) => request.method() == Method::POST && query.trim_end_matches('=') == "uploads",
        };
        if !creates {
            return Ok(());
        }
        request.headers_mut().extend(self.headers.clone());
        self.signing.renew(request).await
    }
}

/// How a client writes its objects, without any secret, so that an executor writes them the same way.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WriteSettings {
    properties: BTreeMap<String, String>,
    custom_key_fingerprint: Option<String>,
}

impl WriteSettings {
    /// Those with which `files` writes to `location`.
    pub fn of(files: &FileAccess, location: &str) -> Result<Self> {
        let all = if files.is_s3(location)? { Properties(files.properties(location)) } else { Properties::default() };
        let travels =
            |key: &str| [ACL, STORAGE_CLASS, CHECKSUM, DELETE_ENABLED].contains(&key) || key.starts_with(TAGS);
        let mut properties: BTreeMap<_, _> = all.0.clone().into_iter().filter(|(key, _)| travels(key)).collect();
        let encryption = Encryption::of(&all)?;
        if let Encryption::Managed(kind, key) = encryption {
            // Under both names, so that no key of the executor's own goes with the client's type.
            properties.extend(SSE_TYPE.map(|name| (name.into(), kind.into())));
            properties.extend(SSE_KEY.map(|name| (name.into(), key.unwrap_or_default().into())));
        }
        Ok(Self { properties, custom_key_fingerprint: encryption.fingerprint() })
    }

    /// An executor's `files`, writing with these settings.
    pub fn applied_to(self, files: &FileAccess) -> Result<FileAccess> {
        let own = Properties(files.properties(""));
        if self.custom_key_fingerprint.is_some() && self.custom_key_fingerprint != Encryption::of(&own)?.fingerprint() {
            invalid!(
                "The client encrypts with a key of its own, which is never sent, and an executor lacks it. Start each \
                 executor with the same s3.sse.type and s3.sse.key."
            );
        }
        Ok(files.variant(Properties(self.properties)))
    }
}

//! Other clients' settings for credentials and encryption that this one lacks.
//!
//! To ignore one would connect as somebody else, or with less protection than was asked for.

use crate::error::{Error, Result};
use crate::table::io::{Properties, Tls};

const KERBEROS: &str = "Kerberos is not supported. Reach the metastore through a REST catalog in front of it.";
const AWS: &str = "Use keys, client.profile-name or client.role-arn.";
const AZURE: &str = "Use adls.token, adls.sas-token, or a service principal.";
const TLS: &str = "The settings for TLS are ssl.cabundle, ssl.client.cert and ssl.client.key, on a REST catalog.";
const KEYS: &str = "Keys of your own are not supported on Google Cloud Storage.";

/// Each property, the values at which it asks for nothing that we lack, and what to do.
const LACKING: [(&str, &[&str], &str); 17] = [
    ("hive.kerberos-authentication", &["false"], KERBEROS),
    ("hive.metastore.sasl.enabled", &["false"], KERBEROS),
    ("hive.metastore.use.ssl", &["false"], "Reach the metastore through a tunnel."),
    ("client.credentials-provider", &["software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"], AWS),
    ("client.factory", &["org.apache.iceberg.aws.AssumeRoleAwsClientFactory"], AWS),
    ("s3.client-factory-impl", &[], AWS),
    ("s3.access-grants.enabled", &["false"], AWS),
    ("s3.signer", &["S3V4RestSigner"], "The one signer is S3V4RestSigner."),
    ("glue.lakeformation-enabled", &["false"], "Glue's REST endpoint vends Lake Formation's credentials."),
    ("adls.credential", &[], AZURE),
    ("adls.token-credential-provider", &[], AZURE),
    ("gcs.impersonate.service-account", &[], "Set gcs.oauth2.token to a token of that account."),
    ("gcp.auth.impersonate.service-account", &[], "Set token to a token of that account."),
    ("gcs.encryption-key", &[], KEYS),
    ("gcs.decryption-key", &[], KEYS),
    ("auth.impl", &[], "Set auth.type to basic, oauth2, google or entra."),
    ("rest.client.tls.configurer-impl", &[], TLS),
];

pub(super) fn refuse(properties: &Properties, is_rest: bool) -> Result<()> {
    for key in properties.0.keys() {
        let Some(value) = properties.get(key) else { continue };
        let asks_for = |(name, harmless, _): &&(&str, &[&str], &str)| {
            name.eq_ignore_ascii_case(key) && !harmless.iter().any(|harmless| harmless.eq_ignore_ascii_case(value))
        };
        let is_other_tls = key.starts_with("ssl.") && !(is_rest && Tls::PROPERTIES.contains(&key.as_str()));
        if let Some(advice) = LACKING.iter().find(asks_for).map(|(.., advice)| *advice).or(is_other_tls.then_some(TLS))
        {
            return Err(Error::Unsupported(format!("The property {key} cannot be honoured. {advice}")));
        }
    }
    Ok(())
}

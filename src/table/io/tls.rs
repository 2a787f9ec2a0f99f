//! The authorities that a client trusts, and the certificate that it shows.

use reqwest::{Certificate, ClientBuilder, Identity};

use super::Properties;
use crate::error::{Error, Result, invalid};

/// The contents of the files that PyIceberg's `ssl.*` properties name. The default trusts the system's authorities.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Tls {
    authorities: Option<Vec<u8>>,
    trusts_anyone: bool,
    /// A certificate and its key.
    identity: Option<Vec<u8>>,
}

impl Tls {
    pub fn of(properties: &Properties) -> Result<Self> {
        let read = |key: &str| {
            let unreadable = |file, error| Error::Invalid(format!("Cannot read {file}, which {key} names: {error}"));
            match properties.get(key) {
                Some(text) if text.contains("-----BEGIN") => invalid!("The property {key} must be the path of a file."),
                file => file.map(|file| std::fs::read(file).map_err(|error| unreadable(file, error))).transpose(),
            }
        };
        let identity = match (read("ssl.client.cert")?, read("ssl.client.key")?) {
            (None, Some(_)) => invalid!("The property ssl.client.key needs ssl.client.cert."),
            (certificate, key) => certificate.map(|certificate| [certificate, key.unwrap_or_default()].join(&b'\n')),
        };
        Ok(match properties.flag("ssl.cabundle") {
            Ok(verifies) => Self { authorities: None, trusts_anyone: verifies == Some(false), identity },
            Err(_) => Self { authorities: read("ssl.cabundle")?, trusts_anyone: false, identity },
        })
    }

    pub(super) fn apply(&self, mut client: ClientBuilder) -> Result<ClientBuilder> {
        if let Some(pem) = &self.authorities {
            let authorities = Certificate::from_pem_bundle(pem).unwrap_or_default();
            if authorities.is_empty() {
                invalid!("The file that ssl.cabundle names holds no certificate in PEM form.");
            }
            client = authorities
                .into_iter()
                .fold(client.tls_built_in_root_certs(false), ClientBuilder::add_root_certificate);
        }
        if let Some(pem) = &self.identity {
            let Ok(identity) = Identity::from_pem(pem) else {
                invalid!(
                    "ssl.client.cert and ssl.client.key must name a certificate and its unencrypted key, in PEM form."
                );
            };
            client = client.identity(identity);
        }
        Ok(client.danger_accept_invalid_certs(self.trusts_anyone))
    }
}

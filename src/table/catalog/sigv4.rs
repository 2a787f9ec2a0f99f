//! AWS Signature Version 4, for Glue and S3 Tables.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use bytes::Bytes;
use http::Request;
use http::header::AUTHORIZATION;
use object_store::aws::AwsCredentialProvider;

use crate::error::{Error, Result};
use crate::table::io::{Aws, causes};

pub(super) struct Signer {
    credentials: AwsCredentialProvider,
    region: String,
    service: String,
}

impl Signer {
    pub fn new(aws: &Aws, region: &str, service: &str) -> Result<Self> {
        Ok(Self { credentials: aws.credentials(region)?, region: region.into(), service: service.into() })
    }

    pub async fn sign(&self, request: &mut Request<Bytes>) -> Result<()> {
        // The signature takes the header's place, and Java's client moves a token aside like this.
        if let Some(token) = request.headers_mut().remove(AUTHORIZATION) {
            request.headers_mut().insert("original-authorization", token);
        }
        let keys = self.credentials.get_credential().await.map_err(|error| cannot_sign(&error))?;
        let identity = Credentials::new(&keys.key_id, &keys.secret_key, keys.token.clone(), None, "catalog").into();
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
    Error::within(error).unwrap_or_else(|| Error::Invalid(format!("Cannot sign for the catalog: {}", causes(error))))
}

//! Stands for `sdk.rs` in a build without the feature `aws`.

use std::sync::Arc;

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};

use super::{Aws, Role};
use crate::error::missing_feature;

pub(super) fn region_of_profile(_: Option<&str>) -> Option<String> {
    None
}

/// A provider that fails only when it is asked, since anonymous and remotely signed requests never ask.
pub(super) fn lookup(_: &Aws, _: Option<AwsCredential>, _: Option<Role>, _: &str) -> AwsCredentialProvider {
    Arc::new(NoLookup)
}

#[derive(Debug)]
struct NoLookup;

#[async_trait]
impl CredentialProvider for NoLookup {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let error = missing_feature("Assuming an AWS role, or finding credentials outside the properties,", "aws");
        Err(object_store::Error::Generic { store: "AWS", source: error.into() })
    }
}

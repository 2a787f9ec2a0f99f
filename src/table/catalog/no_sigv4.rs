//! Stands for `sigv4.rs` in a build without the feature `aws`.

use bytes::Bytes;
use http::Request;

use crate::error::{Result, missing_feature};
use crate::table::io::Aws;

pub(super) enum Signer {}

impl Signer {
    pub fn new(_: &Aws, _: &str, _: &str) -> Result<Self> {
        Err(missing_feature("SigV4", "aws"))
    }

    pub async fn sign(&self, _: &mut Request<Bytes>) -> Result<()> {
        match *self {}
    }
}

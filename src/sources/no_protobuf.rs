//! Stands for `protobuf.rs` in a build without the feature `schema-files`.

use super::Context;
use crate::error::{Result, missing_feature};
use crate::evolve::model::Target;

pub(super) fn parse(_: &str, _: &Context) -> Result<Target> {
    Err(missing_feature("Protobuf", "schema-files"))
}

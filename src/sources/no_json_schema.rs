//! Stands for `json_schema/` in a build without the feature `schema-files`.

use serde::de::IgnoredAny;

use super::Context;
use crate::error::{Result, missing_feature};
use crate::evolve::model::Target;

pub(super) fn parse(_: IgnoredAny, _: &Context) -> Result<Target> {
    Err(missing_feature("JSON Schema", "schema-files"))
}

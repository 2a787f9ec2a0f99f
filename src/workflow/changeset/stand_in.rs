//! The version that stands in for the one at which a saved plan expects to end.
//!
//! A plan that an earlier release saved names the version that its rewrite would have led to then. The table notes
//! which statements have led to its own, so that a second run still finds them done.

use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::evolve::model::{STAND_IN, Step};
use crate::table::metadata::TableMetadata;

/// One statement of a saved plan, and the versions at which it counts as done.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    versions: Vec<String>,
    /// `None` for a rename or a drop, whose own versions are those of the statements that change the table.
    digest: Option<String>,
}

impl Claim {
    pub fn new(versions: Vec<String>, steps: &[Step]) -> Self {
        let is_rename = matches!(steps, [] | [Step::RenameTable { .. }]);
        let digest = (!is_rename).then(|| hex::encode(&Sha256::digest(steps.iter().join(", "))[..8]));
        Self { versions, digest }
    }

    pub fn holds_for(&self, table: &TableMetadata) -> bool {
        let version = table.version();
        let noted = table.definition().properties.get(STAND_IN).and_then(|noted| noted.strip_prefix(&version));
        let is_noted = |word: &String| noted.is_some_and(|noted| noted.split(' ').contains(&word.as_str()));
        self.versions.contains(&version) || self.versions.iter().any(is_noted) && self.digest.iter().all(is_noted)
    }
}

/// The step that notes the claims which `after` would not meet, if there are any.
pub(crate) fn noting(claims: &[Claim], after: &TableMetadata) -> Option<Step> {
    let unmet = claims.iter().filter(|claim| claim.digest.is_some() && !claim.holds_for(after));
    let words = unmet.flat_map(|claim| claim.versions.iter().chain(&claim.digest)).unique().join(" ");
    (!words.is_empty())
        .then(|| Step::SetProperty { key: STAND_IN.into(), value: format!("{} {words}", after.version()) })
}

//! AWS credentials and regions: keys, profiles, single sign-on and roles.

#[cfg_attr(not(feature = "aws"), path = "no_sdk.rs")]
mod sdk;

use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};

use super::Properties;
use super::location::is_host_name;
use crate::error::{Result, invalid};

/// The properties that one AWS service reads: those of the first of its `families` that has them.
pub(crate) struct Aws<'a> {
    pub properties: &'a Properties,
    /// The prefixes of the properties, such as `glue` and `client`.
    pub families: &'a [&'a str],
}

impl Aws<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.families.iter().find_map(|family| self.properties.get(&format!("{family}.{name}")))
    }

    pub fn keys(&self) -> Result<Option<AwsCredential>> {
        for family in self.families {
            let part = |name: &str| self.properties.header_value(&format!("{family}.{name}"));
            match (part("access-key-id")?, part("secret-access-key")?) {
                (Some(key_id), Some(secret_key)) => {
                    return Ok(Some(AwsCredential { key_id, secret_key, token: part("session-token")? }));
                }
                (None, None) => {}
                _ => invalid!("Set both {family}.access-key-id and {family}.secret-access-key, or neither."),
            }
        }
        Ok(None)
    }

    /// The first of the properties `keys`, or else the region of the environment or the profile.
    pub fn region(&self, keys: &[&str]) -> Result<Option<String>> {
        let named = keys.iter().find_map(|key| Some((*key, self.properties.get(key)?.to_owned())));
        let variable = |name| Some((name, std::env::var(name).ok().filter(|region| !region.is_empty())?));
        let found = named.or_else(|| ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(variable));
        match found.or_else(|| Some(("The profile's region", sdk::region_of_profile(self.get("profile-name"))?))) {
            Some((key, region)) if !is_host_name(&region) => {
                invalid!("{key} must be a name like eu-west-1, not {region:?}.")
            }
            found => Ok(found.map(|(_, region)| region)),
        }
    }

    /// The credential provider. It makes no request until one is to be signed.
    pub fn credentials(&self, region: &str) -> Result<AwsCredentialProvider> {
        // PyIceberg's name, then Java's.
        let of_role = |name, java_name| self.get(name).or(self.properties.get(java_name)).map(String::from);
        let role = of_role("role-arn", "client.assume-role.arn").map(|arn| Role {
            arn,
            session: of_role("role-session-name", "client.assume-role.session-name"),
            external_id: of_role("role-external-id", "client.assume-role.external-id"),
        });
        Ok(match (self.keys()?, role) {
            (Some(keys), None) => Arc::new(StaticCredentialProvider::new(keys)),
            (keys, role) => sdk::lookup(self, keys, role, region),
        })
    }
}

#[derive(Clone)]
struct Role {
    arn: String,
    session: Option<String>,
    external_id: Option<String>,
}

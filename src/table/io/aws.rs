//! AWS credentials and regions: keys, profiles, single sign-on and roles.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::meta::region::ProvideRegion;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use futures::FutureExt;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use object_store::{CredentialProvider, StaticCredentialProvider};

use super::expiring::Expiring;
use super::location::is_host_name;
use super::{Properties, causes, spawn};
use crate::error::{Error, Result, invalid};

/// The time after which keys that do not expire are looked up again, as their file may have changed.
const REREAD: Duration = Duration::from_secs(15 * 60);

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

    fn family_of(&self, name: &str) -> Option<&str> {
        self.families.iter().copied().find(|family| self.properties.get(&format!("{family}.{name}")).is_some())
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
        match found.or_else(|| Some(("The profile's region", self.region_of_profile()?))) {
            Some((key, region)) if !is_host_name(&region) => {
                invalid!("{key} must be a name like eu-west-1, not {region:?}.")
            }
            found => Ok(found.map(|(_, region)| region)),
        }
    }

    fn region_of_profile(&self) -> Option<String> {
        let mut provider = ProfileFileRegionProvider::builder();
        if let Some(name) = self.get("profile-name") {
            provider = provider.profile_name(name);
        }
        // It reads its two files without ever waiting.
        let region = tokio::task::unconstrained(ProvideRegion::region(&provider.build())).now_or_never();
        region.flatten().map(|region| region.to_string())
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
            (keys, role) => {
                let source = CredentialSource {
                    keys: keys
                        .map(|keys| Credentials::new(keys.key_id, keys.secret_key, keys.token, None, "properties")),
                    profile: self.get("profile-name").map(Into::into),
                    role,
                    region: Region::new(region.to_owned()),
                    family: self
                        .family_of("role-arn")
                        .or(self.family_of("profile-name"))
                        .unwrap_or(self.families[0])
                        .into(),
                };
                Arc::new(Lookup { source, found: Expiring::default() })
            }
        })
    }
}

#[derive(Clone)]
struct Role {
    arn: String,
    session: Option<String>,
    external_id: Option<String>,
}

/// The settings from which credentials are fetched.
#[derive(Clone)]
struct CredentialSource {
    keys: Option<Credentials>,
    profile: Option<String>,
    role: Option<Role>,
    region: Region,
    /// The prefix of the properties that an error recommends.
    family: String,
}

impl CredentialSource {
    async fn fetch(self) -> Result<(Arc<AwsCredential>, Duration)> {
        let found = self.provider().await.provide_credentials().await.map_err(|error| self.failed(&causes(&error)))?;
        let key_id = found.access_key_id().to_owned();
        let secret_key = found.secret_access_key().to_owned();
        let token = found.session_token().map(String::from);
        if [&key_id].into_iter().chain(&token).any(|part| part.contains(char::is_control)) {
            return Err(self.failed("they hold a control character"));
        }
        let lifetime = found.expiry().map_or(REREAD, |end| end.duration_since(SystemTime::now()).unwrap_or_default());
        Ok((Arc::new(AwsCredential { key_id, secret_key, token }), lifetime))
    }

    async fn provider(&self) -> SharedCredentialsProvider {
        let config = ProviderConfig::without_region().with_region(Some(self.region.clone()));
        let own = match (&self.keys, &self.profile) {
            (Some(keys), _) => SharedCredentialsProvider::new(keys.clone()),
            // Not the chain, in which keys in the environment would win over the profile that was asked for.
            (None, Some(name)) => SharedCredentialsProvider::new(
                ProfileFileCredentialsProvider::builder().configure(&config).profile_name(name).build(),
            ),
            (None, None) => SharedCredentialsProvider::new(
                DefaultCredentialsChain::builder().configure(config).region(self.region.clone()).build().await,
            ),
        };
        let Some(role) = &self.role else { return own };
        let sts = aws_config::defaults(BehaviorVersion::latest()).region(self.region.clone()).credentials_provider(own);
        let mut assumed = AssumeRoleProvider::builder(&role.arn)
            .configure(&sts.load().await)
            .session_name(role.session.as_deref().unwrap_or("datafusion-evolve"));
        if let Some(id) = &role.external_id {
            assumed = assumed.external_id(id);
        }
        SharedCredentialsProvider::new(assumed.build().await)
    }

    fn failed(&self, cause: &str) -> Error {
        let family = &self.family;
        // AWS goes on to print the signed request, and its library the raw reply.
        let cause = cause.split(['\n', '{']).next().unwrap_or_default();
        Error::Invalid(match (&self.role, &self.profile) {
            (Some(Role { arn, .. }), _) => format!("Cannot assume the role {arn}. Check {family}.role-arn. ({cause})"),
            (None, Some(name)) => format!(
                "The AWS profile {name} gives no credentials. Check {family}.profile-name, or run aws sso login. ({cause})"
            ),
            (None, None) => format!(
                "No AWS credentials were found. Set {family}.profile-name, or {family}.access-key-id and \
                 {family}.secret-access-key, or run aws sso login. ({cause})"
            ),
        })
    }
}

struct Lookup {
    source: CredentialSource,
    found: Expiring<Arc<AwsCredential>>,
}

#[async_trait]
impl CredentialProvider for Lookup {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let found = self.found.get(|| spawn(self.source.clone().fetch())).await;
        found.map_err(|error| object_store::Error::Generic { store: "AWS", source: error.into() })
    }
}

impl std::fmt::Debug for Lookup {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Lookup").field("profile", &self.source.profile).finish_non_exhaustive()
    }
}

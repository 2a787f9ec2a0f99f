//! Credentials and regions that AWS's SDK looks up: in the environment, a profile, single sign-on or a role.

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
use object_store::CredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};

use super::{Aws, Role};
use crate::error::{Error, Result};
use crate::table::io::{Expiring, causes, spawn};

/// The time after which keys that do not expire are looked up again, as their file may have changed.
const REREAD: Duration = Duration::from_secs(15 * 60);

/// The region of the profile `name`, or of the default one.
pub(super) fn region_of_profile(name: Option<&str>) -> Option<String> {
    let mut provider = ProfileFileRegionProvider::builder();
    if let Some(name) = name {
        provider = provider.profile_name(name);
    }
    // It reads its two files without ever waiting.
    let region = tokio::task::unconstrained(ProvideRegion::region(&provider.build())).now_or_never();
    region.flatten().map(|region| region.to_string())
}

/// A provider that assumes `role`, if there is one, with `keys` or else with the credentials that the SDK finds.
pub(super) fn lookup(
    aws: &Aws,
    keys: Option<AwsCredential>,
    role: Option<Role>,
    region: &str,
) -> AwsCredentialProvider {
    let family_of =
        |name: &str| aws.families.iter().find(|family| aws.properties.get(&format!("{family}.{name}")).is_some());
    let family = family_of("role-arn").or(family_of("profile-name")).unwrap_or(&aws.families[0]);
    let source = CredentialSource {
        keys: keys.map(|keys| Credentials::new(keys.key_id, keys.secret_key, keys.token, None, "properties")),
        profile: aws.get("profile-name").map(Into::into),
        role,
        region: Region::new(region.to_owned()),
        family: family.to_string(),
    };
    Arc::new(Lookup { source, found: Expiring::default() })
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

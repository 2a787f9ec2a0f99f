//! A lake on each kind of catalog and store, real or fake.

use sqlx::{Connection, PgConnection};

use super::Lake;
use crate::catalogs::fake;
use crate::catalogs::recording::recorded;
use crate::catalogs::server::Server;

/// An environment variable that `.ci/servers` exports.
pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: source .ci/servers"))
}

impl Lake {
    fn in_bucket(self, bucket: &str) -> Self {
        let warehouse = format!("{bucket}/{}", self.namespace);
        self.with("warehouse", &warehouse).with("commit.allow-object-store", "true")
    }

    pub fn s3_at(endpoint: &str) -> Self {
        let lake = Self::disk().in_bucket("s3://lake").with("s3.endpoint", endpoint).with("s3.region", "us-east-1");
        lake.with("s3.access-key-id", "dummy").with("s3.secret-access-key", "dummy-secret")
    }

    pub fn s3() -> Self {
        Self::s3_at(&variable("EVOLVE_TEST_S3"))
    }

    pub fn azure() -> Self {
        let lake = Self::disk().in_bucket("abfss://lake@dummy.dfs.core.windows.net");
        lake.with("adls.endpoint", &variable("EVOLVE_TEST_AZURE")).with("adls.account-key", "ZHVtbXk=")
    }

    pub fn gcs_at(endpoint: &str) -> Self {
        Self::disk().in_bucket("gs://lake").with("gcs.service.host", endpoint).with("gcs.oauth2.token", "dummy")
    }

    pub fn fake_gcs() -> Self {
        Self::gcs_at(&Server::store().url)
    }

    pub fn java_rest() -> Self {
        Self::disk().with("uri", &recorded(variable("EVOLVE_TEST_REST")))
    }

    pub fn sigv4_rest() -> Self {
        let lake = Self::s3().with("uri", &recorded(variable("EVOLVE_TEST_SIGV4_REST"))).with("prefix", "tables");
        lake.with("warehouse", "s3://tables").with("rest.sigv4-enabled", "true").with("rest.signing-name", "s3tables")
    }

    pub fn rest_server() -> (Self, Server<fake::catalog::Catalog>) {
        let lake = Self::disk();
        let server = Server::catalog(lake.warehouse());
        (lake.with("uri", &server.url).with("commit.status-check.min-wait-ms", "1"), server)
    }

    pub fn fake_rest() -> Self {
        Self::rest_server().0
    }

    pub fn glue_at(endpoint: &str) -> Self {
        let lake = Self::disk().with("type", "glue").with("glue.endpoint", endpoint).with("glue.region", "us-east-1");
        let lake = lake.with("glue.access-key-id", "dummy").with("glue.secret-access-key", "dummy-secret");
        lake.with("commit.status-check.min-wait-ms", "1")
    }

    pub fn glue() -> Self {
        Self::glue_at(&variable("EVOLVE_TEST_GLUE"))
    }

    pub fn fake_glue() -> Self {
        Self::glue_at(&Server::glue().url)
    }

    pub fn hive_at(uri: &str) -> Self {
        let lake = Self::disk().with("uri", uri).with("commit.status-check.min-wait-ms", "1");
        lake.with("iceberg.hive.lock-check-min-wait-ms", "10").with("iceberg.hive.lock-check-max-wait-ms", "300")
    }

    pub fn hive() -> Self {
        Self::hive_at(&variable("EVOLVE_TEST_HIVE"))
    }

    pub fn sqlite() -> Self {
        let lake = Self::disk();
        let uri = format!("sqlite:///{}/catalog.db", lake.folder().display());
        lake.with("uri", &uri)
    }

    pub fn postgres() -> Self {
        Self::disk().with("uri", &format!("{}/postgres", variable("EVOLVE_TEST_POSTGRES")))
    }

    /// A SQL catalog in a new, empty database.
    pub async fn own_postgres() -> Self {
        let lake = Self::postgres();
        let mut admin = PgConnection::connect(&lake.properties["uri"]).await.unwrap();
        sqlx::raw_sql(&format!("CREATE DATABASE {}", lake.namespace)).execute(&mut admin).await.unwrap();
        let uri = format!("{}/{}", variable("EVOLVE_TEST_POSTGRES"), lake.namespace);
        lake.with("uri", &uri)
    }
}

//! Every catalog, storage and table-writing property of Iceberg Java 1.10, of PyIceberg 0.12, and of our own.

use super::Scope::{self, *};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Treatment {
    Honoured,
    /// Ignored, which loses nothing and shows nothing to anybody.
    Harmless,
    /// To ignore it would connect as somebody else, or write with less protection than was asked for.
    Refused {
        /// The values that ask for nothing that we lack, spelled as keys are.
        unless: &'static str,
        advice: &'static str,
    },
}

pub(super) struct Known {
    pub scope: Scope,
    /// Keys, with spaces between. A last `*` stands for any text.
    pub keys: &'static str,
    pub treatment: Treatment,
}

const fn honoured(scope: Scope, keys: &'static str) -> Known {
    Known { scope, keys, treatment: Treatment::Honoured }
}

const fn harmless(scope: Scope, keys: &'static str) -> Known {
    Known { scope, keys, treatment: Treatment::Harmless }
}

const fn refused(scope: Scope, keys: &'static str, unless: &'static str, advice: &'static str) -> Known {
    Known { scope, keys, treatment: Treatment::Refused { unless, advice } }
}

/// The first row that has a key, of those in scope, decides it. A test holds docs/properties.md to these rows.
pub(super) const KNOWN: &[Known] = &[
    honoured(
        Catalog,
        "type catalog-impl py-catalog-impl uri warehouse concurrent-requests commit.allow-object-store \
         commit.status-check.num-retries commit.status-check.min-wait-ms table-default.* table-override.*",
    ),
    honoured(
        Rest,
        "prefix token credential oauth2-server-uri scope audience resource header.* namespace-separator \
         rest-page-size scan-planning-mode view-endpoints-supported signer.uri signer.endpoint ssl.cabundle \
         ssl.client.cert ssl.client.key auth.type auth.basic.username auth.basic.password auth.oauth2.client_id \
         auth.oauth2.client_secret auth.oauth2.token_url auth.oauth2.scope auth.oauth2.expires_in \
         auth.google.credentials_path auth.google.scopes auth.entra.* gcp.auth.credentials-path gcp.auth.scopes \
         rest.auth.type rest.auth.basic.username rest.auth.basic.password rest.sigv4-enabled rest.signing-name \
         rest.signing-region rest.transactions-enabled rest.access-key-id rest.secret-access-key rest.session-token \
         rest.profile-name rest.role-arn rest.role-session-name rest.role-external-id rest.connect-timeout \
         rest.request-timeout rest.proxy-uri",
    ),
    honoured(Sql, "jdbc.* sql.connect-timeout sql.request-timeout"),
    honoured(
        Glue,
        "glue.id glue.region glue.endpoint glue.skip-archive glue.max-retries glue.access-key-id \
         glue.secret-access-key glue.session-token glue.profile-name glue.role-arn glue.role-session-name \
         glue.role-external-id glue.connect-timeout glue.request-timeout glue.proxy-uri",
    ),
    honoured(
        Hive,
        "ugi hive.connect-timeout hive.request-timeout iceberg.engine.hive.lock-enabled iceberg.hive.lock-timeout-ms \
         iceberg.hive.lock-check-min-wait-ms iceberg.hive.lock-check-max-wait-ms lock-check-min-wait-time \
         lock-check-max-wait-time",
    ),
    honoured(
        Aws,
        "client.region client.access-key-id client.secret-access-key client.session-token client.profile-name \
         client.role-arn client.role-session-name client.role-external-id client.assume-role.arn \
         client.assume-role.region client.assume-role.session-name client.assume-role.external-id \
         http-client.proxy-endpoint",
    ),
    honoured(
        S3,
        "s3.endpoint s3.region s3.path-style-access s3.force-virtual-addressing s3.anonymous s3.allow-anonymous \
         s3.access-key-id s3.secret-access-key s3.session-token s3.profile-name s3.role-arn s3.role-session-name \
         s3.role-external-id s3.session-token-expires-at-ms s3.sse.type s3.sse.key s3.server-side-encryption \
         s3.sse-kms-key-id s3.acl s3.write.tags.* s3.write.storage-class s3.checksum-enabled s3.delete-enabled \
         s3.remote-signing-enabled s3.signer.uri s3.signer.endpoint s3.connect-timeout s3.request-timeout \
         s3.proxy-uri s3.retry.num-retries s3.retry.min-wait-ms s3.retry.max-wait-ms",
    ),
    honoured(
        Azure,
        "adls.account-name adls.account-key adls.account-host adls.auth.shared-key.account.name \
         adls.auth.shared-key.account.key adls.sas-token adls.sas-token.* adls.sas-token-expires-at-ms.* \
         adls.connection-string adls.connection-string.* adls.token adls.tenant-id adls.client-id adls.client-secret \
         adls.authority-host adls.anon adls.endpoint adls.blob-storage-authority adls.blob-storage-scheme \
         adls.connect-timeout adls.request-timeout adls.proxy-uri adls.retry.num-retries adls.retry.min-wait-ms \
         adls.retry.max-wait-ms",
    ),
    honoured(
        Gcs,
        "gcs.oauth2.token gcs.oauth2.token-expires-at gcs.credentials-json gcs.no-auth gcs.service.host \
         gcs.connect-timeout gcs.request-timeout gcs.proxy-uri gcs.retry.num-retries gcs.retry.min-wait-ms \
         gcs.retry.max-wait-ms",
    ),
    honoured(
        Storage,
        "http.connect-timeout http.request-timeout http.proxy-uri http.retry.num-retries http.retry.min-wait-ms \
         http.retry.max-wait-ms",
    ),
    honoured(
        Table,
        "format-version schema.name-mapping.default gc.enabled engine.hive.enabled engine.hive.lock-enabled \
         hive.metastore.table.owner history.expire.max-snapshot-age-ms history.expire.min-snapshots-to-keep \
         history.expire.max-ref-age-ms commit.retry.num-retries commit.retry.min-wait-ms commit.retry.max-wait-ms \
         commit.retry.total-timeout-ms write.data.path write.folder-storage.path write.object-storage.enabled \
         write.object-storage.partitioned-paths write.object-storage.path write.target-file-size-bytes \
         write.metadata.path write.metadata.compression-codec write.metadata.previous-versions-max \
         write.metadata.delete-after-commit.enabled write.metadata.metrics.default write.metadata.metrics.column.* \
         write.parquet.compression-codec write.parquet.compression-level write.parquet.row-group-size-bytes \
         write.parquet.row-group-limit write.parquet.page-size-bytes write.parquet.page-row-limit \
         write.parquet.dict-size-bytes write.parquet.dict-encoding-enabled.column.* \
         write.parquet.stats-enabled.column.* write.parquet.bloom-filter-max-bytes \
         write.parquet.bloom-filter-enabled.column.* write.parquet.bloom-filter-fpp.column.* \
         write.parquet.bloom-filter-ndv.column.*",
    ),
    refused(Filesystem, "lock-impl", "", "Use a REST, SQL, Glue or Hive catalog, which needs no lock manager."),
    refused(
        Glue,
        "lock-impl lock.table",
        "",
        "Glue itself decides a race, by the entry's version. Leave it out once every writer uses Iceberg 0.14 or \
         later without it.",
    ),
    refused(Catalog, "auth.impl auth.custom.*", "", "Set auth.type to basic, oauth2, google or entra."),
    refused(Catalog, "gcp.auth.impersonate.service-account", "", "Set token to a token of that account."),
    refused(
        Catalog,
        "hive.kerberos-authentication hive.metastore.sasl.enabled",
        "false",
        "Kerberos is not supported. Reach the metastore through a REST catalog in front of it.",
    ),
    refused(Catalog, "hive.metastore.use.ssl", "false", "Reach the metastore through a tunnel."),
    refused(
        Catalog,
        "ssl.* rest.client.tls.configurer-impl",
        "",
        "The settings for TLS are ssl.cabundle, ssl.client.cert and ssl.client.key, on a REST catalog.",
    ),
    refused(Rest, "rest.client.proxy.*", "", "Set rest.proxy-uri."),
    refused(
        Rest,
        "rest.auth.sigv4.delegate-auth-type",
        "oauth2 none",
        "SigV4 goes with a token, with OAuth2, or alone.",
    ),
    refused(Rest, "urn:ietf:params:oauth:token-type:*", "", "Tokens are not exchanged. Set token or credential."),
    refused(Glue, "glue.lakeformation-enabled", "false", "Glue's REST endpoint vends Lake Formation's credentials."),
    refused(Hive, "metastore.catalog.default", "hive", "Only the metastore's catalog hive can be reached."),
    refused(
        Aws,
        "client.credentials-provider",
        "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider",
        "Use keys, client.profile-name or client.role-arn.",
    ),
    refused(
        Aws,
        "client.factory",
        "org.apache.iceberg.aws.AssumeRoleAwsClientFactory",
        "Use keys, client.profile-name or client.role-arn.",
    ),
    refused(
        Aws,
        "client.assume-role.tags.* botocore_session s3.client-factory-impl",
        "",
        "Use keys, client.profile-name or client.role-arn.",
    ),
    refused(S3, "s3.access-grants.enabled", "false", "Use keys, client.profile-name or client.role-arn."),
    refused(S3, "s3.signer", "S3V4RestSigner", "The one signer is S3V4RestSigner."),
    refused(S3, "s3.access-points.*", "", "Rebase the bucket to the access point's alias."),
    refused(
        S3,
        "s3.write.table-tag-enabled s3.write.namespace-tag-enabled",
        "false",
        "Set the tags with s3.write.tags.NAME.",
    ),
    refused(
        Azure,
        "adls.credential adls.token-credential-provider",
        "",
        "Use adls.token, adls.sas-token, or a service principal.",
    ),
    refused(Gcs, "gcs.impersonate.service-account", "", "Set gcs.oauth2.token to a token of that account."),
    refused(
        Gcs,
        "gcs.encryption-key gcs.decryption-key",
        "",
        "Keys of your own are not supported on Google Cloud Storage.",
    ),
    refused(Gcs, "gcs.access", "full_control read_write", "Use an account that has only those rights."),
    refused(
        Storage,
        "io-impl py-io-impl",
        "org.apache.iceberg.* pyiceberg.io.*",
        "A class of your own cannot be loaded. A location's scheme picks the store.",
    ),
    refused(Storage, "hadoop.fs.*", "", "Use the store's own properties, such as s3.endpoint."),
    refused(
        Table,
        "write.location-provider.impl write.py-location-provider.impl",
        "",
        "A class of your own cannot be loaded. Write with the engine that has it.",
    ),
    refused(Table, "encryption.key-id", "", "Write an encrypted table with Spark."),
    harmless(
        Catalog,
        "app-id user default-namespace clients client.pool.cache.eviction-interval-ms client-pool-cache-keys \
         cache-enabled cache.case-sensitive cache.expiration-interval-ms io.manifest.* metrics-reporter-impl \
         view-default.* view-override.* lock.* encryption.kms-type encryption.kms-impl kms.* \
         suppress-permission-error downcast-ns-timestamp-to-us-on-write dynamodb.* gcp.bigquery.*",
    ),
    harmless(
        Rest,
        "token-expires-in-ms token-refresh-enabled token-exchange-enabled auth.session-timeout-ms \
         auth.oauth2.refresh_margin snapshot-loading-mode rest-metrics-reporting-enabled rest.sigv4.max-retries \
         rest.client.max-retries rest.client.max-connections rest.client.connections-per-route rest.client.user-agent \
         rest.client.connection-timeout-ms rest.client.socket-timeout-ms",
    ),
    harmless(Sql, "echo pool_pre_ping init_catalog_tables schema_version retryable_status_codes"),
    harmless(Glue, "glue.account-id glue.skip-name-validation glue.retry-mode lakeformation.*"),
    harmless(
        Hive,
        "list-all-tables hive.hive2-compatible hive.kerberos-service-name hive.metastore.database.* \
         lock-check-retries iceberg.engine.hive.enabled iceberg.hive.keep.stats iceberg.hive.lock-creation-timeout-ms \
         iceberg.hive.lock-creation-min-wait-ms iceberg.hive.lock-creation-max-wait-ms \
         iceberg.hive.lock-heartbeat-interval-ms iceberg.hive.table-level-lock-evict-ms \
         iceberg.hive.metadata-refresh-max-retries iceberg.hive.table-property-max-size",
    ),
    harmless(
        Aws,
        "client.assume-role.timeout-sec client.credentials-provider.* client.refresh-credentials-endpoint \
         client.refresh-credentials-enabled client.legacy-md5-plugin-enabled http-client.type http-client.apache.* \
         http-client.urlconnection.*",
    ),
    harmless(
        S3,
        "s3.resolve-region s3.cross-region-access-enabled s3.use-arn-region-enabled s3.acceleration-enabled \
         s3.dualstack-enabled s3.access-grants.fallback-to-iam s3.analytics-accelerator.* s3.crt.* s3.multipart.* \
         s3.staging-dir s3.preload-client-enabled s3.sse.md5 s3.delete.batch-size s3.delete.num-threads \
         s3.delete.tags.* s3.directory-bucket.list-prefix-as-directory s3.retry-strategy-impl",
    ),
    harmless(
        Azure,
        "adls.read.block-size-bytes adls.write.block-size-bytes adls.refresh-credentials-endpoint \
         adls.refresh-credentials-enabled adls.dfs-storage-authority adls.dfs-storage-scheme",
    ),
    harmless(
        Gcs,
        "gcs.project-id gcs.user-project gcs.requester-pays gcs.client-lib-token gcs.channel.* gcs.delete.batch-size \
         gcs.oauth2.refresh-credentials-endpoint gcs.oauth2.refresh-credentials-enabled gcs.consistency \
         gcs.cache-timeout gcs.session-kwargs gcs.default-bucket-location gcs.version-aware",
    ),
    harmless(Storage, "buffer-size hdfs.* hf.* oss.*"),
    harmless(
        Table,
        "read.data-planning-mode read.delete-planning-mode read.orc.vectorization.batch-size \
         read.orc.vectorization.enabled read.parquet.vectorization.batch-size read.parquet.vectorization.enabled \
         read.split.adaptive-size.enabled read.split.metadata-target-size read.split.open-file-cost \
         read.split.planning-lookback read.split.target-size commit.manifest.min-count-to-merge \
         commit.manifest.target-size-bytes commit.manifest-merge.enabled commit.status-check.num-retries \
         commit.status-check.min-wait-ms commit.status-check.max-wait-ms commit.status-check.total-timeout-ms \
         compatibility.snapshot-id-inheritance.enabled encryption.data-key-length write.format.default \
         write.distribution-mode write.summary.partition-limit write.manifest-lists.enabled write.wap.enabled \
         write.upsert.enabled write.avro.compression-codec write.avro.compression-level write.orc.block-size-bytes \
         write.orc.bloom.filter.columns write.orc.bloom.filter.fpp write.orc.compression-codec \
         write.orc.compression-strategy write.orc.stripe-size-bytes write.orc.vectorized.batch-size \
         write.spark.accept-any-schema write.spark.advisory-partition-size-bytes write.spark.fanout.enabled \
         write.parquet.page-version write.parquet.row-group-check-min-record-count \
         write.parquet.row-group-check-max-record-count write.metadata.metrics.max-inferred-column-defaults \
         write.delete.mode write.delete.isolation-level write.delete.distribution-mode write.update.mode \
         write.update.isolation-level write.update.distribution-mode write.merge.mode write.merge.isolation-level \
         write.merge.distribution-mode write.delete.granularity write.delete.format.default \
         write.delete.target-file-size-bytes write.delete.avro.compression-codec write.delete.avro.compression-level \
         write.delete.orc.block-size-bytes write.delete.orc.compression-codec write.delete.orc.compression-strategy \
         write.delete.orc.stripe-size-bytes write.delete.orc.vectorized.batch-size \
         write.delete.parquet.compression-codec write.delete.parquet.compression-level \
         write.delete.parquet.dict-size-bytes write.delete.parquet.page-row-limit \
         write.delete.parquet.page-size-bytes write.delete.parquet.page-version \
         write.delete.parquet.row-group-check-max-record-count write.delete.parquet.row-group-check-min-record-count \
         write.delete.parquet.row-group-limit write.delete.parquet.row-group-size-bytes",
    ),
];

//! The session inside a program that already uses `iceberg-catalog-rest` and `iceberg-datafusion`.

#[path = "../../../examples/iceberg_host.rs"]
#[expect(dead_code, reason = "the tests stand in for its `main`")]
mod example;

use std::sync::Arc;

use datafusion::prelude::SessionContext;
use datafusion_evolve::{Catalog, Session};
use iceberg::CatalogBuilder;
use iceberg::io::LocalFsStorageFactory;
use iceberg_catalog_rest::RestCatalogBuilder;
use iceberg_datafusion::IcebergCatalogProvider;

use crate::lake::Lake;
use crate::support::{cells, rows};

#[tokio::test(flavor = "multi_thread")]
async fn the_example_runs() {
    let lake = Lake::fake_rest();
    example::run(lake.properties["uri"].clone()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_catalog_in_place_of_the_hosts_provider_serves_its_queries_and_follows_changes() {
    let lake = Lake::fake_rest();
    lake.with_table().await;
    let builder = RestCatalogBuilder::default().with_storage_factory(Arc::new(LocalFsStorageFactory));
    let client = Arc::new(builder.load("lake", lake.properties.clone().into_iter().collect()).await.unwrap());
    let context = SessionContext::new();
    context.register_catalog("lake", Arc::new(IcebergCatalogProvider::try_new(client.clone()).await.unwrap()));
    let table = format!("lake.{}.t", lake.namespace);
    let by_host = async |sql: String| cells(&context.sql(&sql).await.unwrap().collect().await.unwrap());
    by_host(format!("INSERT INTO {table} VALUES (2)")).await;

    let session = Session::new(context.clone());
    session.register_catalog(Catalog::from_iceberg("lake", client));
    rows(&session, &format!("ALTER TABLE {table} EVOLVE TO (a INT, b STRING)")).await;

    by_host(format!("INSERT INTO {table} VALUES (3, 'new')")).await;
    let found = by_host(format!("SELECT * FROM {table} ORDER BY a")).await;
    assert_eq!(found, [["1", "NULL"], ["2", "NULL"], ["3", "new"]]);
}

//! Adds Iceberg migrations to a program that already uses `iceberg-catalog-rest` and `iceberg-datafusion`.
//!
//! It needs a REST catalog that keeps its files on this machine, and leaves the table `shop.orders` there:
//!
//! ```sh
//! cargo run --example iceberg_host -- http://127.0.0.1:8181
//! ```

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;

use datafusion::assert_batches_eq;
use datafusion::prelude::SessionContext;
use datafusion_evolve::{Catalog, Session};
use iceberg::io::LocalFsStorageFactory;
use iceberg::{Catalog as _, CatalogBuilder, NamespaceIdent};
use iceberg_catalog_rest::RestCatalogBuilder;
use iceberg_datafusion::IcebergCatalogProvider;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    run(std::env::args().nth(1).ok_or("Give the URI of a REST catalog.")?).await
}

/// The whole example, which the integration tests also call.
pub async fn run(uri: String) -> Result<(), Box<dyn Error>> {
    // What the program has already: a client of its catalog, and that client's tables in its context.
    let properties = HashMap::from([("uri".to_owned(), uri)]);
    let builder = RestCatalogBuilder::default().with_storage_factory(Arc::new(LocalFsStorageFactory));
    let client = Arc::new(builder.load("lake", properties.clone()).await?);
    client.create_namespace(&NamespaceIdent::new("shop".into()), HashMap::new()).await?;
    let context = SessionContext::new();
    context.register_catalog("lake", Arc::new(IcebergCatalogProvider::try_new(client.clone()).await?));
    context.sql("CREATE TABLE lake.shop.orders (id INT, qty STRING)").await?;
    context.sql("INSERT INTO lake.shop.orders VALUES (1, ' 3')").await?.collect().await?;

    // What it adds: the same catalog under a second name, opened with the same properties.
    let session = Session::new(context.clone());
    session.register_catalog(Catalog::builder("evolve").properties(&properties).open().await?);
    session.sql("ALTER TABLE evolve.shop.orders ALTER COLUMN qty TYPE INT USING trim(qty)").await?.show().await?;

    // A provider of `iceberg-datafusion` keeps the columns that it first saw, so a change calls for a new one.
    context.register_catalog("lake", Arc::new(IcebergCatalogProvider::try_new(client).await?));
    context.sql("INSERT INTO lake.shop.orders VALUES (2, 4)").await?.collect().await?;
    let rows = context.sql("SELECT sum(qty) AS total FROM lake.shop.orders").await?.collect().await?;
    #[rustfmt::skip]
    assert_batches_eq!([
        "+-------+",
        "| total |",
        "+-------+",
        "| 7     |",
        "+-------+",
    ], &rows);
    Ok(())
}

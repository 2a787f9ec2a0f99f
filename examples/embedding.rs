//! Adds Iceberg migrations to a program's own DataFusion context.

use datafusion::assert_batches_eq;
use datafusion::prelude::SessionContext;
use datafusion_evolve::{Catalog, Error, Session};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let warehouse = tempfile::tempdir()?;

    let session = Session::new(SessionContext::new());
    session.register_catalog(Catalog::filesystem(warehouse.path().to_string_lossy())?);
    session.use_namespace("iceberg", "default");

    session.sql("CREATE TABLE orders (id INT, qty INT, note STRING); INSERT INTO orders VALUES (1, 3, 'gift')").await?;

    // A plan that cannot run is an error that carries its steps.
    let evolve = "ALTER TABLE orders EVOLVE TO (id BIGINT, quantity INT RENAMED FROM qty)";
    let Err(Error::Blocked(plan)) = session.sql(evolve).await else { panic!("dropping note needs consent") };
    assert_eq!(plan.steps[0].step.to_string(), "DROP COLUMN note");

    session.sql(&format!("{evolve} ALLOW (drop_column(note))")).await?.show().await?;

    let rows = session.sql("SELECT * FROM orders").await?.collect().await?;
    #[rustfmt::skip]
    assert_batches_eq!([
        "+----+----------+",
        "| id | quantity |",
        "+----+----------+",
        "| 1  | 3        |",
        "+----+----------+",
    ], &rows);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}

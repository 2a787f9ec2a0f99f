//! Our side of compare.py: `timer WAREHOUSE SQL_FILE TABLE..` runs `ALTER TABLE db.TABLE <file>` on each table, and
//! prints the milliseconds that each took.

use std::time::Instant;

use datafusion::prelude::SessionContext;
use datafusion_evolve::{Catalog, Result, Session};

/// The shell's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [warehouse, file, tables @ ..] = &arguments[..] else {
        eprintln!("This is a part of benches/peers/compare.py. Run that.");
        return Ok(());
    };
    let (change, session) = (std::fs::read_to_string(file).unwrap(), Session::new(SessionContext::new()));
    session.register_catalog(Catalog::filesystem(warehouse)?);
    for table in tables {
        let sql = format!("ALTER TABLE iceberg.db.{table} {change}");
        let started = Instant::now();
        session.sql(&sql).await?.collect().await?;
        println!("{}", started.elapsed().as_secs_f64() * 1000.0);
    }
    Ok(())
}

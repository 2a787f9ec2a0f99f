//! Reading, beside other readers. Each comparison checks its results, and its contenders take turns.
//!
//! ```text
//! cargo bench --bench scan -- queries     10 million rows, against DataFusion on the same Parquet files
//! cargo bench --bench scan -- not-null    SET NOT NULL over 100,000 data files, against PyIceberg's scan planning
//! ```
//!
//! With neither name, both run. The second needs a Python with PyIceberg: `EVOLVE_TEST_PYTHON`, or else `python3`.

mod not_null;
mod queries;

use std::time::Duration;

use datafusion::prelude::SessionContext;
use datafusion_evolve::{Catalog, Result, Session};

#[cfg(feature = "cli")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<()> {
    let names: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    assert!(names.iter().all(|name| ["queries", "not-null"].contains(&&**name)), "name queries or not-null");
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);

    let temporary = tempfile::tempdir().expect("a temporary folder");
    let warehouse = temporary.path().to_str().expect("a folder with a UTF-8 name");
    let session = Session::new(SessionContext::new());
    session.register_catalog(Catalog::filesystem(warehouse)?);
    session.use_namespace("iceberg", "default");
    if is_wanted("queries") {
        queries::compare(&session, warehouse).await?;
    }
    if is_wanted("not-null") {
        not_null::compare(&session, warehouse).await?;
    }
    Ok(())
}

fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

//! Queries of an Iceberg table, against a plain DataFusion context on the same Parquet files.

use std::time::{Duration, Instant};

use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::prelude::{DataFrame, ParquetReadOptions, SessionContext};
use datafusion_evolve::{Result, Session};
use futures::TryStreamExt;

use crate::median_ms;

const ROWS: u64 = 10_000_000;
const INSERTS: u64 = 10;
const ROUNDS: usize = 11;

const EVOLUTION: &str = "RENAME COLUMN customer TO buyer, ALTER COLUMN quantity TYPE BIGINT,
    ALTER COLUMN price TYPE DECIMAL(18, 2), RENAME COLUMN address.zip TO postcode, ALTER COLUMN address.postcode FIRST,
    ADD COLUMN note STRING, ALTER COLUMN region FIRST, ADD PARTITION FIELD month(placed_at)";

/// Each query's name and text. `{customer}` and `{zip}` are the fields that the evolution renames.
const QUERIES: [(&str, &str); 5] = [
    ("scan", "SELECT id, {customer}, region, quantity, price, placed_at, address FROM {table}"),
    (
        "filtered aggregate",
        "SELECT region, count(*) AS n, sum(quantity) AS quantity, max(price) AS price FROM {table}
         WHERE quantity > 25 AND {customer} LIKE '%7' GROUP BY region ORDER BY region",
    ),
    ("nested field", "SELECT max(address.{zip}) AS zip FROM {table} WHERE quantity > 25"),
    ("arithmetic", "SELECT sum(id * quantity + 1) AS a, sum(CAST(price * quantity AS DOUBLE)) > 0 AS b FROM {table}"),
    (
        "text and dates",
        "SELECT date_trunc('month', placed_at) AS month, sum(CAST(substr({customer}, 10) AS INT)) AS n FROM {table}
         GROUP BY 1 ORDER BY 1",
    ),
];

/// Depends on every value that the scan returns.
const CHECKSUM: &str =
    "SELECT count(*) AS n, sum(id * quantity) AS a, sum(id * length({customer} || region || address.city)) AS b,
    sum(CAST(price * 100 AS BIGINT) * address.{zip}) AS c, sum(to_unixtime(placed_at)) AS d FROM {table}";

async fn create_orders(session: &Session, table: &str) -> Result<()> {
    let columns = "id BIGINT, customer STRING, region STRING, quantity INT, price DECIMAL(9, 2), placed_at TIMESTAMP,
                   address STRUCT<city STRING, zip INT>";
    session.sql(&format!("CREATE TABLE {table} ({columns})")).await.map(drop)
}

async fn insert_orders(session: &Session, table: &str, first: u64, count: u64) -> Result<()> {
    let sql = format!(
        "INSERT INTO {table}
         SELECT id, 'customer ' || (noise % 100003), 'region ' || (noise % 17), noise % 50, noise % 99991 / 100.0,
                to_timestamp_seconds(1700000000 + id), {{city: 'city ' || (noise % 1009), zip: noise % 90001}}
         FROM (SELECT value AS id, value * value % 2147483647 * 48271 % 2147483647 AS noise FROM range({first}, {}))",
        first + count
    );
    session.sql(&sql).await.map(drop)
}

pub async fn compare(session: &Session, warehouse: &str) -> Result<()> {
    // Two tables with the same rows let the rounds before and after the evolution take turns.
    for table in ["before", "after"] {
        create_orders(session, table).await?;
        for part in 0..INSERTS {
            insert_orders(session, table, part * ROWS / INSERTS, ROWS / INSERTS).await?;
        }
    }
    session.sql(&format!("ALTER TABLE after {EVOLUTION}")).await?;
    let files = format!("{warehouse}/default/before/data/");
    let plain = SessionContext::new();
    plain.register_parquet("plain", files, ParquetReadOptions::default()).await?;

    let plan = async |sql: &str| if sql.contains("plain") { Ok(plain.sql(sql).await?) } else { session.sql(sql).await };
    let spell = |query: &str| {
        [("plain", "customer", "zip"), ("before", "customer", "zip"), ("after", "buyer", "postcode")].map(
            |(table, customer, zip)| {
                query.replace("{table}", table).replace("{customer}", customer).replace("{zip}", zip)
            },
        )
    };
    for query in QUERIES[1..].iter().map(|(_, query)| *query).chain([CHECKSUM]) {
        let mut results = vec![];
        for sql in spell(query) {
            let rows = plan(&sql).await?.collect().await?;
            results.push(pretty_format_batches(&rows).expect("printable rows").to_string());
        }
        assert!(results.iter().all(|result| *result == results[0]), "the results differ:\n{}", results.join("\n"));
    }

    let cores = session.context().state().config().target_partitions();
    println!("{ROWS} rows, {cores} cores, median of {ROUNDS} rounds in ms, planning included");
    println!(
        "{:20}{:>12}{:>10}{:>10}{:>20}{:>16}",
        "", "DataFusion", "before", "after", "before/DataFusion", "after/before"
    );
    for (name, query) in QUERIES {
        let mut times = [vec![], vec![], vec![]];
        for _ in 0..ROUNDS {
            for (times, sql) in times.iter_mut().zip(spell(query)) {
                times.push(time(plan(&sql)).await?);
            }
        }
        let [plain, before, after] = times.map(median_ms);
        println!("{name:20}{plain:12.1}{before:10.1}{after:10.1}{:20.2}{:16.2}", before / plain, after / before);
    }
    Ok(())
}

/// Runs a query to its end, and keeps none of its rows.
async fn time(planned: impl Future<Output = Result<DataFrame>>) -> Result<Duration> {
    let started = Instant::now();
    let mut batches = planned.await?.execute_stream().await?;
    while batches.try_next().await?.is_some() {}
    Ok(started.elapsed())
}

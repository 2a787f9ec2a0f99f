//! A connection to SQLite or PostgreSQL, by a URI as PyIceberg or JDBC spells it.

use std::path::PathBuf;
use std::time::Duration;

use sqlx::postgres::{PgPool, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqlitePool, SqlitePoolOptions};
use sqlx::{ConnectOptions, Connection};
use tokio::time::timeout;

use super::super::commit_status::RequestOutcome;
use crate::error::{Error, Result, invalid};
use crate::table::io::{Properties, Timeouts, redact};

pub(super) struct Database {
    pool: Pool,
    /// Names the database in errors.
    shown: String,
    timeouts: Timeouts,
}

enum Pool {
    /// A SQLite database, with its file unless it is in memory.
    Sqlite(SqlitePool, Option<PathBuf>),
    Postgres(PgPool),
}

/// A statement that must change a row, and the error if it does not.
pub(super) struct RowChange {
    pub sql: String,
    pub arguments: Vec<String>,
    pub otherwise: Error,
}

/// Runs the same code on either pool. sqlx's `Any` needs a global registration that would clash with a host's.
macro_rules! on_pool {
    ($database:expr, $pool:ident => $body:expr) => {
        match &$database.pool {
            Pool::Sqlite($pool, _) => $body,
            Pool::Postgres($pool) => $body,
        }
    };
}

impl Database {
    /// Creates nothing.
    pub async fn open(properties: &Properties) -> Result<Self> {
        let Some(uri) = properties.get("uri") else { invalid!("A SQL catalog needs the property uri.") };
        let timeouts = Timeouts::of(properties, "sql")?;
        let (scheme, rest) = uri.strip_prefix("jdbc:").unwrap_or(uri).split_once(':').unwrap_or_default();
        match scheme.to_lowercase().split('+').next() {
            Some("sqlite") => Self::sqlite(rest, timeouts),
            Some("postgres" | "postgresql") => Self::postgres(rest, properties, timeouts).await,
            _ => invalid!("The uri of a SQL catalog must start with sqlite: or postgresql://."),
        }
    }

    fn sqlite(rest: &str, timeouts: Timeouts) -> Result<Self> {
        let path = rest.split('?').next().unwrap_or(rest);
        // As in SQLAlchemy, three slashes start a relative path and four an absolute one.
        let path = ["///", "//", "file://", "file:"].iter().find_map(|start| path.strip_prefix(start)).unwrap_or(path);
        let file = std::path::absolute(path).ok().filter(|_| path != ":memory:");
        let shown = file.as_ref().map_or(":memory:".into(), |file| file.display().to_string());
        if file.as_ref().and_then(|file| file.parent()).is_some_and(|folder| !folder.is_dir()) {
            let message = "its folder does not exist. An absolute path takes four slashes: sqlite:////data/catalog.db";
            return Err(Error::Storage { location: shown, message: message.into() });
        }
        // The wait for a lock ends first, so that it is reported as the refusal it is.
        let options =
            SqliteConnectOptions::new().filename(&shown).create_if_missing(true).busy_timeout(timeouts.read / 2);
        // One lasting connection, which a database in memory lives in.
        let pool = SqlitePoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
        Ok(Self { pool: Pool::Sqlite(pool.connect_lazy_with(options), file), shown, timeouts })
    }

    async fn postgres(rest: &str, properties: &Properties, timeouts: Timeouts) -> Result<Self> {
        let options = super::postgres::options(rest, properties)?;
        let shown = format!("postgresql:{}", rest.split('?').next().unwrap_or(rest));
        let pool = PgPoolOptions::new().max_connections(4).acquire_timeout(timeouts.connect);
        let database =
            Self { pool: Pool::Postgres(pool.connect_lazy_with(options.clone())), shown: redact(&shown), timeouts };
        // The pool would keep trying a server that is down, and then report only that time ran out.
        let cause = match timeout(timeouts.connect, options.connect()).await {
            Ok(Ok(connection)) => {
                let _ = connection.close().await;
                return Ok(database);
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("timed out after {:?}", timeouts.connect),
        };
        Err(database.failed(format!("{cause}. Check uri and the jdbc.* properties.")))
    }

    /// The columns of a table; none if it does not exist.
    pub async fn columns(&self, table: &str) -> Result<Vec<String>> {
        match &self.pool {
            // Connecting would create the file.
            Pool::Sqlite(_, Some(file)) if !file.exists() => Ok(vec![]),
            Pool::Sqlite(..) => self.texts("SELECT name FROM pragma_table_info($1)", &[table]).await,
            Pool::Postgres(_) => {
                self.texts("SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass($1)", &[table]).await
            }
        }
    }

    /// The values of a query's one column, without nulls.
    pub async fn texts(&self, sql: &str, arguments: &[&str]) -> Result<Vec<String>> {
        let rows: Vec<Option<String>> = on_pool!(self, pool => {
            let query = arguments.iter().fold(sqlx::query_scalar(sql), |query, argument| query.bind(*argument));
            self.within(self.timeouts.read, query.fetch_all(pool)).await?
        });
        Ok(rows.into_iter().flatten().collect())
    }

    /// Runs and commits one statement. Gives whether it changed a row.
    pub async fn execute(&self, sql: &str, arguments: &[&str]) -> RequestOutcome<bool> {
        let outcome = on_pool!(self, pool => {
            let mut connection = match self.within(self.timeouts.read, pool.acquire()).await {
                Ok(connection) => connection,
                Err(error) => return RequestOutcome::Unsent(error),
            };
            let query = arguments.iter().fold(sqlx::query(sql), |query, argument| query.bind(*argument));
            let outcome = timeout(self.timeouts.read, query.execute(&mut *connection)).await;
            if outcome.is_err() {
                connection.close_on_drop();
            }
            outcome.map(|result| result.map(|done| done.rows_affected() > 0))
        });
        match outcome {
            Ok(Ok(changed)) => RequestOutcome::Done(changed),
            Ok(Err(error)) if self.rolled_back(&error) => RequestOutcome::Refused(self.failed(error)),
            Ok(Err(error)) => RequestOutcome::Unknown(self.failed(error)),
            Err(_) => RequestOutcome::Unknown(self.silent(self.timeouts.read)),
        }
    }

    /// Runs all the statements or none. Only a failure of the `COMMIT` itself leaves a doubt.
    pub async fn transact(&self, changes: &[RowChange]) -> RequestOutcome<()> {
        let limit = self.timeouts.read;
        let outcome = on_pool!(self, pool => {
            let changed = async {
                let mut transaction = self.within(limit, pool.begin()).await?;
                for RowChange { sql, arguments, otherwise } in changes {
                    let query = arguments.iter().fold(sqlx::query(sql), |query, argument| query.bind(argument.as_str()));
                    if self.within(limit, query.execute(&mut *transaction)).await?.rows_affected() == 0 {
                        self.within(limit, transaction.rollback()).await?;
                        return Err(otherwise.clone());
                    }
                }
                Ok(transaction)
            };
            match changed.await {
                Ok(transaction) => timeout(limit, transaction.commit()).await,
                Err(error) => return RequestOutcome::Unsent(error),
            }
        });
        match outcome {
            Ok(Ok(())) => RequestOutcome::Done(()),
            Ok(Err(error)) if self.rolled_back(&error) => RequestOutcome::Refused(self.failed(error)),
            Ok(Err(error)) => RequestOutcome::Unknown(self.failed(error)),
            Err(_) => RequestOutcome::Unknown(self.silent(limit)),
        }
    }

    /// Whether the database itself refused, as opposed to failing at some unknown point.
    fn rolled_back(&self, error: &sqlx::Error) -> bool {
        const SQLITE_IOERR: u32 = 10;
        let Some(code) = error.as_database_error().and_then(|error| error.code()) else { return false };
        match self.pool {
            Pool::Sqlite(..) => code.parse::<u32>().is_ok_and(|code| code & 0xff != SQLITE_IOERR),
            // A broken connection, a shutdown, a fault of the system or the server, and "completion unknown".
            Pool::Postgres(_) => !["08", "57P", "58", "XX", "40003"].iter().any(|class| code.starts_with(class)),
        }
    }

    async fn within<T>(&self, limit: Duration, call: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        timeout(limit, call).await.map_err(|_| self.silent(limit))?.map_err(|error| self.failed(error))
    }

    fn silent(&self, limit: Duration) -> Error {
        self.failed(format!("timed out after {limit:?}"))
    }

    fn failed(&self, cause: impl ToString) -> Error {
        Error::Storage { location: self.shown.clone(), message: cause.to_string() }
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.shown)
    }
}

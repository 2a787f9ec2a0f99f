//! The metastore's calls on databases and tables, with its exceptions as our errors.

use hive_metastore as hms;
use pilota::FastStr;

use super::super::hive_style::{METADATA_LOCATION, database};
use super::super::names::{namespace_absent, namespace_not_empty, namespace_taken};
use super::super::{Namespace, TableName};
use super::columns;
use super::thrift::{Client, Failure};
use super::verbatim::Verbatim;
use crate::error::{Error, Result};

/// How many tables one request asks for.
const BATCH: usize = 100;

/// The IDs of the Thrift fields through which a table's entry comes and goes.
const SUCCESS: i16 = 0;
const TABLE_OF_RESULT: i16 = 1;
const TABLE_OF_ALTER: i16 = 3;

/// A table's database and name, as the metastore keeps them.
pub(super) fn key(name: &TableName) -> (FastStr, FastStr) {
    (database(&name.namespace).into(), name.name.to_lowercase().into())
}

/// What we tell the metastore that we can handle. Without `INSERT_ONLY_TABLES`, Hive 3 fails on such a table.
fn capabilities() -> Option<hms::ClientCapabilities> {
    Some(hms::ClientCapabilities { values: vec![2.into()] })
}

fn refused(message: Option<FastStr>) -> Failure {
    Failure::Refused(Error::Invalid(format!("The metastore refused the request: {}", message.unwrap_or_default())))
}

impl Client {
    fn failed(&self, message: Option<FastStr>) -> Failure {
        Failure::Failed(self.error(message.unwrap_or_default()))
    }

    /// `None` if the metastore does not tell.
    pub async fn setting(&self, name: &'static str) -> Option<FastStr> {
        use hms::ThriftHiveMetastoreGetConfigValueResultRecv as Reply;
        let arguments = hms::ThriftHiveMetastoreGetConfigValueArgsSend { name: name.into(), default_value: "".into() };
        match self.ask("get_config_value", &arguments).await {
            Ok(Reply::Ok(value)) if !value.is_empty() => Some(value),
            _ => None,
        }
    }

    pub async fn databases(&self) -> Result<Vec<FastStr>> {
        use hms::ThriftHiveMetastoreGetAllDatabasesResultRecv as Reply;
        match self.ask("get_all_databases", &hms::ThriftHiveMetastoreGetAllDatabasesArgsSend {}).await? {
            Reply::Ok(names) => Ok(names),
            Reply::O1(error) => Err(self.failed(error.message).into()),
        }
    }

    pub async fn database(&self, namespace: &Namespace) -> Result<Option<hms::Database>> {
        use hms::ThriftHiveMetastoreGetDatabaseResultRecv as Reply;
        let arguments = hms::ThriftHiveMetastoreGetDatabaseArgsSend { name: database(namespace).into() };
        match self.ask("get_database", &arguments).await? {
            Reply::Ok(database) => Ok(Some(database)),
            Reply::O1(_) => Ok(None),
            Reply::O2(error) => Err(self.failed(error.message).into()),
        }
    }

    /// Creates a database. Without a `location`, the metastore chooses one.
    pub async fn create_database(&self, namespace: &Namespace, location: Option<String>) -> Result<(), Failure> {
        use hms::ThriftHiveMetastoreCreateDatabaseResultRecv as Reply;
        let database = hms::Database {
            name: Some(database(namespace).into()),
            location_uri: location.map(Into::into),
            parameters: Some(Default::default()),
            owner_name: Some(self.user()),
            owner_type: Some(hms::PrincipalType::USER),
            ..Default::default()
        };
        match self.call("create_database", &hms::ThriftHiveMetastoreCreateDatabaseArgsSend { database }).await? {
            Reply::Ok(()) => Ok(()),
            Reply::O1(_) => Err(Failure::Refused(namespace_taken(namespace))),
            Reply::O2(error) => Err(refused(error.message)),
            Reply::O3(error) => Err(self.failed(error.message)),
        }
    }

    pub async fn drop_database(&self, namespace: &Namespace) -> Result<(), Failure> {
        use hms::ThriftHiveMetastoreDropDatabaseResultRecv as Reply;
        let name = database(namespace).into();
        let arguments = hms::ThriftHiveMetastoreDropDatabaseArgsSend { name, delete_data: false, cascade: false };
        match self.call("drop_database", &arguments).await? {
            Reply::Ok(()) => Ok(()),
            Reply::O1(_) => Err(Failure::Refused(namespace_absent(namespace))),
            Reply::O2(_) => Err(Failure::Refused(namespace_not_empty(namespace))),
            Reply::O3(error) => Err(self.failed(error.message)),
        }
    }

    /// The tables and views of every kind in a database. An absent one has none.
    pub async fn tables(&self, namespace: &Namespace) -> Result<Vec<hms::Table>> {
        use hms::ThriftHiveMetastoreGetAllTablesResultRecv as Names;
        use hms::ThriftHiveMetastoreGetTableObjectsByNameReqResultRecv as Tables;
        let db_name = FastStr::from(database(namespace));
        let arguments = hms::ThriftHiveMetastoreGetAllTablesArgsSend { db_name: db_name.clone() };
        let names = match self.ask("get_all_tables", &arguments).await? {
            Names::Ok(names) => names,
            Names::O1(_) if self.database(namespace).await?.is_none() => vec![],
            Names::O1(error) => return Err(self.failed(error.message).into()),
        };
        let mut tables = vec![];
        for batch in names.chunks(BATCH) {
            let req = hms::GetTablesRequest {
                db_name: db_name.clone(),
                tbl_names: Some(batch.into()),
                capabilities: capabilities(),
            };
            let arguments = hms::ThriftHiveMetastoreGetTableObjectsByNameReqArgsSend { req };
            match self.ask("get_table_objects_by_name_req", &arguments).await? {
                Tables::Ok(found) => tables.extend(found.tables),
                Tables::O1(error) => return Err(self.failed(error.message).into()),
                Tables::O2(error) => return Err(refused(error.message).into()),
                Tables::O3(_) => break,
            }
        }
        Ok(tables)
    }

    pub async fn table(&self, name: &TableName) -> Result<Option<hms::Table>> {
        Ok(self.table_verbatim(name).await?.map(|(entry, _)| entry))
    }

    /// A table's entry, also as it came. It is not fetched by `get_table`, which Hive 4.0.1 no longer has.
    pub async fn table_verbatim(&self, name: &TableName) -> Result<Option<(hms::Table, Verbatim)>> {
        use hms::ThriftHiveMetastoreGetTableReqResultRecv as Reply;
        let (db_name, tbl_name) = key(name);
        let req = hms::GetTableRequest { db_name, tbl_name, capabilities: capabilities() };
        let arguments = hms::ThriftHiveMetastoreGetTableReqArgsSend { req };
        let (reply, verbatim) = self.ask_verbatim("get_table_req", &arguments).await?;
        match reply {
            Reply::Ok(found) => {
                let stored = verbatim.field(SUCCESS).and_then(|result| result.field(TABLE_OF_RESULT));
                Ok(Some((found.table, stored.ok_or_else(|| self.error("get_table_req gave a malformed table"))?)))
            }
            Reply::O1(error) => Err(self.failed(error.message).into()),
            Reply::O2(_) => Ok(None),
        }
    }

    pub async fn create_table(&self, name: &TableName, tbl: hms::Table) -> Result<(), Failure> {
        use hms::ThriftHiveMetastoreCreateTableResultRecv as Reply;
        match self.call("create_table", &hms::ThriftHiveMetastoreCreateTableArgsSend { tbl }).await? {
            Reply::Ok(()) => Ok(()),
            // The metastore repeats a call on some faults of its database, so it may have met our own table.
            Reply::O1(_) => Err(Failure::Failed(name.taken())),
            Reply::O2(error) => Err(refused(error.message)),
            Reply::O3(error) => Err(self.failed(error.message)),
            Reply::O4(_) => Err(Failure::Refused(namespace_absent(&name.namespace))),
        }
    }

    /// Replaces the entry `stored`, of which it keeps the fields that `new_tbl` lacks. From Hive 2.3.10 and 4.0 on, it
    /// fails unless the table's metadata is still at `expected`.
    pub async fn alter_table(
        &self,
        name: &TableName,
        (new_tbl, stored): (hms::Table, Verbatim),
        expected: Option<&str>,
    ) -> Result<(), Failure> {
        use hms::ThriftHiveMetastoreAlterTableWithEnvironmentContextResultRecv as Reply;
        // Or the metastore would list every file of the table.
        let mut context = vec![("DO_NOT_UPDATE_STATS", "true")];
        if let Some(file) = expected {
            context.extend([("expected_parameter_key", METADATA_LOCATION), ("expected_parameter_value", file)]);
        }
        let properties = Some(context.into_iter().map(|(key, value)| (key.into(), FastStr::new(value))).collect());
        let (dbname, tbl_name) = key(name);
        let environment_context = hms::EnvironmentContext { properties };
        let arguments = hms::ThriftHiveMetastoreAlterTableWithEnvironmentContextArgsSend {
            dbname,
            tbl_name,
            new_tbl,
            environment_context,
        };
        let arguments = Verbatim::of(&arguments).and_then(|known| known.filled_from(&stored.within(TABLE_OF_ALTER)));
        let arguments = arguments.map_err(|error| self.unsent(error))?;
        match self.call_verbatim("alter_table_with_environment_context", &arguments).await?.0 {
            Reply::Ok(()) => Ok(()),
            Reply::O1(error) => Err(match error.message.as_deref().and_then(columns::explain) {
                Some(why) => Failure::Refused(Error::Invalid(why)),
                None => self.failed(error.message),
            }),
            Reply::O2(error) => Err(self.failed(error.message)),
        }
    }

    pub async fn drop_table(&self, table: &TableName) -> Result<(), Failure> {
        use hms::ThriftHiveMetastoreDropTableResultRecv as Reply;
        let (dbname, name) = key(table);
        let arguments = hms::ThriftHiveMetastoreDropTableArgsSend { dbname, name, delete_data: false };
        match self.call("drop_table", &arguments).await? {
            Reply::Ok(()) => Ok(()),
            Reply::O1(_) => Err(Failure::Failed(table.absent())),
            Reply::O3(error) => Err(self.failed(error.message)),
        }
    }

    /// Who owns what we create, and holds our locks.
    pub fn user(&self) -> FastStr {
        let logged_in = || ["HADOOP_USER_NAME", "USER", "USERNAME"].iter().find_map(|name| std::env::var(name).ok());
        self.ugi.first().cloned().or_else(|| logged_in().map(Into::into)).unwrap_or("datafusion-evolve".into())
    }
}

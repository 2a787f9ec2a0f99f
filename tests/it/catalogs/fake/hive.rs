//! A Hive metastore with one database, whose locks age only when a test says so.

use std::collections::BTreeMap;

use bytes::Bytes;
use hive_metastore as hms;
use pilota::FastStr;
use pilota::thrift::{Message, TMessageType};

use crate::catalogs::thrift::{decode, encode, method};

/// The clock stands still, further than `hive.txn.timeout` from 0.
const NOW: i64 = 1_000_000;

#[derive(Clone, Default)]
pub struct Hive {
    /// Whether it honours `expected_parameter_value`, as from Hive 2.3.10 on.
    pub compares: bool,
    pub tables: BTreeMap<FastStr, hms::Table>,
    /// The locks, in the order in which they were asked for.
    locks: Vec<hms::ShowLocksResponseElement>,
    last_lock: i64,
}

fn reply(body: impl Message) -> Bytes {
    encode("", TMessageType::Reply, &body)
}

impl Hive {
    /// Makes the user's locks older than the timeout, and leaves them in place. Gives how many were younger.
    pub fn age_locks(&mut self, user: &str) -> usize {
        let young = self.locks.iter_mut().filter(|lock| lock.user == user && lock.lastheartbeat == NOW);
        young.map(|lock| lock.lastheartbeat = 0).count()
    }

    pub fn remove_locks(&mut self, user: &str) {
        self.locks.retain(|lock| lock.user != user);
    }

    pub fn expire_oldest_lock(&mut self) {
        self.locks.drain(..self.locks.len().min(1));
    }

    /// Renews a lock, and grants it if it is its table's oldest.
    fn check(&mut self, lockid: i64) -> Option<hms::LockResponse> {
        let index = self.locks.iter().position(|lock| lock.lockid == lockid)?;
        let is_behind = self.locks[..index].iter().any(|other| other.tablename == self.locks[index].tablename);
        let state = if is_behind { hms::LockState::WAITING } else { hms::LockState::ACQUIRED };
        self.locks[index].state = state;
        self.locks[index].lastheartbeat = NOW;
        Some(hms::LockResponse { lockid, state })
    }

    pub fn answer(&mut self, message: &Bytes) -> Bytes {
        match &*method(message) {
            "set_ugi" => reply(hms::ThriftHiveMetastoreSetUgiResultRecv::Ok(vec![])),
            "get_config_value" => {
                let name = decode::<hms::ThriftHiveMetastoreGetConfigValueArgsSend>(message).name;
                let value = if name == "hive.txn.timeout" { "300s" } else { "false" };
                reply(hms::ThriftHiveMetastoreGetConfigValueResultRecv::Ok(value.into()))
            }
            "get_database" => reply(hms::ThriftHiveMetastoreGetDatabaseResultRecv::Ok(Default::default())),
            "create_database" => reply(hms::ThriftHiveMetastoreCreateDatabaseResultRecv::Ok(())),
            "get_all_tables" => {
                reply(hms::ThriftHiveMetastoreGetAllTablesResultRecv::Ok(self.tables.keys().cloned().collect()))
            }
            "get_table_objects_by_name_req" => {
                let request = decode::<hms::ThriftHiveMetastoreGetTableObjectsByNameReqArgsSend>(message).req;
                let tables = request.tbl_names.unwrap().iter().map(|name| self.tables[name].clone()).collect();
                reply(hms::ThriftHiveMetastoreGetTableObjectsByNameReqResultRecv::Ok(hms::GetTablesResult { tables }))
            }
            "get_table_req" => {
                use hms::ThriftHiveMetastoreGetTableReqResultRecv as Reply;
                let name = decode::<hms::ThriftHiveMetastoreGetTableReqArgsSend>(message).req.tbl_name;
                let found = self.tables.get(&name).map(|table| hms::GetTableResult { table: table.clone() });
                reply(found.map_or(Reply::O2(Default::default()), Reply::Ok))
            }
            "create_table" => {
                use hms::ThriftHiveMetastoreCreateTableResultRecv as Reply;
                let table = decode::<hms::ThriftHiveMetastoreCreateTableArgsSend>(message).tbl;
                let name = table.table_name.clone().unwrap();
                let is_first = !self.tables.contains_key(&name);
                self.tables.entry(name).or_insert(table);
                reply(if is_first { Reply::Ok(()) } else { Reply::O1(Default::default()) })
            }
            "alter_table_with_environment_context" => reply(self.alter(decode(message))),
            other => self.answer_on_locks(other, message),
        }
    }

    fn alter(
        &mut self,
        call: hms::ThriftHiveMetastoreAlterTableWithEnvironmentContextArgsSend,
    ) -> hms::ThriftHiveMetastoreAlterTableWithEnvironmentContextResultRecv {
        use hms::ThriftHiveMetastoreAlterTableWithEnvironmentContextResultRecv as Reply;
        let (context, table) =
            (call.environment_context.properties.unwrap(), self.tables.get_mut(&call.tbl_name).unwrap());
        let current = context.get("expected_parameter_key").map(|key| &table.parameters.as_ref().unwrap()[key]);
        if self.compares && current != context.get("expected_parameter_value") {
            return Reply::O2(hms::MetaException { message: Some("The table has been modified.".into()) });
        }
        *table = call.new_tbl;
        Reply::Ok(())
    }

    fn answer_on_locks(&mut self, method: &str, message: &Bytes) -> Bytes {
        match method {
            "lock" => {
                let request = decode::<hms::ThriftHiveMetastoreLockArgsSend>(message).rqst;
                let hms::LockComponent { dbname, tablename, .. } = request.component[0].clone();
                self.last_lock += 1;
                let (lockid, user, agent_info) = (self.last_lock, request.user, request.agent_info);
                let lock =
                    hms::ShowLocksResponseElement { lockid, dbname, tablename, user, agent_info, ..Default::default() };
                self.locks.push(lock);
                reply(hms::ThriftHiveMetastoreLockResultRecv::Ok(self.check(lockid).unwrap()))
            }
            "check_lock" => {
                use hms::ThriftHiveMetastoreCheckLockResultRecv as Reply;
                let id = decode::<hms::ThriftHiveMetastoreCheckLockArgsSend>(message).rqst.lockid;
                reply(self.check(id).map_or(Reply::O3(Default::default()), Reply::Ok))
            }
            "heartbeat" => {
                use hms::ThriftHiveMetastoreHeartbeatResultRecv as Reply;
                let id = decode::<hms::ThriftHiveMetastoreHeartbeatArgsSend>(message).ids.lockid.unwrap();
                reply(self.check(id).map_or(Reply::O1(Default::default()), |_| Reply::Ok(())))
            }
            "unlock" => {
                let id = decode::<hms::ThriftHiveMetastoreUnlockArgsSend>(message).rqst.lockid;
                self.locks.retain(|lock| lock.lockid != id);
                reply(hms::ThriftHiveMetastoreUnlockResultRecv::Ok(()))
            }
            "show_locks" => {
                let locks = Some(self.locks.clone());
                reply(hms::ThriftHiveMetastoreShowLocksResultRecv::Ok(hms::ShowLocksResponse { locks }))
            }
            _ => panic!("the fake metastore has no {method}"),
        }
    }
}

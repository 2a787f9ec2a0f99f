//! One call to a Hive metastore, over Thrift's binary protocol.
//!
//! `hive_metastore` lends its messages. Its client cannot introduce us on each connection, or say whether a
//! request that failed had been sent.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use backon::Retryable;
use bytes::BytesMut;
use hive_metastore as hms;
use itertools::Itertools;
use pilota::FastStr;
use pilota::thrift::binary::TBinaryProtocol;
use pilota::thrift::{
    ApplicationException, Message, TAsyncBinaryProtocol, TAsyncInputProtocol, TMessageIdentifier, TMessageType,
    TOutputProtocol, ThriftException,
};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use url::Url;

use super::super::commit_status::RetryPolicy;
use super::verbatim::{Recorder, Verbatim};
use crate::error::{Error, Result, invalid};
use crate::table::io::{Properties, Timeouts};

const DEFAULT_PORT: u16 = 9083;

/// An older connection may have been cut by a firewall, which would put a change in doubt for nothing.
const LONGEST_IDLE: Duration = Duration::from_secs(10);

/// How a call failed.
pub(super) enum Failure {
    /// The call had no effect.
    Refused(Error),
    /// The metastore is done with it, but may have failed after it took effect.
    Failed(Error),
    /// There was no reply. It may have taken effect, or may yet.
    Lost(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::Refused(error) | Failure::Failed(error) | Failure::Lost(error)) = failure;
        error
    }
}

type Connection = BufReader<TcpStream>;

#[derive(Debug)]
pub(super) struct Client {
    /// The servers, as `host:port`. The one that answered last comes first.
    servers: Mutex<Vec<String>>,
    /// The user, and then the groups.
    pub ugi: Vec<FastStr>,
    idle: Mutex<Option<(Instant, Connection)>>,
    timeouts: Timeouts,
    pub retry: RetryPolicy,
}

impl Client {
    pub async fn connect(properties: &Properties) -> Result<Self> {
        let Some(uris) = properties.get("uri") else { invalid!("A Hive catalog needs the property uri.") };
        let uris = uris.trim_end_matches([',', ' ']).split(',').map(str::trim);
        let ugi = properties.get("ugi").into_iter().flat_map(|ugi| ugi.split([':', ','])).map(FastStr::new);
        let client = Self {
            servers: Mutex::new(uris.map(address).try_collect()?),
            ugi: ugi.collect(),
            idle: Mutex::default(),
            timeouts: Timeouts::of(properties, "hive")?,
            retry: RetryPolicy::of(properties)?,
        };
        let connection = client.open().await?;
        *locked(&client.idle) = Some((Instant::now(), connection));
        Ok(client)
    }

    /// Sends a request once.
    pub async fn call<R: Message>(&self, method: &'static str, arguments: &impl Message) -> Result<R, Failure> {
        Ok(self.call_verbatim(method, &Verbatim::of(arguments).map_err(|error| self.unsent(error))?).await?.0)
    }

    /// As [`Self::call`], and also gives the reply as it came.
    pub async fn call_verbatim<R: Message>(
        &self,
        method: &'static str,
        arguments: &Verbatim,
    ) -> Result<(R, Verbatim), Failure> {
        let idle = locked(&self.idle).take().filter(|(since, _)| since.elapsed() < LONGEST_IDLE);
        let mut connection = match idle {
            Some((_, connection)) => connection,
            None => self.open().await.map_err(Failure::Refused)?,
        };
        let reply = self.exchange(&mut connection, method, arguments).await;
        if reply.is_ok() {
            *locked(&self.idle) = Some((Instant::now(), connection));
        }
        reply
    }

    /// Sends a request that does no harm twice, and again if it gets no reply.
    pub async fn ask<R: Message>(&self, method: &'static str, arguments: &impl Message) -> Result<R> {
        Ok(self.ask_verbatim(method, arguments).await?.0)
    }

    /// As [`Self::ask`], and also gives the reply as it came.
    pub async fn ask_verbatim<R: Message>(
        &self,
        method: &'static str,
        arguments: &impl Message,
    ) -> Result<(R, Verbatim)> {
        let arguments = &Verbatim::of(arguments).map_err(|error| self.unsent(error))?;
        let call = || async {
            let asked = Instant::now();
            self.call_verbatim(method, arguments).await.map_err(|failure| (failure, asked.elapsed()))
        };
        // A server that is down or silent is reported at once.
        let was_cut_off = |(failure, waited): &(Failure, Duration)| {
            matches!(failure, Failure::Lost(_)) && *waited < self.timeouts.read
        };
        call.retry(self.retry.backoff()).when(was_cut_off).await.map_err(|(failure, _)| failure.into())
    }

    /// Connects to the first server that takes a connection.
    async fn open(&self) -> Result<Connection> {
        let servers = locked(&self.servers).clone();
        let mut causes = vec![];
        for (index, server) in servers.iter().enumerate() {
            match timeout(self.timeouts.connect, TcpStream::connect(server)).await {
                Ok(Ok(stream)) => {
                    *locked(&self.servers) = [&servers[index..], &servers[..index]].concat();
                    let _ = stream.set_nodelay(true);
                    return self.introduce(BufReader::new(stream)).await;
                }
                Ok(Err(error)) => causes.push(error.to_string()),
                Err(_) => causes.push(format!("timed out after {:?}", self.timeouts.connect)),
            }
        }
        Err(Error::Storage {
            location: servers.iter().map(|server| format!("thrift://{server}")).join(", "),
            message: format!("{}. Check the property uri.", causes.iter().dedup().join("; ")),
        })
    }

    async fn introduce(&self, mut connection: Connection) -> Result<Connection> {
        use hms::ThriftHiveMetastoreSetUgiResultRecv as Reply;
        let Some((user, groups)) = self.ugi.split_first() else { return Ok(connection) };
        let arguments = hms::ThriftHiveMetastoreSetUgiArgsSend { user_name: user.clone(), group_names: groups.into() };
        let arguments = Verbatim::of(&arguments).map_err(|error| self.unsent(error))?;
        match self.exchange(&mut connection, "set_ugi", &arguments).await?.0 {
            Reply::Ok(_) => Ok(connection),
            Reply::O1(error) => {
                Err(self.error(format!("{}. Check the property ugi.", error.message.unwrap_or_default())))
            }
        }
    }

    async fn exchange<R: Message>(
        &self,
        connection: &mut Connection,
        method: &'static str,
        arguments: &Verbatim,
    ) -> Result<(R, Verbatim), Failure> {
        let request = encode(method, arguments).map_err(|error| self.unsent(error))?;
        let reply = async {
            connection.write_all(&request).await?;
            let kind = TAsyncBinaryProtocol::new(&mut *connection).read_message_begin().await?.message_type;
            let mut recorder = Recorder { source: connection, seen: vec![] };
            let mut protocol = TAsyncBinaryProtocol::new(&mut recorder);
            let reply = match kind {
                TMessageType::Exception => Err(ApplicationException::decode_async(&mut protocol).await?),
                _ => Ok(R::decode_async(&mut protocol).await?),
            };
            Ok::<_, ThriftException>(reply.map(|reply| (reply, Verbatim(recorder.seen.into()))))
        };
        let cause = match timeout(self.timeouts.read, reply).await {
            Ok(Ok(Ok(reply))) => return Ok(reply),
            Ok(Ok(Err(exception))) => return Err(Failure::Failed(self.error(exception.message()))),
            Ok(Err(error)) => format!(
                "{method} got no reply ({}). Check that the uri is a metastore's, without Kerberos or TLS.",
                error.message()
            ),
            Err(_) => format!("{method} timed out after {:?}. Check uri and hive.request-timeout.", self.timeouts.read),
        };
        // A server that takes connections but does not answer goes to the back.
        let error = self.error(cause);
        locked(&self.servers).rotate_left(1);
        Err(Failure::Lost(error))
    }

    pub fn unsent(&self, error: ThriftException) -> Failure {
        Failure::Refused(self.error(error.message()))
    }

    pub fn error(&self, message: impl ToString) -> Error {
        let location = format!("thrift://{}", locked(&self.servers)[0]);
        // What follows may be a stack trace.
        Error::Storage {
            location,
            message: message.to_string().lines().take_while(|line| !line.starts_with('\t')).join(" "),
        }
    }
}

fn encode(method: &'static str, arguments: &Verbatim) -> Result<BytesMut, ThriftException> {
    let mut bytes = BytesMut::new();
    let mut protocol = TBinaryProtocol::new(&mut bytes, false);
    protocol.write_message_begin(&TMessageIdentifier::new(method.into(), TMessageType::Call, 0))?;
    bytes.extend_from_slice(&arguments.0);
    Ok(bytes)
}

fn address(uri: &str) -> Result<String> {
    let is_plain = |url: &Url| url.scheme() == "thrift" && !uri.contains(['@', '?', '#']);
    match Url::parse(uri).ok().filter(is_plain).as_ref().and_then(|url| Some((url.host_str()?, url.port()))) {
        Some((host, port)) => Ok(format!("{host}:{}", port.unwrap_or(DEFAULT_PORT))),
        None => invalid!("The uri of a Hive catalog must be thrift://host:port, or several with commas between."),
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

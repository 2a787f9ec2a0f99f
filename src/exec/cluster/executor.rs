//! Ballista's executor, answering our requests with its own access to the files.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::sync::Arc;

use ballista_core::error::Result;
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use datafusion::prelude::SessionContext;
use futures::future::BoxFuture;
use tokio::runtime::Handle;

use super::plan::{Responder, codec};
use super::{Address, EXECUTOR_TIMEOUT, MESSAGE_BYTES};
use crate::error::invalid;
use crate::exec::rewrite::{RelayoutJob, RewriteJob};
use crate::exec::scan::Inspection;
use crate::exec::workers::{FileJob, Request, answer, serve};
use crate::table::io::{FileAccess, in_parallel};

/// More than one, so that a thread has work while another task waits for storage or for the scheduler.
const TASKS_PER_THREAD: usize = 2;

pub(crate) struct Options {
    pub scheduler: Address,
    pub host: IpAddr,
    /// The first of the two ports to listen on. Without it, any two that are free.
    pub port: Option<u16>,
    pub threads: NonZeroUsize,
    /// The runtime for the tasks, with `threads` threads. It is not the caller's, whose heartbeats must not wait for
    /// any work.
    pub work: Handle,
    pub files: FileAccess,
}

/// Runs until it is told to stop.
pub(crate) async fn run(Options { scheduler, host, port, threads, work, files }: Options) -> Result<()> {
    let listen = |port: Option<u16>| TcpListener::bind(SocketAddr::new(host, port.unwrap_or(0)));
    let listeners = [listen(port)?, listen(port.map(|port| port.saturating_add(1)))?];
    let port = listeners[0].local_addr()?.port();
    let grpc_port = listeners[1].local_addr()?.port();
    drop(listeners);

    let folder = tempfile::tempdir()?;
    let url = scheduler.url();
    let bind_host = if host.is_ipv6() { format!("[{host}]") } else { host.to_string() };
    let name = match std::env::var("HOSTNAME") {
        Ok(hostname) if host.is_unspecified() => format!("{hostname}:{port}"),
        _ => format!("{bind_host}:{port}"),
    };
    let config = ExecutorProcessConfig {
        // Otherwise the scheduler calls the address that the executor has called it from.
        external_host: (!host.is_unspecified()).then(|| bind_host.clone()),
        bind_host,
        port,
        grpc_port,
        scheduler_host: scheduler.host,
        scheduler_port: scheduler.port,
        // Any but 0 makes Ballista try until the scheduler is there.
        scheduler_connect_timeout_seconds: u16::MAX,
        concurrent_tasks: TASKS_PER_THREAD * threads.get(),
        work_dir: Some(folder.path().display().to_string()),
        executor_heartbeat_interval_seconds: EXECUTOR_TIMEOUT.as_secs() / 7,
        grpc_max_decoding_message_size: MESSAGE_BYTES,
        grpc_max_encoding_message_size: MESSAGE_BYTES,
        override_physical_codec: Some(codec(Some(Arc::new(Worker { name, work, files })))),
        // Ballista would report to the name that the scheduler gives itself, which is `localhost`.
        override_create_grpc_client_endpoint: Some(Arc::new(move |_| {
            Ok(create_grpc_client_endpoint(url.clone(), Some(&GrpcClientConfig::default()))?)
        })),
        ..ExecutorProcessConfig::default()
    };
    start_executor_process(config.into()).await
}

#[derive(Debug)]
struct Worker {
    name: String,
    work: Handle,
    files: FileAccess,
}

impl Responder for Worker {
    fn respond(self: Arc<Self>, request: Arc<str>) -> BoxFuture<'static, crate::Result<String>> {
        let _inside = self.work.enter();
        let name = self.name.clone();
        let files = self.files.clone();
        let work = move |request: Request| async move {
            let session = SessionContext::new().state();
            match request.kind.as_str() {
                RewriteJob::KIND => serve::<RewriteJob>(request, &files, &session).await,
                RelayoutJob::KIND => serve::<RelayoutJob>(request, &files, &session).await,
                Inspection::KIND => serve::<Inspection>(request, &files, &session).await,
                other => invalid!("This executor knows no work of the kind {other}."),
            }
        };
        Box::pin(in_parallel(async move { Ok(answer(&name, &request, work).await) }))
    }
}

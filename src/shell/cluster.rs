//! The `datafusion-evolve-cluster` command.

use std::error::Error;
use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::thread::available_parallelism;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use tokio::runtime::{Builder, Runtime};

use super::args::pairs;
use super::{BAD_USAGE, FAILED, STACK_BYTES};
use crate::FileAccess;
use crate::evolve::settings;
use crate::exec::cluster::{Address, executor, scheduler};

const AFTER_HELP: &str = "\
Example:
  datafusion-evolve-cluster scheduler &
  datafusion-evolve-cluster executor --scheduler 127.0.0.1:50050 &
  datafusion-evolve --cluster df://127.0.0.1:50050 --apply plan.sql

Neither asks who calls it. Give --host only on a network that you trust. RUST_LOG=info logs every task.";

/// Run the rewrites and checks of datafusion-evolve on several machines, with Apache DataFusion Ballista.
// No `Debug`: properties hold secrets.
#[derive(Parser)]
#[command(name = "datafusion-evolve-cluster", bin_name = "datafusion-evolve-cluster", version, after_help = AFTER_HELP)]
enum Command {
    /// Hand out the tasks of clients to executors
    Scheduler {
        /// The IP address to listen on; 0.0.0.0 is all of them
        #[arg(long, default_value = "127.0.0.1", value_parser = host)]
        host: IpAddr,
        /// The port to listen on; 0 is any that is free
        #[arg(long, default_value_t = Address::DEFAULT_PORT)]
        port: u16,
    },
    /// Read and write data files for a scheduler
    Executor {
        /// Where the scheduler listens
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
        scheduler: String,
        /// The IP address to listen on, which the scheduler must reach; 0.0.0.0 is all of them
        #[arg(long, default_value = "127.0.0.1", value_parser = host)]
        host: IpAddr,
        /// Listen on this port and the next [default: any two that are free]
        #[arg(long, value_parser = clap::value_parser!(u16).range(1..65535))]
        port: Option<u16>,
        /// How many cores to keep busy [default: all]
        #[arg(long, value_name = "COUNT")]
        threads: Option<NonZeroUsize>,
        /// A storage property, such as s3.endpoint; the rest comes from the environment
        #[arg(short = 'P', long, value_name = "KEY=VALUE")]
        property: Vec<String>,
    },
}

/// Runs a cluster's scheduler or an executor, and returns its exit code. It owns the process, as [`run`](super::run) does.
pub fn run_cluster(args: impl IntoIterator<Item = OsString>) -> u8 {
    run_with(args.into_iter().collect())
}

fn run_with(args: Vec<OsString>) -> u8 {
    let _ = env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("warn")).try_init();
    crate::table::format::hide_decoder_panics();
    let Err(error) = Command::try_parse_from(args).map_err(Into::into).and_then(Command::run) else { return 0 };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        let _ = usage.print();
        return if usage.use_stderr() { BAD_USAGE } else { 0 };
    }
    say!("Error: {error}");
    FAILED
}

impl Command {
    fn run(self) -> Result<(), Box<dyn Error>> {
        // Not clap's own errors, which repeat the value, and that may be a secret.
        let misuse = |message: &str| Self::command().error(ErrorKind::ValueValidation, message);
        let (address, ended) = match self {
            Self::Scheduler { host, port } => {
                let listening = |address| say!("The scheduler listens on df://{address}");
                let address = SocketAddr::new(host, port);
                (address, Runtime::new()?.block_on(scheduler::run(address, listening)))
            }
            Self::Executor { scheduler, host, port, threads, property } => {
                let scheduler: Address = scheduler.parse().map_err(|error: crate::Error| misuse(&error.to_string()))?;
                if pairs(&property).count() < property.len() {
                    return Err(misuse("--property takes KEY=VALUE, as in -P s3.region=eu-west-1").into());
                }
                let threads = threads.map_or_else(available_parallelism, Ok)?;
                let files = FileAccess::new(pairs(&property));
                settings::check_given(&files.properties(""), None)?;
                let work = Builder::new_multi_thread()
                    .worker_threads(threads.get())
                    .thread_stack_size(STACK_BYTES)
                    .enable_all()
                    .build()?;
                say!("The executor works for {scheduler}, with --threads {threads}");
                let options = executor::Options { scheduler, host, port, threads, work: work.handle().clone(), files };
                (SocketAddr::new(host, port.unwrap_or(0)), Runtime::new()?.block_on(executor::run(options)))
            }
        };
        ended.map_err(|error| match error {
            ballista_core::error::BallistaError::IoError(error) => {
                format!("Cannot listen on {address}: {error}. Give another --port or --host.").into()
            }
            other => other.into(),
        })
    }
}

fn host(text: &str) -> Result<IpAddr, &'static str> {
    let text = if text.eq_ignore_ascii_case("localhost") { "127.0.0.1" } else { text };
    text.parse().map_err(|_| "expected an IP address of this machine, or 0.0.0.0 for all")
}

//! Running one request as one Ballista job.
//!
//! Ballista hands out a job's rows only when all its tasks are done, and sends each task the whole plan. So a job has
//! one task. Its own client keeps the job's ID to itself, without which Ctrl-C could cancel nothing.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use ballista_core::client::BallistaClient;
use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CancelJobParams, ExecuteQueryParams, GetJobStatusParams, SuccessfulJob, execute_query_result,
};
use ballista_core::serde::scheduler::PartitionLocation;
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use datafusion::arrow::array::AsArray;
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use futures::TryStreamExt;
use tokio::sync::{Semaphore, oneshot};
use tonic::transport::Channel;
use uuid::Uuid;

use super::address::Address;
use super::plan::{FileTasksExec, codec};
use super::{EXECUTOR_TIMEOUT, MESSAGE_BYTES};
use crate::error::{Error, Result, chain};
use crate::exec::workers::{MOST_TASKS, Scheduler};
use crate::table::io::{causes, runtime, spawn};

/// The time between two questions about any job's status, so that the scheduler's load does not grow with their number.
const POLL_INTERVAL: Duration = Duration::from_millis(4);
/// The most runs of a job whose executor is lost between finishing it and handing over the reply.
const ATTEMPTS: usize = 3;
const STATE: &str = "The table is unchanged, and running this again keeps the files that were finished.";

#[derive(Clone)]
pub(crate) struct Client {
    address: Address,
    scheduler: SchedulerGrpcClient<Channel>,
    session_id: String,
    /// A permit for each job, held until it has ended or been cancelled.
    slots: Arc<Semaphore>,
}

#[async_trait]
impl Scheduler for Client {
    async fn run(&self, request: String) -> Result<String> {
        let plan = Arc::new(FileTasksExec::new(request.into(), None));
        let plan = physical_plan_to_bytes_with_extension_codec(plan, &*codec(None))?;
        let slot = self.slots.clone().acquire_owned().await.map_err(|_| Error::Interrupted)?;
        // The job outlives this future, so that it can still be cancelled.
        let client = self.clone();
        let (_wanted, withdrawn) = oneshot::channel::<()>();
        spawn(async move {
            let reply = client.run_job(&plan, withdrawn).await;
            drop(slot);
            reply
        })
        .await
    }

    #[cfg(feature = "cli")]
    async fn finish_withdrawals(&self) {
        let _ = tokio::time::timeout(EXECUTOR_TIMEOUT, self.slots.acquire_many(MOST_TASKS as u32)).await;
    }
}

impl Client {
    /// A client that connects when it is first used.
    pub fn new(address: &str) -> Result<Self> {
        let address: Address = address.parse()?;
        let _inside = runtime().enter();
        let endpoint = create_grpc_client_endpoint(address.url(), Some(&GrpcClientConfig::default()));
        let channel = endpoint.map_err(|error| unreachable(&address, &error))?.connect_lazy();
        let scheduler = SchedulerGrpcClient::new(channel).max_decoding_message_size(MESSAGE_BYTES as usize);
        Ok(Self {
            address,
            scheduler,
            session_id: Uuid::new_v4().to_string(),
            slots: Semaphore::new(MOST_TASKS).into(),
        })
    }

    async fn run_job(mut self, plan: &[u8], mut withdrawn: oneshot::Receiver<()>) -> Result<String> {
        let mut attempt = 1;
        loop {
            let job_id = self.submit(plan).await?;
            let job = tokio::select! {
                job = self.wait_for(&job_id) => job?,
                _ = &mut withdrawn => {
                    self.cancel(&job_id).await?;
                    return Err(Error::Interrupted);
                }
            };
            match self.fetch_reply(job).await {
                Err(_) if attempt < ATTEMPTS => attempt += 1,
                reply => return reply.map_err(|error| self.failure(format!("an executor gave no reply: {error}"))),
            }
        }
    }

    async fn submit(&mut self, plan: &[u8]) -> Result<String> {
        let job = ExecuteQueryParams {
            query: Some(Query::PhysicalPlan(plan.into())),
            settings: vec![],
            session_id: self.session_id.clone(),
            operation_id: Uuid::now_v7().to_string(),
        };
        let accepted = self.scheduler.execute_query(job).await.map_err(|error| unreachable(&self.address, &error))?;
        match accepted.into_inner().result {
            Some(execute_query_result::Result::Success(job)) => Ok(job.job_id),
            _ => Err(self.failure("it cannot read our plans. Start it with datafusion-evolve-cluster scheduler.")),
        }
    }

    async fn wait_for(&mut self, job_id: &str) -> Result<SuccessfulJob> {
        let submitted = Instant::now();
        loop {
            let fault = match self.next_status(job_id).await? {
                Some(Status::Successful(job)) => return Ok(job),
                Some(Status::Failed(job)) if job.error == "Cancelled" => return Err(self.without_executors()),
                Some(Status::Failed(job)) => format!("a task failed: {}", job.error),
                // It knows nothing of a job that it has only just accepted, either.
                None if submitted.elapsed() > EXECUTOR_TIMEOUT => "it was restarted, and has lost the tasks.".into(),
                _ => continue,
            };
            return Err(self.failure(fault));
        }
    }

    /// Cancels a job again and again until it has ended, since Ballista passes over the cancelling of a job that it is
    /// still planning.
    async fn cancel(&mut self, job_id: &str) -> Result<()> {
        let asked = Instant::now();
        while asked.elapsed() < EXECUTOR_TIMEOUT {
            let _ = self.scheduler.cancel_job(CancelJobParams { job_id: job_id.into() }).await;
            if let Some(Status::Successful(_) | Status::Failed(_)) = self.next_status(job_id).await? {
                break;
            }
        }
        Ok(())
    }

    async fn next_status(&mut self, job_id: &str) -> Result<Option<Status>> {
        tokio::time::sleep(POLL_INTERVAL * (MOST_TASKS - self.slots.available_permits()) as u32).await;
        let found = self.scheduler.get_job_status(GetJobStatusParams { job_id: job_id.into() }).await;
        Ok(found.map_err(|error| unreachable(&self.address, &error))?.into_inner().status.and_then(|job| job.status))
    }

    /// Fetches a job's reply through the scheduler, so that the client needs to reach no executor.
    async fn fetch_reply(&self, mut job: SuccessfulJob) -> Result<String, BallistaError> {
        let nothing = || BallistaError::General("it has no row".into());
        let output: PartitionLocation = job.partition_location.pop().ok_or_else(nothing)?.try_into()?;
        let Address { host, port } = &self.address;
        let from = &output.executor_meta;
        let mut flight = BallistaClient::try_new(host, *port, MESSAGE_BYTES as usize, false, None, 1, 0, 0, 0).await?;
        let id = &output.partition_id;
        let file = output.file_id;
        let is_sorted = output.is_sort_shuffle;
        let mut rows =
            flight.fetch_partition_proxied(&from.id, id, file, is_sorted, &from.host, from.port, true).await?;
        let row = rows.try_next().await?.ok_or_else(nothing)?;
        let reply = row.columns().first().and_then(|column| column.as_string_opt::<i64>()?.iter().next()?);
        Ok(reply.ok_or_else(nothing)?.into())
    }

    fn without_executors(&self) -> Error {
        let seconds = EXECUTOR_TIMEOUT.as_secs();
        let start = "Start one with datafusion-evolve-cluster executor.";
        let message = format!("none has worked for it in the last {seconds} seconds. {start} {STATE}");
        Error::Storage { location: format!("any executor of {}", self.address), message }
    }

    fn failure(&self, cause: impl Display) -> Error {
        failure(&self.address, cause)
    }
}

fn unreachable(address: &Address, error: &(dyn std::error::Error + 'static)) -> Error {
    let cause = chain(error).last().unwrap_or(error);
    failure(address, format!("it does not answer ({}). Check that it runs there.", causes(cause)))
}

fn failure(address: &Address, cause: impl Display) -> Error {
    Error::Storage { location: format!("the scheduler at {address}"), message: format!("{cause} {STATE}") }
}

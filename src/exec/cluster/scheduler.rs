//! Ballista's scheduler, with our codec.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::error::Result;
use ballista_core::serde::protobuf::UpdateTaskStatusParams;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::scheduler::ExecutorData;
use ballista_scheduler::cluster::{BallistaCluster, ClusterState};
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service};
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};

use super::plan::codec;
use super::{EXECUTOR_TIMEOUT, MESSAGE_BYTES};

/// The time for which a finished job's reply waits for its client.
const REPLY_SECONDS: u64 = 120;

/// Runs until it fails. `listening` is told the address, whose port is a free one if `address` has the port 0.
pub(crate) async fn run(address: SocketAddr, listening: impl FnOnce(SocketAddr)) -> Result<()> {
    // Ballista would not tell which port it got.
    let address = TcpListener::bind(address)?.local_addr()?;
    let config = Arc::new(SchedulerConfig {
        bind_host: address.ip().to_string(),
        bind_port: address.port(),
        task_distribution: TaskDistributionPolicy::RoundRobin,
        // So that it passes the executors' replies on.
        advertise_flight_sql_endpoint: Some(String::new()),
        executor_timeout_seconds: EXECUTOR_TIMEOUT.as_secs(),
        expire_dead_executor_interval_seconds: 1,
        finished_job_data_clean_up_interval_seconds: REPLY_SECONDS,
        finished_job_state_clean_up_interval_seconds: REPLY_SECONDS,
        grpc_server_max_decoding_message_size: MESSAGE_BYTES,
        grpc_server_max_encoding_message_size: MESSAGE_BYTES,
        override_physical_codec: Some(codec(None)),
        ..SchedulerConfig::default()
    });
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let executors = cluster.cluster_state();
    let server = create_scheduler(cluster, config).await?;
    tokio::spawn(keep_moving(server.clone(), executors));
    // The service is polled first, and listens from then on.
    tokio::try_join!(biased; start_grpc_service(address, server), async {
        listening(address);
        Ok(())
    })?;
    Ok(())
}

/// Prods the scheduler each second, and cancels the jobs that have no executor. Ballista hands out a lost executor's
/// tasks only at its next event, and lets jobs wait for an executor for ever.
async fn keep_moving(server: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>, cluster: Arc<dyn ClusterState>) {
    let mut stranded_since = Instant::now();
    let mut was_busy = false;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let jobs = server.state.task_manager.get_running_job_cache();
        let mut is_busy = false;
        for job in jobs.values() {
            is_busy |= !job.execution_graph.read().await.running_tasks().is_empty();
        }
        if !is_busy && (was_busy || !jobs.is_empty()) {
            free_all_slots(&*cluster).await;
        }
        was_busy = is_busy;
        match cluster.executor_heartbeats().into_keys().next() {
            _ if jobs.is_empty() => stranded_since = Instant::now(),
            Some(executor_id) => {
                stranded_since = Instant::now();
                let no_news = tonic::Request::new(UpdateTaskStatusParams { executor_id, task_status: vec![] });
                let _ = SchedulerGrpc::update_task_status(&server, no_news).await;
            }
            None if stranded_since.elapsed() > EXECUTOR_TIMEOUT => {
                for job_id in jobs.keys() {
                    let _ = server.cancel_job(job_id.clone()).await;
                }
            }
            None => {}
        }
    }
}

/// Marks every executor's slots as free. Ballista loses the slot of a task whose job is cancelled on its way to the
/// executor, and so in the end all slots.
async fn free_all_slots(cluster: &dyn ClusterState) {
    for executor_id in cluster.executor_heartbeats().into_keys() {
        let Ok(executor) = cluster.get_executor_metadata(&executor_id).await else { continue };
        let slots = executor.specification.task_slots;
        let all_free = ExecutorData { executor_id, total_task_slots: slots, available_task_slots: slots };
        let _ = cluster.register_executor(executor, all_free).await;
    }
}

//! The session's methods for a cluster.

use super::Session;
use crate::error::Result;
use crate::exec::workers::Cluster;

impl Session {
    /// Runs rewrites and checks of data on the executors of the scheduler at `df://HOST:PORT`. This session still
    /// plans and commits. It connects when a statement first has such work.
    ///
    /// Fails unless the crate was built with its feature `cluster`.
    pub fn with_cluster(self, address: &str) -> Result<Self> {
        let cluster = connect(address)?.into();
        self.0.context.state_ref().write().config_mut().set_extension::<Cluster>(cluster);
        Ok(self)
    }

    /// Waits until the cluster knows of stopped statements. Call it before exiting, or their tasks would go on.
    #[cfg(feature = "cli")]
    pub(crate) async fn finish_withdrawals(&self) {
        if let Some(cluster) = self.0.context.copied_config().get_extension::<Cluster>() {
            cluster.0.finish_withdrawals().await;
        }
    }
}

#[cfg(feature = "cluster")]
fn connect(address: &str) -> Result<Cluster> {
    Ok(Cluster(Box::new(crate::exec::cluster::Client::new(address)?)))
}

#[cfg(not(feature = "cluster"))]
fn connect(_: &str) -> Result<Cluster> {
    Err(crate::Error::Unsupported("This build cannot use a cluster. Build it with --features cluster.".into()))
}

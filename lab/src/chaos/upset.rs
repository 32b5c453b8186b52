//! The faults of a cluster, which come on top of the cloud's.

use anyhow::Result;

use super::replicas::Replicas;
use crate::{Cluster, Signal};

#[derive(Clone, Copy, Debug)]
pub(super) enum Upset {
    ApiServerRestart,
    LeaderKilled,
    LeaderStopped,
    /// It wakes after its successor has begun.
    LeaderFrozen,
}

impl Upset {
    pub const ALL: [Self; 4] = [Self::ApiServerRestart, Self::LeaderKilled, Self::LeaderStopped, Self::LeaderFrozen];

    pub async fn inflict(self, cluster: &mut Cluster, replicas: &mut Replicas) -> Result<()> {
        let leader = replicas.leader(None).await?;
        replicas.journal.note(format_args!("{self:?}"));
        match self {
            Self::ApiServerRestart => cluster.resume().await?,
            Self::LeaderKilled => replicas.kill_and_restart(leader),
            Self::LeaderStopped => replicas.stop_and_restart(leader).await,
            Self::LeaderFrozen => {
                replicas.signal(leader, Signal::STOP);
                replicas.leader(Some(leader)).await?;
                replicas.signal(leader, Signal::CONT);
            }
        }
        // The cloud's fault must still be on when the next leader makes its first calls.
        replicas.leader(None).await.map(drop)
    }
}

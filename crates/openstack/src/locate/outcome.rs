use mooring_cloud::Trouble;

use crate::packed_server::PackedServer;
use crate::server::ServerRecord;

/// What the search for one Node's server gave.
#[derive(Clone)]
pub(crate) enum Outcome {
    /// Its status may be DELETED.
    Found(PackedServer),
    Missing,
    Failed(Trouble),
}

impl From<&ServerRecord> for Outcome {
    fn from(record: &ServerRecord) -> Self {
        record.read().map(PackedServer::new).map_or_else(Self::Failed, Self::Found)
    }
}

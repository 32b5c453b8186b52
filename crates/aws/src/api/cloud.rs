//! One reading of the config, and the session that machines and load balancers share.

use std::sync::Arc;

use mooring_cloud::{Connection, Context};
use mooring_input::{Diagnostic, gcfg};

use super::session::Session;
use crate::config::Config;
use crate::provider::Aws;

#[non_exhaustive]
pub struct Cloud {
    /// It has machines only.
    pub connection: Connection,
    /// The error is a fault in the endpoints of the load balancer APIs.
    pub session: Result<Session, Diagnostic>,
    pub config: gcfg::Config,
    pub cluster: ConfiguredCluster,
}

/// What the config file says about the cluster.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConfiguredCluster {
    pub id: Option<String>,
    /// The id came from `KubernetesClusterTag`.
    pub has_legacy_key: bool,
    pub vpc: Option<String>,
}

impl Cloud {
    /// It contacts nothing.
    pub fn connect(context: &Context) -> Result<Self, Diagnostic> {
        let config = Config::read(context)?;
        let aws = Arc::new(Aws::new(context, &config)?);
        let mut connection = Connection::new(aws.clone());
        connection.address_settings = aws.rules.settings();
        let session = match config.load_balancer_fault.or_else(|| aws.endpoints.load_balancer_fault().cloned()) {
            Some(fault) => Err(fault),
            None => Ok(Session::new(aws)),
        };
        let cluster = ConfiguredCluster {
            id: config.scope.cluster,
            has_legacy_key: config.has_legacy_cluster_key,
            vpc: config.scope.vpc,
        };
        Ok(Self { connection, session, config: config.file, cluster })
    }
}

//! One reading of the config, and the session that machines, routes, tags and load balancers share.

use std::sync::Arc;

use mooring_cloud::{Connection, Context};
use mooring_input::{Diagnostic, gcfg};

use super::cluster::ConfiguredCluster;
use super::session::Session;
use crate::config::Config;
use crate::provider::Aws;
use crate::routes::VpcRoutes;
use crate::tags::InstanceTagger;

#[non_exhaustive]
pub struct Cloud {
    /// It has no load balancers.
    pub connection: Connection,
    /// The error is a fault in the endpoints of the load balancer APIs.
    pub session: Result<Session, Diagnostic>,
    pub config: gcfg::Config,
    pub cluster: ConfiguredCluster,
}

impl Cloud {
    /// It contacts nothing.
    pub fn connect(context: &Context) -> Result<Self, Diagnostic> {
        let config = Config::read(context)?;
        let aws = Arc::new(Aws::new(context, &config)?);
        let mut connection = Connection::new(aws.clone());
        connection.address_settings = aws.rules.settings();
        connection.tagger = Some(Arc::new(InstanceTagger(Session::new(aws.clone()))));
        let (table, for_routes) = (config.route_table(), Session::new(aws.clone()));
        let session = match config.load_balancer_fault.or_else(|| aws.endpoints.load_balancer_fault().cloned()) {
            Some(fault) => Err(fault),
            None => Ok(Session::new(aws)),
        };
        let cluster = ConfiguredCluster {
            id: config.scope.cluster,
            has_legacy_key: config.has_legacy_cluster_key,
            vpc: config.scope.vpc,
        };
        match table {
            Ok(table) => connection.routes = Some(Arc::new(VpcRoutes::new(for_routes, cluster.clone(), table))),
            Err(fault) => connection.route_setting = Err(fault),
        }
        Ok(Self { connection, session, config: config.file, cluster })
    }
}

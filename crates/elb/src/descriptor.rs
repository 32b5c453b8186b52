//! AWS's descriptor. It is here because load balancers build on the AWS crate, and not the reverse.

use std::sync::Arc;

use mooring_aws::api::Cloud;
use mooring_cloud::load_balancer::LoadBalancers;
use mooring_cloud::{ConnectOptions, Connection, Context, Descriptor, SavedFormat, StockController};
use mooring_input::Diagnostic;

use crate::config::Config;
use crate::load_balancers::Elb;

/// How to connect to AWS, and what else the binary must know about it.
pub const DESCRIPTOR: &dyn Descriptor = &AwsDescriptor;

struct AwsDescriptor;

impl Descriptor for AwsDescriptor {
    fn name(&self) -> &'static str {
        mooring_aws::DESCRIPTOR.name()
    }

    fn connect(&self, context: &Context, options: ConnectOptions) -> Result<Connection, Diagnostic> {
        let Cloud { connection, session, config, cluster, .. } = Cloud::connect(context)?;
        if !options.load_balancers {
            return Ok(connection);
        }
        let configured = Config::read(&config, cluster).and_then(|config| {
            let elb: Arc<dyn LoadBalancers> = Arc::new(Elb::new(session?, config, options.service_resync));
            Ok(Some(elb))
        });
        Ok(connection.with_load_balancers(configured))
    }

    fn has_load_balancers(&self) -> bool {
        true
    }

    fn had_load_balancers_in_first_release(&self) -> bool {
        false
    }

    fn saved_format(&self) -> Option<SavedFormat> {
        mooring_aws::DESCRIPTOR.saved_format()
    }

    fn stock_controller(&self) -> StockController {
        mooring_aws::DESCRIPTOR.stock_controller()
    }
}

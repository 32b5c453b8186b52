use mooring_cloud::{ConnectOptions, Connection, Context, Descriptor, SavedFormat, StockController};
use mooring_input::Diagnostic;

use crate::api::Cloud;
use crate::snapshot;

/// How to connect to AWS for its machines, routes and tags. `mooring-elb` has a descriptor that adds load balancers.
pub const DESCRIPTOR: &dyn Descriptor = &AwsDescriptor;

struct AwsDescriptor;

impl Descriptor for AwsDescriptor {
    fn name(&self) -> &'static str {
        "aws"
    }

    fn connect(&self, context: &Context, _options: ConnectOptions) -> Result<Connection, Diagnostic> {
        Ok(Cloud::connect(context)?.connection)
    }

    fn saved_format(&self) -> Option<SavedFormat> {
        Some(snapshot::format())
    }

    fn stock_controller(&self) -> StockController {
        let mut stock = StockController::default();
        stock.routes_follow_cluster_cidr = true;
        stock.inert_switches = &["tagging-controller-enable-batching"];
        stock.inert_options = &["tagging-controller-burst-limit", "tagging-controller-concurrent-node-syncs"];
        stock
    }
}

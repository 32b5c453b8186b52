//! OpenStack's descriptor. It is here because load balancers build on the OpenStack crate, and not the reverse.

use mooring_cloud::{ConnectOptions, Connection, Context, Descriptor, SavedFormat};
use mooring_input::Diagnostic;
use mooring_openstack::Cloud;

pub const DESCRIPTOR: &dyn Descriptor = &OpenStackDescriptor;

struct OpenStackDescriptor;

impl Descriptor for OpenStackDescriptor {
    fn name(&self) -> &'static str {
        "openstack"
    }

    fn connect(&self, context: &Context, options: ConnectOptions) -> Result<Connection, Diagnostic> {
        let cloud = Cloud::connect(context)?;
        let connection = Connection::new(cloud.provider);
        if !options.load_balancers {
            return Ok(connection);
        }
        Ok(connection.with_load_balancers(crate::load_balancers(cloud.session, &cloud.config, context)))
    }

    fn has_load_balancers(&self) -> bool {
        true
    }

    fn saved_format(&self) -> Option<SavedFormat> {
        let mut format = SavedFormat::new("openstack server show -f json", mooring_openstack::read_snapshot);
        format.yaml_key = Some("OS-EXT-STS");
        format.is_recognised_by_structure = true;
        Some(format)
    }

    fn stock_route_setting(
        &self,
        context: &Context,
        _cluster_cidr: Option<&str>,
    ) -> Result<Option<&'static str>, Diagnostic> {
        Ok(mooring_openstack::has_router(context)?.then_some("router-id in the cloud config"))
    }
}

//! OpenStack's descriptor. It is here because load balancers build on the OpenStack crate, and not the reverse.

use mooring_cloud::{ConnectOptions, Connection, Context, Descriptor, SavedFormat};
use mooring_input::Diagnostic;
use mooring_openstack::Cloud;

/// How to connect to OpenStack, and what else the binary must know about it.
pub const DESCRIPTOR: &dyn Descriptor = &OpenStackDescriptor;

struct OpenStackDescriptor;

impl Descriptor for OpenStackDescriptor {
    fn name(&self) -> &'static str {
        "openstack"
    }

    fn connect(&self, context: &Context, options: ConnectOptions) -> Result<Connection, Diagnostic> {
        let cloud = Cloud::connect(context)?;
        let mut connection = Connection::new(cloud.provider.clone());
        match cloud.routes() {
            Ok(routes) => {
                connection.route_setting = Ok(routes.is_some().then_some("router-id in the cloud config"));
                connection.routes = routes;
            }
            Err(fault) => connection.route_setting = Err(fault),
        }
        connection.address_settings = cloud.address_settings;
        if !options.load_balancers {
            return Ok(connection);
        }
        Ok(connection.with_load_balancers(crate::load_balancers(cloud.session, &cloud.config, context)))
    }

    fn has_load_balancers(&self) -> bool {
        true
    }

    fn saved_format(&self) -> Option<SavedFormat> {
        Some(mooring_openstack::saved_format())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use mooring_cloud::{Answer, Need, NodeQuery, TroubleKind};
    use mooring_lab::fake::FakeCloud;
    use mooring_lab::openstack::FakeOpenStack;
    use tokio::time::Instant;

    use super::*;

    fn connect(config: &str) -> Connection {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config).unwrap();
        let context = Context { config: Some(file.path().into()), ..Context::default() };
        DESCRIPTOR.connect(&context, ConnectOptions::default().with_load_balancers(true)).unwrap()
    }

    /// Makes a call for load balancers and one for a Node, and gives the Node's answer.
    async fn use_both(connection: &Connection) -> Answer {
        let nodes = [NodeQuery { name: "n".into(), ..NodeQuery::default() }];
        let orphans = connection.load_balancers.as_ref().unwrap().orphans("cluster", &[]);
        let (_, mut answers) = tokio::join!(orphans, connection.provider.lookup(&nodes, Need::Addresses));
        answers.remove(0)
    }

    fn logins(cloud: &FakeOpenStack) -> usize {
        cloud.server().count(|request| request.path().ends_with("/tokens"))
    }

    /// The clock runs again afterwards, since a paused one would time out calls to the fake.
    async fn skip(time: Duration) {
        tokio::time::pause();
        tokio::time::advance(time).await;
        tokio::time::resume();
    }

    #[tokio::test]
    async fn a_router_asks_for_routes_and_a_fault_in_it_stops_nothing_else() {
        let with_route = |line: &str| {
            connect(&format!("[Global]\nauth-url = http://127.0.0.1:1/v3\ntoken = t\n[Route]\n{line}\n")).route_setting
        };
        assert_eq!(
            with_route("router-id = 0A1B2C3D-0000-4000-8000-000000000001"),
            Ok(Some("router-id in the cloud config"))
        );
        assert_eq!(with_route("router-id ="), Ok(None));
        assert!(with_route("router-id").is_err() && with_route("router-id = my-router").is_err());
    }

    #[tokio::test]
    async fn nodes_and_load_balancers_share_one_login() {
        let cloud = FakeOpenStack::start().await;
        assert_eq!(use_both(&connect(&cloud.config())).await, Answer::NotFound);
        assert_eq!(logins(&cloud), 1);
    }

    #[tokio::test]
    async fn a_wrong_password_is_sent_twice_in_five_minutes_and_a_mended_one_at_once() {
        let cloud = FakeOpenStack::start().await;
        let connection = connect(&cloud.config().replace(FakeOpenStack::PASSWORD, "wrong"));
        let started = Instant::now();
        for (seconds, expected_logins) in [(90, 1), (290, 2)] {
            while started.elapsed() < Duration::from_secs(seconds) {
                let answer = use_both(&connection).await;
                assert!(
                    matches!(&answer, Answer::Unknown(trouble) if trouble.kind == TroubleKind::Denied),
                    "{answer:?}"
                );
                skip(Duration::from_secs(1)).await;
            }
            assert_eq!(logins(&cloud), expected_logins, "after {seconds} s");
        }
        assert_eq!(use_both(&connect(&cloud.config())).await, Answer::NotFound);
    }
}

//! Seeding clients and fakes for AWS.
//!
//! | Type | Stands for |
//! |---|---|
//! | [`Seeder`] | An operator's own EC2 calls, against moto |
//! | [`CorrectedMoto`] | ELB: moto, with its worst gaps corrected |
//! | [`FakeEc2`] | EC2 and ELB where moto falls short: network cards, IPv6-only instances, topology, lag, throttling and scale |
//! | [`Iam`] | The keys that are valid. [`Iam::sts`], [`Iam::imds`] and [`Iam::pod_identity`] issue more |

mod corrected;
mod ec2;
mod elb;
mod iam;
mod instance;
mod query;
mod seed;

pub use corrected::CorrectedMoto;
pub use ec2::FakeEc2;
pub use elb::{
    Account, Classic, Conduct, Network, Rights, RouteTable, SecurityGroup, SecurityRule, Subnet, TargetGroup,
};
pub use iam::{Iam, Key};
pub use instance::{Eni, Instance};
pub use query::Tags;
pub use seed::{Seeded, Seeder};

use crate::fake::{FakeServer, Request};

pub const REGION: &str = "us-east-1";
/// The cluster whose tag a new [`Instance`] has.
pub const CLUSTER: &str = "lab";
/// The VPC of a new [`Eni`].
pub const VPC: &str = "vpc-0a1b2c3d";
/// The security group of a new [`Eni`].
pub const NODE_GROUP: &str = "sg-0123456789abcdef0";
pub const ACCOUNT: &str = "111122223333";

/// A parameter of a Query API call.
pub fn parameter(request: &Request, name: &str) -> Option<String> {
    url::form_urlencoded::parse(&request.body).find_map(|(key, value)| (key == name).then(|| value.into_owned()))
}

/// Picks the calls of one action, for [`Rule::when`](crate::fake::Rule::when) and
/// [`FakeServer::count`](crate::fake::FakeServer::count).
pub fn action(name: &'static str) -> impl Fn(&Request) -> bool + Send + 'static {
    move |request| parameter(request, "Action").is_some_and(|action| action == name)
}

/// The action of each call in the server's log that is no read, oldest first.
pub fn writes(server: &FakeServer) -> Vec<String> {
    server.requests().into_iter().filter(is_write).filter_map(|request| parameter(&request, "Action")).collect()
}

pub fn is_write(request: &Request) -> bool {
    parameter(request, "Action").is_some_and(|action| !action.starts_with("Describe"))
}

/// The body of an error as EC2 words it.
pub fn ec2_error(code: &str, message: &str) -> String {
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<Response><Errors><Error><Code>{code}</Code>\
         <Message>{}</Message></Error></Errors><RequestID>{}</RequestID></Response>",
        escape(message),
        crate::unique("")
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

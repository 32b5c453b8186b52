//! What AWS holds, as far as load balancers need it. Protocols and states keep the API's own spelling.

mod classic;
mod cloud;
mod common;
mod ec2;
mod network;

pub(crate) use classic::{Classic, ClassicCheck, ClassicListener};
pub(crate) use cloud::{Cloud, Inventory};
pub(crate) use common::{Attributes, Kind, Tags, instance_id, scheme};
pub(crate) use ec2::{Rule, SecurityGroup, Source, Subnet};
pub(crate) use network::{
    GroupCheck, GroupShape, Health, Listener, ListenerSettings, Network, Placement, TRAFFIC_PORT, Target, TargetGroup,
};

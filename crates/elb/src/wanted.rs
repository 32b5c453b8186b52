//! What a Service asks for, checked before anything is changed.

mod attributes;
mod checks;
mod common;
mod listeners;
mod reader;
mod shapes;

pub(crate) use attributes::{PRESERVE_CLIENT_IP, PROXY_PROTOCOL_V2, classic_defaults, hides_clients, network_defaults};
pub(crate) use common::{is_for_other_controller, read, supplied_groups};
pub(crate) use shapes::{ClassicWanted, NetworkPort, NetworkWanted, Shape, TargetType, Wanted};

//! Chooses the Nodes that take a load balancer's traffic, and the address of each.
//!
//! A cloud fills in a [`Request`], and [`select`] gives a [`Choice`] for every Node. Where nothing can be said of a
//! Node just now, the member that it has stays.

mod present;
mod request;
mod selection;
mod selector;
mod verdict;
mod warnings;

pub use present::PresentMember;
pub use request::{Request, SettingNames, Subnet, SubnetRule};
pub use selection::{Choice, Selection, select, subnets_of_primaries};
pub use selector::NodeSelector;
pub use verdict::{Target, exclusion};
pub use warnings::{no_members, short_list, unknown_machines};

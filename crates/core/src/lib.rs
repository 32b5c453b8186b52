//! Mooring's address choice: machines, policy, ranking and reasons.

#![allow(dead_code)]
mod machine;
mod node;
mod selector;
mod stock;

pub use machine::{Address, AddressState, Family, Machine, Named, Nic, NicKind, Origin, parse_ip, parse_range};
pub use node::{AddressType, Labels, Node, NodeAddress, PIN_ANNOTATION, PREFER_ANNOTATION, primary_of};
pub use selector::{Selector, SelectorError};
pub use stock::{Dialect, Rule, StockRules};

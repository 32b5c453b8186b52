//! Mooring's address choice: machines, policy, ranking and reasons.
//!
//! [`decide`] is the one function that chooses. It does no I/O and reads no clock, so the controller, `explain`,
//! `audit` and `node-ip` all reach the same result from the same facts, and print the same reasons for it.
//! [`decide_in_stages`] sets apart the moves that the policy guards, and [`plan_writes`] turns the choice into the
//! changes that a Node needs.

mod address;
mod decide;
mod decision;
mod fleet;
mod label;
mod machine;
mod moves;
mod nic;
mod node;
mod pin;
mod plan;
mod policy;
mod reason;
mod selector;
mod stock;

pub use address::{Address, AddressState, Family, Named, Origin, parse_ip, parse_range};
pub use decide::decide;
pub use decision::{Candidate, Decision, Hold, Move, MoveCause, Outcome, Refusal, Verdict, Warning};
pub use fleet::Fleet;
pub use label::{LabelSelector, LabelSelectorError, is_label_key, label_value};
pub use machine::Machine;
pub use moves::{Cause, ChosenMove, Stages, UndoRefusal, decide_in_stages, decide_undo};
pub use nic::{Nic, NicKind};
pub use node::{AddressType, Labels, Node, NodeAddress, PIN_ANNOTATION, PREFER_ANNOTATION, primaries_of, primary_of};
pub use pin::parse_pin;
pub use plan::{Writes, is_reserved_label, missing_labels, plan_writes};
pub use policy::{Guards, POLICY_SIZE_LIMIT, Policy, Publish, Unused, When};
pub use reason::{Exclusion, Reason, Suspicion, Test};
pub use selector::{Selector, SelectorError};
pub use stock::{Dialect, Rule, StockRules};

//! Internal to Mooring, with no stable interface: the rules that every load balancer shares.
//!
//! Nothing here does I/O or reads a clock. A cloud's crate translates what its API holds into these types, and their
//! answers into its own calls.
//!
//! | Module | Answers |
//! |---|---|
//! | [`annotations`] | What do a Service's annotations say, and which of them have no effect? |
//! | [`members`] | Which Nodes take traffic, and on which address? |
//! | [`drain`] | In what order may members come and go? |
//! | [`sources`] | Which clients may connect? |
//! | [`firewall`] | What must the Nodes let in? |
//! | [`status`] | What does the Service's status say? |

pub mod annotations;
pub mod drain;
pub mod firewall;
pub mod members;
pub mod sources;
pub mod status;

//! The guards on chosen moves: the probe, the pace and the halt.
//!
//! The node controller tells the [`Rollout`] which moves are wanted, and makes each only when it is granted. The rollout
//! needs neither a cluster nor a cloud, so `mooring plan` plays the same one forward.

mod forecast;
mod hold;
mod ledger;
mod mover;
mod rollout;
#[cfg(test)]
mod tests;
mod wanted;
mod words;

pub use forecast::{Forecast, NodeForecast, NodesByCause, Timing, forecast};
pub use hold::MoveHold;
pub(crate) use rollout::{Change, Rollout};
pub(crate) use wanted::{Probe, Trade, WantedMove};
pub use words::added_addresses;
pub(crate) use words::{HALT_MESSAGE, HALT_REASON, describe_move};

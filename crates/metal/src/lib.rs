//! The bare-metal provider: machines from an inventory file.

mod compat;
mod descriptor;
mod inventory;
mod provider;

pub use compat::connect;
pub use descriptor::DESCRIPTOR;
pub use inventory::read_inventory;
pub use provider::connect_to_inventory;

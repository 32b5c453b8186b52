//! The core through its public face.

mod fixtures;
mod names;
mod planning;
mod policy_file;
mod properties;
mod ranking;
mod steadiness;
mod stock_rules;

//! The core through its public face.

mod fixtures;
mod planning;
mod policy_file;
mod properties;
mod ranking;
mod steadiness;
mod stock_rules;

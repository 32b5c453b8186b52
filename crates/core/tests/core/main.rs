//! The core through its public face.

mod fixtures;
mod moves;
mod names;
mod planning;
mod policy_file;
mod properties;
mod queries;
mod ranking;
mod reasons;
mod steadiness;
mod stock_rules;

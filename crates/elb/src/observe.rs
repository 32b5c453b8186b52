//! Keeps one picture of the cloud for all Services, and reads as little as will keep it true.
//!
//! AWS throttles these APIs for the whole account, so calls are the cost. A few listings serve every Service, each
//! write goes straight into the picture, and what takes a call for each load balancer is read seldom.

mod instances;
mod observer;
mod parts;
mod state;

pub(crate) use observer::Observer;
pub(crate) use parts::parts_of;
pub(crate) use state::{LAG, Memory, Postponement};

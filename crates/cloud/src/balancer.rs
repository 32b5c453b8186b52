//! The contract of a cloud's load balancers.

pub trait Balancer: Send + Sync {}

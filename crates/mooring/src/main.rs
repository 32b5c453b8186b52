//! A Kubernetes cloud controller manager for machines with several network interfaces.

fn main() {}

//! Guarded moves, and `plan`, `apply` and `undo`, through the built binary. Those with a real kubelet are in the
//! `kubelet` suite, and those with load balancers in `balancer`.
//!
//! needs: kubernetes, netns

mod commands;
mod fleet;
mod pace;
mod rollouts;

const RECORD: &str = "mooring.node.cluster.x-k8s.io/last-move";
const REQUEST: &str = "mooring.node.cluster.x-k8s.io/move-request";

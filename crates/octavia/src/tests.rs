//! The pure plan, run against a model of the cloud that refuses what Octavia and Neutron refuse.

mod advice;
mod cloud;
mod members;
mod ownership;
mod properties;
mod settings;
mod sharing;
mod takeover;
mod tls;
mod upkeep;
mod world;

use mooring_cloud::load_balancer::{Goal, Ingress, Notice, Protocol, Wiring};

use crate::change::Write;
use crate::model::{Status, Version};
use world::{World, ip, node, port};

const NOTHING: [&str; 0] = [];
const NAME: &str = "kube_service_c_ns_web";

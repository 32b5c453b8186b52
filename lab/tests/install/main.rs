//! The Helm chart and the image.
//!
//! needs: kubernetes, kubelet, openstack

mod alerts;
mod balancer;
mod chart;
#[path = "../../../xtask/src/dist/image.rs"]
mod image;
mod job;
mod pod;
mod rights;
mod rollout;
mod stock;
mod values;
mod work;

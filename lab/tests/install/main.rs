//! The Helm chart, the plain manifests and the image.
//!
//! needs: kubernetes, kubelet, openstack

mod alerts;
mod balancer;
mod chart;
mod first_cluster;
#[path = "../../../xtask/src/dist/image.rs"]
#[allow(dead_code)]
mod image;
mod job;
mod manifests;
mod pod;
mod rights;
mod rollout;
mod stock;
mod values;
mod work;

//! What the API server sends, and with it whatever a kubelet or a user wrote into a Node, a Service or a Lease.

use std::time::Duration;

use jiff::Timestamp;
use mooring_k8s::leader::LeaderReport;
use mooring_k8s::node::moves::to_annotation;
use mooring_k8s::store::{WatchedService, read_list, read_watch};
use mooring_k8s::{LeaseRecord, NodeRecord, api_endpoint};

pub fn kubernetes(data: &[u8]) {
    read_list(data).iter().flatten().for_each(check_node);
    for is_protobuf in [false, true] {
        let [whole, in_pieces] = [usize::MAX, 97].map(|size| read_watch(data, is_protobuf, size).ok());
        assert_eq!(whole, in_pieces, "where the network cuts a watch must not matter");
    }
    let Ok(text) = str::from_utf8(data) else { return };
    let _ = (LeaderReport::parse(text), api_endpoint::in_saved_config_map(text));
    let _ = serde_json::from_str(text).map(WatchedService::read);
    if let Ok(lease) = serde_json::from_str::<LeaseRecord>(text) {
        assert!(lease.holder.starts_with(lease.host()));
        lease.is_held(Timestamp::now(), Duration::from_secs(300));
    }
}

fn check_node(node: &NodeRecord) {
    assert_eq!(node.facts().initialised, !node.query().wants_labels);
    if let Some(record) = node.last_move() {
        assert_eq!(serde_json::from_str(&to_annotation(record)).ok().as_ref(), Some(record));
    }
    if let Some(Ok(request)) = node.move_request() {
        assert_eq!(serde_json::from_str(&to_annotation(request)).ok().as_ref(), Some(request));
    }
}

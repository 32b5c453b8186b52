//! A server in a fifth of its usual memory. Those of a whole cluster wait at once for their ports to be read.

use crate::server::{Server, Status};

#[derive(Clone)]
pub(crate) struct PackedServer {
    pub status: Status,
    bytes: Box<[u8]>,
}

impl PackedServer {
    pub fn new(server: &Server) -> Self {
        let bytes = postcard::to_allocvec(server).expect("every list has a known length");
        // A copy, since shrinking in place would leave a hole beside each server.
        Self { status: server.status, bytes: bytes.as_slice().into() }
    }

    pub fn unpack(&self) -> Server {
        postcard::from_bytes(&self.bytes).expect("the bytes were written from a server")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::server::ServerRecord;

    #[test]
    fn a_server_of_any_status_comes_back_as_it_was() {
        let addresses = json!([{"addr": "fd00::5"}, {"addr": "203.0.113.5", "OS-EXT-IPS:type": "floating"}]);
        for status in ["ACTIVE", "BUILD", "DELETED", "SHELVED"] {
            let record = json!({
                "id": "a", "name": "réseau", "status": status, "addresses": {"workers": addresses},
                "accessIPv4": "192.0.2.1", "flavor": {"original_name": "m1"}, "metadata": {"hostname": 7},
            });
            let record: ServerRecord = serde_json::from_str(&record.to_string()).unwrap();
            let server = record.read().unwrap();
            assert_eq!(format!("{:?}", PackedServer::new(server).unpack()), format!("{server:?}"));
        }
    }
}

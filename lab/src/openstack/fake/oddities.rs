//! Records that are not as the services' references describe them.

use std::collections::HashMap;

use super::FakeOpenStack;
use super::store::subnet;
use crate::fake::FakeMachine;

/// Which of a machine's records: its server's, or that of its first port or of that port's network or subnet.
#[derive(Clone, Copy, Debug)]
pub enum RecordKind {
    Server,
    Port,
    Network,
    Subnet,
}

/// By the id of the record. They outlast a [put](crate::fake::FakeCloud::put).
#[derive(Default)]
pub struct Oddities(HashMap<String, Oddity>);

enum Oddity {
    Field { name: &'static str, json: &'static str },
    Short,
}

impl FakeOpenStack {
    /// Gives the first field of this name, at any depth of the record, another value.
    pub fn set_field(&self, machine: &FakeMachine, kind: RecordKind, name: &'static str, json: &'static str) {
        let mut state = self.state();
        let server = state.store.edit(machine);
        let id = match kind {
            RecordKind::Server => server.id.clone(),
            RecordKind::Port => server.ports[0].id.clone(),
            RecordKind::Network => server.ports[0].network_id.clone(),
            RecordKind::Subnet => subnet(&server.ports[0].network_id, server.ports[0].addresses[0]).0,
        };
        state.oddities.0.insert(id, Oddity::Field { name, json });
    }

    /// Gives a server the few keys that Nova has for it while its cell is down.
    pub fn shorten_record(&self, machine: &FakeMachine) {
        self.state().oddities.0.insert(machine.uuid(), Oddity::Short);
    }
}

impl Oddities {
    pub fn set_null_status(&mut self, server: String, on: bool) {
        if on {
            self.0.insert(server, Oddity::Field { name: "status", json: "null" });
        } else {
            self.0.remove(&server);
        }
    }

    /// It edits the text, as parsing would lose the order of the keys.
    pub fn apply(&self, id: &str, record: String) -> String {
        match self.0.get(id) {
            None => record,
            Some(Oddity::Field { name, json }) => {
                record.replacen(&format!(r#""{name}":"#), &format!(r#""{name}": {json}, "replaced":"#), 1)
            }
            Some(Oddity::Short) => {
                format!(r#"{{"id": "{id}", "status": "UNKNOWN", "created": "2026-01-01T00:00:00Z", "links": []}}"#)
            }
        }
    }
}

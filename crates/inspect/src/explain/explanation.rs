//! What `explain` is asked to suppose, and what it answers.

use std::collections::BTreeMap;

use mooring_core::{Decision, Machine, NodeAddress};

/// Ways in which the Node is supposed to differ from the real one.
#[derive(Default)]
pub struct WhatIf {
    /// Kubelet's `--node-ip`. An empty one supposes that there is none.
    pub node_ip: Option<String>,
    /// Laid over the Node's own.
    pub labels: BTreeMap<String, String>,
}

impl WhatIf {
    pub(super) fn pin<'a>(&'a self, real: Option<&'a str>) -> Option<&'a str> {
        match self.node_ip.as_deref() {
            None => real,
            Some("") => None,
            supposed => supposed,
        }
    }
}

/// One machine's decision.
pub struct Explanation<'a> {
    pub name: &'a str,
    pub machine: &'a Machine,
    /// The addresses that the Node has now, if there is a Node.
    pub present: Option<&'a [NodeAddress]>,
    pub decision: Decision,
}

impl Explanation<'_> {
    /// Whether the decision is a hold or a refusal.
    pub fn leaves_node_alone(&self) -> bool {
        self.decision.addresses().is_none()
    }
}

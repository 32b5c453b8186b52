//! Corrections for classic load balancers.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Upstream, items_mut};
use crate::aws::query::{Api, Call, Outcome, number, text};

/// By a load balancer's name and a port.
#[derive(Default)]
pub(super) struct Memory {
    /// moto echoes a listener's own protocol.
    instance_protocols: BTreeMap<(String, u16), Value>,
    /// moto drops those for a listener that was added later.
    backend_policies: BTreeMap<(String, u16), Vec<String>>,
}

impl Memory {
    pub async fn serve(&mut self, moto: &Upstream, call: &Call) -> Outcome {
        let name = call.text("LoadBalancerName");
        // Given two ports, moto deletes none.
        if call.action == "DeleteLoadBalancerListeners" {
            for port in call.items("LoadBalancerPorts") {
                moto.call(Api::Classic, &call.action, json!({"LoadBalancerName": name, "LoadBalancerPorts": [port]}))
                    .await?;
            }
            return Ok(json!({}));
        }
        let mut reply = moto.forward(call).await?;
        for listener in call.items("Listeners") {
            let key = (name.to_owned(), number(&listener["LoadBalancerPort"]));
            self.instance_protocols.insert(key, listener["InstanceProtocol"].clone());
        }
        if call.action == "SetLoadBalancerPoliciesForBackendServer" {
            let key = (name.to_owned(), number(&call.parameters["InstancePort"]));
            self.backend_policies.insert(key, call.texts("PolicyNames"));
        }
        items_mut(&mut reply["LoadBalancerDescriptions"]).for_each(|balancer| self.correct(balancer));
        Ok(reply)
    }

    fn correct(&self, balancer: &mut Value) {
        let name = text(&balancer["LoadBalancerName"]).to_owned();
        for listener in items_mut(&mut balancer["ListenerDescriptions"]).map(|each| &mut each["Listener"]) {
            if let Some(protocol) = self.instance_protocols.get(&(name.clone(), number(&listener["LoadBalancerPort"])))
            {
                listener["InstanceProtocol"] = protocol.clone();
            }
        }
        let own = self.backend_policies.iter().filter(|((owner, _), policies)| *owner == name && !policies.is_empty());
        balancer["BackendServerDescriptions"] =
            own.map(|((_, port), policies)| json!({"InstancePort": port, "PolicyNames": policies})).collect();
    }
}

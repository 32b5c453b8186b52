//! moto behind a proxy that corrects the gaps which would hide a bug, or break a correct controller.

mod classic;
mod network;

use std::ops::Deref;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::query::{Api, Call, Outcome, Refusal, items, read_xml, require, text};
use crate::fake::{FakeServer, Request};
use crate::servers::Moto;

/// It dereferences to a [`FakeServer`], which logs the calls and can fail chosen ones.
pub struct CorrectedMoto(FakeServer);

struct Proxy {
    moto: Upstream,
    classic: classic::Memory,
    network: network::Memory,
}

struct Upstream(Moto);

impl CorrectedMoto {
    /// It must see every call about load balancers that its user makes, since it keeps what moto forgets.
    pub async fn start(moto: Moto) -> Self {
        let proxy = Proxy { moto: Upstream(moto), classic: Default::default(), network: Default::default() };
        let proxy = Arc::new(Mutex::new(proxy));
        let handler = move |request: Request| {
            let (proxy, call) = (proxy.clone(), Call::of(&request));
            async move { call.answer(proxy.lock().await.serve(&call).await) }
        };
        Self(FakeServer::start_async(None, handler).await)
    }

    /// A call to ELB's version 2, or to the classic API if the version is 1. Lists are arrays, here and in the reply.
    pub async fn elb(&self, version: u8, action: &str, parameters: Value) -> Value {
        self.call(if version == 1 { Api::Classic } else { Api::Network }, action, parameters).await
    }

    pub async fn ec2(&self, action: &str, parameters: Value) -> Value {
        self.call(Api::Ec2, action, parameters).await
    }

    async fn call(&self, api: Api, action: &str, parameters: Value) -> Value {
        let form = Call { api, action: action.to_owned(), parameters }.form();
        let response = crate::tls::client(None).post(self.url()).form(&form).send().await.expect("the proxy answers");
        let is_success = response.status().is_success();
        let xml = response.text().await.expect("the reply is whole");
        assert!(is_success, "{action}: {xml}");
        result_of(api, action, &xml)
    }
}

impl Deref for CorrectedMoto {
    type Target = FakeServer;

    fn deref(&self) -> &FakeServer {
        &self.0
    }
}

impl Proxy {
    async fn serve(&mut self, call: &Call) -> Outcome {
        match (call.api, call.action.as_str()) {
            (Api::Classic, _) => self.classic.serve(&self.moto, call).await,
            (Api::Network, _) => self.network.serve(&self.moto, call).await,
            (_, "DeleteSecurityGroup") => {
                let is_in_use = self.is_in_use(call.text("GroupId")).await?;
                require(!is_in_use, "DependencyViolation", "The resource has a dependent object")?;
                self.moto.forward(call).await
            }
            (_, "DescribeInstances") => self.moto.forward(call).await.map(without_inherited_groups),
            _ => self.moto.forward(call).await,
        }
    }

    async fn is_in_use(&self, group: &str) -> Outcome<bool> {
        let filter = json!({"Filter": [{"Name": "ip-permission.group-id", "Value": [group]}]});
        let holders = self.moto.call(Api::Ec2, "DescribeSecurityGroups", filter).await?;
        let classic = self.moto.call(Api::Classic, "DescribeLoadBalancers", json!({})).await?;
        let network = self.moto.call(Api::Network, "DescribeLoadBalancers", json!({})).await?;
        let mut balancers = items(&classic["LoadBalancerDescriptions"]).iter().chain(items(&network["LoadBalancers"]));
        Ok(items(&holders["securityGroupInfo"]).iter().any(|holder| holder["groupId"] != group)
            || balancers.any(|balancer| items(&balancer["SecurityGroups"]).contains(&group.into())))
    }
}

/// moto adds the instance's groups to those of every ENI. A later ENI that has others is taken to have only those.
fn without_inherited_groups(mut reply: Value) -> Value {
    for instance in items_mut(&mut reply["reservationSet"]).flat_map(|each| items_mut(&mut each["instancesSet"])) {
        let of_instance: Vec<Value> =
            items(&instance["groupSet"]).iter().map(|group| group["groupId"].clone()).collect();
        for eni in items_mut(&mut instance["networkInterfaceSet"]) {
            let own = items(&eni["groupSet"]).iter().filter(|group| !of_instance.contains(&group["groupId"]));
            let own: Vec<Value> = own.cloned().collect();
            if eni["attachment"]["deviceIndex"] != "0" && !own.is_empty() {
                eni["groupSet"] = own.into();
            }
        }
    }
    reply
}

impl Upstream {
    async fn call(&self, api: Api, action: &str, parameters: Value) -> Outcome {
        self.forward(&Call { api, action: action.to_owned(), parameters }).await
    }

    async fn forward(&self, call: &Call) -> Outcome {
        let (status, xml) = self.0.send(call.api.service(), &call.form()).await.expect("moto answers");
        if status == 200 {
            return Ok(result_of(call.api, &call.action, &xml));
        }
        let reply = read_xml(&xml);
        let error = if call.api == Api::Ec2 { &reply["Errors"]["Error"] } else { &reply["Error"] };
        Err(Refusal { status, code: text(&error["Code"]).to_owned(), message: text(&error["Message"]).to_owned() })
    }
}

fn result_of(api: Api, action: &str, xml: &str) -> Value {
    let mut reply = read_xml(xml);
    let result = if api == Api::Ec2 { reply } else { reply[format!("{action}Result")].take() };
    if result.is_object() { result } else { json!({}) }
}

fn items_mut(list: &mut Value) -> impl Iterator<Item = &mut Value> {
    list.as_array_mut().into_iter().flatten()
}

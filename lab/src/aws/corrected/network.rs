//! Corrections for network load balancers.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Upstream, items_mut};
use crate::aws::REGION;
use crate::aws::query::{Api, Call, Outcome, overlay, pick, refusal, require, text};

const LISTENER_FIELDS: [&str; 6] =
    ["LoadBalancerArn", "Port", "Protocol", "DefaultActions", "Certificates", "SslPolicy"];

#[derive(Default)]
pub(super) struct Memory {
    /// By the ARN that its maker was given.
    listeners: BTreeMap<String, Listener>,
}

struct Listener {
    settings: Value,
    /// moto cannot modify one, so each change gives it another.
    arn_in_moto: String,
}

impl Memory {
    pub async fn serve(&mut self, moto: &Upstream, call: &Call) -> Outcome {
        let by_name = async |action| moto.call(Api::Network, action, json!({"Names": [call.text("Name")]})).await;
        let mut reply = match call.action.as_str() {
            // A repeated create gives what is there.
            "CreateLoadBalancer" if let Ok(reply) = by_name("DescribeLoadBalancers").await => reply,
            "CreateTargetGroup" if let Ok(reply) = by_name("DescribeTargetGroups").await => reply,
            "CreateListener" => self.create_listener(moto, call).await?,
            "ModifyListener" => self.modify_listener(moto, call).await?,
            "DeleteListener" => {
                let arn = json!({"ListenerArn": self.listener(call)?.arn_in_moto});
                self.listeners.remove(call.text("ListenerArn"));
                moto.call(Api::Network, "DeleteListener", arn).await?
            }
            "DeleteLoadBalancer" => {
                self.listeners
                    .retain(|_, listener| listener.settings["LoadBalancerArn"] != call.text("LoadBalancerArn"));
                moto.forward(call).await?
            }
            "DescribeTargetGroups" => self.target_groups(moto, call).await?,
            _ => moto.forward(call).await?,
        };
        for balancer in items_mut(&mut reply["LoadBalancers"]) {
            let host = text(&balancer["DNSName"]).split('.').next().unwrap_or_default();
            balancer["DNSName"] = format!("{host}.elb.{REGION}.amazonaws.com").into();
        }
        for listener in items_mut(&mut reply["Listeners"]) {
            let known = self.listeners.iter().find(|(_, known)| listener["ListenerArn"] == known.arn_in_moto);
            known.inspect(|(arn, _)| listener["ListenerArn"] = arn.as_str().into());
            if listener["Protocol"] != "TLS" {
                listener["SslPolicy"] = Value::Null;
            }
        }
        Ok(reply)
    }

    fn listener(&mut self, call: &Call) -> Outcome<&mut Listener> {
        self.listeners.get_mut(call.text("ListenerArn")).ok_or_else(|| refusal("ListenerNotFound", "There is none"))
    }

    async fn create_listener(&mut self, moto: &Upstream, call: &Call) -> Outcome {
        let settings = pick(&call.parameters, &LISTENER_FIELDS);
        let socket = |settings: &Value| pick(settings, &["LoadBalancerArn", "Port"]);
        if let Some(old) = self.listeners.values().find(|old| socket(&old.settings) == socket(&settings)) {
            require(old.settings == settings, "DuplicateListener", "A listener already exists on this port")?;
            return moto.call(Api::Network, "DescribeListeners", json!({"ListenerArns": [old.arn_in_moto]})).await;
        }
        let reply = moto.forward(call).await?;
        let arn = text(&reply["Listeners"][0]["ListenerArn"]).to_owned();
        self.listeners.insert(arn.clone(), Listener { settings, arn_in_moto: arn });
        Ok(reply)
    }

    async fn modify_listener(&mut self, moto: &Upstream, call: &Call) -> Outcome {
        let listener = self.listener(call)?;
        let mut settings = listener.settings.clone();
        overlay(&mut settings, &pick(&call.parameters, &LISTENER_FIELDS));
        if settings["Protocol"] != "TLS" {
            settings = pick(&settings, &LISTENER_FIELDS[..4]);
        }
        let reply = moto.call(Api::Network, "CreateListener", settings.clone()).await?;
        moto.call(Api::Network, "DeleteListener", json!({"ListenerArn": listener.arn_in_moto})).await?;
        *listener = Listener { settings, arn_in_moto: text(&reply["Listeners"][0]["ListenerArn"]).to_owned() };
        Ok(reply)
    }

    /// moto loses track of which load balancer a group serves.
    async fn target_groups(&self, moto: &Upstream, call: &Call) -> Outcome {
        let mut reply =
            moto.call(Api::Network, &call.action, pick(&call.parameters, &["Names", "TargetGroupArns"])).await?;
        for group in items_mut(&mut reply["TargetGroups"]) {
            let mut listeners = self.listeners.values().map(|listener| &listener.settings);
            let sender = listeners.find(|each| each["DefaultActions"][0]["TargetGroupArn"] == group["TargetGroupArn"]);
            group["LoadBalancerArns"] = sender.iter().map(|listener| listener["LoadBalancerArn"].clone()).collect();
        }
        let balancer = call.text("LoadBalancerArn");
        if let Some(groups) = reply["TargetGroups"].as_array_mut().filter(|_| !balancer.is_empty()) {
            groups.retain(|group| group["LoadBalancerArns"][0] == balancer);
        }
        Ok(reply)
    }
}

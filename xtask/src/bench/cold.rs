//! The cold start: every Node waits, and none has a providerID.

use std::time::Instant;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use jiff::Timestamp;
use mooring_lab::fake::FakeMachine;
use mooring_lab::{Api, Launch, NODES};
use serde_json::{Value, json};

use super::results::Cold;
use super::stage::{CONNECTIONS, Stage};
use super::usage::{cpu_seconds, peak_mib};

pub async fn controller(stage: &mut Stage, launch: Launch) -> Result<Cold> {
    let api_server_before = cpu_seconds(stage.api_server_pid()?)?;
    let mut controller = stage.cluster.scope().start(launch).await;
    let started = Timestamp::now();
    let finished = stage.audit.initialised(stage.machines.len(), &mut controller).await?;
    let cold = Cold {
        seconds: finished.duration_since(started).as_secs_f64(),
        cpu_seconds: cpu_seconds(controller.pid())?,
        peak_mib: peak_mib(controller.pid())?,
        cloud_calls: stage.cloud.server().calls(),
        node_writes: stage.audit.node_writes()?,
        api_server_cpu_seconds: cpu_seconds(stage.api_server_pid()?)? - api_server_before,
    };
    controller.kill();
    stage.verify().await.map(|()| cold)
}

/// The two writes that initialising a Node takes, and nothing else: no list, no watch, no cloud.
/// It asks for the shortest replies and the least validation, as Mooring does.
pub async fn limit(stage: &mut Stage) -> Result<Cold> {
    let api = stage.controller_api().await;
    let work: Vec<_> = stage.machines.iter().map(|machine| patches(stage, machine)).collect();
    let api_server_before = cpu_seconds(stage.api_server_pid()?)?;
    let started = Instant::now();
    stream::iter(work).map(Ok).try_for_each_concurrent(CONNECTIONS, |patches| send(&api, patches)).await?;
    let cold = Cold {
        seconds: started.elapsed().as_secs_f64(),
        cpu_seconds: 0.0,
        peak_mib: 0.0,
        cloud_calls: 0,
        node_writes: stage.audit.node_writes()?,
        api_server_cpu_seconds: cpu_seconds(stage.api_server_pid()?)? - api_server_before,
    };
    stage.verify().await.map(|()| cold)
}

/// Each path with its body.
type Patches = [(String, String); 2];

async fn send(api: &Api, patches: Patches) -> Result<()> {
    for (path, body) in patches {
        let request = api
            .request(Method::PATCH, &format!("{path}?fieldValidation=Ignore"))
            .header(CONTENT_TYPE, "application/merge-patch+json");
        let request = request.header(ACCEPT, "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1");
        request.body(body).send().await?.error_for_status()?.bytes().await?;
    }
    Ok(())
}

/// What a controller writes on AWS.
fn patches(stage: &Stage, machine: &FakeMachine) -> Patches {
    let name = stage.cloud.node_name(machine);
    let ips = machine.nics.iter().map(|nic| json!({"type": "InternalIP", "address": nic.addresses[0]}));
    let names = ["InternalDNS", "Hostname"].map(|kind| json!({"type": kind, "address": name}));
    let status = json!({"status": {"addresses": ips.chain(names).collect::<Value>()}});
    let labels = json!({
        "node.kubernetes.io/instance-type": "m5.large",
        "topology.kubernetes.io/region": "us-east-1",
        "topology.kubernetes.io/zone": "us-east-1a",
        "topology.k8s.aws/zone-id": "use1-az1",
        "beta.kubernetes.io/instance-type": "m5.large",
        "failure-domain.beta.kubernetes.io/region": "us-east-1",
        "failure-domain.beta.kubernetes.io/zone": "us-east-1a",
    });
    let spec =
        json!({"metadata": {"labels": labels}, "spec": {"providerID": stage.cloud.provider_id(machine), "taints": []}});
    [(format!("{NODES}/{name}/status"), status.to_string()), (format!("{NODES}/{name}"), spec.to_string())]
}

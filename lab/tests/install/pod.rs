//! The chart's pod and the image, on a real kubelet and containerd.

use std::fs;
use std::process::Command;

use mooring_lab::kubelet::Testbed;
use mooring_lab::process::{Process, Scratch};
use mooring_lab::{Launch, wait};
use serde_json::{Value, json};

use crate::chart::{REPOSITORY, Release, items, values};
use crate::image;

/// The image of the binary under test, with the host's libraries unless the binary is static.
pub fn image_archive() -> Vec<u8> {
    let own_files = image::file_system(&fs::read(Launch::binary()).unwrap()).unwrap();
    let mut layer = tar::Builder::new(Vec::new());
    for entry in tar::Archive::new(&own_files[..]).entries().unwrap().map(Result::unwrap) {
        layer.append(&entry.header().clone(), entry).unwrap();
    }
    let libraries = String::from_utf8(Command::new("ldd").arg(Launch::binary()).output().unwrap().stdout).unwrap();
    for path in libraries.split_whitespace().filter(|word| word.starts_with('/')) {
        layer.append_path_with_name(path, &path[1..]).unwrap();
    }
    let name = image::Name::parse(&format!("{REPOSITORY}:{}", env!("CARGO_PKG_VERSION"))).unwrap();
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    image::of_layer(&layer.into_inner().unwrap(), architecture, &name).unwrap().archive
}

fn import_image(bed: &Testbed) {
    let dir = Scratch::new("image").unwrap();
    let mut ctr = bed.command("ctr");
    ctr.args(["--namespace=k8s.io", "images", "import", "--snapshotter=native"]);
    Process::run("ctr", ctr.arg(dir.write("image.tar", image_archive()).unwrap())).unwrap();
}

/// Mounts what the lab's API server has no admission plugin to add.
fn add_volumes(values: &mut Value) {
    let sources = json!([
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt"}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ]);
    let volumes = vec![json!({"name": "token", "projected": {"sources": sources}})];
    let mounts = vec![json!({"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"})];
    (values["extraVolumes"], values["extraVolumeMounts"]) = (volumes.into(), mounts.into());
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_pod_initialises_the_node_that_it_runs_on_and_follows_a_new_policy_without_a_restart() {
    let mut bed = Testbed::start().await.unwrap();
    let api = bed.api().clone();
    import_image(&bed);
    assert!(!bed.start_kubelet(&[]).await.is_initialised());

    let nics = json!([{"addresses": [Testbed::UNREACHABLE]}, {"addresses": [Testbed::REACHABLE]}]);
    let port: u16 = api.url().rsplit(':').next().unwrap().parse().unwrap();
    let mut values = values(
        "metal",
        json!({
            "cloudConfig": {"inline": {"machines": [{"name": Testbed::NODE, "nics": nics}]}},
            "apiServer": {"host": Testbed::API_SERVER, "port": port},
            "controlPlaneOnly": false,
        }),
    );
    add_volumes(&mut values);
    let release = Release::install(&api, &values).await;
    let root_ca = json!({"metadata": {"name": "kube-root-ca.crt"}, "data": {"ca.crt": api.ca()}});
    api.create(&release.path("/api/v1", "configmaps"), root_ca).await;
    let mut spec = release.pod_spec().await;
    spec["nodeName"] = json!(Testbed::NODE);
    // As a stock manifest with a swapped image starts it.
    spec["containers"][0]["command"] = json!(["/bin/aws-cloud-controller-manager"]);
    api.create(&release.path("/api/v1", "pods"), json!({"metadata": {"name": "mooring"}, "spec": spec})).await;

    let pod = release.path("/api/v1", "pods/mooring");
    let ready_container = async || {
        let status = api.get(&pod).await["status"].take();
        items(&status["containerStatuses"]).iter().find(|container| container["ready"] == true).cloned().ok_or(status)
    };
    wait::value("the pod to pass its probes", ready_container).await;
    assert_eq!(api.wait_initialised(Testbed::NODE).await.primary(), Some(Testbed::UNREACHABLE));

    values["policy"] = json!({"prefer": "nic=1"});
    release.upgrade(&values).await;
    assert_eq!(release.deployment().await["metadata"]["generation"], 1);
    // Any change to a pod makes the kubelet refresh its volumes now, and not within a minute.
    wait::until("the new policy to apply", async || {
        api.patch(&pod, json!({"metadata": {"annotations": {"nudge": mooring_lab::unique("")}}})).await;
        api.node(Testbed::NODE).await.primary() == Some(Testbed::REACHABLE)
    })
    .await;
    assert_eq!(wait::value("the pod to be ready", ready_container).await["restartCount"], 0);
}

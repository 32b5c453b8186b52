//! Running Helm on the chart, and starting the binary as a release's pod would.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use mooring_lab::{Api, Launch, Output, repository, tools};
use serde_json::{Value, json};

pub const REPOSITORY: &str = "localhost/mooring";

pub fn dir() -> PathBuf {
    repository().join("deploy/chart")
}

/// The least values for a provider, with the top-level keys of `more` in place of their own.
pub fn values(provider: &str, more: Value) -> Value {
    let mut values =
        json!({"provider": provider, "image": {"repository": REPOSITORY}, "cloudConfig": {"existingSecret": "cloud"}});
    values.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    values
}

/// The blocks of YAML in the manual's page on installing that begin with this key.
pub fn examples(first_key: &str) -> Vec<String> {
    let page = std::fs::read_to_string(repository().join("docs/get-started/installing.md")).unwrap();
    let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.filter(|block| block.starts_with(first_key)).map(str::to_owned).collect()
}

/// Runs a Helm command that takes the chart as its last argument.
pub async fn helm(args: &[&str], values: impl ToString) -> Output {
    let launch = Launch::new(args).arg(dir().to_string_lossy()).arg("--values=values.yaml");
    launch.program(tools::helm()).file("values.yaml", values.to_string()).run().await
}

/// An installed release, whose objects all start with its name.
pub struct Release {
    api: Api,
    pub name: String,
    pub namespace: String,
}

impl Release {
    /// In a namespace of its own.
    pub async fn install(api: &Api, values: &Value) -> Self {
        let name = mooring_lab::unique("mooring-");
        let release = Self { api: api.clone(), namespace: name.clone(), name };
        release.upgrade(values).await;
        release
    }

    /// What the plain manifests make.
    pub fn plain(api: &Api) -> Self {
        Self { api: api.clone(), name: "mooring".to_owned(), namespace: "kube-system".to_owned() }
    }

    pub async fn upgrade(&self, values: &Value) {
        let kubeconfig = format!("--kubeconfig={}", self.api.kubeconfig_path().display());
        let args = ["upgrade", "--install", "--create-namespace", &kubeconfig, "-n", &self.namespace, &self.name];
        helm(&args, values).await.expect_code(0);
    }

    /// The path of one of its namespace's collections, with `/api/v1` or `/apis/GROUP/VERSION` given as `api`.
    pub fn path(&self, api: &str, collection: &str) -> String {
        format!("{api}/namespaces/{}/{collection}", self.namespace)
    }

    pub async fn deployment(&self) -> Value {
        self.api.get(&self.path("/apis/apps/v1", &format!("deployments/{}", self.name))).await
    }

    pub async fn pod_spec(&self) -> Value {
        self.deployment().await["spec"]["template"]["spec"].take()
    }

    /// The pod's ServiceAccount, arguments, variables and mounted files, with `/etc` moved into the run's folder.
    pub async fn launch(&self) -> Launch {
        let spec = self.pod_spec().await;
        let container = &spec["containers"][0];
        let args = items(&container["args"]).iter().map(|arg| text(arg).replace("=/etc/", "={dir}/etc/"));
        let mut launch = Launch::new(args).service_account(&self.namespace, text(&spec["serviceAccountName"]));
        for variable in items(&container["env"]) {
            launch = launch.env(text(&variable["name"]), text(&variable["value"]));
        }
        for mount in items(&container["volumeMounts"]) {
            let volume = items(&spec["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap();
            let secret = volume["secret"]["secretName"].as_str();
            let source = match secret {
                Some(name) => format!("secrets/{name}"),
                None => format!("configmaps/{}", text(&volume["configMap"]["name"])),
            };
            for (key, value) in self.api.get(&self.path("/api/v1", &source)).await["data"].as_object().unwrap() {
                let value = text(value);
                let contents = secret.map_or_else(|| value.into(), |_| BASE64_STANDARD.decode(value).unwrap());
                launch = launch.file(&format!("{}/{key}", &text(&mount["mountPath"])[1..]), contents);
            }
        }
        launch
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

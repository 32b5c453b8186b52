//! A controller as its DaemonSet, Deployment or static pod starts it.

use std::path::Path;

use super::workload::{Container, Spec, Workload};
use crate::cli::go_style::is_binary_path;
use crate::providers;
use crate::run::Arguments;

/// In bytes, for one argument once its variables are replaced.
const EXPANSION_LIMIT: usize = 64 * 1024;
const MOST_REPEATS: usize = 8;

pub struct Deployed {
    /// As in `DaemonSet kube-system/aws-cloud-controller-manager`.
    pub workload: String,
    pub image: String,
    pub is_mooring: bool,
    pub arguments: Arguments,
    /// The program that the pod starts, if Mooring's image does not have it.
    pub missing_program: Option<String>,
    /// Its cloud config may be readable only by root, and the pod leaves the user to the image.
    pub config_may_need_root: bool,
}

impl Deployed {
    pub fn of(workload: &Workload) -> Option<Self> {
        let container = workload.controller()?;
        let arguments = Arguments::read(&command_line(container))?;
        let config = arguments.cloud_config();
        Some(Self {
            workload: format!("{} {}/{}", workload.kind, workload.metadata.namespace, workload.metadata.name),
            image: container.image.clone(),
            is_mooring: container.image.contains("mooring"),
            missing_program: container.command.first().filter(|program| !is_in_image(program)).cloned(),
            config_may_need_root: config.is_some_and(|path| may_need_root(path, workload.pod(), container)),
            arguments,
        })
    }
}

/// From the controller's program on, without any shell or launcher before it.
fn command_line(container: &Container) -> Vec<String> {
    let words: Vec<String> =
        container.command.iter().chain(&container.args).map(|word| expand(word, container)).collect();
    let has_program = |word: &String| word.contains(char::is_whitespace) && word.split_whitespace().any(is_binary_path);
    let words = match words.iter().find(|word| !word.starts_with('-') && has_program(word)) {
        Some(script) => words_of_script(script),
        None => words,
    };
    let first_flag = words.iter().position(|word| word.starts_with("--cloud")).unwrap_or(words.len());
    match words[..first_flag].iter().position(|word| is_binary_path(word)) {
        Some(program) => words[program..].to_vec(),
        None if container.command.is_empty() => [entrypoint(&container.image)].into_iter().chain(words).collect(),
        None => words,
    }
}

/// The one command of a shell script that starts the controller.
fn words_of_script(script: &str) -> Vec<String> {
    let joined = script.replace("\\\n", " ");
    let mut commands = joined.split(['\n', ';', '|', '&', '>']).map(str::split_whitespace);
    commands.rfind(|words| words.clone().any(is_binary_path)).into_iter().flatten().map(str::to_owned).collect()
}

/// Only a program's name can imply its provider.
fn entrypoint(image: &str) -> String {
    let provider = providers::implied_by_binary().into_iter().find(|name| image.contains(name));
    provider.map_or_else(|| "mooring".to_owned(), |name| format!("/bin/{name}-cloud-controller-manager"))
}

/// Kubelet replaces `$(NAME)` with the variable's value.
fn expand(word: &str, container: &Container) -> String {
    let literal = container.env.iter().rev().filter_map(|variable| Some((&variable.name, variable.value.as_ref()?)));
    literal.fold(word.to_owned(), |word, (name, value)| {
        // A value that named another variable again and again could grow without bound.
        if word.len() > EXPANSION_LIMIT { word } else { word.replacen(&format!("$({name})"), value, MOST_REPEATS) }
    })
}

fn is_in_image(program: &str) -> bool {
    let name = program.strip_prefix("/bin/").unwrap_or(program);
    let is_stock = |provider: &str| name.strip_suffix("-cloud-controller-manager") == Some(provider);
    name == "mooring" || providers::descriptors().any(|provider| provider.has_api() && is_stock(provider.name()))
}

fn may_need_root(path: &str, pod: &Spec, container: &Container) -> bool {
    const READABLE_BY_OTHERS: u32 = 0o004;
    let names_user = container.security_context.run_as_user.or(pod.security_context.run_as_user).is_some();
    let mounts = container.volume_mounts.iter().filter(|mount| Path::new(path).starts_with(&mount.mount_path));
    let mount = mounts.max_by_key(|mount| mount.mount_path.len());
    let Some(volume) = pod.volumes.iter().find(|volume| mount.is_some_and(|mount| mount.name == volume.name)) else {
        return false;
    };
    let mode = volume.files.as_ref().and_then(|files| files.default_mode);
    let is_private = mode.is_some_and(|mode| mode & READABLE_BY_OTHERS == 0) && pod.security_context.fs_group.is_none();
    !names_user && (volume.host_path.is_some() || is_private)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn deployed(container: &Value, more: &Value) -> Option<Deployed> {
        let mut pod = more.clone();
        pod["containers"] = json!([{"image": "sidecar"}, container]);
        Deployed::of(&serde_json::from_value(json!({"spec": {"template": {"spec": pod}}})).unwrap())
    }

    #[test]
    fn the_arguments_are_found_however_the_pod_starts_the_controller() {
        const BINARY: &str = "/bin/openstack-cloud-controller-manager";
        let script = format!("set -e\nexec {BINARY} \\\n --cloud-provider=openstack --cluster-name=prod 2>&1");
        let flags = ["--cloud-provider=openstack", "--cluster-name=$(NAME)"];
        let env = json!([{"name": "NAME", "value": "prod"}]);
        for (container, missing) in [
            (json!({"image": "a", "args": [BINARY, flags[0], flags[1]], "env": env}), None),
            (json!({"image": "a", "command": [BINARY], "args": flags, "env": env}), None),
            (json!({"image": "x/openstack-cloud-controller-manager:v1", "args": flags, "env": env}), None),
            (
                json!({"command": ["/go-runner"], "args": ["--log-file=a", BINARY, flags[0], flags[1]], "env": env}),
                Some("/go-runner"),
            ),
            (json!({"command": ["/bin/bash", "-c", script]}), Some("/bin/bash")),
            (
                json!({"command": ["/usr/local/bin/cloud-controller-manager", flags[0], flags[1]], "env": env}),
                Some("/usr/local/bin/cloud-controller-manager"),
            ),
        ] {
            let found = deployed(&container, &json!({})).unwrap();
            assert_eq!(
                (found.arguments.cluster_name(), found.missing_program.as_deref()),
                ("prod", missing),
                "{container}"
            );
        }
    }

    #[test]
    fn other_programs_with_a_provider_flag_are_no_controllers() {
        let autoscaler =
            json!({"image": "cluster-autoscaler", "command": ["./cluster-autoscaler", "--cloud-provider=aws"]});
        let operator = json!({"image": "cloud-controller-manager-operator", "args": ["--leader-elect"]});
        let tool = json!({"image": "mooring", "args": ["audit", "--cloud-provider=aws"]});
        for container in [autoscaler, operator, tool] {
            assert!(deployed(&container, &json!({})).is_none(), "{container}");
        }
    }

    #[test]
    fn a_config_may_need_root_only_if_it_is_private_and_the_pod_names_no_user() {
        let container = json!({
            "image": "cloud-provider-vsphere", "args": ["--cloud-config=/etc/cloud/a.conf"],
            "volumeMounts": [{"name": "config", "mountPath": "/etc/cloud"}],
        });
        for (pod, expected) in [
            (json!({"volumes": [{"name": "config", "hostPath": {}}]}), true),
            (json!({"volumes": [{"name": "config", "hostPath": {}}], "securityContext": {"runAsUser": 1001}}), false),
            (json!({"volumes": [{"name": "config", "secret": {"defaultMode": 0o400}}]}), true),
            (json!({"volumes": [{"name": "config", "configMap": {"defaultMode": 0o644}}]}), false),
        ] {
            assert_eq!(deployed(&container, &pod).unwrap().config_may_need_root, expected, "{pod}");
        }
    }
}

//! A whole cloud crate, with its settings, a Service's annotations and every reply taken from the input.
//!
//! The input is a script of sections, each under a line that starts with `#### `. That line is `config`,
//! `annotations`, or a status and the words by which a request is recognised. No call reaches a socket.

use std::collections::BTreeMap;
use std::sync::Arc;

use mooring_cloud::in_process::{self, Handler};
use mooring_cloud::load_balancer::{Backend, Goal, LoadBalancers, Port, Protocol, Service, Step, Wiring};
use mooring_cloud::routes::Routes;
use mooring_cloud::{Answer, ConnectOptions, Connection, Context, Descriptor, Need, NodeQuery};
use mooring_core::{AddressType, Machine, NodeAddress};

use super::machines::check_choices;

/// No plan for one Service and one Node has nearly so many changes.
const MOST_STEPS: usize = 2000;

struct Cloud {
    descriptor: &'static dyn Descriptor,
    login: &'static str,
    provider_id: &'static str,
}

const AWS: Cloud = Cloud {
    descriptor: mooring_elb::DESCRIPTOR,
    login: "[Global]\nRegion = us-east-1\n",
    provider_id: "aws:///us-east-1a/i-00000000000000001",
};
const OPENSTACK: Cloud = Cloud {
    descriptor: mooring_octavia::DESCRIPTOR,
    login: "[Global]\nauth-url = http://127.0.0.1:1/v3\napplication-credential-id = a\napplication-credential-secret = b\n",
    provider_id: "openstack:///4210c0de-5eed-4ab1-8000-000000000001",
};
const ENV: [(&str, &str); 4] = [
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
    ("AWS_ACCESS_KEY_ID", "a"),
    ("AWS_SECRET_ACCESS_KEY", "b"),
];

pub fn aws(data: &[u8]) {
    play(&AWS, data);
}

pub fn openstack(data: &[u8]) {
    play(&OPENSTACK, data);
}

/// Says whether it came as far as a plan.
fn play(cloud: &Cloud, data: &[u8]) -> bool {
    let script = Arc::new(Script::read(data));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let Some(connection) = connect(cloud, &script) else { return false };
        let provider_id = cloud.provider_id.to_owned();
        let query = NodeQuery { provider_id: Some(provider_id.clone()), wants_labels: true, ..NodeQuery::default() };
        let answers = connection.provider.lookup(&[query], Need::Addresses).await;
        assert_eq!(answers.len(), 1, "each Node gets one answer");
        let [Answer::Found(machine)] = &answers[..] else { return false };
        check_choices(std::slice::from_ref(machine));
        if let Some(routes) = &connection.routes {
            read_routes(&**routes, provider_id).await;
        }
        match &connection.load_balancers {
            Some(balancers) => carry_out_plans(&**balancers, &service(&script), backend(machine)).await,
            None => false,
        }
    })
}

fn connect(cloud: &Cloud, script: &Arc<Script>) -> Option<Connection> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{}{}", cloud.login, script.section("config"))).unwrap();
    let env = ENV.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let context = Context { config: Some(file.path().into()), env, ..Context::default() };
    let options = ConnectOptions::default().with_load_balancers(true);
    in_process::with(script.clone().handler(), || cloud.descriptor.connect(&context, options)).ok()
}

async fn read_routes(routes: &dyn Routes, provider_id: String) {
    let Ok(survey) = routes.read(&[provider_id]).await else { return };
    assert!(!survey.tables.is_empty() && survey.hosts.len() == 1, "{survey:?}");
    let hops: Vec<_> = survey.tables.iter().flat_map(|table| &table.routes).map(|route| route.hop.clone()).collect();
    let _ = routes.hosts_behind(&hops).await;
}

async fn carry_out_plans(balancers: &dyn LoadBalancers, service: &Service, backend: Backend) -> bool {
    let _ = (balancers.other_controller(service), balancers.orphans(&service.cluster, &[]).await);
    for goal in [Goal::Present, Goal::Absent] {
        let Ok(mut plan) = balancers.preview(service, goal, std::slice::from_ref(&backend)).await else { return false };
        let mut steps = 0;
        while matches!(plan.advance().await, Step::Applied(_) | Step::Failed(_)) {
            steps += 1;
            assert!(steps < MOST_STEPS, "the plan does not end");
        }
    }
    true
}

fn service(script: &Script) -> Service {
    let mut service = Service::new("kubernetes", "default", "web", "00000001-0000-4000-8000-000000000000");
    service.ports = vec![Port::new(Protocol::Tcp, 443, Some(30_443))];
    let annotations = script.section("annotations").lines().filter_map(|line| line.split_once('='));
    service.annotations = annotations.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    service
}

fn backend(machine: &Machine) -> Backend {
    let labels = BTreeMap::from([("role".to_owned(), "edge".to_owned())]);
    let mut backend = Backend::new("node".into(), Arc::new(labels), Wiring::Known(machine.nics.clone().into()));
    backend.provider_id = Some(machine.provider_id.clone());
    let addresses = machine.nics.iter().flat_map(|nic| &nic.addresses);
    backend.addresses = addresses.map(|address| NodeAddress::new(AddressType::InternalIP, address.ip)).collect();
    backend
}

/// Each section's heading and text.
struct Script(Vec<(String, String)>);

impl Script {
    fn read(data: &[u8]) -> Self {
        let text = String::from_utf8_lossy(data);
        let sections = text.split("#### ").filter_map(|section| section.split_once('\n'));
        Self(sections.map(|(heading, text)| (heading.to_owned(), text.to_owned())).collect())
    }

    fn section(&self, name: &str) -> &str {
        self.0.iter().find(|(heading, _)| heading == name).map_or("", |(_, text)| text)
    }

    fn reply_to(&self, request: &str) -> Option<(http::StatusCode, &str)> {
        self.0.iter().find_map(|(heading, text)| {
            let (status, words) = heading.split_once(' ')?;
            words.split(' ').all(|word| request.contains(word)).then_some((status.parse().ok()?, text.as_str()))
        })
    }

    fn handler(self: Arc<Self>) -> Handler {
        Arc::new(move |request| {
            let (method, path, body) = (request.method(), request.uri().path(), request.body().escape_ascii());
            let (status, text) =
                self.reply_to(&format!("{method}{path}? {body}&")).unwrap_or((http::StatusCode::NOT_FOUND, ""));
            let reply = http::Response::builder().status(status).header("x-subject-token", "token");
            Box::pin(std::future::ready(Ok(reply.body(text.to_owned().into()).unwrap())))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_seed_gets_as_far_as_the_plans() {
        for (cloud, target) in [(AWS, "aws"), (OPENSTACK, "openstack")] {
            for seed in std::fs::read_dir(mooring_lab::repository().join("fuzz/seeds").join(target)).unwrap() {
                let path = seed.unwrap().path();
                assert!(play(&cloud, &std::fs::read(&path).unwrap()), "{}", path.display());
            }
        }
    }
}

//! Slow replies and dead connections, against a stand-in for the API server and on a paused clock.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Mutex;

use futures::{FutureExt, StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::*;
use crate::store::{Change, NodeStore, watch_services};
use crate::{Election, ElectionSettings};

const NODE: &str = "/api/v1/nodes/a";

fn seconds(count: f64) -> Duration {
    Duration::from_secs_f64(count)
}

/// Each client that is built stands for one connection.
#[derive(Default)]
struct State {
    connections: usize,
    /// The connections up to this number pass nothing.
    silent_up_to: usize,
    latency: Duration,
    /// The method and path of each request that arrived.
    log: Vec<String>,
    items: Vec<Value>,
    /// What the next watch gives.
    events: Vec<Value>,
}

#[derive(Clone, Default)]
struct Server(Arc<Mutex<State>>);

impl Server {
    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn cluster(&self) -> Cluster {
        let server = self.clone();
        let connect = move |_: kube::Config| {
            server.state().connections += 1;
            let (server, connection) = (server.clone(), server.state().connections);
            let service = tower::service_fn(move |request| server.clone().answer(connection, request));
            Ok(kube::Client::new(service, "default"))
        };
        let credentials = Credentials::load(kube::Config::new("https://127.0.0.1:1".parse().unwrap())).unwrap();
        Cluster::with_connector(&Connector::new(credentials, Box::new(connect)), &ClusterOptions::default()).unwrap()
    }

    fn silence_open_connections(&self) {
        let mut state = self.state();
        state.silent_up_to = state.connections;
    }

    fn count(&self, part: &str) -> usize {
        self.state().log.iter().filter(|line| line.contains(part)).count()
    }

    async fn pass(&self, connection: usize) {
        if connection <= self.state().silent_up_to {
            std::future::pending::<()>().await;
        }
    }

    async fn answer(self, connection: usize, request: Request<Body>) -> Result<Answer, Infallible> {
        self.pass(connection).await;
        let line = format!("{} {}", request.method(), request.uri());
        self.state().log.push(line.clone());
        let sent = request.into_body().collect_bytes().await.unwrap();
        let latency = self.state().latency;
        sleep(latency).await;
        let watch_time = line.split(['?', '&']).find_map(|pair| pair.strip_prefix("timeoutSeconds=")?.parse().ok());
        let text = match watch_time {
            Some(_) => self.state().events.drain(..).map(|event| format!("{event}\n")).collect(),
            None if line.starts_with("PUT") => String::from_utf8(sent.into()).unwrap(),
            None => json!({"metadata": {"resourceVersion": "1"}, "items": self.state().items}).to_string(),
        };
        let end = async move {
            sleep(seconds(watch_time.unwrap_or(0.0))).await;
            self.pass(connection).await;
            String::new()
        };
        let pieces = stream::iter([text]).chain(end.into_stream());
        Ok(http::Response::new(StreamBody::new(pieces.map(|text| Ok(Frame::data(text.into()))).boxed())))
    }
}

type Answer = http::Response<StreamBody<stream::BoxStream<'static, Result<Frame<Bytes>, Infallible>>>>;

fn election(cluster: &Cluster) -> Election {
    let settings = ElectionSettings {
        namespace: "kube-system".into(),
        name: "lock".into(),
        lease_duration: seconds(15.0),
        renew_deadline: seconds(10.0),
        retry_period: seconds(2.0),
    };
    Election::new(cluster.clone(), settings, Arc::default())
}

async fn write(cluster: &Cluster) -> Result<String, ApiError> {
    cluster.patch(NODE, &json!({})).await
}

async fn follow(cluster: Cluster, resource: &str) {
    match resource {
        "nodes" => NodeStore::default().follow(&cluster).await,
        _ => watch_services(&cluster).for_each(|_| std::future::ready(())).await,
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_lasts_while_the_term_is_renewed_and_ends_with_it() {
    for (renewals, outcome) in [(20, "answered after 34 s"), (3, "stopped after 16 s")] {
        let server = Server::default();
        server.state().latency = seconds(34.0);
        let (cluster, start) = (server.cluster(), Instant::now());
        let renew = async {
            for _ in 0..=renewals {
                cluster.allow_writes_until(Instant::now() + seconds(10.0));
                sleep(seconds(2.0)).await;
            }
        };
        let (_, seen) = tokio::join!(renew, async {
            match write(&cluster).await {
                Ok(_) => format!("answered after {} s", start.elapsed().as_secs()),
                Err(ApiError::NotLeader) => format!("stopped after {} s", start.elapsed().as_secs()),
                Err(error) => error.to_string(),
            }
        });
        assert_eq!((&*seen, server.count("PATCH")), (outcome, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_works_on_when_every_call_is_6_s_late() {
    let server = Server::default();
    server.state().latency = seconds(6.0);
    let cluster = server.cluster();
    let mut election = election(&cluster);
    election.stand_by(|_| {}).await;
    let writes = async {
        for _ in 0..20 {
            write(&cluster).await.unwrap();
        }
    };
    election.lead(writes).await.unwrap();
    assert_eq!(server.count("PATCH"), 20);
}

#[tokio::test(start_paused = true)]
async fn a_term_ends_well_before_the_lease_however_late_its_renewal_was_answered() {
    for (latency, term) in [(0.0, 10.0), (1.0, 11.0), (6.0, 12.5)] {
        let server = Server::default();
        server.state().latency = seconds(latency);
        let mut election = election(&server.cluster());
        election.stand_by(|_| {}).await;
        let sent_at = Instant::now() - seconds(latency);
        server.state().latency = seconds(600.0);
        assert!(election.lead(std::future::pending::<()>()).await.is_err());
        assert_eq!(sent_at.elapsed(), seconds(term));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_renewal_or_a_silent_connection_does_not_cost_the_lease() {
    let faults: [fn(&Server); 2] = [|server| server.state().latency = seconds(7.0), Server::silence_open_connections];
    for fault in faults {
        let server = Server::default();
        let mut election = election(&server.cluster());
        election.stand_by(|_| {}).await;
        fault(&server);
        let work = async {
            sleep(seconds(8.5)).await;
            server.state().latency = Duration::ZERO;
            sleep(seconds(60.0)).await;
        };
        election.lead(work).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn every_watch_and_a_write_beside_it_recover_from_silence_within_20_s_and_without_a_list() {
    for resource in ["nodes", "services"] {
        for silent_from in [0.1, 5.0, 9.9] {
            let server = Server::default();
            let cluster = server.cluster();
            tokio::spawn(follow(cluster.clone(), resource));
            sleep(seconds(silent_from)).await;
            server.silence_open_connections();

            let deadline = Instant::now() + seconds(20.0);
            tokio::time::timeout_at(deadline, write(&cluster)).await.unwrap().unwrap();
            tokio::time::sleep_until(deadline).await;
            assert!(server.count("watch=true") > 1, "{resource} {silent_from}");
            assert_eq!(server.count("limit="), 1, "{resource} {silent_from}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_watch_keeps_its_connection_and_never_lists_again() {
    for resource in ["nodes", "services"] {
        let server = Server::default();
        tokio::spawn(follow(server.cluster(), resource));
        sleep(seconds(595.0)).await;
        assert_eq!([server.count("watch=true"), server.count("limit=")], [60, 1], "{resource}");
        assert_eq!(server.state().connections, 2, "one for the list and one for the watch");
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_is_not_used_again_and_a_read_leaves_a_silent_one() {
    let server = Server::default();
    let cluster = server.cluster();
    write(&cluster).await.unwrap();
    server.silence_open_connections();
    sleep(seconds(10.0)).await;
    timeout(seconds(1.0), write(&cluster)).await.unwrap().unwrap();

    server.silence_open_connections();
    timeout(seconds(20.0), cluster.get::<Value>(NODE)).await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_slow_write_survives_the_silence_of_another_connection() {
    let server = Server::default();
    server.state().latency = seconds(30.0);
    let cluster = server.cluster();
    let mut slow = pin!(write(&cluster));
    assert!(timeout(seconds(25.0), &mut slow).await.is_err());
    cluster.watches.connector().report_silence();
    timeout(seconds(6.0), slow).await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn only_patches_that_are_held_up_make_room_for_more() {
    for (latency, count, extra) in [(1.9, 32, 0), (30.0, 32, 32), (30.0, 300, 48)] {
        let server = Server::default();
        server.state().latency = seconds(latency);
        let cluster = server.cluster();
        let writes = futures::future::join_all((0..count).map(|_| write(&cluster)));
        let (_, seen) = tokio::join!(writes, sleep(seconds(3.0)).map(|()| cluster.extra_writes()));
        assert_eq!((seen, cluster.extra_writes(), cluster.is_busy()), (extra, 0, false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_api_server_still_gives_the_endpoint_before_the_first_choice() {
    let server = Server::default();
    server.state().latency = seconds(4.9);
    let start = Instant::now();
    pin!(crate::api_endpoint::follow(server.cluster())).next().await;
    assert!(start.elapsed() >= seconds(4.9), "the answer was not waited for");
}

#[tokio::test(start_paused = true)]
async fn a_node_that_cannot_be_read_is_kept_and_holds_up_no_other() {
    let node = |name: &str, taints: Value| json!({"metadata": {"name": name, "resourceVersion": "2"}, "spec": {"taints": taints}});
    let event = |kind: &str, object: Value| json!({"type": kind, "object": object});
    let (server, store) = (Server::default(), NodeStore::default());
    server.state().items = vec![node("a", json!([]))];
    let (cluster, mut changes) = (server.cluster(), store.subscribe());
    let mut following = pin!(store.follow(&cluster));
    let mut changes_after = async |events: Vec<Value>| {
        server.state().events = events;
        let _ = timeout(seconds(15.0), &mut following).await;
        let describe = |change| match change {
            Change::Updated(node) | Change::Relisted(node) => node.name.to_string(),
            Change::Deleted(name) => format!("-{name}"),
        };
        std::iter::from_fn(|| changes.try_recv().ok()).map(describe).collect::<Vec<_>>()
    };
    let (odd, sound) = (node("a", json!(7)), node("b", json!([])));
    assert_eq!(changes_after(vec![event("MODIFIED", odd.clone()), event("ADDED", sound.clone())]).await, ["a", "b"]);

    server.state().items = vec![odd.clone(), sound];
    assert_eq!(changes_after(vec![event("ERROR", json!({"code": 410, "message": "expired"}))]).await, ["b"]);
    assert_eq!(changes_after(vec![event("DELETED", odd)]).await, ["-a"]);
}

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use mooring_core::AddressType;
use mooring_input::Diagnostic;

use super::*;

/// Keeps what it was asked to plan. Its plans count how many of them advance at once.
#[derive(Default)]
struct Recorder {
    asked: std::sync::Mutex<Vec<(load_balancer::Service, Vec<load_balancer::Backend>)>>,
    lock: Option<String>,
    overlap: Arc<Overlap>,
}

#[derive(Default)]
struct Overlap {
    now: AtomicUsize,
    most: AtomicUsize,
}

struct CountingPlan {
    report: Report,
    lock: Option<String>,
    overlap: Arc<Overlap>,
}

#[async_trait]
impl LoadBalancers for Recorder {
    async fn plan(
        &self,
        service: &load_balancer::Service,
        _: Goal,
        backends: &[load_balancer::Backend],
    ) -> Result<Box<dyn Plan>, Trouble> {
        self.asked.lock().unwrap().push((service.clone(), backends.to_vec()));
        Ok(Box::new(CountingPlan { report: Report::default(), lock: self.lock.clone(), overlap: self.overlap.clone() }))
    }

    async fn orphans(&self, cluster: &str, services: &[load_balancer::Service]) -> Result<Vec<Orphan>, Trouble> {
        Ok(services.iter().map(|service| Orphan::new(cluster, &service.name)).collect())
    }
}

#[async_trait]
impl Plan for CountingPlan {
    fn report(&self) -> &Report {
        &self.report
    }

    async fn advance(&mut self) -> Step {
        let others = self.overlap.now.fetch_add(1, SeqCst);
        self.overlap.most.fetch_max(others + 1, SeqCst);
        tokio::task::yield_now().await;
        self.overlap.now.fetch_sub(1, SeqCst);
        Step::Done
    }

    fn upcoming_lock(&self) -> Option<String> {
        self.lock.clone()
    }
}

fn service() -> load_balancer::Service {
    load_balancer::Service {
        annotations: BTreeMap::from([("key".into(), "value".into())]),
        ports: vec![load_balancer::Port::new(Protocol::Udp, 53, Some(30_053))],
        family: Family::V6,
        dual_stack: true,
        requested_ip: Some("2001:db8::1".into()),
        source_ranges: vec!["2001:db8::/32".into()],
        client_affinity: true,
        health_check_port: Some(31_000),
        ingress: vec![Ingress::Hostname("dns.example".into())],
        ..load_balancer::Service::new("cluster", "ns", "dns", "12-34")
    }
}

#[tokio::test]
async fn all_that_the_released_contract_knows_passes_through_both_adapters() {
    let recorder = Arc::new(Recorder::default());
    let adapted = from_released(to_released(recorder.clone()));
    let labels = Arc::new(BTreeMap::from([("topology.kubernetes.io/zone".to_owned(), "east".to_owned())]));
    let node = load_balancer::Backend {
        initialised: false,
        excluded: Some("a reason"),
        addresses: vec![NodeAddress::new(AddressType::InternalIP, "10.0.0.1")],
        ..load_balancer::Backend::new("a".into(), labels, Wiring::Foreign)
    };
    adapted.plan(&service(), Goal::Present, std::slice::from_ref(&node)).await.unwrap();
    assert_eq!(adapted.orphans("cluster", &[service()]).await.unwrap(), [Orphan::new("cluster", "dns")]);

    let (seen_service, seen_nodes) = recorder.asked.lock().unwrap().remove(0);
    assert_eq!(seen_service, service());
    let seen = &seen_nodes[0];
    assert_eq!((&*seen.name, seen.initialised, seen.excluded), ("a", false, Some("a reason")));
    assert_eq!((&seen.addresses, &seen.wiring, seen.zone()), (&node.addresses, &Wiring::Foreign, Some("east")));
}

#[tokio::test]
async fn under_the_released_contract_only_changes_that_name_a_lock_take_turns() {
    for (lock, most_at_once) in [(Some("port/1".to_owned()), 1), (None, 2)] {
        let recorder = Arc::new(Recorder { lock, ..Recorder::default() });
        let balancer = to_released(recorder.clone());
        let service = released_service(&service());
        let mut first = balancer.plan(&service, Goal::Present, &[]).await.unwrap();
        let mut second = balancer.plan(&service, Goal::Present, &[]).await.unwrap();
        tokio::join!(first.advance(), second.advance());
        assert_eq!(recorder.overlap.most.load(SeqCst), most_at_once);
    }
}

#[tokio::test]
async fn a_fault_in_the_config_reaches_every_service() {
    let balancer =
        to_released(load_balancer::misconfigured(&Diagnostic::new("cloud.conf", "no such key", "remove it")));
    let trouble = balancer.plan(&released_service(&service()), Goal::Present, &[]).await.err().unwrap();
    assert!(trouble.to_string().contains("no such key"), "{trouble}");
    assert!(balancer.orphans("cluster", &[]).await.is_err());
}

//! What a test can do with the fake's load balancers.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{FakeEc2, State};
use crate::aws::elb::{Elb, Paging};
use crate::aws::query::{Api, Call, Outcome, text};
use crate::aws::{Account, Conduct, NODE_GROUP};
use crate::balancers::{BalancerCloud, Kind, Observer, Survey};

impl FakeEc2 {
    /// One whose account is the [usual](Account::usual) one. Every machine is then put into its VPC.
    pub async fn with_vpc() -> Self {
        let fake = Self::start().await;
        fake.edit_account(|account| *account = Account::usual());
        fake
    }

    /// As it is now, whatever reads would show.
    pub fn account(&self) -> Account {
        self.state().elb.account.clone()
    }

    pub fn edit_account<T>(&self, edit: impl FnOnce(&mut Account) -> T) -> T {
        edit(&mut self.state().elb.account)
    }

    pub fn edit_conduct(&self, edit: impl FnOnce(&mut Conduct)) {
        edit(&mut self.state().elb.conduct);
    }

    /// Appends lines to the [`config`](Self::config).
    pub fn add_config(&self, lines: &str) {
        self.state().more_config += &format!("{lines}\n");
    }

    /// Load balancers of another cluster, named as ours are, and an administrator's rules and routes.
    fn add_strangers(&self) {
        const NAME: &str = "a0123456789abcdef0123456789abcde";
        self.edit_account(|account| {
            account.add_group("sg-supplied").allow("all from 0.0.0.0/0", "");
            account.add_group("sg-extra").tag_for_cluster();
            account.add_group("sg-stranger").name = format!("k8s-elb-{NAME}");
            let nodes = account.groups.get_mut(NODE_GROUP).expect("the usual account has it");
            nodes.allow("tcp 22 from 192.0.2.0/24", "").allow("tcp 30101 from 10.0.0.0/24", "monitoring");
            nodes.allow("all from sg-stranger", "");
            let table = account.add_route_table("rtb-pods");
            table
                .route("0.0.0.0/0", "igw-0a1b2c3d")
                .route("10.244.0.0/15", "eni-gone")
                .route("10.99.0.0/24", "eni-gone");
        });
        let call = |api, action: &str, parameters: Value| {
            let call = Call { api, action: action.to_owned(), parameters };
            self.state().serve_balancers(&call).expect("the fake takes the call")
        };
        let listener =
            json!({"LoadBalancerPort": "80", "InstancePort": "30101", "Protocol": "TCP", "InstanceProtocol": "TCP"});
        let subnets = ["subnet-public-a"];
        let classic = json!({"LoadBalancerName": NAME, "Subnets": subnets, "SecurityGroups": ["sg-stranger"], "Listeners": [listener]});
        call(Api::Classic, "CreateLoadBalancer", classic);
        let network = call(Api::Network, "CreateLoadBalancer", json!({"Name": NAME, "Subnets": subnets}));
        let groups = ["k8s-default-s5-0123456789", "k8s-default-s6-0123456789"].map(|name| {
            call(Api::Network, "CreateTargetGroup", json!({"Name": name, "Port": "30101", "Protocol": "TCP"}))
        });
        let listener = json!({
            "LoadBalancerArn": text(&network["LoadBalancers"][0]["LoadBalancerArn"]), "Port": "80", "Protocol": "TCP",
            "DefaultActions": [{"Type": "forward", "TargetGroupArn": groups[0]["TargetGroups"][0]["TargetGroupArn"]}],
        });
        call(Api::Network, "CreateListener", listener);
    }
}

impl BalancerCloud for FakeEc2 {
    fn prepare_drill(&self, seed: u64) -> Vec<Kind> {
        let mut random = Rng::with_seed(seed);
        self.add_strangers();
        for key in ["NLBSecurityGroupMode = Managed", "ClusterServiceLoadBalancerHealthProbeMode = Shared"] {
            if random.bool() {
                self.add_config(key);
            }
        }
        self.edit_conduct(|conduct| {
            conduct.lag = Duration::from_millis(random.u64(..2000));
            conduct.group_hold = Duration::from_millis(random.u64(..5000));
            conduct.rules_per_group = 1000;
        });
        vec![Kind::Classic, Kind::Network]
    }

    fn survey(&self) -> Survey {
        let state = self.state();
        state.elb.account.survey(&state.instances)
    }

    fn observe_writes(&self, observer: Observer) {
        self.state().observer = Some(observer);
    }
}

impl State {
    pub(super) fn serve_balancers(&mut self, call: &Call) -> Outcome {
        let paging = Paging { size: self.page_size, fails_later_pages: self.fail_later_pages };
        if self.wrong_account {
            return Elb::default().serve(call, &Default::default(), paging);
        }
        let result = self.elb.serve(call, &self.instances, paging)?;
        if let Some(observer) = self.observer.as_ref().filter(|_| !call.is_read()) {
            observer(self.elb.account.survey(&self.instances));
        }
        Ok(result)
    }
}

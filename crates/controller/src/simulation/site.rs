//! A world around one of the lab's fakes, for the tests of routes and tags.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use mooring_lab::aws::{self, FakeEc2};
use mooring_lab::balancers::BalancerCloud;
use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::openstack::FakeOpenStack;
use serde_json::Value;

use super::api::NODES;
use super::live::LiveCloud;
use super::{World, seconds};

pub(crate) struct Site<C> {
    world: World,
    pub fake: Arc<C>,
}

impl Site<FakeEc2> {
    pub fn aws() -> Self {
        Self::new(LiveCloud::aws())
    }

    /// The actions of the writes since the last call.
    pub fn take_writes(&self) -> Vec<String> {
        let writes = aws::writes(self.fake.server());
        self.clear_log();
        writes
    }
}

impl Site<FakeOpenStack> {
    pub fn openstack() -> Self {
        Self::new(LiveCloud::openstack())
    }

    /// Since the last call, each as `port`, `router` or the router's action.
    pub fn take_writes(&self) -> Vec<String> {
        let requests = self.fake.server().requests();
        self.clear_log();
        let writes = requests.iter().filter(|request| request.method == "PUT");
        let name = |path: &str| match path.split('/').collect::<Vec<_>>()[3..] {
            [_, _, action] => action.to_owned(),
            [collection, ..] => collection.trim_end_matches('s').to_owned(),
            [] => unreachable!(),
        };
        writes.map(|request| name(request.path())).collect()
    }
}

impl<C: BalancerCloud> Site<C> {
    /// It has no leader yet.
    fn new((live, fake): (LiveCloud, Arc<C>)) -> Self {
        let mut world = World::new(0);
        world.live = Some(live);
        Self { world, fake }
    }

    pub fn clear_log(&self) {
        self.fake.server().clear_log();
    }

    /// Boots the machine, and registers its Node with these pod ranges.
    pub fn add(&mut self, machine: &FakeMachine, ranges: &[&str]) {
        self.fake.put(machine);
        self.add_node(&machine.name, machine, ranges);
    }

    pub fn add_node(&mut self, name: &str, machine: &FakeMachine, ranges: &[&str]) {
        let node = mooring_lab::NodeSpec::new(name).provider_id(&self.fake.provider_id(machine)).pod_ranges(ranges);
        let mut node = node.into_json();
        node["metadata"]["creationTimestamp"] = self.now().wall.to_string().into();
        self.checker.allow_primary(name, machine.nics[0].addresses[0]);
        self.api.create(&format!("{NODES}{name}"), node);
    }

    /// Starts a leader, and gives it time to do all that it can.
    pub fn lead(&mut self) {
        self.start_leader();
        self.run_for(seconds(10));
    }

    pub fn conditions(&self, name: &str) -> &Vec<Value> {
        self.api.objects[&format!("{NODES}{name}")]["status"]["conditions"].as_array().unwrap()
    }

    /// The reasons of its Events that are not about its addresses.
    pub fn warnings(&self, name: &str) -> Vec<&'static str> {
        let mut reasons = self.reasons(name);
        reasons.retain(|reason| reason.contains("Route") || reason.contains("Tag"));
        reasons
    }
}

impl<C> Deref for Site<C> {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl<C> DerefMut for Site<C> {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

//! Histories of the lab's drill for load balancers and routes, with the real code of both clouds behind the engine.

use std::time::Duration;

use mooring_lab::aws::action;
use mooring_lab::balancers::{Drill, POD_NETWORK, Step, Tally};
use mooring_lab::chaos::Weather;
use mooring_lab::fake::{Fault, Request, Rule};

use super::api::{NODES, SERVICES};
use super::live::LiveCloud;
use super::{World, WriteFault, number_from_env, seconds};

const HISTORIES: u64 = 12;
const SIZE: usize = 4;
/// A create whose answer was lost is waited for five minutes, and failures back off for as long.
const TIME_TO_SETTLE: Duration = Duration::from_secs(20 * 60);

struct History {
    world: World,
    drill: Drill,
}

fn play(provider: &str, seed: u64) -> Tally {
    fastrand::seed(seed);
    let (mut world, live) = (World::new(seed), LiveCloud::start(provider));
    let drill = Drill::new(live.fake.clone(), SIZE, seed);
    world.live = Some(live);
    world.manage_routes(POD_NETWORK);
    world.note(format!("To repeat: SIMULATION_SEED={seed} cargo test -p mooring-controller drill_on_{provider}"));
    world.start_leader();
    let mut history = History { world, drill };
    history.in_bad_weather(Drill::opening);
    for _ in 0..2 {
        history.settle();
        for _ in 0..6 {
            history.in_bad_weather(|drill| (0..3).map(|_| drill.next_step()).collect());
        }
    }
    history.settle();
    history.expect_no_write_from_a_new_leader();
    history.in_bad_weather(Drill::closing);
    history.settle();
    history.drill.check_nothing_is_left();
    history.run_for(Duration::ZERO);
    let (tally, nodes) = (history.drill.tally(), history.world.api.list(NODES).count());
    assert_eq!(tally.flows_opened - tally.flows_closed_with_cause, nodes, "only the flows to pods stay open");
    tally
}

impl History {
    fn in_bad_weather(&mut self, steps: impl FnOnce(&mut Drill) -> Vec<Step>) {
        let (cloud, mut random) = (self.world.live.as_ref().unwrap().fake.clone(), self.world.random.fork());
        let weather = Weather::ALL.get(random.usize(..Weather::ALL.len() + 4));
        self.world.note(format!("the weather is {weather:?}"));
        let spell = weather.map(|weather| weather.begin(cloud.clone(), random.u64(..)));
        if weather.is_none() && random.bool() {
            self.world.note("writes land late".to_owned());
            let late = Rule::new(Fault::LandsLate(Duration::from_millis(random.u64(..8000))));
            let late = late.when(|request| !cannot_be_made_safe(request));
            cloud.server().inject(late.probability(0.2, random.u64(..)));
        }
        let faults = [WriteFault::Forbidden, WriteFault::ReplyLost, WriteFault::LandsLate];
        self.world.write_fault = faults.get(random.usize(..9)).map(|&fault| (fault, 0.3));
        for step in steps(&mut self.drill) {
            self.take(step);
            let longest_pause = [100, 500, 5000, 40_000][random.usize(..4)];
            self.run_for(Duration::from_millis(random.u64(..longest_pause)));
            if random.u8(..6) == 0 {
                self.world.note("a new leader starts".to_owned());
                self.world.kill_leader();
                self.run_for(Duration::from_millis(random.u64(100..15_000)));
                self.world.start_leader();
            }
        }
        spell.inspect(|spell| spell.lift());
        cloud.server().clear_faults();
        self.world.write_fault = None;
    }

    fn take(&mut self, step: Step) {
        let world = &mut self.world;
        world.note(format!("{step:?}"));
        match step {
            Step::AddNode { name, node, primary } => {
                world.checker.allow_primary(&name, primary);
                world.api.create(&format!("{NODES}{name}"), node);
            }
            Step::PatchNode { name, patch, primary } => {
                primary.inspect(|&primary| world.checker.allow_primary(&name, primary));
                world.patch_node(&name, patch);
            }
            Step::DeleteNode(name) => world.delete_node(&name),
            Step::AddService { name, service } => world.api.create(&format!("{SERVICES}{name}"), service),
            Step::PatchService { name, patch } => world.patch_service(&name, patch),
            Step::DeleteService(name) => world.delete_service(&name),
        }
    }

    fn settle(&mut self) {
        let deadline = self.world.elapsed + TIME_TO_SETTLE;
        loop {
            let writes = self.drill.tally().writes;
            self.run_for(seconds(70));
            let api = &self.world.api;
            let differences =
                [self.drill.differences(api.list(SERVICES)), Drill::unavailable_nodes(api.list(NODES))].concat();
            if differences.is_empty() && self.drill.tally().writes == writes {
                self.world.note("all has settled".to_owned());
                return self.drill.forget_causes();
            }
            assert!(self.world.elapsed < deadline, "Convergence: {differences:#?}");
        }
    }

    fn expect_no_write_from_a_new_leader(&mut self) {
        // Time for every Service's longest back-off to end.
        self.run_for(seconds(330));
        let writes = self.drill.tally().writes;
        self.world.note("a new leader starts, and must write nothing".to_owned());
        self.world.start_leader();
        self.run_for(seconds(70));
        assert_eq!(self.drill.tally().writes, writes, "Convergence: a new leader found something to write");
    }

    fn run_for(&mut self, time: Duration) {
        self.world.run_for(time);
        let violations = self.drill.violations();
        assert!(violations.is_empty(), "{violations:#?}");
    }
}

/// Octavia replaces all members or all tags at once, and EC2 deletes a route whatever it leads to. None of these can
/// name a revision, so one that lands late undoes what was done since.
fn cannot_be_made_safe(request: &Request) -> bool {
    let replaces_a_list = request.path().ends_with("/members") || request.path().contains("/loadbalancers/");
    (request.method == "PUT" && replaces_a_list) || action("DeleteRoute")(request)
}

fn keeps_every_promise(provider: &str) {
    if let Some(seed) = number_from_env("SIMULATION_SEED") {
        play(provider, seed);
        return;
    }
    let histories = number_from_env("SIMULATION_DRILLS").unwrap_or(HISTORIES);
    let first = number_from_env("SIMULATION_FIRST_SEED").unwrap_or(0);
    let tallies: Vec<Tally> = (first..first + histories).map(|seed| play(provider, seed)).collect();
    let total = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
    let opened = total(|tally| tally.flows_opened);
    println!("{histories} drills on {provider}: {} writes opened {opened} flows", total(|tally| tally.writes));
    // Histories in which nothing happened would keep every promise too.
    assert!(opened > 20 * tallies.len(), "{tallies:?}");
}

#[test]
fn the_drill_on_aws_keeps_every_promise() {
    keeps_every_promise("aws");
}

#[test]
fn the_drill_on_openstack_keeps_every_promise() {
    keeps_every_promise("openstack");
}

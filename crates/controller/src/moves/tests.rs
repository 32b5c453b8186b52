//! The guards, as an operator sees them through the node controller.

mod forecast;
mod forgery;
mod guards;
mod requests;

use std::time::Duration;

use mooring_core::{Cause, PREFER_ANNOTATION};
use mooring_k8s::node::moves::{RECORD_ANNOTATION, REQUEST_ANNOTATION, RequestedAction, to_annotation};
use serde_json::json;

use crate::simulation::{CloudFault, MachineStatus, Pace, World, WriteFault, address, policy, seconds};

type Change = fn(&mut World);

const TO_STORAGE: &str = "prefer: network=storage";

/// The Nodes `n001` and so on, on machines of the same numbers, under a leader that is past its start.
fn fleet(size: u8) -> World {
    let mut world = World::calm();
    for number in 1..=size {
        world.join_with_kubelet_port(&name(number));
    }
    world.run_for(seconds(15));
    world.writes.clear();
    world.events.clear();
    world
}

fn name(number: u8) -> String {
    format!("n{number:03}")
}

/// The numbers of the Nodes that lead with their storage address.
fn moved(world: &World) -> Vec<u8> {
    let numbers = world.cloud.machines.keys().copied();
    numbers
        .filter(|&number| world.node(&name(number)).is_some() && world.ips(&name(number))[0] == address(number, 1))
        .collect()
}

fn reload(world: &mut World, text: &str) {
    world.reload_policy(policy(text));
    world.run_for(seconds(10));
}

/// The reason of its `AddressProblem` condition.
fn problem(world: &World, number: u8) -> Option<String> {
    world.node(&name(number)).unwrap().problem().map(|problem| problem.reason.clone())
}

fn refusal(world: &World, number: u8) -> Option<String> {
    let node = world.node(&name(number)).unwrap();
    assert_eq!(node.move_request(), None, "a request must be removed");
    node.move_refusal().map(|refusal| refusal.reason.clone())
}

fn held(world: &World, reason: &'static str) -> i64 {
    world.metrics.moves_held.get_or_create(&[("reason", reason)]).get()
}

fn approve(world: &mut World, number: u8) {
    world.ask(&name(number), RequestedAction::Approve, &[address(number, 1), address(number, 0)]);
}

fn undo(world: &mut World, number: u8) {
    world.ask(&name(number), RequestedAction::Undo, &[address(number, 0)]);
}

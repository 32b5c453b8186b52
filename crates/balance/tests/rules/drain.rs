use mooring_balance::drain::{Difference, Drain, NextStep};
use mooring_balance::members::select;
use mooring_cloud::load_balancer::Backend;

use crate::world::{ip, node, preferred, request, unknown};

const KEPT: &str = "10.1.0.1";
const A: &str = "10.1.0.2";
const B: &str = "10.1.0.3";
const OLD: &str = "10.1.0.4";

fn drain(nodes: &[Backend]) -> Drain {
    Drain::new(&select(&request(preferred(&[]), &[("kept", KEPT)]), nodes))
}

#[test]
fn members_are_added_first_and_replaced_one_at_a_time_if_they_can_return() {
    let drain = drain(&[unknown(node("kept", &[])), node("a", &[A]), node("b", &[B])]);
    for (missing, surplus, outdated, expected) in [
        (vec![A], vec![OLD], vec![B], NextStep::Add(vec![A])),
        (vec![], vec![OLD], vec![A, B], NextStep::Remove(vec![OLD, A])),
        (vec![], vec![], vec![KEPT, B], NextStep::Remove(vec![B])),
        (vec![], vec![], vec![KEPT], NextStep::Remove(vec![])),
    ] {
        assert_eq!(drain.next_step(Difference { missing, surplus, outdated }, |text| Some(ip(text))), expected);
    }
}

#[test]
fn the_present_members_are_needed_only_while_no_address_is_known() {
    let kept = unknown(node("kept", &[]));
    for (nodes, expected) in [(vec![kept.clone()], true), (vec![kept, node("a", &[A])], false), (vec![], false)] {
        assert_eq!(drain(&nodes).depends_on_present_members(), expected, "{} Nodes", nodes.len());
    }
}

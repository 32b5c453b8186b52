//! Drives the engine in process, with a fake clock, API server, cloud and load balancer.
//!
//! Each controller's tests script a [`World`]. The test here draws whole histories from seeds, and holds them to the
//! promises in [`checker`]. `SIMULATION_SEED` runs one history, and `SIMULATION_HISTORIES` more than the usual number.
//! [`drills`] has histories of its own, of which `SIMULATION_DRILLS` runs more, from `SIMULATION_FIRST_SEED` on.

mod api;
mod balancers;
mod checker;
mod cloud;
mod drills;
mod history;
mod live;
mod operator;
mod rollouts;
mod sharing;
mod site;
mod world;

use std::panic::catch_unwind;

pub(crate) use api::WriteFault;
pub(crate) use balancers::BalancerFault;
pub(crate) use checker::Pace;
use checker::Tally;
pub(crate) use cloud::{CloudFault, MachineStatus};
pub(crate) use operator::{address, policy, seconds};
pub(crate) use site::Site;
pub(crate) use world::{World, usual_settings};

const HISTORIES: u64 = 1250;

fn number_from_env(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// One history in five is about chosen moves.
fn play(seed: u64) -> World {
    if seed.is_multiple_of(5) { rollouts::play(seed) } else { history::play(seed) }
}

fn play_or_name_the_seed(seed: u64) -> Tally {
    match catch_unwind(|| play(seed).checker.tally) {
        Ok(tally) => tally,
        Err(_) => {
            panic!("seed {seed} failed. To repeat: SIMULATION_SEED={seed} cargo test -p mooring-controller seeded")
        }
    }
}

#[test]
fn every_seeded_history_keeps_every_promise() {
    if let Some(seed) = number_from_env("SIMULATION_SEED") {
        play_or_name_the_seed(seed);
        return;
    }
    let histories = number_from_env("SIMULATION_HISTORIES").unwrap_or(HISTORIES);
    let play_every_other = |first| (first..histories).step_by(2).map(play_or_name_the_seed).sum::<Tally>();
    let tally: Tally = std::thread::scope(|scope| {
        let odd = scope.spawn(|| play_every_other(1));
        [play_every_other(0), odd.join().expect("the seed is printed above")].into_iter().sum()
    });
    println!("{histories} histories: {tally:?}");
    // Histories in which nothing happened would keep every promise too.
    let Tally { initialised, moves, chosen_moves, deletions, balancers_built, late_writes, .. } = tally;
    let counts = [initialised, moves, chosen_moves, deletions, balancers_built, late_writes];
    assert!(counts.iter().all(|&count| count > histories / 10));
}

#[test]
fn a_seed_fixes_the_whole_history() {
    for seed in 0..10 {
        assert_eq!(play(seed).journal, play(seed).journal, "seed {seed}");
    }
}

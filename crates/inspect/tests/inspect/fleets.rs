//! Seeded fleets as a stock controller leaves them. The lab hands the same ones to the real controller.

use fastrand::Rng;

const NETWORKS: [&str; 3] = ["workers", "storage", "backup"];
const POLICIES: [&str; 10] = [
    "",
    "",
    "",
    "prefer: [network=backup]",
    "exclude: [network=backup]",
    "publish: all",
    "prefer: [10.0.0.0/8]",
    "pools: [{nodeSelector: pool=edge, prefer: [network=storage]}]",
    "pools: [{nodeSelector: pool=edge, prefer: [network=misspelt]}]",
    "pools: [{nodeSelector: pool=edge}, {nodeSelector: pool=main}]",
];

pub struct Fleet {
    pub policy: &'static str,
    pub members: Vec<Member>,
}

pub struct Member {
    pub name: String,
    /// Each is its network's name and then its addresses, as in `workers 10.1.0.5/24`.
    pub nics: Vec<String>,
    /// The Node's InternalIPs.
    pub present: Vec<String>,
    pub pin: Option<String>,
    pub pool: &'static str,
}

/// What holds for a whole fleet. Each share is that of the machines with the oddity.
struct Habits {
    /// Keeps apart the addresses of fleets that share a cluster.
    block: u64,
    racks: usize,
    has_one_network_name: bool,
    is_dual_stack: bool,
    shuffled: f32,
    drifted: f32,
    short_of_a_nic: f32,
    with_vip: f32,
    pinned: f32,
}

pub fn fleet(seed: u64) -> Fleet {
    let mut random = Rng::with_seed(seed);
    let mut share = || [0.0, 0.0, 0.15, 0.4][random.usize(..4)];
    let (shuffled, drifted, short_of_a_nic, with_vip, pinned) = (share(), share() + 0.1, share(), share(), share());
    let habits = Habits {
        block: 20 + seed % 200,
        racks: random.usize(1..=5),
        has_one_network_name: random.u8(..4) == 0,
        is_dual_stack: random.u8(..4) == 0,
        shuffled,
        drifted,
        short_of_a_nic,
        with_vip,
        pinned,
    };
    let members = (0..random.usize(3..14)).map(|number| member(number, &habits, &mut random)).collect();
    Fleet { policy: POLICIES[random.usize(..POLICIES.len())], members }
}

fn member(number: usize, habits: &Habits, random: &mut Rng) -> Member {
    let mut networks = Vec::from_iter(0..NETWORKS.len());
    if random.f32() < habits.shuffled {
        random.shuffle(&mut networks);
    }
    if random.f32() < habits.short_of_a_nic {
        networks.remove(random.usize(..networks.len()));
    }
    let (block, host) = (habits.block, 10 + number);
    let mut nics = Vec::new();
    let mut present = Vec::new();
    for (position, network) in networks.into_iter().enumerate() {
        let subnet = network * 64 + number % habits.racks;
        let mut addresses = vec![format!("10.{block}.{subnet}.{host}/24")];
        if position == 0 && random.f32() < habits.with_vip {
            addresses.insert(0, format!("10.{block}.{subnet}.{}/32", 200 + number));
        }
        if habits.is_dual_stack {
            addresses.push(format!("2001:db8:{block}:{subnet}::{host}/64"));
        }
        present.extend(addresses.iter().map(|address| address.split('/').next().unwrap().to_owned()));
        let name = if habits.has_one_network_name { "vpc" } else { NETWORKS[network] };
        nics.push(format!("{name} {}", addresses.join(" ")));
    }
    if random.f32() < habits.drifted {
        random.shuffle(&mut present);
        present.sort_by_key(|ip| ip.contains(':'));
    }
    let pin = (random.f32() < habits.pinned).then(|| present[0].clone());
    Member { name: format!("n{number}"), nics, present, pin, pool: ["main", "main", "edge"][random.usize(..3)] }
}

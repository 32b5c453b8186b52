//! The value of `--controllers`.

use std::collections::BTreeMap;

use anyhow::bail;

struct Controller {
    name: &'static str,
    /// The older, short name.
    alias: &'static str,
}

const CONTROLLERS: [Controller; 5] = [
    Controller { name: "cloud-node-controller", alias: "cloud-node" },
    Controller { name: "cloud-node-lifecycle-controller", alias: "cloud-node-lifecycle" },
    Controller { name: "service-lb-controller", alias: "service" },
    Controller { name: "node-route-controller", alias: "route" },
    Controller { name: "tagging-controller", alias: "tagging" },
];

const INDEPENDENT: [&str; 3] = ["cloud-node", "cloud-node-lifecycle", "service"];

#[derive(Clone, Default)]
pub struct ControllerList {
    /// Whether each controller that is named is turned on, by its alias.
    named: BTreeMap<&'static str, bool>,
    has_star: bool,
}

impl ControllerList {
    pub fn parse(lists: &[String]) -> anyhow::Result<Self> {
        let mut parsed = Self::default();
        for item in lists.iter().flat_map(|list| mooring_input::split_list(list)) {
            if item == "*" {
                parsed.has_star = true;
                continue;
            }
            let name = item.strip_prefix('-').unwrap_or(item);
            let Some(controller) = CONTROLLERS.iter().find(|known| name == known.name || name == known.alias) else {
                bail!(
                    "--controllers: {name:?} is unknown. Fix: use {}",
                    CONTROLLERS.map(|known| known.alias).join(", ")
                );
            };
            // The first mention of a controller decides.
            parsed.named.entry(controller.alias).or_insert(!item.starts_with('-'));
        }
        Ok(parsed)
    }

    /// A controller that is not named runs only with `*`.
    pub fn runs(&self, alias: &str) -> bool {
        self.named.get(alias).copied().unwrap_or(self.has_star)
    }

    /// Those that run whatever the other flags say, by their short names.
    pub fn independent(&self) -> Vec<String> {
        INDEPENDENT.into_iter().filter(|alias| self.runs(alias)).map(str::to_owned).collect()
    }

    pub fn asks_by_name_for(&self, alias: &str) -> bool {
        self.named.get(alias) == Some(&true)
    }
}

/// The fix for a controller that Mooring lacks.
pub fn leave_to_stock(controller: &str) -> String {
    format!(
        "leave {controller} out of --controllers, as in --controllers=*,-{controller}, and run the stock \
         controller beside Mooring with --controllers={controller} and a Lease and port of its own"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_mention_decides_and_the_star_covers_the_rest() {
        let list = ControllerList::parse(&["*,-node-route-controller".into(), "route,service".into()]).unwrap();
        assert_eq!(["route", "service", "tagging"].map(|alias| list.runs(alias)), [false, true, true]);
        assert!(list.asks_by_name_for("service") && !list.asks_by_name_for("tagging"));
        assert!(!ControllerList::parse(&["service".into()]).unwrap().runs("route"));
        assert!(ControllerList::parse(&["-*".into()]).is_err());
    }
}

//! Telling whether the policy has changed, from one process to the next.

use std::fmt::Display;

use sha2::{Digest, Sha256};

use super::layers::{Layer, Policy, Publish, Rules};
use super::moves::Guards;

impl Policy {
    /// The same for two policies with the same settings, however they were typed.
    ///
    /// It is stored on Nodes, so an upgrade must not change it. That is why a key that is not set plays no part.
    pub fn fingerprint(&self) -> String {
        let mut settings = Settings::default();
        settings.add_layer("file", &self.file);
        settings.add_layer("flags", &self.flags);
        for (selector, layer) in &self.pools {
            settings.add("nodeSelector", selector.terms());
            settings.add_layer("pool", layer);
        }
        settings.add_rules("trustNodeIPs", &self.trusted_pins);
        if self.guards != Guards::default() {
            let Guards { budget, interval, probe } = self.guards;
            settings.add("moves", [budget.to_string(), interval.as_millis().to_string(), probe.to_string()]);
        }
        Sha256::digest(settings.0).iter().take(6).map(|byte| format!("{byte:02x}")).collect()
    }
}

/// One line for each key and each value.
#[derive(Default)]
struct Settings(String);

impl Settings {
    fn add(&mut self, key: &str, values: impl IntoIterator<Item = impl Display>) {
        self.0.push_str(&format!("{key}:\n"));
        self.0.extend(values.into_iter().map(|value| format!("- {value}\n")));
    }

    fn add_if_set(&mut self, key: &str, values: Option<impl IntoIterator<Item = impl Display>>) {
        if let Some(values) = values {
            self.add(key, values);
        }
    }

    fn add_rules(&mut self, key: &str, rules: &Rules) {
        self.add_if_set(key, rules.wanted.as_ref());
        self.add_if_set(&format!("!{key}"), Some(&rules.excluded).filter(|rules| !rules.is_empty()));
    }

    fn add_layer(&mut self, name: &str, layer: &Layer) {
        let Layer { prefer, internal, external, exclude, families, publish, omit, learn_network, when } = layer;
        self.add("layer", [name]);
        self.add_rules("prefer", prefer);
        self.add_rules("internal", internal);
        self.add_rules("external", external);
        self.add_if_set("exclude", Some(exclude).filter(|rules| !rules.is_empty()));
        self.add_if_set("families", families.as_ref());
        self.add_if_set("publish", publish.map(|mode| [Publish::NAMES[mode as usize]]));
        self.add_if_set("omit", omit.as_ref());
        self.add_if_set("learnNetwork", learn_network.map(|learns| [learns]));
        self.add_if_set("when", when.map(|when| [when.name()]));
    }
}

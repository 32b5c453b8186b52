//! Writes a policy as a file that reads back the same. Comments are lost, and with them any secret.

use std::fmt::Display;

use super::layers::{Layer, Policy, Publish, Rules};
use super::moves::Guards;
use crate::LabelSelector;

impl Policy {
    /// The file's settings, without what flags have laid over them.
    pub fn file_text(&self) -> String {
        let mut lines = layer_lines(&self.file);
        lines.extend(rules_line("trustNodeIPs", &self.trusted_pins));
        lines.extend(moves_line(&self.file, self.guards));
        if !self.pools.is_empty() {
            lines.push("pools:".to_owned());
        }
        for (selector, layer) in &self.pools {
            lines.push(format!("  - nodeSelector: {}", quoted(&selector.to_string())));
            let own = layer_lines(layer).into_iter().chain(moves_line(layer, Guards::default()));
            lines.extend(own.map(|line| format!("    {line}")));
        }
        // The controller takes a file that has become empty for a failed save.
        if lines.is_empty() { "{}\n".to_owned() } else { lines.join("\n") + "\n" }
    }

    /// The file's top-level `prefer`, as one line.
    pub fn prefer_line(&self) -> Option<String> {
        rules_line("prefer", &self.file.prefer)
    }

    /// A pool's own `prefer`, as one line.
    pub fn prefer_line_of(&self, pool: &LabelSelector) -> Option<String> {
        rules_line("prefer", &self.pools.iter().find(|(selector, _)| selector == pool)?.1.prefer)
    }

    /// The file's top-level `exclude`, as one line.
    pub fn exclude_line(&self) -> Option<String> {
        exclude_line(&self.file)
    }
}

fn layer_lines(layer: &Layer) -> Vec<String> {
    let Layer { prefer, internal, external, exclude: _, families, publish, omit, learn_network, when: _ } = layer;
    let lines = [
        rules_line("prefer", prefer),
        rules_line("internal", internal),
        rules_line("external", external),
        exclude_line(layer),
        families.as_ref().map(|families| list_line("families", families)),
        publish.map(|mode| format!("publish: {}", Publish::NAMES[mode as usize])),
        omit.as_ref().map(|kinds| list_line("omit", kinds)),
        learn_network.map(|learns| format!("learnNetwork: {learns}")),
    ];
    lines.into_iter().flatten().collect()
}

fn moves_line(layer: &Layer, guards: Guards) -> Option<String> {
    let default = Guards::default();
    let keys = [
        layer.when.map(|when| format!("when: {}", when.name())),
        (guards.budget != default.budget).then(|| format!("budget: {}", guards.budget)),
        (guards.interval != default.interval).then(|| format!("interval: {}s", guards.interval.as_secs_f64())),
        (guards.probe != default.probe).then(|| format!("probe: {}", guards.probe)),
    ];
    let keys: Vec<String> = keys.into_iter().flatten().collect();
    (!keys.is_empty()).then(|| format!("moves: {{{}}}", keys.join(", ")))
}

fn exclude_line(layer: &Layer) -> Option<String> {
    (!layer.exclude.is_empty()).then(|| list_line("exclude", layer.exclude.iter().map(|rule| &rule.selector)))
}

fn rules_line(key: &str, rules: &Rules) -> Option<String> {
    let wanted = rules.wanted.iter().flatten().map(|rule| rule.selector.to_string());
    let excluded = rules.excluded.iter().map(|rule| format!("!{}", rule.selector));
    (*rules != Rules::default()).then(|| list_line(key, wanted.chain(excluded)))
}

fn list_line(key: &str, items: impl IntoIterator<Item = impl Display>) -> String {
    let item = |item: String| {
        let is_plain = item.chars().all(|c| c.is_ascii_alphanumeric() || "=./_-".contains(c));
        if is_plain { item } else { quoted(&item) }
    };
    let items: Vec<String> = items.into_iter().map(|each| item(each.to_string())).collect();
    format!("{key}: [{}]", items.join(", "))
}

/// A JSON string is valid YAML.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

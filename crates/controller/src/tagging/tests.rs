use std::time::Duration;

use mooring_cloud::tags::Tags;
use mooring_core::Labels;
use mooring_lab::aws::{FakeEc2, Instance, Rights};
use mooring_lab::fake::{FakeCloud, FakeMachine};

use super::step::{LABEL, label_value};
use crate::TagSettings;
use crate::simulation::{Site, seconds};

fn tags(pairs: &[(&str, &str)]) -> Tags {
    pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn machine(number: u16) -> FakeMachine {
    let [high, low] = number.to_be_bytes();
    FakeMachine::new(&format!("n{number}")).nic("workers", &[&format!("10.10.{high}.{low}")])
}

fn site_of(nodes: u16) -> Site<FakeEc2> {
    let mut site = Site::aws();
    site.more_settings.tagging =
        Some(TagSettings { tags: tags(&[("team", "a&b")]), gap_between_calls: Duration::ZERO });
    (1..=nodes).for_each(|number| site.add(&machine(number), &[]));
    site
}

impl Site<FakeEc2> {
    fn tags_of(&self, number: u16) -> Tags {
        self.fake.account().instance_tags.remove(&Instance::from(&machine(number)).id).unwrap_or_default()
    }

    fn count_labelled(&self, nodes: u16) -> usize {
        (1..=nodes).filter(|number| self.node(&format!("n{number}")).unwrap().labels.get(LABEL).is_some()).count()
    }

    fn allow_only(&self, action: &str) {
        let rights = Rights { actions: [action.to_owned()].into(), ..Rights::default() };
        self.fake.edit_conduct(|conduct| conduct.rights = Some(rights));
    }
}

#[test]
fn the_label_is_the_digest_of_the_sorted_items() {
    // The items sort otherwise than their keys. From `printf 'a-b=2,a=1' | md5sum`.
    assert_eq!(label_value(&tags(&[("a", "1"), ("a-b", "2")])), "dc82128ad3a623f00d27a6a1d6c4a643");
}

#[test]
fn many_nodes_share_few_calls_and_only_new_tags_bring_more() {
    let mut site = site_of(250);
    site.lead();
    assert_eq!((site.take_writes().len(), site.count_labelled(250)), (2, 250));
    site.lead();
    assert_eq!(site.take_writes().len(), 0);
    site.more_settings.tagging = Some(TagSettings { tags: tags(&[("cost", "")]), gap_between_calls: seconds(60) });
    site.lead();
    assert_eq!(site.take_writes().len(), 1);
    site.run_for(seconds(60));
    assert_eq!((site.take_writes().len(), site.tags_of(250)), (1, tags(&[("cost", ""), ("team", "a&b")])));
}

#[test]
fn an_instance_that_ec2_does_not_know_harms_only_its_node() {
    let mut site = site_of(20);
    site.fake.remove(&machine(7));
    site.lead();
    site.run_for(seconds(60));
    assert_eq!((site.count_labelled(20), site.warnings("n7")), (19, vec!["FailedToTagInstance"]));
    assert_eq!(site.metrics.nodes_untagged.get(), 1);
    site.fake.put(&machine(7));
    site.run_for(seconds(300));
    assert_eq!((site.count_labelled(20), site.metrics.nodes_untagged.get()), (20, 0));
}

#[test]
fn a_right_that_is_lacking_for_all_costs_few_calls() {
    let mut site = site_of(100);
    site.allow_only("ec2:DeleteTags");
    site.start_leader();
    site.run_for(Duration::from_millis(900));
    let calls = site.take_writes().len();
    assert!(calls < 15, "{calls}");
    assert!(site.last_message("n100").ends_with("Fix: allow ec2:CreateTags in the IAM policy"));
}

#[test]
fn a_deleted_node_s_tags_go_unless_its_machine_has_a_node_again() {
    let mut site = site_of(3);
    site.fake.edit_conduct(|conduct| conduct.rights = Some(Rights::of_example_policy(&["Tagging"])));
    site.lead();
    site.delete_node("n1");
    site.delete_node("n2");
    site.add_node("renamed", &machine(2), &[]);
    site.run_for(seconds(5));
    assert_eq!([1, 2].map(|number| site.tags_of(number).len()), [0, 1]);

    site.allow_only("ec2:CreateTags");
    site.clear_log();
    site.delete_node("n3");
    site.run_for(seconds(600));
    assert_eq!(site.take_writes(), ["DeleteTags"]);
}

#[test]
fn a_dry_run_writes_nothing() {
    let mut site = site_of(2);
    site.is_dry_run = true;
    site.lead();
    assert_eq!((site.take_writes().len(), site.writes.len()), (0, 0));
}

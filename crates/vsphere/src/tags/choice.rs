//! Which tag gives a label.

use std::collections::{HashMap, HashSet};

use mooring_cloud::Trouble;
use mooring_core::Machine;

use crate::reading::Reading;

/// What was read of the tags on some VMs and above them.
pub(super) struct Tagging {
    pub by_object: HashMap<String, Vec<Tag>>,
    /// By name.
    pub readable_categories: HashSet<String>,
}

pub(super) enum Tag {
    Named { category: String, name: String },
    InUnreadableCategory(Trouble),
    Unreadable(Trouble),
}

impl Tagging {
    /// The name of the nearest tag of a category. If a nearer tag cannot be read, it may be the one that counts, so the
    /// label is marked as pending. What the operator should hear goes into the machine's notes.
    pub fn nearest(
        &self,
        reading: &Reading,
        category: Option<&str>,
        label: &str,
        machine: &mut Machine,
    ) -> Option<String> {
        let category = category?;
        for object in std::iter::once(&*reading.id).chain(reading.ancestors.iter().map(|object| object.id.as_str())) {
            let Some(tags) = self.by_object.get(object) else { continue };
            let names: Vec<&str> = tags.iter().filter_map(|tag| tag.name_in(category)).collect();
            if let Some(&first) = names.iter().min() {
                if names.len() > 1 {
                    let note = format!("{object} has several tags of category {category:?}. The {label} is {first:?}.");
                    machine.notes.push(note);
                }
                return Some(first.to_owned());
            }
            if let Some(trouble) = tags.iter().find_map(|tag| self.doubt(tag, category)) {
                machine.labels_pending = true;
                machine
                    .notes
                    .push(format!("The {label} is not set yet, as a tag on {object} cannot be read: {trouble}."));
                return None;
            }
        }
        machine.notes.push(format!(
            "Neither the VM nor anything above it has a tag of category {category:?}, so it has no {label}."
        ));
        None
    }

    /// Why it is not known whether the tag is of this category.
    fn doubt<'a>(&self, tag: &'a Tag, category: &str) -> Option<&'a Trouble> {
        match tag {
            Tag::Named { .. } => None,
            // No two categories have the same name.
            Tag::InUnreadableCategory(_) if self.readable_categories.contains(category) => None,
            Tag::InUnreadableCategory(trouble) | Tag::Unreadable(trouble) => Some(trouble),
        }
    }
}

impl Tag {
    fn name_in(&self, wanted: &str) -> Option<&str> {
        match self {
            Self::Named { category, name } if category == wanted => Some(name),
            _ => None,
        }
    }
}

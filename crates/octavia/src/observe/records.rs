//! What a record that cannot be read means for the listing that holds it.

use mooring_cloud::{Trouble, TroubleKind};
use mooring_input::{Record, UnreadableRecord};

use crate::model::describe_unreadable;

pub(super) fn unusable(kind: &str, record: &UnreadableRecord) -> Trouble {
    Trouble::new(TroubleKind::BadReply, describe_unreadable(kind, record))
}

/// An unreadable record is passed over only if its text under `key` shows that it is none of those asked for.
pub(super) fn readable<T>(kind: &str, records: Vec<Record<T>>, key: &str, asked: &[&str]) -> Result<Vec<T>, Trouble> {
    let mut items = Vec::new();
    for record in records {
        match record.into_result() {
            Ok(item) => items.push(item),
            Err(unreadable) if unreadable.text(key).is_some_and(|text| !asked.contains(&text)) => {}
            Err(unreadable) => return Err(unusable(kind, &unreadable)),
        }
    }
    Ok(items)
}

/// For candidates, of which any other will do.
pub(super) fn readable_only<T>(records: Vec<Record<T>>) -> Vec<T> {
    records.into_iter().filter_map(|record| record.into_result().ok()).collect()
}

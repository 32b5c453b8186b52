//! Internal to Mooring, with no stable interface: the contract of a cloud whose machines can be tagged.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

use crate::Refusal;

pub type Tags = BTreeMap<String, String>;

#[async_trait]
pub trait Tagger: Send + Sync {
    /// Why the cloud would refuse these tags, with a fix. It makes no call.
    fn check(&self, tags: &Tags) -> Result<(), String>;

    /// The cloud takes it for all of the machines, or for none.
    async fn write(&self, write: &TagWrite) -> Result<(), Refusal>;
}

#[derive(Clone, Debug)]
pub struct TagWrite {
    pub provider_ids: Vec<Arc<str>>,
    pub tags: Arc<Tags>,
    /// A tag is removed only where it still has this value.
    pub is_removal: bool,
}

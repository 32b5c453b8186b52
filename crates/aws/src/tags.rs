//! Tags on the Nodes' instances.

use async_trait::async_trait;
use mooring_cloud::tags::{TagWrite, Tagger, Tags};
use mooring_cloud::{Refusal, RefusalKind};

use crate::api::{Api, Session, instance_id_of};

/// EC2's limits, in characters where they are lengths.
const MOST_TAGS: usize = 50;
const LONGEST_KEY: usize = 128;
const LONGEST_VALUE: usize = 256;
const QUOTA_FIX: &str = "remove some tags, since the AWS quota \"Tags per resource\" is 50";

pub(crate) struct InstanceTagger(pub Session);

#[async_trait]
impl Tagger for InstanceTagger {
    fn check(&self, tags: &Tags) -> Result<(), String> {
        if tags.len() > MOST_TAGS {
            return Err(format!("there are {} tags. Fix: give at most {MOST_TAGS}", tags.len()));
        }
        for (key, value) in tags {
            if key.to_ascii_lowercase().starts_with("aws:") {
                return Err(format!("the key {key:.40?} is reserved. Fix: use one that does not begin with aws:"));
            }
            if key.chars().count() > LONGEST_KEY || value.chars().count() > LONGEST_VALUE {
                return Err(format!(
                    "the tag {key:.40?} is too long. \
                     Fix: keep a key to {LONGEST_KEY} characters, and a value to {LONGEST_VALUE}"
                ));
            }
        }
        Ok(())
    }

    async fn write(&self, write: &TagWrite) -> Result<(), Refusal> {
        let ids: Option<Vec<&str>> = write.provider_ids.iter().map(|id| instance_id_of(id)).collect();
        let ids = ids.ok_or_else(|| Refusal::new(RefusalKind::Rejected, "the providerID names no instance"))?;
        let action = if write.is_removal { "DeleteTags" } else { "CreateTags" };
        let mut form = Api::Ec2.form(action).with_list("ResourceId", ids);
        for (number, (key, value)) in (1..).zip(&*write.tags) {
            form = form.with(&format!("Tag.{number}.Key"), key).with(&format!("Tag.{number}.Value"), value);
        }
        self.0.write(Api::Ec2, &form).await.map_err(|failure| match &*failure.code {
            "TagLimitExceeded" => Refusal::with_fix(RefusalKind::Quota, &failure.trouble, QUOTA_FIX),
            _ => failure.into_refusal(action),
        })
    }
}

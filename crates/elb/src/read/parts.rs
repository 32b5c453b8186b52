//! What costs one call for each load balancer or target group.

use std::collections::BTreeMap;

use mooring_aws::api::{Api, Failure, Listing, Parsed, Session, Xml};

use super::values::pairs;
use super::{classic, network};
use crate::model::{Attributes, Cloud, Health, Listener, Tags, Target};

pub(crate) const MOST_TAGGED_AT_ONCE: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    ClassicAttributes,
    NetworkAttributes,
    GroupAttributes,
    Listeners,
    Targets,
    ClassicTags,
    NetworkTags,
}

pub(crate) enum Reading {
    Attributes(Attributes),
    Listeners(BTreeMap<u16, Listener>),
    Targets(BTreeMap<Target, Health>),
    Tags(Tags),
}

impl Part {
    /// `key` is an ARN, or a classic load balancer's name.
    pub async fn read(self, session: &Session, key: &str) -> Result<Reading, Failure> {
        let attributes = |action, parameter| network::attributes(session, action, parameter, key);
        let own_tags = async |api| Ok::<_, Failure>(tags(session, api, &[key]).await?.pop().unwrap_or_default().1);
        Ok(match self {
            Self::ClassicAttributes => Reading::Attributes(classic::attributes(session, key).await?),
            Self::NetworkAttributes => {
                Reading::Attributes(attributes("DescribeLoadBalancerAttributes", "LoadBalancerArn").await?)
            }
            Self::GroupAttributes => {
                Reading::Attributes(attributes("DescribeTargetGroupAttributes", "TargetGroupArn").await?)
            }
            Self::Listeners => Reading::Listeners(network::listeners(session, key).await?),
            Self::Targets => Reading::Targets(network::targets(session, key).await?),
            Self::ClassicTags => Reading::Tags(own_tags(Api::Classic).await?),
            Self::NetworkTags => Reading::Tags(own_tags(Api::Network).await?),
        })
    }

    pub fn is_known(self, key: &str, cloud: &Cloud) -> bool {
        match self {
            Self::ClassicAttributes | Self::NetworkAttributes | Self::GroupAttributes => {
                cloud.attributes.contains_key(key)
            }
            Self::Listeners => cloud.listeners.contains_key(key),
            Self::Targets => cloud.targets.contains_key(key),
            Self::ClassicTags | Self::NetworkTags => cloud.tags.contains_key(key),
        }
    }
}

impl Reading {
    pub fn store(self, key: String, cloud: &mut Cloud) {
        match self {
            Self::Attributes(attributes) => drop(cloud.attributes.insert(key, attributes)),
            Self::Listeners(listeners) => drop(cloud.listeners.insert(key, listeners)),
            Self::Targets(targets) => {
                // Every target group has the same instances, so they share one copy of each id.
                let with_shared_id = |(target, health): (Target, Health)| {
                    let known = cloud.instances.get_key_value(&target.id);
                    (Target { id: known.map_or(target.id, |(id, _)| id.clone()), ..target }, health)
                };
                let targets = targets.into_iter().map(with_shared_id).collect();
                cloud.targets.insert(key, targets);
            }
            Self::Tags(tags) => drop(cloud.tags.insert(key, tags)),
        }
    }
}

/// Gives each key with its tags.
pub(crate) async fn tags(session: &Session, api: Api, keys: &[&str]) -> Result<Vec<(String, Tags)>, Failure> {
    let parameter = if api == Api::Classic { "LoadBalancerNames.member" } else { "ResourceArns.member" };
    Listing::new(api, api.form("DescribeTags").with_list(parameter, keys), "TagDescriptions")
        .read(session, tagged)
        .await
}

fn tagged(xml: &mut Xml) -> Parsed<(String, Tags)> {
    xml.record(|(key, tags): &mut (String, Tags), xml, name| {
        match name {
            "LoadBalancerName" | "ResourceArn" => *key = xml.text()?,
            "Tags" => *tags = pairs(xml, ["Key", "Value"])?,
            _ => {}
        }
        Ok(())
    })
}

//! The one place that writes to AWS.

use mooring_aws::api::Failure;

use crate::change::{ClassicWrite, GroupWrite, Made, NetworkWrite, Write};
use crate::failure::{Meaning, meaning};
use crate::model::{ClassicListener, Cloud};
use crate::observe::Observer;
use crate::{effect, request};

/// Writes for one load balancer, and puts each result into the picture.
pub(crate) struct Writer<'a> {
    pub observer: &'a Observer,
    pub balancer: &'a str,
}

impl Writer<'_> {
    /// Returns false if there was nothing left to write.
    pub async fn write(&self, write: &Write) -> Result<bool, Failure> {
        if let Write::Classic(ClassicWrite::ReplaceListener { old, new }) = write {
            return self.replace_listener(old, new).await.map(|()| true);
        }
        let Some(write) = self.what_remains_of(write.clone()) else { return Ok(false) };
        let mut pending = vec![write];
        let mut first_failure = None;
        while let Some(write) = pending.pop() {
            let Err(failure) = self.send(&write).await else { continue };
            let meaning = meaning(&write, &failure);
            if !matches!(meaning, Meaning::AlreadySo | Meaning::BadTarget) {
                return Err(failure);
            }
            if meaning == Meaning::BadTarget && self.read_targets_again(&write).await {
                pending.extend(self.what_remains_of(write));
            } else if let Some(halves) = write.halves() {
                pending.extend(halves);
            } else if meaning == Meaning::AlreadySo {
                self.observer.state().record(self.balancer, write, Made::default());
            } else {
                first_failure.get_or_insert(failure);
            }
        }
        first_failure.map_or(Ok(true), Err)
    }

    async fn send(&self, write: &Write) -> Result<(), Failure> {
        let made = request::send(&self.observer.session, write, self.balancer).await?;
        self.observer.state().record(self.balancer, write.clone(), made);
        Ok(())
    }

    /// A port must not stay closed because AWS refuses its new listener, as it does for a wrong certificate.
    async fn replace_listener(&self, old: &ClassicListener, new: &ClassicListener) -> Result<(), Failure> {
        self.send(&ClassicWrite::DeleteListener(old.port).into()).await?;
        let result = self.send(&ClassicWrite::CreateListener(new.clone()).into()).await;
        if result.as_ref().is_err_and(|failure| !failure.may_have_landed()) {
            self.send(&ClassicWrite::CreateListener(old.clone()).into()).await?;
        }
        result
    }

    /// Other Services have gone on since the plan was made. This leaves out what they have done or have come to need,
    /// and the instances that they have found stopped.
    fn what_remains_of(&self, mut write: Write) -> Option<Write> {
        let cloud = &mut self.observer.state().cloud;
        let is_left = match &mut write {
            Write::Group(GroupWrite::Authorize { id, rules, .. }) => {
                rules.retain(|(rule, _)| {
                    cloud.inventory.groups.get(id).is_none_or(|group| !group.rules.contains_key(rule))
                });
                !rules.is_empty()
            }
            Write::Group(GroupWrite::Revoke { id, rules, is_shared: true }) => {
                rules.retain(|rule| cloud.inventory.groups.get(id).is_some_and(|group| group.rules.contains_key(rule)));
                rules.retain(|rule| !cloud.is_needed_elsewhere(rule, self.balancer));
                let is_left = !rules.is_empty();
                // From now on, a Service that comes to need one of them must plan to add it again.
                effect::apply(cloud, self.balancer, &write, &Made::default());
                is_left
            }
            Write::Classic(ClassicWrite::Register(ids)) => {
                ids.retain(|id| !is_stopped(cloud, id));
                !ids.is_empty()
            }
            Write::Network(NetworkWrite::Register { targets, .. }) => {
                targets.retain(|target| !is_stopped(cloud, &target.id));
                !targets.is_empty()
            }
            _ => true,
        };
        is_left.then_some(write)
    }

    /// Returns whether that shows one of them to be stopped.
    async fn read_targets_again(&self, write: &Write) -> bool {
        let ids: Vec<&str> = match write {
            Write::Classic(ClassicWrite::Register(ids)) => ids.iter().map(|id| &**id).collect(),
            Write::Network(NetworkWrite::Register { targets, .. }) => {
                targets.iter().map(|target| &*target.id).collect()
            }
            _ => Vec::new(),
        };
        self.observer.read_instances_again(&ids).await.is_ok()
            && ids.iter().any(|id| is_stopped(&self.observer.state().cloud, id))
    }
}

fn is_stopped(cloud: &Cloud, id: &str) -> bool {
    cloud.instances.get(id).is_some_and(|instance| !instance.is_running)
}

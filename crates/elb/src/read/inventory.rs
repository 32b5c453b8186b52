//! The listings that all Services share.

use mooring_aws::api::{Failure, Session};
use mooring_cloud::{Trouble, TroubleKind};

use super::{classic, ec2, network};
use crate::model::Inventory;

/// Credentials of another account or region get proper replies with nothing in them, in which every load balancer
/// looks deleted. So the VPC must show both before and after the load balancers are listed.
pub(crate) async fn inventory(session: &Session, vpc: &str) -> Result<Inventory, Failure> {
    let subnets = ec2::subnets(session, vpc).await?;
    if subnets.is_empty() {
        return Err(unseen(vpc));
    }
    let (classic, network, target_groups) =
        tokio::try_join!(classic::balancers(session), network::balancers(session), network::target_groups(session))?;
    let groups = ec2::security_groups(session, vpc).await?;
    if groups.is_empty() {
        return Err(unseen(vpc));
    }
    Ok(Inventory {
        subnets: subnets.into_iter().map(|subnet| (subnet.id.clone(), subnet)).collect(),
        groups: groups.into_iter().map(|group| (group.id.clone(), group)).collect(),
        classic: classic.into_iter().map(|classic| (classic.name.clone(), classic)).collect(),
        network: network.into_iter().map(|network| (network.name.clone(), network)).collect(),
        target_groups: target_groups.into_iter().map(|group| (group.name.clone(), group)).collect(),
    })
}

fn unseen(vpc: &str) -> Failure {
    let message =
        format!("EC2 shows nothing of {vpc}. Fix: check the credentials, the region, and VPC in the cloud config");
    Trouble::new(TroubleKind::Denied, message).into()
}

//! Routes to pods, in the VPC's route tables.

mod read;

use std::sync::OnceLock;

use async_trait::async_trait;
use ipnet::IpNet;
use mooring_cloud::routes::{Host, NextHop, Routes, Survey, Table, Write};
use mooring_cloud::{OptionalCall, Refusal, RefusalKind, Trouble, TroubleKind};

use crate::api::{Api, Cluster, ConfiguredCluster, Failure, Form, Instance, Session, instance_id_of};
use crate::instance;

const REPLACE_REFUSED: &str = "Routes may not be replaced, so one that moves is deleted and made again, and its pods \
    are cut off for a moment. Fix: allow ec2:ReplaceRoute";
const QUOTA_FIX: &str =
    "have the AWS quota \"Routes per route table\" raised, or use a pod network that needs no routes";

pub(crate) struct VpcRoutes {
    session: Session,
    configured: ConfiguredCluster,
    /// `RouteTableID`. Without it, every table of the VPC that has the cluster's tag is used.
    table: Option<String>,
    cluster: OnceLock<Cluster>,
    /// The stock controller's IAM policy lacks it.
    replace_route: OptionalCall,
}

#[async_trait]
impl Routes for VpcRoutes {
    async fn read(&self, provider_ids: &[String]) -> Result<Survey, Trouble> {
        let ids: Vec<Option<&str>> = provider_ids.iter().map(|provider_id| instance_id_of(provider_id)).collect();
        let wanted: Vec<&str> = ids.iter().flatten().copied().collect();
        let convert = |record: &instance::Instance| Some((Instance::of(record)?, read::host(record, None)));
        let found = self.session.instances_as(&wanted, convert).await?.unless_all_failed()?;
        let instances: Vec<&Instance> = found.values().map(|(instance, _)| instance).collect();
        let tables = self.tables(&instances).await?;
        let host = |id: &Option<&str>| Some(found.get((*id)?)?.1.clone()).filter(|host| !host.interfaces.is_empty());
        Ok(Survey { tables, hosts: ids.iter().map(host).collect() })
    }

    async fn hosts_behind(&self, hops: &[NextHop]) -> Result<Vec<Host>, Trouble> {
        let ids: Vec<&str> = hops.iter().filter_map(instance_behind).collect();
        let cluster = self.configured.id.as_ref().or(self.cluster.get().map(|cluster| &cluster.id));
        let found = self.session.instances_as(&ids, |record| Some(read::host(record, cluster))).await?;
        Ok(found.unless_any_failed()?.into_values().collect())
    }

    fn routes_per_write(&self) -> usize {
        1
    }

    async fn write(&self, writes: &[Write]) -> Result<(), Refusal> {
        for write in writes {
            match write {
                Write::DisableCheck { interface, host } => self.disable_check(interface, host.as_deref()).await?,
                Write::Create { table, destination, hop } => self.create(table, *destination, hop).await?,
                Write::Delete { table, destination, .. } => self.delete(table, *destination).await?,
                Write::Replace { table, destination, hop, .. } => self.replace(table, *destination, hop).await?,
                Write::AddPairs { .. } | Write::RemovePairs { .. } => {
                    return Err(Refusal::new(RefusalKind::Rejected, "EC2 has no address pairs"));
                }
            }
        }
        Ok(())
    }
}

impl VpcRoutes {
    pub fn new(session: Session, configured: ConfiguredCluster, table: Option<String>) -> Self {
        Self { session, configured, table, cluster: OnceLock::new(), replace_route: OptionalCall::default() }
    }

    async fn tables(&self, nodes: &[&Instance]) -> Result<Vec<Table>, Trouble> {
        let denied = |message| Trouble::new(TroubleKind::Denied, message);
        let of_nodes = Cluster::of(&self.configured, nodes);
        if let Some(id) = &self.table {
            // Here the cluster's tag only tells whose a stray route is, so it is not worth a call.
            if let Some(cluster) = of_nodes {
                self.cluster.get_or_init(|| cluster);
            }
            let table = read::table(&self.session, id).await?;
            let missing = || denied(format!("EC2 shows no route table {id}. Fix: correct RouteTableID"));
            return table.map(|table| vec![table]).ok_or_else(missing);
        }
        let cluster = match self.cluster.get() {
            Some(cluster) => cluster,
            None => {
                let found = Cluster::find(&self.session, &self.configured, of_nodes, true).await?;
                self.cluster.get_or_init(|| found)
            }
        };
        let tables = read::tagged_tables(&self.session, cluster).await?;
        if tables.is_empty() {
            return Err(denied(format!(
                "no route table of {} has the tag {}. Fix: tag those that the Nodes use, or set RouteTableID. \
                 If the pod network needs no routes, pass --configure-cloud-routes=false",
                cluster.vpc,
                cluster.tag_key()
            )));
        }
        Ok(tables)
    }

    /// Only the call for a whole instance is in the stock controller's IAM policy, and EC2 refuses it with several ENIs.
    async fn disable_check(&self, interface: &str, only_one_of: Option<&str>) -> Result<(), Refusal> {
        let form = match only_one_of {
            Some(instance) => Api::Ec2.form("ModifyInstanceAttribute").with("InstanceId", instance),
            None => Api::Ec2.form("ModifyNetworkInterfaceAttribute").with("NetworkInterfaceId", interface),
        };
        self.send(form.with("SourceDestCheck.Value", "false")).await
    }

    async fn create(&self, table: &str, destination: IpNet, hop: &NextHop) -> Result<(), Refusal> {
        self.send(with_target(route_form("CreateRoute", table, destination), hop)).await
    }

    async fn delete(&self, table: &str, destination: IpNet) -> Result<(), Refusal> {
        let form = route_form("DeleteRoute", table, destination);
        match self.session.write(Api::Ec2, &form).await {
            Err(failure) if failure.code != "InvalidRoute.NotFound" => Err(refusal(&form, failure)),
            _ => Ok(()),
        }
    }

    async fn replace(&self, table: &str, destination: IpNet, hop: &NextHop) -> Result<(), Refusal> {
        if self.replace_route.is_due() {
            match self.send(with_target(route_form("ReplaceRoute", table, destination), hop)).await {
                Err(refusal) if refusal.kind == RefusalKind::Forbidden => self.replace_route.refused(REPLACE_REFUSED),
                result => return result.inspect(|()| self.replace_route.succeeded()),
            }
        }
        self.delete(table, destination).await?;
        self.create(table, destination, hop).await
    }

    async fn send(&self, form: Form) -> Result<(), Refusal> {
        self.session.write(Api::Ec2, &form).await.map_err(|failure| refusal(&form, failure))
    }
}

fn instance_behind(hop: &NextHop) -> Option<&str> {
    match hop {
        NextHop::Host(id) | NextHop::Interface { host: Some(id), .. } => Some(id),
        _ => None,
    }
}

fn route_form(action: &'static str, table: &str, destination: IpNet) -> Form {
    let name = if destination.addr().is_ipv4() { "DestinationCidrBlock" } else { "DestinationIpv6CidrBlock" };
    Api::Ec2.form(action).with("RouteTableId", table).with(name, &destination.to_string())
}

fn with_target(form: Form, hop: &NextHop) -> Form {
    let name = if matches!(hop, NextHop::Host(_)) { "InstanceId" } else { "NetworkInterfaceId" };
    form.with(name, &hop.to_string())
}

fn refusal(form: &Form, failure: Failure) -> Refusal {
    match &*failure.code {
        "RouteLimitExceeded" => Refusal::with_fix(RefusalKind::Quota, &failure.trouble, QUOTA_FIX),
        // EC2 gives the second for an instance that has gained an ENI.
        "RouteAlreadyExists" | "InvalidInstanceID" => Refusal::new(RefusalKind::Outdated, failure.trouble),
        _ => failure.into_refusal(form.action),
    }
}

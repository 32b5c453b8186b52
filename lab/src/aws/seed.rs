//! Builds VPCs and instances in moto, with the calls that an operator or a CNI would make.

use super::REGION;
use crate::servers::Moto;
use crate::{Launch, unique};

/// A VPC and a cluster id of its own, so that tests can share one moto and the same addresses.
pub struct Seeder<'a> {
    moto: &'a Moto,
    pub vpc: String,
    pub cluster: String,
    /// The security group of the ENIs that are made from now on. Without one they get the VPC's default.
    pub eni_group: Option<String>,
}

/// An instance in moto.
#[derive(Clone, Debug)]
pub struct Seeded {
    pub id: String,
    pub private_dns_name: String,
    /// The id of its first ENI.
    pub eni: String,
}

impl Seeded {
    pub fn provider_id(&self) -> String {
        format!("aws:///{REGION}a/{}", self.id)
    }
}

impl<'a> Seeder<'a> {
    pub async fn new(moto: &'a Moto, vpc_range: &str) -> Self {
        let mut seeder = Self { moto, vpc: String::new(), cluster: unique("cluster-"), eni_group: None };
        seeder.vpc = element(&seeder.call("CreateVpc", &[("CidrBlock", vpc_range)]).await, "vpcId");
        seeder.call("ModifyVpcAttribute", &[("VpcId", &seeder.vpc), ("EnableDnsHostnames.Value", "true")]).await;
        seeder
    }

    /// Points the controller at moto, with no config file and keys that moto takes unchecked.
    pub fn launch(&self) -> Launch {
        Launch::new(["--cloud-provider=aws"])
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_ENDPOINT_URL", self.moto.url())
            .env("AWS_REGION", REGION)
            .env("AWS_ACCESS_KEY_ID", "lab")
            .env("AWS_SECRET_ACCESS_KEY", "unchecked")
    }

    /// [`launch`](Self::launch) with a config file that names the cluster and ends in `more_keys`.
    pub fn launch_with(&self, more_keys: &str) -> Launch {
        let config = format!("[Global]\nKubernetesClusterID = {}\n{more_keys}\n", self.cluster);
        self.launch().arg("--cloud-config=cloud.conf").file("cloud.conf", config)
    }

    /// Any EC2 call. Gives the XML.
    pub async fn call(&self, action: &str, parameters: &[(&str, &str)]) -> String {
        let parameters = [&[("Action", action), ("Version", "2016-11-15")], parameters].concat();
        self.moto.call("ec2", &parameters).await.expect("moto takes the call")
    }

    pub async fn subnet(&self, range: &str) -> String {
        let zone = format!("{REGION}a");
        let parameters = [("VpcId", self.vpc.as_str()), ("CidrBlock", range), ("AvailabilityZone", &zone)];
        element(&self.call("CreateSubnet", &parameters).await, "subnetId")
    }

    /// Creates one that has the cluster's tag, and gives its id.
    pub async fn security_group(&self, name: &str) -> String {
        let parameters = [("VpcId", self.vpc.as_str()), ("GroupName", name), ("GroupDescription", name)];
        let id = element(&self.call("CreateSecurityGroup", &parameters).await, "groupId");
        let tag = format!("kubernetes.io/cluster/{}", self.cluster);
        self.call("CreateTags", &[("ResourceId.1", &id), ("Tag.1.Key", &tag), ("Tag.1.Value", "owned")]).await;
        id
    }

    /// Launches an m5.large that has the cluster's tag. The first of `addresses` is its primary.
    pub async fn instance(&self, subnet: &str, addresses: &[&str]) -> Seeded {
        let (eni, tag) = (self.eni(subnet, "", addresses).await, format!("kubernetes.io/cluster/{}", self.cluster));
        let zone = format!("{REGION}a");
        let parameters = [
            ("ImageId", "ami-12345678"),
            ("InstanceType", "m5.large"),
            ("MinCount", "1"),
            ("MaxCount", "1"),
            ("Placement.AvailabilityZone", &zone),
            ("NetworkInterface.1.NetworkInterfaceId", &eni),
            ("NetworkInterface.1.DeviceIndex", "0"),
            ("TagSpecification.1.ResourceType", "instance"),
            ("TagSpecification.1.Tag.1.Key", &tag),
            ("TagSpecification.1.Tag.1.Value", "owned"),
        ];
        let id = element(&self.call("RunInstances", &parameters).await, "instanceId");
        Seeded { id, private_dns_name: format!("ip-{}.ec2.internal", addresses[0].replace('.', "-")), eni }
    }

    /// Creates and attaches an ENI, and gives its id.
    pub async fn attach(
        &self,
        to: &Seeded,
        device: u32,
        subnet: &str,
        description: &str,
        addresses: &[&str],
    ) -> String {
        let (eni, device) = (self.eni(subnet, description, addresses).await, device.to_string());
        let parameters = [("InstanceId", to.id.as_str()), ("NetworkInterfaceId", &eni), ("DeviceIndex", &device)];
        self.call("AttachNetworkInterface", &parameters).await;
        eni
    }

    /// Adds a secondary IPv4 address or an IPv6 address.
    pub async fn assign(&self, eni: &str, address: &str) {
        let (action, parameter) = match address.contains(':') {
            true => ("AssignIpv6Addresses", "Ipv6Addresses.1"),
            false => ("AssignPrivateIpAddresses", "PrivateIpAddress.1"),
        };
        self.call(action, &[("NetworkInterfaceId", eni), (parameter, address)]).await;
    }

    /// Maps an Elastic IP to the ENI's primary address.
    pub async fn elastic_ip(&self, eni: &str, address: &str) {
        let allocated = self.call("AllocateAddress", &[("Domain", "vpc"), ("Address", address)]).await;
        let allocation = element(&allocated, "allocationId");
        self.call("AssociateAddress", &[("AllocationId", &allocation), ("NetworkInterfaceId", eni)]).await;
    }

    async fn eni(&self, subnet: &str, description: &str, addresses: &[&str]) -> String {
        let mut parameters =
            vec![("SubnetId", subnet), ("Description", description), ("PrivateIpAddress", addresses[0])];
        parameters.extend(self.eni_group.as_deref().map(|id| ("SecurityGroupId.1", id)));
        let eni = element(&self.call("CreateNetworkInterface", &parameters).await, "networkInterfaceId");
        for address in &addresses[1..] {
            self.assign(&eni, address).await;
        }
        eni
    }
}

fn element(xml: &str, name: &str) -> String {
    let text = xml.split_once(&format!("<{name}>")).and_then(|(_, rest)| rest.split('<').next());
    text.unwrap_or_else(|| panic!("moto sent no {name}: {xml}")).to_owned()
}

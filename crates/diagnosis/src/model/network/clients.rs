//! Who must reach which AWS service, and from where.

use std::net::IpAddr;

use ipnet::IpNet;
use karpenter_health_api::Source;
use karpenter_health_cluster::{
    CNI_ACCOUNT, Credentials, Known, NodeClass, Os, Subnet, SystemPod, Unknown,
    aws_names::{partition_of, service_of_host},
};
use karpenter_health_releases::calls::{Loss, When};

use crate::model::{Context, iam::needed_calls, identity::Binding};

#[derive(Clone)]
pub struct Client<'a> {
    pub name: String,
    /// None for the controller.
    pub class: Option<String>,
    pub subnet: &'a Subnet,
    /// Its address, or for a future node its subnet's range.
    pub addresses: Option<IpNet>,
    /// None where they are not its node's.
    pub groups: Option<Vec<String>>,
    pub has_public_ip: bool,
    /// A proxy or an endpoint override decides where its calls go.
    pub redirected: bool,
    /// Whether it calls FIPS hosts. For nodes that is up to their image, and is not known.
    pub uses_fips: Option<bool>,
}

#[derive(Clone)]
pub struct Need {
    pub service: String,
    pub why: &'static str,
    pub is_essential: bool,
}

fn need(service: &str, why: &'static str) -> Need {
    Need { service: service.into(), why, is_essential: true }
}

/// Gives the clients of one pod or one class at a time, with what they need.
pub fn each_with_its_needs<'a>(cx: &Context<'a>, mut each: impl FnMut(Known<Vec<Client<'a>>>, &[Need])) {
    match cx.pods().and_then(|pods| Ok((pods, controller_needs(cx)?))) {
        Ok((pods, needs)) => {
            let placed = pods.iter().filter(|pod| pod.node.is_some());
            placed.for_each(|pod| each(Client::of_pod(cx, pod).map(|client| vec![client]), &needs));
        }
        Err(unknown) => each(Err(unknown), &[]),
    }
    match cx.classes() {
        Ok(classes) => classes.iter().for_each(|class| each(Client::of_class(cx, class), &node_needs(cx, class))),
        Err(unknown) => each(Err(unknown), &[]),
    }
}

fn controller_needs(cx: &Context) -> Known<Vec<Need>> {
    let mut needs = Vec::new();
    match (cx.principal_pod().map(|pod| &pod.credentials), cx.binding()) {
        (Ok(Credentials::Irsa { .. }), _) | (_, Ok(Binding::Irsa { .. })) => {
            needs.push(need("sts", "to get credentials by IRSA"))
        }
        (Ok(Credentials::PodIdentity), _) | (_, Ok(Binding::PodIdentity(_))) => {
            needs.push(need("eks-auth", "to get credentials by Pod Identity"));
        }
        _ => {}
    }
    for call in needed_calls(cx)? {
        let why = match call.when {
            When::AmiFromSsm => "to look AMIs up",
            When::ClusterLookup => "to describe the cluster",
            When::Queue => "to read its interruption queue",
            When::ManagedProfile => "to manage instance profiles for spec.role",
            When::ProfileCleanUp => "to clean up instance profiles",
            When::Pricing => "to refresh prices",
            When::ZonalShift => "for zonal shift",
            // EC2 checks this one; the controller does not call it.
            _ if call.action == "iam:PassRole" => continue,
            _ => "to launch instances",
        };
        // The table lists a service's essential calls first.
        if !needs.iter().any(|need: &Need| need.service == call.service()) {
            needs.push(Need {
                is_essential: !matches!(call.without, Loss::Prices | Loss::Feature(_)),
                ..need(call.service(), why)
            });
        }
    }
    for service in cx.symptoms.iter().filter(|symptom| symptom.lasting).filter_map(|symptom| symptom.service()) {
        if !needs.iter().any(|need| need.service == service) {
            let fatal = cx.symptoms.iter().any(|symptom| symptom.fatal && symptom.service() == Some(service));
            needs.push(Need { is_essential: fatal, ..need(service, "for calls that its log shows") });
        }
    }
    Ok(needs)
}

fn node_needs(cx: &Context, class: &NodeClass) -> Vec<Need> {
    let mut needs = vec![need("ec2", "to start and to attach network interfaces")];
    let Some(cni) = cx.k8s.cni.peek().filter(|cni| cni.manages_interfaces && class.family() != Some(Os::Windows))
    else {
        return needs;
    };
    if cni.image.split('/').next().and_then(service_of_host) == Some("ecr.dkr") {
        needs.extend(["ecr.api", "ecr.dkr", "s3"].map(|service| need(service, "to pull images from ECR")));
    }
    match cx.offered_to(CNI_ACCOUNT) {
        Ok(Some(Binding::Irsa { .. })) => needs.push(need("sts", "for the credentials of aws-node")),
        Ok(Some(Binding::PodIdentity(_))) => needs.push(need("eks-auth", "for the credentials of aws-node")),
        _ => {}
    }
    needs
}

impl<'a> Client<'a> {
    /// The endpoints that would serve it this service, the usual one first.
    pub fn endpoints_for(&self, service: &str) -> Vec<String> {
        let (plain, fips) = (service.to_owned(), format!("{service}-fips"));
        match self.uses_fips {
            Some(true) if ["ec2", "eks", "ssm", "sts"].contains(&service) => vec![fips],
            Some(false) => vec![plain],
            _ => vec![plain, fips],
        }
    }

    pub fn behind_a_proxy(&self) -> Unknown {
        let what = format!("the way to AWS of {}, which a proxy or an endpoint override may decide", self.name);
        Unknown::out_of_sight(Source::Ec2, what)
    }

    fn of_pod(cx: &Context<'a>, pod: &SystemPod) -> Known<Self> {
        let (node, subnets) = (cx.node_of(pod)?, cx.aws.subnets.require()?);
        let holds = |subnet: &Subnet, ip: IpAddr| subnet.cidr.is_some_and(|cidr| cidr.contains(&ip));
        let (subnet, groups, has_public_ip) = if node.is("fargate") {
            let vpc = cx.vpc()?;
            (subnets.iter().find(|subnet| subnet.vpc == vpc && pod.ip.is_some_and(|ip| holds(subnet, ip))), None, false)
        } else {
            let instance = cx.instance_of(node)?;
            let subnet = subnets.iter().find(|subnet| instance.subnet.as_ref() == Some(&subnet.id));
            (subnet, Some(instance.security_groups.clone()), instance.public_ip.is_some())
        };
        // Only the cluster VPC's routes were read.
        let vpc = cx.vpc()?;
        let subnet = subnet.filter(|subnet| subnet.vpc == vpc).ok_or(Unknown::Undecidable)?;
        // Custom networking and overlays put a pod outside its node's subnet, behind other groups or a translation.
        let is_plain = !pod.own_interface && pod.ip.is_none_or(|ip| holds(subnet, ip));
        Ok(Self {
            name: "the controller".into(),
            class: None,
            subnet,
            addresses: pod.ip.map(IpNet::from).or(subnet.cidr).filter(|_| is_plain),
            groups: groups.filter(|_| is_plain),
            has_public_ip,
            redirected: cx.controller()?.settings.redirected,
            // GovCloud's plain hosts are its FIPS ones.
            uses_fips: Some(cx.controller()?.settings.uses_fips).filter(|_| partition_of(cx.region()) != "aws-us-gov"),
        })
    }

    /// One for each subnet that the class may launch in.
    pub fn of_class(cx: &Context<'a>, class: &NodeClass) -> Known<Vec<Self>> {
        let (subnets, groups, vpc) = (cx.subnets_of(class)?, cx.groups_of(class)?, cx.vpc()?);
        let groups: Vec<String> = groups.iter().map(|group| group.id.clone()).collect();
        // Where the controller needs a proxy, the image may well have one built in.
        let redirected = class.user_data.sets_proxy || cx.controller()?.settings.redirected;
        let client = |subnet: &'a Subnet| Self {
            name: format!("nodes of EC2NodeClass {}", class.name),
            class: Some(class.name.clone()),
            subnet,
            addresses: subnet.cidr,
            groups: Some(groups.clone()).filter(|groups| !groups.is_empty()),
            has_public_ip: class.associate_public_ip.unwrap_or(subnet.assigns_public_ip),
            redirected,
            uses_fips: None,
        };
        Ok(subnets.into_iter().filter(|subnet| subnet.vpc == vpc).map(client).collect())
    }
}

//! Whether this client can reach that service, hop by hop.

mod clients;
mod egress;
mod filters;

use std::collections::HashSet;

pub use clients::{Client, Need};
pub use egress::{Break, Egress, table_of};
pub use filters::group_refusal;
use karpenter_health_api::Source;
use karpenter_health_cluster::{Endpoint, Known, Subject, Unknown, aws_names};
use karpenter_health_symptoms::Sign;

use super::{Context, Effect};

pub enum Reach<'a> {
    /// Through this endpoint, or else through a gateway.
    Open(Option<&'a Endpoint>),
    NoEndpoint,
    Blocked(&'a Endpoint),
    NoPrivateDns(&'a Endpoint),
    /// The endpoint has private DNS, and the VPC's attributes keep that from working.
    NoVpcDns,
    BrokenEgress(Break),
}

pub struct Path<'a> {
    pub client: Client<'a>,
    pub need: Need,
    pub reach: Reach<'a>,
    /// Up to the hop that fails.
    pub hops: Vec<String>,
}

/// Every path that could be traced, and why others could not.
#[derive(Default)]
pub struct Survey<'a> {
    pub paths: Vec<Path<'a>>,
    pub unknowns: Vec<Unknown>,
}

impl Survey<'_> {
    fn note(&mut self, unknown: Unknown) {
        if self.unknowns.last() != Some(&unknown) {
            self.unknowns.push(unknown);
        }
    }
}

impl Reach<'_> {
    /// The endpoint or the broken hop at which it ends.
    fn place(&self) -> Subject {
        match self {
            Self::Open(Some(endpoint)) | Self::Blocked(endpoint) | Self::NoPrivateDns(endpoint) => {
                Subject::Endpoint(endpoint.id.clone())
            }
            Self::BrokenEgress(fault) => fault.subject.clone(),
            _ => Subject::Unnamed,
        }
    }
}

impl<'a> Context<'a> {
    /// Of the paths that end alike, it keeps one for each class and one for each subnet. That names every class and
    /// every subnet that a fault reaches, without keeping their product.
    pub fn survey(&self) -> &Survey<'a> {
        self.paths.get_or_init(|| {
            let (mut survey, mut subnets_seen) = (Survey::default(), HashSet::new());
            clients::each_with_its_needs(self, |clients, needs| {
                let mut ends_seen = HashSet::new();
                let clients = clients.unwrap_or_else(|unknown| {
                    survey.note(unknown);
                    Vec::new()
                });
                for (client, need) in clients.iter().flat_map(|client| needs.iter().map(move |need| (client, need))) {
                    let mut hops = vec![format!("{} in {}", client.name, client.subnet.id)];
                    match trace(self, client, &need.service, &mut hops) {
                        Ok(reach) => {
                            let end = (need.service.clone(), std::mem::discriminant(&reach), reach.place());
                            if ends_seen.insert(end.clone()) | subnets_seen.insert((&client.subnet.id, end)) {
                                survey.paths.push(Path { client: client.clone(), need: need.clone(), reach, hops });
                            }
                        }
                        Err(unknown) => survey.note(unknown),
                    }
                }
            });
            survey
        })
    }

    /// The name to create an endpoint by.
    pub fn endpoint_service(&self, service: &str) -> String {
        aws_names::endpoint_service(self.region(), service)
    }
}

fn trace<'a>(cx: &Context<'a>, client: &Client<'a>, service: &str, hops: &mut Vec<String>) -> Known<Reach<'a>> {
    if client.redirected {
        return Err(client.behind_a_proxy());
    }
    let suffixes = match service {
        "iam" => vec![".iam".into()],
        "pricing" => vec![".pricing.api".into()],
        _ => client.endpoints_for(service).iter().map(|name| format!(".{}.{name}", cx.region())).collect(),
    };
    let exists = |endpoint: &&Endpoint| {
        suffixes.iter().any(|suffix| endpoint.service_name.ends_with(suffix)) && !endpoint.state.starts_with("delet")
    };
    let endpoints: Vec<&Endpoint> = cx.aws.endpoints.require()?.iter().filter(exists).collect();
    let table = egress::table_of(cx, &client.subnet.id)?;
    if let Some(gateway) =
        endpoints.iter().find(|endpoint| endpoint.gateway && endpoint.route_tables.contains(&table.id))
    {
        return Ok(Reach::Open(Some(gateway)));
    }
    let interfaces = || endpoints.iter().copied().filter(|endpoint| !endpoint.gateway);
    let with_dns = interfaces().find(|endpoint| endpoint.private_dns && !endpoint.dns_only_for_inbound);
    let mut named = with_dns;
    if named.is_some() {
        let dns = cx.aws.vpc_dns.require()?;
        named = named.filter(|_| dns.support && dns.hostnames);
    }
    if let Some(endpoint) = named {
        let Some(why) = filters::endpoint_refusal(cx, client, endpoint)? else {
            return Ok(Reach::Open(Some(endpoint)));
        };
        hops.extend([format!("private DNS sends {service} to {}", endpoint.id), why]);
        return Ok(Reach::Blocked(endpoint));
    }
    let unnamed = with_dns.or(interfaces().find(|endpoint| !endpoint.dns_only_for_inbound));
    hops.push(match (unnamed, endpoints.first()) {
        (Some(endpoint), _) if endpoint.private_dns => {
            format!("the VPC's DNS attributes are off, so {} has no name", endpoint.id)
        }
        (Some(endpoint), _) => format!("{} has private DNS off", endpoint.id),
        (_, Some(inbound)) if !inbound.gateway => {
            format!("the private DNS of {} is only for inbound queries", inbound.id)
        }
        (_, Some(gateway)) => format!("gateway endpoint {} does not serve {}", gateway.id, table.id),
        _ => format!("no {service} endpoint in {}", client.subnet.vpc),
    });
    let egress = egress::of(cx, client, hops)?;
    // A participant in a shared VPC may not see the owner's endpoints.
    let shared = cx.arn_in_own_account().is_ok_and(|home| home.account != client.subnet.owner);
    // A private hosted zone may send the service to central endpoints, unless calls are seen to go to a public address.
    let central = egress::side_exit(table).filter(|_| cx.lasting_symptom(Sign::PublicTimeout).is_none());
    match (egress, unnamed) {
        (Egress::Open(_), _) => Ok(Reach::Open(None)),
        _ if shared => Err(Unknown::out_of_sight(Source::Ec2, "the endpoints of a VPC that another account shares")),
        (Egress::Broken(fault), _) => central.map_or(Ok(Reach::BrokenEgress(fault)), |exit| Err(egress::beyond(exit))),
        (Egress::None, Some(_)) if with_dns.is_some() => Ok(Reach::NoVpcDns),
        (Egress::None, Some(endpoint)) => Ok(Reach::NoPrivateDns(endpoint)),
        (Egress::None, None) => Ok(Reach::NoEndpoint),
    }
}

impl Path<'_> {
    pub fn describe(&self) -> String {
        self.hops.join(" → ")
    }

    /// What follows when it is cut.
    pub fn effects(&self) -> Vec<Effect> {
        let service = self.need.service.as_str();
        let mut effects = vec![Effect::Unreachable(service.into())];
        if ["ecr.api", "ecr.dkr", "s3"].contains(&service) {
            effects.push(Effect::PullsFail { anywhere: false });
        }
        match (&self.client.class, service) {
            (Some(class), _) => effects.push(Effect::NodesCannotJoin(Subject::Class(class.clone()))),
            (None, "ec2" | "sts" | "eks-auth" | "eks" | "sqs") => effects.push(Effect::CannotStart),
            (None, _) => effects.push(Effect::Stalls(Subject::Unnamed)),
        }
        effects
    }
}

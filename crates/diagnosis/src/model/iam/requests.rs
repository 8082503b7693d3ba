//! The requests behind each call, with this cluster's real tags and names.

use iam_policy::{Arn, Request};
use karpenter_health_api::Version;
use karpenter_health_cluster::{Condition, Labels, NodeClass, NodePool, Role, Subject, condition};
use karpenter_health_releases::{
    ami, behaviour,
    calls::{Call, FLEET, INSTANCE, Loss, Shape},
};
use karpenter_health_symptoms::{Sign, Symptom};

use super::Grant;
use crate::model::Context;

const POOL: &str = "karpenter.sh/nodepool";
const CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
const LATE_TAGS: [&str; 2] = ["Name", "karpenter.sh/nodeclaim"];
const STALE_CLASS: Loss = Loss::Feature("updates of what EC2NodeClasses resolve, so a new class will not become ready");

/// A request, the least grant that allows it, and what its refusal costs.
pub struct Ask {
    pub request: Request,
    pub grant: Grant,
    pub loss: Loss,
    pub is_dry_run: bool,
    /// The class that it is made for.
    pub scope: Subject,
}

impl Ask {
    pub fn matters(&self) -> bool {
        self.loss != Loss::Nothing
    }
}

/// One pool launching from one class.
pub struct Launcher<'a, 's> {
    pub cx: &'a Context<'s>,
    pub version: Version,
    /// The controller's role, for its partition and account.
    pub role: &'a Arn,
    pub cluster: &'a str,
    pub region: &'a str,
    pub class: &'a NodeClass,
    pub purpose: Purpose<'a>,
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// For this pool, or for one that is yet to be made.
    Launch(Option<&'a NodePool>),
    /// Karpenter's validation of the class. It is for no pool, and leaves no instance.
    DryRun,
}

impl Launcher<'_, '_> {
    pub fn asks(&self, call: &Call) -> Vec<Ask> {
        let ask = |resource: &str| self.ask(call, resource, resource);
        match call.shape {
            Shape::Unscoped => vec![ask("*")],
            Shape::Creates(types) => {
                self.created(types).map(|arn| self.creating(ask(&arn), self.tags(), POOL)).collect()
            }
            Shape::Launches(types) => {
                let created = self.created(types).map(|arn| self.creating(ask(&arn), self.tags(), POOL));
                created.chain([self.on_own(call, "launch-template")]).chain(self.launch_inputs(call)).collect()
            }
            Shape::Tags => self.tagging(call),
            Shape::Owned("instance") if matches!(self.purpose, Purpose::DryRun) => Vec::new(),
            Shape::Owned("instance") => vec![with_late_tags(self.on_own(call, "instance"))],
            Shape::Owned(kind) => vec![self.on_own(call, kind)],
            Shape::PassRole => self.passing_role(call),
            Shape::NewProfile | Shape::TagProfile | Shape::OwnedProfile => self.on_profile(call),
            Shape::ProfilePath => {
                let of_cluster = format!("karpenter/{}/{}/", self.region, self.cluster);
                let of_class = self.class.role.as_ref().map(|_| self.profile_path());
                let ask = |path: String| self.ask(call, &self.profile_arn(&path), "*");
                [of_cluster].into_iter().chain(of_class).map(ask).collect()
            }
            Shape::Parameter => self.parameters(call),
            Shape::Queue => {
                let queue = self.cx.controller().ok().and_then(|controller| controller.settings.queue_name());
                queue.map(|queue| ask(&self.arn("sqs", queue))).into_iter().collect()
            }
            Shape::Cluster => {
                let arn = self.arn("eks", &format!("cluster/{}", self.cluster));
                vec![if call.service() == "eks" { ask(&arn) } else { self.shifting_zones(call, &arn) }]
            }
        }
    }

    fn arn(&self, service: &str, resource: &str) -> String {
        format!("arn:{}:{service}:{}:{}:{resource}", self.role.partition, self.region, self.role.account)
    }

    fn ask(&self, call: &Call, resource: &str, pattern: &str) -> Ask {
        let mut request = Request::new(call.action, resource).without("aws:RequestTag/*").without("aws:TagKeys");
        let mut grant = Grant::new(call.action, pattern);
        // These two are served from a region of their own.
        if !["iam", "pricing"].contains(&call.service()) {
            request = request.with("aws:RequestedRegion", self.region);
            if pattern == "*" {
                grant = grant.when("StringEquals", "aws:RequestedRegion", [self.region]);
            }
        }
        let is_resolved = condition(&self.class.conditions, "Ready").is_some_and(Condition::is_true);
        let loss = if is_resolved && call.only_resolves_classes(self.version) { STALE_CLASS } else { call.without };
        Ask { request, grant, loss, scope: self.class.into(), is_dry_run: matches!(self.purpose, Purpose::DryRun) }
    }

    fn tags(&self) -> Labels {
        let cluster_key = behaviour::cluster_tag(self.version);
        let pool = match self.purpose {
            Purpose::Launch(pool) => pool.map_or("default", |pool| &pool.name),
            Purpose::DryRun => "",
        };
        let own = [(&*self.ownership(), "owned"), (cluster_key, self.cluster), (POOL, pool), (CLASS, &self.class.name)]
            .map(|(key, value)| (key.to_owned(), value.to_owned()));
        self.class.tags.clone().into_iter().chain(own).collect()
    }

    fn ownership(&self) -> String {
        format!("kubernetes.io/cluster/{}", self.cluster)
    }

    fn created(&self, types: &'static [&'static str]) -> impl Iterator<Item = String> {
        let spot = matches!(self.purpose, Purpose::Launch(Some(pool)) if pool.admits_capacity("spot"))
            && behaviour::tags_spot_requests(self.version);
        let types = types.iter().filter(move |kind| spot || **kind != "spot-instances-request");
        types.map(|kind| self.arn("ec2", &format!("{kind}/*")))
    }

    fn tagged(&self, mut ask: Ask, prefix: &str, tags: &Labels, owner_key: &str) -> Ask {
        for (key, value) in tags {
            ask.request = with_tag(ask.request, format!("{prefix}/{key}"), value);
        }
        ask.grant = (ask.grant.when("StringEquals", &format!("{prefix}/{}", self.ownership()), ["owned"])).when(
            "StringLike",
            &format!("{prefix}/{owner_key}"),
            ["*"],
        );
        ask
    }

    fn creating(&self, ask: Ask, tags: Labels, owner_key: &str) -> Ask {
        let mut ask = self.tagged(ask, "aws:RequestTag", &tags, owner_key);
        ask.request = ask.request.with_values("aws:TagKeys", tags.into_keys());
        ask.request = ["aws", "ec2", "iam"]
            .iter()
            .fold(ask.request, |request, service| request.without(format!("{service}:ResourceTag/*")));
        ask
    }

    fn owning(&self, ask: Ask, service: &str, tags: Labels, owner_key: &str) -> Ask {
        let mut ask = self.tagged(ask, "aws:ResourceTag", &tags, owner_key);
        for (key, value) in tags {
            ask.request = with_tag(ask.request, format!("{service}:ResourceTag/{key}"), &value);
        }
        ask.request = ask.request.without("aws:ResourceTag/*").without(format!("{service}:ResourceTag/*"));
        ask
    }

    fn on_own(&self, call: &Call, kind: &str) -> Ask {
        let id = if kind == "instance" { "i-0123456789abcdef0" } else { "lt-0123456789abcdef0" };
        let ask = self.ask(call, &self.arn("ec2", &format!("{kind}/{id}")), &self.arn("ec2", &format!("{kind}/*")));
        let mut tags = self.tags();
        if kind == "launch-template" && behaviour::tags_templates_with_their_cluster(self.version) {
            tags.insert("karpenter.k8s.aws/cluster".into(), self.cluster.into());
        }
        self.owning(ask, "ec2", tags, POOL)
    }

    /// Their tags are not all known, so a condition on them cannot be told.
    fn launch_inputs(&self, call: &Call) -> Vec<Ask> {
        let input = |account: &str, kind: &str, id: &str| {
            let arn = |account, id| format!("arn:{}:ec2:{}:{account}:{kind}/{id}", self.role.partition, self.region);
            self.ask(call, &arn(account, id), &arn(account, "*"))
        };
        let subnets = self.cx.subnets_of(self.class).unwrap_or_default();
        let here = |vpc: &str| self.cx.vpc().is_ok_and(|ours| ours == vpc);
        // A fleet's groups are in its launch template, and only the RunInstances behind it is judged on them.
        let groups =
            self.cx.groups_of(self.class).ok().filter(|_| call.action != "ec2:CreateFleet").unwrap_or_default();
        let (account, class) = (self.role.account.as_str(), self.class);
        let reserves = class.uses_reservations && behaviour::launches_into_reservations(self.version);
        (subnets.iter().filter(|subnet| here(&subnet.vpc)).map(|subnet| input(&subnet.owner, "subnet", &subnet.id)))
            .chain(
                groups.iter().filter(|group| here(&group.vpc)).map(|group| input(account, "security-group", &group.id)),
            )
            .chain(class.resolved.images.iter().map(|image| input("", "image", image)))
            .chain(reserves.then(|| input(account, "capacity-reservation", "*")))
            .chain(
                (class.uses_placement_group && behaviour::launches_into_placement_groups(self.version))
                    .then(|| input(account, "placement-group", "*")),
            )
            .collect()
    }

    fn tagging(&self, call: &Call) -> Vec<Ask> {
        let creators =
            [("CreateLaunchTemplate", &["launch-template"][..]), ("CreateFleet", FLEET), ("RunInstances", INSTANCE)];
        let mut asks = Vec::new();
        for (creator, types) in creators {
            for arn in self.created(types) {
                let mut ask = self.creating(self.ask(call, &arn, &arn), self.tags(), POOL);
                ask.request = ask.request.with("ec2:CreateAction", creator);
                ask.grant = ask.grant.when("StringEquals", "ec2:CreateAction", creators.map(|(creator, _)| creator));
                asks.push(ask);
            }
        }
        if matches!(self.purpose, Purpose::DryRun) {
            return asks;
        }
        let mut late = self.on_own(call, "instance");
        for key in LATE_TAGS {
            late.request = late.request.with_unknown_value(format!("aws:RequestTag/{key}"));
        }
        late.request = late.request.with_values("aws:TagKeys", LATE_TAGS).without("ec2:CreateAction");
        late.grant = late.grant.when("ForAllValues:StringEquals", "aws:TagKeys", LATE_TAGS);
        asks.push(Ask { loss: Loss::Feature("naming instances after they join"), ..late });
        asks
    }

    /// A role that does not exist is another rule's finding.
    fn passing_role(&self, call: &Call) -> Vec<Ask> {
        const KEY: &str = "iam:PassedToService";
        let Ok(Role { arn, .. }) = self.cx.role_of_class(self.class) else { return Vec::new() };
        let is_china = self.role.partition == "aws-cn";
        let services =
            if is_china { &["ec2.amazonaws.com", "ec2.amazonaws.com.cn"][..] } else { &["ec2.amazonaws.com"] };
        // China has two names for EC2, and which call sends which is not documented. A refusal shows that one is lacking.
        let is_refusal =
            |symptom: &Symptom| symptom.is(Sign::AuthCheckFailed) || symptom.denied_action() == Some(call.action);
        let is_in_doubt = is_china && !self.cx.symptoms.iter().any(is_refusal);
        let to = |service: &&str| {
            let Ask { request, grant, .. } = self.ask(call, arn, arn);
            let request = if is_in_doubt { request.with_unknown_value(KEY) } else { request.with(KEY, *service) };
            Ask {
                request,
                grant: grant.when("StringEquals", KEY, services.iter().copied()),
                ..self.ask(call, arn, arn)
            }
        };
        services.iter().map(to).collect()
    }

    /// Zonal shift has no resource of its own, and names the cluster in a condition key.
    fn shifting_zones(&self, call: &Call, cluster: &str) -> Ask {
        const KEY: &str = "arc-zonal-shift:ResourceIdentifier";
        // Upstream's first policy has the cluster as the resource. That is held against no controller that has started.
        let mut ask = self.ask(call, if self.cx.has_ready_pod() { cluster } else { "*" }, "*");
        ask.request = ask.request.with(KEY, cluster).without("aws:ResourceIdentifier");
        ask.grant = ask.grant.when("StringEquals", KEY, [cluster]);
        ask
    }

    fn profile_path(&self) -> String {
        let path = format!("karpenter/{}/{}/{}/", self.region, self.cluster, self.class.uid);
        if behaviour::gives_profiles_a_path(self.version) { path } else { String::new() }
    }

    fn profile_arn(&self, name: &str) -> String {
        format!("arn:{}:iam::{}:instance-profile/{name}", self.role.partition, self.role.account)
    }

    fn on_profile(&self, call: &Call) -> Vec<Ask> {
        if self.class.role.is_none() {
            return Vec::new();
        }
        let name = self.class.resolved.instance_profile.clone();
        let name = name.unwrap_or_else(|| format!("{}_1234567890", self.cluster));
        let ask_for = |name: &str| self.ask(call, &self.profile_arn(name), &self.profile_arn("*"));
        let ask = ask_for(&format!("{}{name}", self.profile_path()));
        let mut tags = self.tags();
        tags.remove(POOL);
        tags.insert("topology.kubernetes.io/region".into(), self.region.into());
        match call.shape {
            Shape::NewProfile => vec![self.creating(ask, tags, CLASS)],
            Shape::TagProfile => vec![self.owning(self.creating(ask, tags.clone(), CLASS), "iam", tags, CLASS)],
            // It also asks for a profile before that exists, when there is no path and no tag to test.
            _ if call.action == "iam:GetInstanceProfile" => {
                let mut unborn = ask_for(&name);
                unborn.request = unborn.request.without("aws:ResourceTag/*").without("iam:ResourceTag/*");
                vec![Ask { grant: unborn.grant.clone(), ..self.owning(ask, "iam", tags, CLASS) }, unborn]
            }
            _ => vec![self.owning(ask, "iam", tags, CLASS)],
        }
    }

    fn parameters(&self, call: &Call) -> Vec<Ask> {
        let kubernetes = self.cx.k8s.version.peek();
        let of_alias = |list: fn(&NodeClass, Version) -> Vec<String>| {
            kubernetes.into_iter().flat_map(move |kubernetes| list(self.class, *kubernetes))
        };
        let named = self.class.ami_terms.iter().filter_map(|term| term.ssm_parameter.clone());
        let public = |path: &str| format!("arn:{}:ssm:{}::parameter{path}", self.role.partition, self.region);
        let ask = |name: String| {
            if name.starts_with("/aws/service/") {
                return self.ask(call, &public(&name), &public("/aws/service/*"));
            }
            let own = self.arn("ssm", &format!("parameter/{}", name.trim_start_matches('/')));
            let arn = if name.starts_with("arn:") { name } else { own };
            self.ask(call, &arn, &arn)
        };
        let mut variants = of_alias(ami::parameters).chain(of_alias(ami::accelerated_parameters));
        let needed: Vec<Ask> = variants.next().into_iter().chain(named).map(&ask).collect();
        needed.into_iter().chain(variants.map(|name| Ask { loss: Loss::Nothing, ..ask(name) })).collect()
    }
}

/// An instance has these once its node has joined.
fn with_late_tags(mut ask: Ask) -> Ask {
    for key in LATE_TAGS {
        let request = ask.request.with_unknown_value(format!("aws:ResourceTag/{key}"));
        ask.request = request.with_unknown_value(format!("ec2:ResourceTag/{key}"));
    }
    ask
}

/// A secret's value is not in the snapshot, so a condition on it cannot be told.
fn with_tag(request: Request, key: String, value: &str) -> Request {
    if value == karpenter_health_cluster::text::REDACTED {
        request.with_unknown_value(key)
    } else {
        request.with(key, value)
    }
}

//! From a pod to its node, instance and role, and from a class to what it selects.

use iam_policy::{Principal, Request};
use karpenter_health_cluster::{
    Fact, Instance, Known, Node, NodeClass, Role, SecurityGroup, Subject, Subnet, SystemPod, Unknown,
};
use karpenter_health_symptoms::{Detail, Sign, Symptom};

use super::{Context, iam};

impl<'a> Context<'a> {
    pub fn node_of(&self, pod: &SystemPod) -> Known<&'a Node> {
        let nodes = self.k8s.nodes.require()?;
        nodes.iter().find(|node| Some(&node.name) == pod.node.as_ref()).ok_or(Unknown::Blocked)
    }

    /// Fargate and hybrid nodes have none.
    pub fn instance_of(&self, node: &Node) -> Known<&'a Instance> {
        self.instance(node.instance_id.as_ref().ok_or(Unknown::Undecidable)?)
    }

    /// Instances come and go between two reads of AWS, so one that the last read did not find is no gap.
    pub fn instance(&self, id: &str) -> Known<&'a Instance> {
        match self.aws.instances.0.get(id) {
            Some(Fact::NotRead | Fact::Absent) => Err(Unknown::Undecidable),
            _ => self.aws.instances.require(id),
        }
    }

    pub fn role_of_node(&self, node: &Node) -> Known<&'a Role> {
        let profile = self.instance_of(node)?.instance_profile.as_ref().ok_or(Unknown::Undecidable)?;
        let role = self.aws.instance_profiles.known(profile)?.and_then(Option::as_ref).ok_or(Unknown::Undecidable)?;
        self.aws.roles.require(role)
    }

    fn role_in_profile(&self, profile: &str) -> Known<&'a str> {
        self.aws.instance_profiles.require(profile)?.as_deref().ok_or(Unknown::Blocked)
    }

    /// The controller's own role, if the class names it and it is not a node's role as well.
    pub fn controllers_role_in(&self, class: &NodeClass) -> Option<&'a Role> {
        let role =
            self.aws.roles.peek(self.acting_role().ok()?).filter(|role| class.role_name() == Some(&role.name))?;
        let distrusts = |service: &&str| {
            let request = Request::new("sts:AssumeRole", &role.arn).by(Principal::Service((*service).into()));
            iam::trust_refusal(role, &[request]).is_ok_and(|refusal| refusal.is_some())
        };
        ["ec2.amazonaws.com", "ec2.amazonaws.com.cn"].iter().all(distrusts).then_some(role)
    }

    /// The controller's role is never judged as a node's, as every fix would then turn it into one.
    pub fn role_name_of_class<'c>(&'c self, class: &'c NodeClass) -> Known<&'c str> {
        if self.controllers_role_in(class).is_some() {
            return Err(Unknown::Blocked);
        }
        class
            .role_name()
            .map_or_else(|| self.role_in_profile(class.instance_profile.as_ref().ok_or(Unknown::Blocked)?), Ok)
    }

    pub fn role_of_class(&self, class: &NodeClass) -> Known<&'a Role> {
        self.aws.roles.require(self.role_name_of_class(class)?)
    }

    /// The gravest sign that the nodes of this class or pool launch and do not join.
    pub fn failure_to_join(&self, scope: &Subject) -> Option<&Symptom> {
        let is_it =
            |symptom: &&Symptom| symptom.lasting && symptom.is(Sign::Unregistered) && self.is_within(symptom, scope);
        self.other_symptoms.iter().filter(is_it).max_by_key(|symptom| symptom.detail == Detail::Overdue)
    }

    /// Whether a node that was launched from the class as it now stands has joined, which no prediction outweighs.
    pub fn has_proved_itself(&self, class: &NodeClass) -> bool {
        let (Some(written), Some(claims)) = (&class.written, self.k8s.claims.peek()) else { return false };
        let has_joined = |pool: &str| {
            claims.launches.get(pool).is_some_and(|of| {
                of.joined > written.time.saturating_add(karpenter_health_cluster::time::minutes(1)).ok()
            })
        };
        self.pools_behind(&class.into()).iter().any(|pool| has_joined(&pool.name))
            && self.failure_to_join(&class.into()).is_none()
    }

    pub fn vpc(&self) -> Known<&'a str> {
        let of_controller = self.k8s.controller_nodes().find_map(|node| self.instance_of(node).ok()?.vpc.as_deref());
        self.eks_cluster().map(|cluster| cluster.vpc.as_str()).or_else(|unknown| of_controller.ok_or(unknown))
    }

    /// By the selector, as a class's status may be stale. Karpenter applies no VPC filter, so neither does this.
    pub fn subnets_of(&self, class: &NodeClass) -> Known<Vec<&'a Subnet>> {
        let selected =
            |subnet: &&Subnet| class.subnet_terms.iter().any(|term| term.matches(&subnet.id, "", &subnet.tags));
        Ok(self.aws.subnets.require()?.iter().filter(selected).collect())
    }

    pub fn groups_of(&self, class: &NodeClass) -> Known<Vec<&'a SecurityGroup>> {
        let terms = &class.security_group_terms;
        let selected =
            |group: &&SecurityGroup| terms.iter().any(|term| term.matches(&group.id, &group.name, &group.tags));
        Ok(self.aws.security_groups.require()?.iter().filter(selected).collect())
    }
}

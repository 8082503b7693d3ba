use karpenter_health_cluster::{Flaw, Harm, NodeClass, Os};
use karpenter_health_releases::behaviour;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "UserDataInvalid",
    area: Area::Nodes,
    page: Page {
        meaning: "A class's user data cannot work for its AMI family: Karpenter cannot parse it and launches nothing, \
            or the node cannot and never joins. A Warning where part of it is only ignored.",
        proof: "It is parsed as Karpenter and the image parse it: as MIME, as a NodeConfig or as TOML. Under `Custom` \
            a finding is `Likely`, since the image may configure itself. Only the judgement is kept, never the text.",
        fix: "Correct `spec.userData`. AL2023 takes a script, a NodeConfig or a MIME archive of them. AL2 takes a \
            script or an archive, and Bottlerocket takes TOML.",
        example: pinned!("UserDataInvalid"),
    },
    needs: needs![Classes, Pools],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.classes()?, |class| {
        let flaws = flaws(cx, class);
        let Some(worst) = flaws.first() else { return Ok(None) };
        let (outcome, effects) = match worst.harm {
            Harm::NoLaunch | Harm::TooLarge => (
                "No node can launch",
                vec![Effect::Stalls(class.into()), Effect::ShowsFor(Sign::UserDataRefused, class.into())],
            ),
            Harm::NoJoin => (
                "Nodes cannot join",
                [Sign::BootMisconfigured, Sign::TaintMissing]
                    .map(|sign| Effect::ShowsFor(sign, class.into()))
                    .into_iter()
                    .chain([Effect::NodesCannotJoin(class.into())])
                    .collect(),
            ),
            Harm::Ignored => ("Nodes may not be set up as intended", Vec::new()),
        };
        let family = class.family_name().unwrap_or("Custom");
        let cause =
            Cause::confirmed(class, format!("{outcome}: the user data of {} {}.", class.subject(), worst.problem))
                .likely_if(class.family().is_none() && worst.harm != Harm::TooLarge)
                .warning_if(worst.harm == Harm::Ignored)
                .seen_all(
                    Kubernetes,
                    flaws.iter().map(|flaw| format!("Under the AMI family {family}, spec.userData {}", flaw.problem)),
                );
        Ok(Some(cause.edit(format!("Correct spec.userData. {}", advice(class.family()))).causing(effects)))
    })
}

/// The worst comes first.
fn flaws(cx: &Context, class: &NodeClass) -> Vec<Flaw> {
    let (data, is_custom) = (&class.user_data, class.family().is_none());
    let mut flaws = data.flaws.clone();
    let own = cx.true_cluster_name().or(cx.aws.cluster_name.as_deref());
    if let Some((named, own)) = data.cluster.as_ref().zip(own).filter(|(named, own)| named != own) {
        let (harm, ending) =
            if is_custom { (Harm::NoJoin, "") } else { (Harm::Ignored, ", which Karpenter puts in its place") };
        flaws.push(Flaw { harm, problem: format!("names the cluster {named}, and not {own}{ending}") });
    }
    if data.lacks_unregistered_taint && cx.version().is_ok_and(behaviour::has_the_unregistered_taint) {
        let is_demanded = cx.version().is_ok_and(behaviour::demands_the_unregistered_taint);
        let problem = "does not register the node with the taint karpenter.sh/unregistered:NoExecute".into();
        flaws.push(Flaw { harm: if is_demanded { Harm::NoJoin } else { Harm::Ignored }, problem });
    }
    if data.replaces_taints && cx.version().is_ok_and(behaviour::demands_the_unregistered_taint) {
        let problem = "passes --register-with-taints, which drops the taint karpenter.sh/unregistered:NoExecute";
        flaws.push(Flaw { harm: Harm::NoJoin, problem: problem.into() });
    }
    // Karpenter's own refusal of the size is a finding already, and a node that has joined outweighs any prediction.
    let is_refused =
        cx.symptoms.iter().any(|symptom| symptom.is(Sign::ClassInvalid) && cx.is_within(symptom, &class.into()));
    flaws.retain(|flaw| flaw.harm != Harm::TooLarge || !is_refused);
    flaws.retain(|flaw| flaw.harm == Harm::Ignored || !cx.has_proved_itself(class));
    flaws.sort_by_key(|flaw| flaw.harm);
    flaws
}

fn advice(family: Option<Os>) -> &'static str {
    match family {
        Some(Os::AL2023) => {
            "AL2023 takes a script, a NodeConfig, or a MIME archive of them. Anything else that is valid \
            YAML, such as #cloud-config, must be a part of an archive."
        }
        Some(Os::AL2) => "AL2 takes a script or a MIME archive.",
        Some(Os::Bottlerocket) => {
            "Bottlerocket takes TOML settings and no script. Commands go into a bootstrap container."
        }
        Some(Os::Windows) => "Windows takes PowerShell.",
        None => {
            "Under Custom, Karpenter adds nothing: the user data must hold this cluster's details and the node's taints."
        }
    }
}

/// Karpenter's parsers have the last word over ours.
fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let class = cx.class_behind(&symptom.subject).and_then(|name| cx.k8s.class_named(name));
    // An error from before the class was last written was about other user data.
    let written = class.and_then(|class| class.written.as_ref()).map(|written| written.time);
    if symptom.is(Sign::TaintMissing) {
        let why =
            "Karpenter refuses a node that has joined, as its user data drops the taint karpenter.sh/unregistered.";
        return Some(
            Cause::likely(cx.class_subject(symptom), why)
                .beyond_state_if(true)
                .edit(
                    "In spec.userData, register the node with karpenter.sh/unregistered:NoExecute. The kubelet's flag \
                     --register-with-taints replaces Karpenter's taints, so put your own in the NodePool.",
                )
                .causing([Effect::Shows(Sign::TaintMissing), Effect::NodesCannotJoin(symptom.subject.clone())]),
        );
    }
    symptom.is(Sign::UserDataRefused).then(|| {
        Cause::likely(cx.class_subject(symptom), "No node can launch: Karpenter cannot parse the class's user data.")
            .beyond_state_if(written.is_none() || symptom.last_seen > written)
            .edit("Correct spec.userData. Karpenter's log says what it objects to; that is left out here, as it may quote secrets.")
            .causing([Effect::like(symptom), Effect::Stalls(symptom.subject.clone())])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    const CONFIG: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  cluster:\n    name: staging\n";

    fn give(world: &mut Snapshot, text: &str) {
        world.class().user_data = UserData::judge(text, world.class().family());
    }

    pub fn fault(world: &mut Snapshot) {
        give(world, "#cloud-config\npackages: [htop]\n");
    }

    #[test]
    fn it_fires_before_any_launch_and_explains_the_console() {
        check(fault).proves(&RULE).mentions(&["sends it as a NodeConfig"]);
        let checked = check(|world| {
            fault(world);
            world.fail_to_boot("no config in chain");
        });
        assert_eq!(checked.proves(&RULE).mentions(&["The console of i-0b2"]).0.findings.len(), 1);
    }

    #[test]
    fn a_script_or_a_class_whose_nodes_have_since_joined_is_quiet() {
        check(|world| give(world, "#!/bin/bash\ndnf install -y htop\n")).is_quiet();
        check(|world| {
            fault(world);
            world.class().written = Some(Written { time: ago(60), ..Written::default() });
            let launches = Launches { joined: Some(ago(30)), ..Launches::default() };
            world.kubernetes.claims.edit().launches.insert("default".into(), launches);
        })
        .is_quiet();
    }

    #[test]
    fn al2s_bootstrap_script_is_named_unless_the_script_chooses() {
        let call = "/etc/eks/bootstrap.sh demo --use-max-pods false";
        check(|world| give(world, &format!("#!/bin/bash\r\nsudo {call}\r\n")))
            .warns(&RULE)
            .mentions(&["arguments are lost"]);
        check(|world| give(world, &format!("#!/bin/bash\n# {call}\nif is_al2; then\n  {call}\nfi\n"))).is_quiet();
    }

    #[test]
    fn another_clusters_name_stops_nodes_only_where_karpenter_does_not_override_it() {
        check(|world| give(world, CONFIG)).warns(&RULE).mentions(&["staging"]);
        check(|world| give(world, &CONFIG.replace("staging", "demo"))).is_quiet();
        check(|world| {
            world.class().ami_family = Some("Custom".into());
            give(world, CONFIG);
        })
        .suspects(&RULE)
        .mentions(&["names the cluster staging", "karpenter.sh/unregistered"]);
    }

    #[test]
    fn karpenters_own_error_is_believed_and_not_quoted() {
        let checked = paste(
            r#"{"level":"ERROR","error":"launching nodeclaim, parsing custom UserData, parsing content, hunter2, unexpected EOF"}"#,
        );
        assert!(!format!("{:?}", checked.suspects(&RULE).0).contains("hunter2"));
    }

    #[test]
    fn a_flag_that_replaces_the_taints_stops_the_releases_that_demand_one() {
        let on = |version: &'static str, taint: &'static str| {
            check(move |world| {
                world.run_version(version);
                let flags = format!("kubelet:\n    flags: [--register-with-taints={taint}]");
                give(world, &CONFIG.replace("cluster:\n    name: staging", &flags));
            })
        };
        on("1.2.1", "a").proves(&RULE).mentions(&["--register-with-taints"]);
        on("1.2.1", "karpenter.sh/unregistered").lacks(&RULE);
        on("1.2.2", "a").lacks(&RULE);
    }

    #[test]
    fn a_node_that_karpenter_refuses_to_register_is_an_outage() {
        check(|world| world.stick_claim("Registered", "UnregisteredTaintNotFound", 11)).suspects(&RULE);
        paste("Registered=False, Reason: UnregisteredTaintNotFound").suspects(&RULE);
    }
}

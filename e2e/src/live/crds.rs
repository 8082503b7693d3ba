//! Karpenter's real CRDs, as its charts install them.

use std::fs;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::RELEASE_1_0;
use crate::tools;
use crate::world::{Crds, World};

const REQUIREMENT_RULES: &str =
    "/schema/openAPIV3Schema/properties/spec/properties/requirements/items/properties/key/x-kubernetes-validations";

pub(super) fn of(world: &World) -> Result<Vec<Value>> {
    match world.crds {
        Crds::Absent => Ok(Vec::new()),
        Crds::V1 => embedded_in(&world.controller.version),
        Crds::V1Beta1 => bail!("the live rig has no release that stores v1beta1"),
        Crds::Converting | Crds::Unconverted => {
            embedded_in(RELEASE_1_0)?.into_iter().map(|crd| as_charted_in_1_0(crd, world.crds)).collect()
        }
    }
}

fn embedded_in(release: &str) -> Result<Vec<Value>> {
    let file = tools::built(&format!("karpenter-{release}.crds.json"))?;
    let mut crds: Vec<Value> = serde_json::from_slice(&fs::read(file)?)?;
    crds.iter_mut().filter_map(Value::as_object_mut).for_each(|crd| drop(crd.remove("status")));
    Ok(crds)
}

/// The program of 1.0 embeds its CRDs without two things that its charts add: the conversion, and the rule that
/// keeps AWS's label domain to the labels of an instance type.
fn as_charted_in_1_0(mut crd: Value, installed: Crds) -> Result<Value> {
    crd["spec"]["conversion"] = installed.conversion();
    if crd["spec"]["names"]["kind"] == "NodeClaim" {
        let rules = crd["spec"]["versions"][0].pointer_mut(REQUIREMENT_RULES).and_then(Value::as_array_mut);
        rules.context("a claim's requirements have no rules")?.push(json!({
            "message": r#"label domain "karpenter.k8s.aws" is restricted"#,
            "rule": r#"self.startsWith("karpenter.k8s.aws/instance-") || !self.startsWith("karpenter.k8s.aws/")"#,
        }));
    }
    Ok(crd)
}

//! A release's own CRDs must hold exactly the dating fields that the table gives it.

use std::{collections::BTreeSet, error::Error, fs, path::Path};

use karpenter_health_api::Version;
use karpenter_health_releases::{
    crds::{DATING_FIELDS, api_version, lacking_fields, of_interest},
    since,
};
use serde_json::Value;

pub fn failures(data: &Path) -> Result<Vec<String>, Box<dyn Error>> {
    let (mut failures, mut checked) = (Vec::new(), 0);
    for release in fs::read_dir(data.join("crds"))? {
        let release = release?;
        let version: Version = release.file_name().to_string_lossy().parse()?;
        for file in fs::read_dir(release.path())? {
            let path = file?.path();
            let crd = serde_saphyr::from_str(&fs::read_to_string(&path)?)?;
            failures.extend(check(&crd, version).err().map(|why| format!("{}: {why}", path.display())));
            checked += 1;
        }
    }
    println!("{checked} official CRDs: {} failures", failures.len());
    if checked == 0 { Err("there are no CRDs".into()) } else { Ok(failures) }
}

fn check(crd: &Value, version: Version) -> Result<(), String> {
    let name = of_interest().find(|name| crd["metadata"]["name"] == *name).ok_or("no check looks it up")?;
    let newer = DATING_FIELDS.iter().filter(|(of, _, added)| *of == name && *added > version);
    let newer: BTreeSet<String> = newer.map(|(_, field, _)| field.to_string()).collect();
    let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    let used = versions.find(|served| served["name"] == api_version(version)).unwrap_or(&Value::Null);
    let mut lacking = lacking_fields(name, &used["schema"]["openAPIV3Schema"]);
    // A CRD may refuse a label that only later releases put on their claims.
    lacking.retain(|lacked| !lacked.contains('/') || version >= since(1, 1));
    if lacking == newer { Ok(()) } else { Err(format!("it lacks {lacking:?}, and the table says {newer:?}")) }
}

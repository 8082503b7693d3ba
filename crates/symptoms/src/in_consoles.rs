//! Symptoms in the consoles of instances that did not join.

use karpenter_health_api::Source;
use karpenter_health_cluster::{Snapshot, Subject};

use crate::{Detail, Sign, Symptom};

pub fn observe(snapshot: &Snapshot) -> impl Iterator<Item = Symptom> {
    snapshot.aws.consoles.0.iter().filter_map(|(class, console)| {
        let (console, failure) = (console.peek()?, console.peek()?.failure.as_ref()?);
        let sign = if failure.is_cut_off { Sign::BootCutOff } else { Sign::BootMisconfigured };
        Some(Symptom {
            subject: Subject::Class(class.clone()),
            source: Source::Ec2,
            quote: format!("The console of {} has \"{}\"", console.instance, failure.fragment),
            lasting: true,
            first_seen: console.launched,
            ..Symptom::new(sign, Detail::Refusal(failure.meaning.clone()))
        })
    })
}

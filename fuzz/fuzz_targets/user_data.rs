//! Input: a class's user data. It is judged for each family of images.
#![no_main]

use karpenter_health_cluster::{Os, UserData};

libfuzzer_sys::fuzz_target!(|input: &str| {
    for family in [None, Some(Os::AL2), Some(Os::AL2023), Some(Os::Bottlerocket), Some(Os::Windows)] {
        let flaws = UserData::judge(input, family).flaws;
        assert!(flaws.is_sorted_by_key(|flaw| flaw.harm));
        assert!(flaws.iter().all(|flaw| !flaw.problem.contains(char::is_control)));
    }
});

//! Where Karpenter looks an AMI alias up, and which system an image is.

use karpenter_health_api::Version;
use karpenter_health_cluster::{NodeClass, Os};

/// The SSM parameters of the class's alias for the standard variants. One that exists is enough.
pub fn parameters(class: &NodeClass, kubernetes: Version) -> Vec<String> {
    parameters_of(class, kubernetes, &[("x86_64", "standard"), ("arm64", "standard")])
}

/// Whether its alias names one release, which AWS built only for the Kubernetes versions of its day.
pub fn is_pinned(class: &NodeClass) -> bool {
    class.alias().is_some_and(|(_, release)| release != "latest")
}

/// The parameters that Karpenter tries besides, for the AL2023 images that drive accelerators.
pub fn accelerated_parameters(class: &NodeClass, kubernetes: Version) -> Vec<String> {
    let variants = [("x86_64", "nvidia"), ("x86_64", "neuron"), ("arm64", "nvidia")];
    if class.family() == Some(Os::AL2023) { parameters_of(class, kubernetes, &variants) } else { Vec::new() }
}

fn parameters_of(class: &NodeClass, kubernetes: Version, variants: &[(&str, &str)]) -> Vec<String> {
    let Some((family, release)) = class.alias() else { return Vec::new() };
    let kubernetes = kubernetes.without_patch();
    let optimized = |folder: &str, image: String| {
        let image = if release == "latest" { "recommended".into() } else { format!("{image}-{kubernetes}-{release}") };
        format!("/aws/service/eks/optimized-ami/{kubernetes}/{folder}/{image}/image_id")
    };
    let each_variant =
        |path: &dyn Fn(&str, &str) -> String| variants.iter().map(|(arch, variant)| path(arch, variant)).collect();
    match Os::of_family(family) {
        Some(Os::AL2023) => each_variant(&|arch, variant| {
            optimized(
                &format!("amazon-linux-2023/{arch}/{variant}"),
                format!("amazon-eks-node-al2023-{arch}-{variant}"),
            )
        }),
        Some(Os::AL2) => vec![
            optimized("amazon-linux-2", "amazon-eks-node".into()),
            optimized("amazon-linux-2-arm64", "amazon-eks-arm64-node".into()),
        ],
        Some(Os::Bottlerocket) => each_variant(&|arch, _| {
            format!(
                "/aws/service/bottlerocket/aws-k8s-{kubernetes}/{arch}/{}/image_id",
                release.trim_start_matches('v')
            )
        }),
        Some(Os::Windows) => {
            let year = family.trim_start_matches(char::is_alphabetic);
            vec![format!(
                "/aws/service/ami-windows-latest/Windows_Server-{year}-English-Core-EKS_Optimized-{kubernetes}/image_id"
            )]
        }
        None => Vec::new(),
    }
}

/// Whether AWS publishes no image of this system for that Kubernetes version.
pub fn is_discontinued(os: Os, kubernetes: Version) -> bool {
    os == Os::AL2 && kubernetes > Version::minor(1, 32)
}

/// Only AWS's own names count: a custom image may be built on anything.
pub fn system_of(image_name: &str) -> Option<Os> {
    [
        ("amazon-eks-node-al2023-", Os::AL2023),
        ("amazon-eks-node-1.", Os::AL2),
        ("amazon-eks-arm64-node-1.", Os::AL2),
        ("amazon-eks-gpu-node-1.", Os::AL2),
        ("bottlerocket-aws-k8s-", Os::Bottlerocket),
        ("Windows_Server-", Os::Windows),
    ]
    .into_iter()
    .find_map(|(prefix, os)| image_name.starts_with(prefix).then_some(os))
}

/// The Kubernetes version in the name of one of AWS's own images.
pub fn kubernetes_of(image_name: &str) -> Option<Version> {
    system_of(image_name)?;
    let minor = image_name.split('-').find_map(|word| word.strip_prefix("1.")?.parse().ok())?;
    Some(Version::minor(1, minor))
}

/// A kubelet may be up to three minor versions older than the control plane, and never newer.
pub fn is_supported_skew(kubelet: Version, control_plane: Version) -> bool {
    (control_plane.minors_back(3)..=control_plane.without_patch()).contains(&kubelet.without_patch())
}

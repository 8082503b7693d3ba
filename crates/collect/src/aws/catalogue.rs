//! The region's instance types. They take some twenty calls, so the read is made in parts at once, and outlives
//! the check that starts it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use aws_sdk_ec2::types::{ArchitectureType, EbsOptimizedSupport, EphemeralNvmeSupport, InstanceTypeInfo, LocationType};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared, try_join_all},
};
use karpenter_health_api::Source;
use karpenter_health_cluster::{Fact, Gap, InstanceType, Resources};
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    cache_file::CacheFile,
    instances::filter,
    session::{Failure, Session, whole},
};

/// As long as Karpenter keeps its own.
pub(super) const KEEP_TIME: Duration = Duration::from_secs(12 * 3600);
const RETRY_TIME: Duration = Duration::from_secs(120);
const READ_TIME: Duration = Duration::from_secs(90);
const WAIT_TIME: Duration = Duration::from_secs(12);
/// The first letters of the names in each part. EC2 has a few pages of each.
const PARTS: [&str; 4] = ["c", "m", "r", "abdefghijklnopqstuvwxyz"];
const ACTIONS: &str = "ec2:DescribeInstanceTypes or ec2:DescribeInstanceTypeOfferings";

type Half = Shared<BoxFuture<'static, Result<Arc<Vec<InstanceType>>, Failure>>>;

pub struct Catalogue {
    /// Its requests have no limit but that of the whole read.
    client: aws_sdk_ec2::Client,
    latest: Mutex<Option<(Instant, Half)>>,
}

impl Catalogue {
    pub fn new(client: aws_sdk_ec2::Client) -> Self {
        Self { client, latest: Mutex::default() }
    }

    /// With the time at which it began.
    fn current_read(&self) -> (Instant, Half) {
        let mut known = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        known.take_if(|(began, read)| {
            began.elapsed() > if matches!(read.peek(), Some(Ok(_))) { KEEP_TIME } else { RETRY_TIME }
        });
        let begin = || {
            let read = timeout(READ_TIME, read(self.client.clone()));
            let read = read.map(|ended| ended.unwrap_or(Err(Failure::TimedOut))).boxed().shared();
            tokio::spawn(read.clone());
            (Instant::now(), read)
        };
        known.get_or_insert_with(begin).clone()
    }
}

impl Session<'_> {
    pub(super) async fn cache_file(&self, name: &str) -> Option<CacheFile> {
        CacheFile::new(self.cache_folder?, name, self.caller().await.peek()?, &self.region)
    }

    /// DaemonSets are read for exactly the pods whose size is to be judged.
    pub async fn catalogue_if_needed(&self) -> Fact<Arc<Vec<InstanceType>>> {
        if self.cluster.daemon_sets == Fact::NotRead { Fact::NotRead } else { self.catalogue().await }
    }

    pub async fn catalogue(&self) -> Fact<Arc<Vec<InstanceType>>> {
        if self.spec.skips(Source::Ec2) {
            return Fact::Unreadable(Gap::skipped(Source::Ec2, "ec2 is in skipSources"));
        }
        let file = self.cache_file("instance-types").await;
        if let Some(types) = file.as_ref().and_then(CacheFile::load) {
            return Fact::Present(Arc::new(types));
        }
        let (began, read) = self.clients.catalogue.current_read();
        let message = match timeout_at(self.deadline.min(began + WAIT_TIME), read).await {
            Ok(Ok(types)) => {
                file.inspect(|file| file.store(&types));
                return Fact::Present(types);
            }
            Ok(Err(failure)) => failure.words(ACTIONS),
            Err(_) => "The instance types are still being read".into(),
        };
        Fact::Unreadable(Gap::failed(Source::Ec2, message))
    }
}

async fn read(ec2: aws_sdk_ec2::Client) -> Result<Arc<Vec<InstanceType>>, Failure> {
    let parts = try_join_all(PARTS.map(|letters| instance_types(&ec2, letters)));
    let (parts, mut zones) = tokio::try_join!(parts, zones_by_type(&ec2))?;
    let mut types = Vec::from_iter(parts.into_iter().flatten());
    types.iter_mut().for_each(|described| described.zones = zones.remove(&described.name).unwrap_or_default());
    types.retain(|described| !described.zones.is_empty());
    types.sort_by(|a, b| a.name.cmp(&b.name));
    // No region offers nothing, and an empty catalogue would prove that no pod fits anywhere.
    whole(Some(Arc::new(types)).filter(|types| !types.is_empty()))
}

async fn instance_types(ec2: &aws_sdk_ec2::Client, letters: &str) -> Result<Vec<InstanceType>, Failure> {
    let patterns = Vec::from_iter(letters.chars().map(|letter| format!("{letter}*")));
    let request = (ec2.describe_instance_types())
        .filters(filter("instance-type", patterns.iter().map(String::as_str)))
        .filters(filter("supported-virtualization-type", ["hvm"]))
        .filters(filter("processor-info.supported-architecture", ["x86_64", "arm64"]));
    let (mut pages, mut types) = (request.max_results(100).into_paginator().send(), Vec::new());
    while let Some(page) = pages.try_next().await? {
        types.extend(whole(page.instance_types)?.iter().filter_map(describe));
    }
    Ok(types)
}

async fn zones_by_type(ec2: &aws_sdk_ec2::Client) -> Result<HashMap<String, Vec<String>>, Failure> {
    let request = (ec2.describe_instance_type_offerings()).location_type(LocationType::AvailabilityZone);
    let (mut pages, mut zones) = (request.max_results(1000).into_paginator().send(), HashMap::<_, Vec<_>>::new());
    while let Some(page) = pages.try_next().await? {
        for offering in whole(page.instance_type_offerings)? {
            zones.entry(whole(offering.instance_type)?.as_str().to_owned()).or_default().extend(offering.location);
        }
    }
    zones.values_mut().for_each(|zones| zones.sort());
    Ok(zones)
}

fn count(number: Option<impl TryInto<u32>>) -> u32 {
    number.and_then(|number| number.try_into().ok()).unwrap_or(0)
}

fn describe(info: &InstanceTypeInfo) -> Option<InstanceType> {
    let architecture = info.processor_info()?.supported_architectures().iter().find_map(|listed| match listed {
        ArchitectureType::X8664 => Some("amd64"),
        ArchitectureType::Arm64 => Some("arm64"),
        _ => None,
    })?;
    let network = info.network_info();
    let default_card =
        network.and_then(|network| network.network_cards().get(count(network.default_network_card_index) as usize));
    Some(InstanceType {
        name: info.instance_type()?.as_str().into(),
        architecture: architecture.into(),
        cpus: count(info.v_cpu_info()?.default_v_cpus),
        memory_mib: count(info.memory_info()?.size_in_mib),
        interfaces: count(
            default_card.and_then(|card| card.maximum_network_interfaces).or(network?.maximum_network_interfaces),
        ),
        addresses_per_interface: count(network?.ipv4_addresses_per_interface),
        local_storage_gb: count(info.instance_storage_info().and_then(|storage| storage.total_size_in_gb)),
        capacity_types: info.supported_usage_classes().iter().map(|usage| usage.as_str().into()).collect(),
        zones: Vec::new(),
        devices: devices(info),
        traits: traits(info),
        nests_virtual_machines: info
            .processor_info()
            .is_some_and(|it| it.supported_features().iter().any(|it| it.as_str() == "nested-virtualization")),
    })
}

fn devices(info: &InstanceTypeInfo) -> Resources {
    let gpus = || info.gpu_info().into_iter().flat_map(|gpus| gpus.gpus());
    let gpus_by = |maker| gpus().filter(|gpu| gpu.manufacturer() == Some(maker)).map(|gpu| count(gpu.count)).sum();
    let neurons = || info.neuron_info().into_iter().flat_map(|neurons| neurons.neuron_devices());
    let cores =
        neurons().next().map_or(0, |first| count(first.count) * count(first.core_info().and_then(|cores| cores.count)));
    let fabric = info.network_info().and_then(|network| network.efa_info()?.maximum_efa_interfaces);
    let counts = [
        ("nvidia.com/gpu", gpus_by("NVIDIA")),
        ("amd.com/gpu", gpus_by("AMD")),
        ("habana.ai/gaudi", gpus_by("Habana")),
        ("aws.amazon.com/neuron", neurons().map(|device| count(device.count)).sum()),
        ("aws.amazon.com/neuroncore", cores),
        ("vpc.amazonaws.com/efa", count(fabric)),
    ];
    counts
        .into_iter()
        .filter(|(_, count)| *count > 0)
        .fold(Resources::default(), |all, (name, count)| all.with(name, count))
}

/// Karpenter labels a type's devices only if they are all of one kind.
fn only<T>(devices: &[T]) -> Option<&T> {
    devices.first().filter(|_| devices.len() == 1)
}

fn traits(info: &InstanceTypeInfo) -> BTreeMap<String, String> {
    fn label(value: Option<impl ToString>) -> Option<String> {
        value.map(|value| value.to_string().to_lowercase().replace(' ', "-"))
    }
    let gpu = info.gpu_info().and_then(|gpus| only(gpus.gpus()));
    let accelerator = match info.neuron_info() {
        Some(neurons) => only(neurons.neuron_devices()).map(|device| (device.name(), Some("aws"), device.count)),
        None => (info.inference_accelerator_info().and_then(|devices| only(devices.accelerators())))
            .map(|device| (device.name(), device.manufacturer(), device.count)),
    };
    let (accelerator_name, accelerator_maker, accelerators) = accelerator.unwrap_or_default();
    let processor = info.processor_info();
    let gigahertz = processor.and_then(|processor| processor.sustained_clock_speed_in_ghz).unwrap_or_default();
    let nvme =
        info.instance_storage_info().filter(|disks| disks.nvme_support != Some(EphemeralNvmeSupport::Unsupported));
    let ebs = info.ebs_info().filter(|ebs| ebs.ebs_optimized_support == Some(EbsOptimizedSupport::Default));
    let encrypts = info.network_info().is_some_and(|network| network.encryption_in_transit_supported == Some(true));
    let labels = [
        ("accelerator-count", label(accelerators)),
        ("accelerator-manufacturer", label(accelerator_maker)),
        ("accelerator-name", label(accelerator_name)),
        ("cpu-manufacturer", label(processor.and_then(|processor| processor.manufacturer()))),
        ("cpu-sustained-clock-speed-mhz", label(Some((gigahertz * 1000.0).round()))),
        ("ebs-bandwidth", label(ebs.and_then(|ebs| ebs.ebs_optimized_info()?.maximum_bandwidth_in_mbps))),
        ("encryption-in-transit-supported", label(Some(encrypts))),
        ("gpu-count", label(gpu.and_then(|gpu| gpu.count))),
        ("gpu-manufacturer", label(gpu.and_then(|gpu| gpu.manufacturer()))),
        ("gpu-memory", label(gpu.and_then(|gpu| gpu.memory_info()?.size_in_mib))),
        ("gpu-name", label(gpu.and_then(|gpu| gpu.name()))),
        ("hypervisor", label(Some(info.hypervisor().map_or("", |hypervisor| hypervisor.as_str())))),
        ("local-nvme", label(nvme.and_then(|disks| disks.total_size_in_gb))),
    ];
    labels.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

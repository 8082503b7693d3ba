//! The command line.

use std::{net::SocketAddr, path::PathBuf};

use clap::{ArgGroup, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use karpenter_health_api::{ControllerRef, Ignore, KarpenterHealthSpec};
use karpenter_health_diagnosis::Rule;

/// Names the root cause, its proof and its fix when Karpenter breaks on EKS.
#[derive(Parser)]
#[command(name = "karpenter-health", version)]
pub struct Arguments {
    #[command(flatten)]
    pub cluster: ClusterFlags,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check once, with nothing installed in the cluster
    #[command(after_help = "Exits with 0 for Ready, 1 for not Ready, 3 for Unknown, and 2 for a wrong call or \
                            unusable input.")]
    Diagnose(Diagnose),
    /// Say why a pod has no node or was evicted, or why a node stays or went
    #[command(after_help = "Exits with 0 for an answer, 3 for Unknown, and 2 for an object that is not there.")]
    Why(Why),
    /// Rank what keeps nodes from being consolidated, by the money that lifting it would free
    #[command(
        after_help = "Exits with 0 for an answer, 3 if the nodes, their pods or the prices could not be read, and 2 for a wrong call."
    )]
    Savings(Savings),
    /// Judge manifests or a Terraform plan before they are applied. It applies nothing
    #[command(after_help = "Exits with 1 if the change adds a finding, else 3 if part of it is unjudged, else 0; \
                            and with 2 for a wrong call or unusable input.")]
    Check(Check),
    /// Print the operator's stored verdict. It needs no AWS credentials
    #[command(after_help = "Exits as diagnose does. A verdict that is out of date counts as Unknown.")]
    Status(Status),
    /// Show which nodes ended and why, and which findings opened and cleared. It needs no AWS credentials
    #[command(after_help = "Exits with 0, or with 3 if nothing could be read.")]
    History(History),
    /// Save what a check reads, free of secrets, to diagnose later or elsewhere
    Snapshot {
        #[command(flatten)]
        spec: SpecFlags,
        /// Write to this file rather than to standard output
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print a reason's page, or list the reasons
    Explain {
        reason: Option<String>,
        #[arg(short, long, value_enum, default_value_t = Format::Text, help = "The page's format")]
        output: Format,
    },
    /// Run the reconciler
    Operator {
        /// Where to serve /metrics, /healthz and /readyz
        #[arg(long, value_name = "ADDR", env = "KARPENTER_HEALTH_LISTEN", default_value = "0.0.0.0:8080", value_parser = address)]
        listen: SocketAddr,
    },
    /// Print the CustomResourceDefinitions
    Crd {
        #[arg(short, long, value_enum, default_value_t = ManifestFormat::Yaml, help = "The format. JSON is one List")]
        output: ManifestFormat,
    },
    /// Print the JSON Schema of what a command prints with -o json
    Schema { output: crate::schemas::Output },
    /// Print the least IAM policy that these checks need
    IamPolicy {
        /// Limit it to this cluster
        #[arg(long, value_name = "NAME")]
        cluster_name: Option<String>,
        /// Limit it to this region, which also selects the partition
        #[arg(long)]
        region: Option<String>,
        /// Limit it to this account
        #[arg(long, value_name = "ID")]
        account: Option<String>,
        /// Leave out the prices, which only commands read
        #[arg(long)]
        operator: bool,
        /// A policy is always JSON
        #[arg(short, long, value_parser = ["json"])]
        output: Option<String>,
    },
    /// Print a completion script
    Completions { shell: Shell },
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// The kubeconfig, in place of KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use. Given several times, status and diagnose print one line for each
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Vec<String>,
}

/// What `diagnose` and `status` share.
#[derive(Args)]
pub struct Reporting {
    #[arg(short, long, value_enum, default_value_t = Format::Text, help = "The report's format. JSON is the resource's status")]
    pub output: Format,
    /// Also show the whole proof, with whole log lines and what was ruled out
    #[arg(short, long)]
    pub verbose: bool,
    /// How to write the fixes
    #[arg(long, value_enum, default_value_t = FixAs::Commands, value_name = "FORM")]
    pub fix_as: FixAs,
    /// Print one line for each context of the kubeconfig
    #[arg(long)]
    pub all_contexts: bool,
    /// Also exit with 1 for these
    #[arg(long, value_enum, value_delimiter = ',')]
    pub fail_on: Vec<FailOn>,
}

#[derive(Args)]
pub struct Status {
    /// The KarpenterHealth, if there are several and it is not `default`
    pub name: Option<String>,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Args)]
pub struct History {
    /// How far back to look, such as 90m, 24h or 7d
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = look_back)]
    pub since: jiff::SignedDuration,
    /// Only these NodePools
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = name)]
    pub node_pools: Vec<String>,
    /// Only the nodes that carried pods of this namespace
    #[arg(short, long)]
    pub namespace: Option<String>,
    #[arg(short, long, value_enum, default_value_t = Format::Text, help = "The report's format")]
    pub output: Format,
    /// Show every ending, with its message
    #[arg(short, long)]
    pub verbose: bool,
}

fn look_back(text: &str) -> Result<jiff::SignedDuration, &'static str> {
    let span = text
        .trim()
        .parse::<jiff::Span>()
        .ok()
        .and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
    span.filter(|span| span.is_positive() && span.as_hours() <= 24 * 366)
        .ok_or("it must be a time of up to a year, such as 90m, 24h or 7d")
}

/// People type a space after a comma.
fn name(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| !name.is_empty()).ok_or("a name is empty")
}

#[derive(Args)]
pub struct Check {
    /// Kubernetes YAML or JSON, the output of `terraform show -json` for a plan, or a folder as it lies in Git; - is standard input
    #[arg(short = 'f', long = "filename", required = true, num_args = 1.., value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[arg(short, long, value_enum, default_value_t = ReportFormat::Text, help = "The report's format. Markdown is for a pull request")]
    pub output: ReportFormat,
    /// Also show the whole proof, and each object that was judged
    #[arg(short, long)]
    pub verbose: bool,
    /// The same input before the change, or a checkout that has it. What only that has is deleted
    #[arg(long, value_name = "PATH")]
    pub base: Vec<PathBuf>,
    /// A chart's folder or archive, in place of pulling the chart of that name
    #[arg(long, value_name = "PATH")]
    pub chart: Vec<PathBuf>,
    /// The value of a Flux variable, such as one that comes from a Secret
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    pub set: Vec<(String, String)>,
    /// Judge against this snapshot, with no cluster and no AWS
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    #[command(flatten)]
    pub spec: SpecFlags,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let named = text.split_once('=').filter(|(name, _)| !name.is_empty());
    named.map(|(name, value)| (name.into(), value.into())).ok_or("it must be NAME=VALUE")
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
    Markdown,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ManifestFormat {
    Yaml,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum FixAs {
    /// Commands to paste
    Commands,
    /// HCL for AWS, and Helm values or YAML for Kubernetes
    Terraform,
}

#[derive(Args)]
#[command(group(ArgGroup::new("target").args(["upgrade_to", "upgrade_kubernetes_to"]).multiple(true)))]
#[command(mut_arg("fail_on", |flag| flag.requires_if("upgrade", "target")))]
pub struct Diagnose {
    #[command(flatten)]
    pub reporting: Reporting,
    /// Triage this log or error text alone, with no cluster and no AWS; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["from", "target", "all_contexts"])]
    pub logs: Option<PathBuf>,
    /// Diagnose this snapshot; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "all_contexts")]
    pub from: Option<PathBuf>,
    #[command(flatten)]
    pub spec: SpecFlags,
}

#[derive(Args)]
pub struct Why {
    /// `pod [NAMESPACE/]NAME` or `node NAME`, which may be a NodeClaim's; `pod/NAME` and `node/NAME` work too
    #[arg(required = true, num_args = 1..=2, value_name = "KIND NAME")]
    pub object: Vec<String>,
    /// The pod's namespace, in place of the context's
    #[arg(short, long)]
    pub namespace: Option<String>,
    #[arg(short, long, value_enum, default_value_t = Format::Text, help = "The answer's format")]
    pub output: Format,
    #[command(flatten)]
    pub source: SourceFlags,
}

#[derive(Args)]
pub struct Savings {
    /// Only these NodePools
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = name)]
    pub node_pools: Vec<String>,
    #[arg(short, long, value_enum, default_value_t = ReportFormat::Text, help = "The report's format")]
    pub output: ReportFormat,
    /// Show every holder
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub source: SourceFlags,
}

/// Where `why` and `savings` read.
#[derive(Args)]
pub struct SourceFlags {
    /// Answer from this snapshot; - is standard input
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// Karpenter's namespace, if there are several installs
    #[arg(long, value_name = "NAME")]
    karpenter_namespace: Option<String>,
    /// Karpenter's Deployment, if there are several installs
    #[arg(long, value_name = "NAME")]
    deployment: Option<String>,
    /// The cluster's region, in place of its nodes'
    #[arg(long)]
    region: Option<String>,
    /// Sources that are out of reach. With ec2, neither sizes nor prices are judged
    #[arg(long, value_name = "SOURCES", value_delimiter = ',')]
    skip_sources: Vec<String>,
}

impl SourceFlags {
    pub fn spec(&self) -> anyhow::Result<KarpenterHealthSpec> {
        let (namespace, deployment) = (self.karpenter_namespace.clone(), self.deployment.clone());
        SpecFlags {
            namespace,
            deployment,
            region: self.region.clone(),
            skip_sources: self.skip_sources.clone(),
            ..SpecFlags::default()
        }
        .into_spec()
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum FailOn {
    Warning,
    Upgrade,
}

/// The spec's fields.
#[derive(Args, Clone, Default)]
pub struct SpecFlags {
    /// Karpenter's namespace, if there are several installs
    #[arg(short, long)]
    namespace: Option<String>,
    /// Karpenter's Deployment, if there are several installs
    #[arg(long, value_name = "NAME")]
    deployment: Option<String>,
    /// Answer Unknown until this Karpenter version runs
    #[arg(long, value_name = "VERSION")]
    expect_version: Option<String>,
    /// The EKS cluster, in place of the one that Karpenter is told
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// The cluster's region, in place of its nodes'
    #[arg(long)]
    region: Option<String>,
    /// Sources that are out of reach: logs, eks, iam, ec2, sts, sqs, ssm, eventbridge
    #[arg(long, value_name = "SOURCES", value_delimiter = ',')]
    skip_sources: Vec<String>,
    /// Judge only these NodePools, with all that they depend on
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = name)]
    node_pools: Vec<String>,
    /// Findings that do not count, as REASON or REASON=SUBJECT
    #[arg(long, value_name = "REASONS", value_delimiter = ',', value_parser = ignore)]
    ignore: Vec<Ignore>,
    /// Also report what would break on this Karpenter version, and the steps to it
    #[arg(long, value_name = "VERSION")]
    upgrade_to: Option<String>,
    /// Also report what would break on this Kubernetes version, and the steps to it
    #[arg(long, value_name = "VERSION")]
    upgrade_kubernetes_to: Option<String>,
}

fn ignore(text: &str) -> Result<Ignore, String> {
    let (reason, subject) =
        text.split_once('=').map_or((text, None), |(reason, subject)| (reason, Some(subject.into())));
    let rule = Rule::named(reason.trim()).ok_or("there is no such reason; `karpenter-health explain` lists them")?;
    Ok(Ignore { reason: rule.reason.into(), subject, ..Ignore::default() })
}

/// `:8080` is how Go programs are told.
fn address(text: &str) -> Result<SocketAddr, std::net::AddrParseError> {
    if text.starts_with(':') { format!("0.0.0.0{text}").parse() } else { text.parse() }
}

impl SpecFlags {
    pub fn into_spec(self) -> anyhow::Result<KarpenterHealthSpec> {
        let spec = KarpenterHealthSpec {
            controller: Some(ControllerRef {
                namespace: self.namespace,
                name: self.deployment,
                expect_version: self.expect_version,
            }),
            cluster_name: self.cluster_name,
            region: self.region,
            skip_sources: self.skip_sources,
            node_pools: self.node_pools,
            ignore: self.ignore,
            upgrade_to: self.upgrade_to,
            upgrade_kubernetes_to: self.upgrade_kubernetes_to,
            ..KarpenterHealthSpec::default()
        };
        spec.validate()?;
        Ok(spec)
    }
}

impl Arguments {
    pub fn read() -> Result<Self, clap::Error> {
        let program = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
        let is_plugin = program.file_stem().is_some_and(|name| name == "kubectl-karpenter_health");
        let command = Self::command().bin_name(if is_plugin { "kubectl karpenter-health" } else { "karpenter-health" });
        Self::from_arg_matches(&command.try_get_matches()?)
    }

    /// It is read from the bare words, since the error to report may be that they do not parse.
    pub fn ask_for_json() -> bool {
        let words = Vec::from_iter(std::env::args_os().map(|word| word.to_string_lossy().into_owned()));
        let is_joined = |word: &String| ["-ojson", "-o=json", "--output=json"].contains(&word.as_str());
        words.iter().any(is_joined)
            || words.windows(2).any(|pair| ["-o", "--output"].contains(&pair[0].as_str()) && pair[1] == "json")
    }

    pub fn completions(shell: Shell) -> String {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Self::command(), "karpenter-health", &mut script);
        String::from_utf8_lossy(&script).into()
    }
}

#[test]
fn the_arguments_are_consistent() {
    Arguments::command().debug_assert();
    assert!(Arguments::try_parse_from(["karpenter-health", "diagnose", "--fail-on", "upgrade"]).is_err());
    assert!(Arguments::completions(Shell::Bash).contains("--upgrade-to"));
}

//! One check's calls to AWS: skipped, remembered, timed out, and worded when they fail.

use std::{
    collections::BTreeMap,
    error::Error,
    sync::{Arc, Mutex},
    time::Duration,
};

use aws_config::{BehaviorVersion, Region, timeout::TimeoutConfig};
use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};
use karpenter_health_api::{KarpenterHealthSpec, Source};
use karpenter_health_cluster::{Fact, Gap, Kubernetes};
use karpenter_health_releases::calls::service_of;
use tokio::time::{Instant, timeout_at};

use super::{
    catalogue::Catalogue,
    memory::{Answer, Keep, Memory},
    pacer::Pacer,
};
use crate::innermost_cause;

/// Of one request, and so of each page of a list. Two in a row fit into a check. It includes the SDK's own retries.
const CALL_TIME: Duration = Duration::from_secs(7);

pub struct Clients {
    pub ec2: aws_sdk_ec2::Client,
    pub eks: aws_sdk_eks::Client,
    pub events: aws_sdk_eventbridge::Client,
    pub iam: aws_sdk_iam::Client,
    pub sqs: aws_sdk_sqs::Client,
    pub ssm: aws_sdk_ssm::Client,
    pub sts: aws_sdk_sts::Client,
    pub catalogue: Catalogue,
    /// For a client that only commands need.
    pub config: aws_config::SdkConfig,
    pacers: BTreeMap<Source, Pacer>,
}

impl Clients {
    pub async fn new(region: &str) -> Self {
        // From 2025-08-07 on, the SDK honours HTTPS_PROXY and NO_PROXY.
        let config =
            aws_config::defaults(BehaviorVersion::latest()).region(Region::new(region.to_owned())).load().await;
        let catalogue = Catalogue::new(aws_sdk_ec2::Client::new(&config));
        let timeouts =
            config.timeout_config().map(TimeoutConfig::to_builder).unwrap_or_default().operation_timeout(CALL_TIME);
        let config = config.into_builder().timeout_config(timeouts.build()).build();
        Self {
            ec2: aws_sdk_ec2::Client::new(&config),
            eks: aws_sdk_eks::Client::new(&config),
            events: aws_sdk_eventbridge::Client::new(&config),
            iam: aws_sdk_iam::Client::new(&config),
            sqs: aws_sdk_sqs::Client::new(&config),
            ssm: aws_sdk_ssm::Client::new(&config),
            sts: aws_sdk_sts::Client::new(&config),
            catalogue,
            pacers: Source::ALL.map(|source| (source, Pacer::default())).into(),
            config,
        }
    }
}

pub struct Session<'a> {
    pub clients: Arc<Clients>,
    pub memory: &'a Memory,
    pub cache_folder: Option<&'a std::path::Path>,
    pub spec: &'a KarpenterHealthSpec,
    pub cluster: &'a Kubernetes,
    pub region: String,
    pub deadline: Instant,
    pub reused: Mutex<Vec<Gap>>,
}

#[derive(Clone)]
pub enum Failure {
    Absent,
    /// What happened, to follow the action's name.
    Of(String),
    NoCredentials(String),
    Throttled,
    TimedOut,
}

impl Failure {
    pub fn words(self, action: &str) -> String {
        match self {
            Self::Of(what) => format!("{action} {what}"),
            Self::NoCredentials(message) => message,
            Self::Throttled => format!("{action} was throttled"),
            Self::TimedOut => format!("{action} timed out"),
            Self::Absent => format!("{action} gave no answer"),
        }
    }
}

/// A reply without a part that AWS always sends was cut short, and proves no absence.
pub fn whole<T>(part: Option<T>) -> Result<T, Failure> {
    part.ok_or(Failure::Of("gave an incomplete reply".into()))
}

impl<E: ProvideErrorMetadata + Error + 'static, R: std::fmt::Debug + 'static> From<SdkError<E, R>> for Failure {
    fn from(error: SdkError<E, R>) -> Self {
        let mut causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        if let Some(cause) = causes.find_map(|cause| cause.downcast_ref::<CredentialsError>()) {
            return Self::NoCredentials(match cause {
                CredentialsError::CredentialsNotLoaded(_) => {
                    "No AWS credentials were found; set AWS_PROFILE, or give the operator a role".into()
                }
                _ => format!(
                    "No AWS credentials could be fetched ({}); log in again, or check the operator's role",
                    innermost_cause(cause)
                ),
            });
        }
        Self::Of(match error.code() {
            Some(
                "NoSuchEntity"
                | "ResourceNotFoundException"
                | "ParameterNotFound"
                | "QueueDoesNotExist"
                | "AWS.SimpleQueueService.NonExistentQueue",
            ) => {
                return Self::Absent;
            }
            Some(code) if code.starts_with("AccessDenied") || code == "UnauthorizedOperation" => {
                "was denied; grant it to the caller, as `karpenter-health iam-policy` does".into()
            }
            Some(code)
                if code.contains("Throttl") || code == "RequestLimitExceeded" || code == "TooManyRequestsException" =>
            {
                return Self::Throttled;
            }
            Some(code)
                if code.contains("Expired")
                    || ["InvalidClientTokenId", "UnrecognizedClientException", "AuthFailure"].contains(&code) =>
            {
                return Self::NoCredentials("AWS refuses these credentials as expired or invalid; log in again".into());
            }
            // AWS's own message may hold a request id, which would change the status at every check.
            Some(code) => format!("failed with {code}"),
            None if matches!(error, SdkError::TimeoutError(_)) => return Self::TimedOut,
            None if matches!(error, SdkError::ServiceError(_) | SdkError::ResponseError(_)) => {
                "gave a reply that cannot be read".into()
            }
            None => format!("failed: {}", innermost_cause(&error)),
        })
    }
}

fn source_of(action: &str) -> Source {
    match service_of(action) {
        "events" => Source::Eventbridge,
        service => service.parse().expect("every service that the collector calls is a source"),
    }
}

impl Session<'_> {
    /// `about` tells this question from others of the same action. `call` runs only if the answer is not known.
    pub async fn ask<T: Clone + Send + 'static>(
        &self,
        action: &str,
        about: &str,
        call: impl Future<Output = Result<T, Failure>> + Send,
    ) -> Fact<T> {
        self.recall(action, about, Keep::Round { stands_in_for: 3 * self.spec.interval() }, Box::pin(call)).await
    }

    /// For an answer that cannot change.
    pub async fn ask_once<T: Clone + Send + 'static>(
        &self,
        action: &str,
        about: &str,
        call: impl Future<Output = Result<T, Failure>> + Send,
    ) -> Fact<T> {
        self.recall(action, about, Keep::Forever, Box::pin(call)).await
    }

    async fn recall<T: Clone + Send + 'static>(
        &self,
        action: &str,
        about: &str,
        keep: Keep,
        call: futures::future::BoxFuture<'_, Result<T, Failure>>,
    ) -> Fact<T> {
        let source = source_of(action);
        if self.spec.skips(source) {
            return Fact::Unreadable(Gap::skipped(source, format!("{source} is in skipSources")));
        }
        let (fact, reused) =
            self.memory.recall(format!("{} {action} {about}", self.region), keep, self.call(action, call)).await;
        self.reused.lock().unwrap_or_else(std::sync::PoisonError::into_inner).extend(reused);
        fact
    }

    async fn call<T>(&self, action: &str, call: impl Future<Output = Result<T, Failure>>) -> Answer<T> {
        let pacer = &self.clients.pacers[&source_of(action)];
        let outcome = match pacer.turn(self.deadline).await {
            Some(_turn) => timeout_at(self.deadline, call)
                .await
                .unwrap_or_else(|_| Err(if pacer.is_slowed() { Failure::Throttled } else { Failure::TimedOut })),
            None => return Err(Gap::throttled(source_of(action), action)),
        };
        let message = match outcome {
            Ok(answer) => return Ok(Some(answer)),
            Err(Failure::Absent) => return Ok(None),
            Err(Failure::NoCredentials(message)) => message,
            Err(Failure::Of(what)) => format!("{action} {what}"),
            Err(Failure::Throttled) => {
                pacer.slow_down();
                return Err(Gap::throttled(source_of(action), action));
            }
            Err(Failure::TimedOut) => {
                format!("{action} timed out; if it is out of reach by design, skip the source {}", source_of(action))
            }
        };
        Err(Gap::failed(source_of(action), message))
    }
}

pub fn time(time: Option<aws_sdk_sts::primitives::DateTime>) -> jiff::Timestamp {
    time.and_then(|time| jiff::Timestamp::from_second(time.secs()).ok()).unwrap_or_default()
}

/// Goes on with what a fact holds, and otherwise passes on why there is nothing.
macro_rules! present {
    ($fact:expr) => {
        match $fact {
            karpenter_health_cluster::Fact::Present(value) => value,
            other => return other.dependent(),
        }
    };
}
pub(super) use present;

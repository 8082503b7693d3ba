//! Reads of the API server: under a deadline, paged, and tolerant of a malformed item.

use std::{error::Error, pin::pin, time::Duration};

use futures::AsyncReadExt;

use karpenter_health_api::Source;
use karpenter_health_diagnosis::{Fact, Gap, text};
use kube::{
    api::{GetParams, ListParams},
    core::Request,
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use tokio::time::{Instant, timeout_at};

const SAMPLE_BYTES: u64 = 1 << 20;
const REQUEST_TIME: Duration = Duration::from_secs(5);
const ALL_REQUESTS_TIME: Duration = Duration::from_secs(10);

pub struct Api<'a> {
    client: &'a kube::Client,
    deadline: Instant,
}

/// A collection of objects.
pub struct Collection {
    url: String,
    resource: String,
    namespace: Option<String>,
}

impl Collection {
    /// `api` is `v1` or `group/version`.
    pub fn new(api: &str, resource: &str, namespace: Option<&str>) -> Self {
        let root = if api == "v1" { "api" } else { "apis" };
        let scope = namespace.map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
        Self {
            url: format!("/{root}/{api}/{scope}{resource}"),
            resource: resource.into(),
            namespace: namespace.map(Into::into),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Lenient<T> {
    Whole(T),
    Malformed(IgnoredAny),
}

impl<T> Lenient<T> {
    pub fn whole(self) -> Option<T> {
        if let Self::Whole(value) = self { Some(value) } else { None }
    }
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: kube::core::ListMeta,
    items: Vec<Lenient<T>>,
}

impl<'a> Api<'a> {
    pub fn new(client: &'a kube::Client) -> Self {
        Self { client, deadline: Instant::now() + ALL_REQUESTS_TIME }
    }

    pub async fn version(&self) -> Fact<karpenter_health_api::Version> {
        let root = Collection { url: "/".into(), resource: "version".into(), namespace: None };
        let info = self.send("get", &root, self.client.apiserver_version()).await;
        info.map(|info| info.and_then(|info| info.git_version.parse().ok())).into()
    }

    pub async fn get<T: DeserializeOwned>(&self, from: &Collection, name: &str) -> Fact<T> {
        let read = async {
            let request =
                Request::new(&from.url).get(name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
            self.client.request(request).await
        };
        self.send("get", from, read).await.into()
    }

    /// Hands over each item as its page arrives, until `each` says that it has enough.
    pub async fn scan<T: DeserializeOwned>(
        &self,
        from: &Collection,
        mut params: ListParams,
        mut each: impl FnMut(T) -> Wanted,
    ) -> Fact<()> {
        loop {
            let read = async {
                let request = Request::new(&from.url).list(&params).map_err(kube::Error::BuildRequest)?;
                self.client.request::<Page<T>>(request).await
            };
            let page = match self.send("list", from, read).await {
                Ok(Some(page)) => page,
                other => return other.map(|_| None).into(),
            };
            let has_enough = page.items.into_iter().filter_map(Lenient::whole).any(|item| each(item) == Wanted::Enough);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if has_enough || params.continue_token.is_none() {
                return Fact::Present(());
            }
        }
    }

    /// What `keep` makes of the first `most` items.
    pub async fn list<T: DeserializeOwned, U>(
        &self,
        from: &Collection,
        params: ListParams,
        most: usize,
        mut keep: impl FnMut(T) -> Option<U>,
    ) -> Fact<Vec<U>> {
        let (mut kept, mut seen) = (Vec::new(), 0);
        let scanned = self.scan(from, params, |item| {
            kept.extend(keep(item));
            seen += 1;
            if seen < most { Wanted::More } else { Wanted::Enough }
        });
        scanned.await.map(|()| kept)
    }

    /// The first `most` items that the API server's cache holds, for a selector that would make etcd scan everything.
    /// The cache ignores `limit`, so the reply is cut off instead.
    pub async fn sample<T: DeserializeOwned, U>(
        &self,
        from: &Collection,
        params: ListParams,
        most: usize,
        keep: impl FnMut(T) -> Option<U>,
    ) -> Fact<Vec<U>> {
        let read = async {
            let request = Request::new(&from.url).list(&params.match_any()).map_err(kube::Error::BuildRequest)?;
            let (reply, mut head) = (self.client.request_stream(request).await?, Vec::new());
            pin!(reply).take(SAMPLE_BYTES).read_to_end(&mut head).await.map_err(kube::Error::ReadEvents)?;
            Ok(head)
        };
        let head = Fact::from(self.send("list", from, read).await);
        head.map(|head| leading_items(&head).filter_map(keep).take(most).collect())
    }

    async fn send<T>(
        &self,
        verb: &str,
        from: &Collection,
        read: impl Future<Output = kube::Result<T>>,
    ) -> Result<Option<T>, Gap> {
        let what = format!("{verb} {}", from.resource);
        match timeout_at(self.deadline.min(Instant::now() + REQUEST_TIME), read).await {
            Ok(Ok(value)) => Ok(Some(value)),
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => Ok(None),
            Ok(Err(error)) => Err(failure(Source::Kubernetes, &what, from.namespace.as_deref(), &error)),
            Err(_) => Err(Gap::failed(Source::Kubernetes, format!("{what} timed out"))),
        }
    }
}

/// The whole items at the start of a list that may be cut anywhere.
fn leading_items<T: DeserializeOwned>(list: &[u8]) -> impl Iterator<Item = T> {
    const OPENING: &[u8] = br#""items":"#;
    let start =
        list.windows(OPENING.len()).position(|window| window == OPENING).map_or(list.len(), |at| at + OPENING.len());
    let mut rest = &list[start..];
    let next = move || {
        // A bracket or a comma.
        let (_, text) = rest.split_first()?;
        let mut values = serde_json::Deserializer::from_slice(text).into_iter::<Lenient<T>>();
        let item = values.next()?.ok()?;
        rest = &text[values.byte_offset()..];
        Some(item)
    };
    std::iter::from_fn(next).filter_map(Lenient::whole)
}

#[derive(PartialEq)]
pub enum Wanted {
    More,
    Enough,
}

pub fn failure(source: Source, what: &str, namespace: Option<&str>, error: &kube::Error) -> Gap {
    let message = match (error, namespace) {
        (kube::Error::Api(status), Some(namespace)) if status.code == 403 && what.starts_with("get") => {
            format!(
                "{what} in {namespace} is forbidden; with the chart, add {namespace} to the value karpenterNamespaces"
            )
        }
        (kube::Error::Api(status), _) if status.code == 403 => format!("{what} is forbidden; grant it with RBAC"),
        (kube::Error::Api(status), _) => format!("{what} failed: {}", status.message),
        (other, _) => format!("{what} failed: {}", innermost_cause(other)),
    };
    Gap::failed(source, text::quote(&message, 400))
}

pub fn innermost_cause(error: &dyn Error) -> String {
    let innermost = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    text::quote(&innermost.to_string(), 300)
}

#[test]
fn a_cut_list_gives_its_whole_items() {
    let items = |list: &str| leading_items::<Vec<u8>>(list.as_bytes()).collect::<Vec<_>>();
    assert_eq!(items(r#"{"metadata":{},"items":[[1],{"malformed":1},[2],[3"#), [[1], [2]]);
    assert_eq!(items(r#"{"items":[[1]],"kind":[2]}"#), [[1]]);
    assert!(items(r#"{"items":[]}"#).is_empty() && items(r#"{"items":null}"#).is_empty());
}

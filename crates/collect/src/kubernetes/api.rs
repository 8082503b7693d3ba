//! Reads of the API server: under a deadline, paged, and tolerant of a malformed item.

use std::{
    collections::BTreeSet,
    error::Error,
    pin::pin,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use futures::{AsyncBufReadExt, StreamExt, stream};
use karpenter_health_api::Source;
use karpenter_health_cluster::{Fact, Gap, text};
use kube::{
    api::{GetParams, ListParams},
    core::Request,
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use tokio::time::{Instant, timeout_at};

use super::item_stream::{ItemStream, NOT_OF_THE_API};

const REQUEST_TIME: Duration = Duration::from_secs(5);
const ALL_REQUESTS_TIME: Duration = Duration::from_secs(10);

/// Gives the answers in the order of the reads.
pub async fn in_turn<T>(reads: Vec<impl Future<Output = T>>, at_once: usize) -> Vec<T> {
    stream::iter(reads).buffered(at_once).collect().await
}

pub struct Api<'a> {
    client: &'a kube::Client,
    deadline: Instant,
    left_out: Mutex<BTreeSet<Gap>>,
}

/// A collection of objects.
pub struct Collection {
    url: String,
    resource: String,
    namespace: Option<String>,
    is_beyond_the_chart: bool,
    may_be_absent: bool,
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
            is_beyond_the_chart: false,
            may_be_absent: false,
        }
    }

    /// For an object whose name the chart cannot know, so that no install may read it unless somebody has granted that.
    pub fn beyond_the_chart_if(self, is_beyond_the_chart: bool) -> Self {
        Self { is_beyond_the_chart, ..self }
    }

    /// For a resource whose CRD may not be installed.
    pub fn absent_if_not_found(self) -> Self {
        Self { may_be_absent: true, ..self }
    }

    fn failure(&self, verb: &str, error: &kube::Error) -> Gap {
        let what = format!("{verb} {}", self.resource);
        match error {
            kube::Error::Api(status) if status.code == 403 && self.is_beyond_the_chart => {
                let place = self.namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
                Gap::out_of_sight(Source::Kubernetes, format!("{what}{place} is forbidden; grant it with RBAC"))
            }
            _ => failure(Source::Kubernetes, &what, self.namespace.as_deref(), error),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Lenient<T> {
    Whole(T),
    Malformed(IgnoredAny),
}

impl<T> Lenient<T> {
    fn whole(self) -> Option<T> {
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
        Self { client, deadline: Instant::now() + ALL_REQUESTS_TIME, left_out: Mutex::default() }
    }

    /// For a command that lists every pod, which takes a while where there are 150,000.
    pub fn patient(client: &'a kube::Client) -> Self {
        Self { deadline: Instant::now() + 9 * ALL_REQUESTS_TIME, ..Self::new(client) }
    }

    /// Records something that the snapshot lacks, although the fact that it belongs to was read.
    pub fn leave_out(&self, gap: Gap) {
        self.left_out.lock().unwrap_or_else(PoisonError::into_inner).insert(gap);
    }

    /// For a read that has no fact of its own in the snapshot.
    pub fn noting_gap<T>(&self, read: Fact<T>) -> Option<T> {
        match read {
            Fact::Present(value) => return Some(value),
            Fact::Unreadable(gap) => self.leave_out(gap),
            Fact::Absent | Fact::NotRead => {}
        }
        None
    }

    pub fn reach_limit(&self, most: usize, of_what: &str) {
        self.leave_out(Gap::out_of_sight(Source::Kubernetes, format!("Only {most} {of_what} were examined")));
    }

    pub fn into_left_out(self) -> Vec<Gap> {
        self.left_out.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().collect()
    }

    pub async fn version(&self) -> Fact<karpenter_health_api::Version> {
        let root = Collection::new("v1", "version", None);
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

    /// Hands over each item as its page arrives.
    pub async fn scan<T: DeserializeOwned>(
        &self,
        from: &Collection,
        mut params: ListParams,
        mut each: impl FnMut(T),
    ) -> Fact<()> {
        loop {
            let page = match self.page(from, &params).await {
                Ok(Some(page)) => page,
                other => return other.map(|_| None).into(),
            };
            page.items.into_iter().filter_map(|item| self.note_if_malformed(from, item.whole())).for_each(&mut each);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Fact::Present(());
            }
        }
    }

    /// As many items as the limit in `params` allows.
    pub async fn first_page<T: DeserializeOwned>(&self, from: &Collection, params: ListParams) -> Fact<Vec<T>> {
        let page: Fact<Page<T>> = self.page(from, &params).await.into();
        page.map(|page| page.items.into_iter().filter_map(Lenient::whole).collect())
    }

    async fn page<T: DeserializeOwned>(&self, from: &Collection, params: &ListParams) -> Result<Option<Page<T>>, Gap> {
        let read = async {
            let request = Request::new(&from.url).list(params).map_err(kube::Error::BuildRequest)?;
            self.client.request::<Page<T>>(request).await
        };
        self.send("list", from, read).await
    }

    /// What `keep` makes of the items.
    pub async fn list<T: DeserializeOwned, U>(
        &self,
        from: &Collection,
        params: ListParams,
        mut keep: impl FnMut(T) -> Option<U>,
    ) -> Fact<Vec<U>> {
        let mut kept = Vec::new();
        self.scan(from, params, |item| kept.extend(keep(item))).await.map(|()| kept)
    }

    /// As [`Self::scan`], from the API server's cache, for a selector that would make etcd scan everything. The cache
    /// does not page, so each item is handed over as its bytes arrive.
    pub async fn scan_cache<T: DeserializeOwned>(
        &self,
        from: &Collection,
        params: ListParams,
        mut each: impl FnMut(T),
    ) -> Fact<()> {
        let open = async {
            let request = Request::new(&from.url).list(&params.match_any()).map_err(kube::Error::BuildRequest)?;
            self.client.request_stream(request).await
        };
        let reply = match self.send("list", from, open).await {
            Ok(Some(reply)) => reply,
            other => return other.map(|_| None).into(),
        };
        let read = async {
            let (mut reply, mut items) = (pin!(reply), ItemStream::default());
            loop {
                let chunk = reply.fill_buf().await.map_err(|error| innermost_cause(&error))?;
                let length = chunk.len();
                if length == 0 {
                    return items.finish();
                }
                items.feed(chunk, |item| self.note_if_malformed(from, item).into_iter().for_each(&mut each))?;
                reply.consume_unpin(length);
            }
        };
        let message = match timeout_at(self.deadline, read).await {
            Ok(Ok(())) => return Fact::Present(()),
            Ok(Err(why)) => format!("list {} failed: {why}", from.resource),
            Err(_) => format!("list {} timed out", from.resource),
        };
        Fact::Unreadable(Gap::failed(Source::Kubernetes, message))
    }

    /// What `keep` makes of the items in the API server's cache, up to a limit that is reported if it is reached.
    pub async fn list_cache<T: DeserializeOwned, U>(
        &self,
        from: &Collection,
        params: ListParams,
        (most, of_what): (usize, &str),
        mut keep: impl FnMut(T) -> Option<U>,
    ) -> Fact<Vec<U>> {
        let mut kept = Vec::new();
        let scanned = self.scan_cache(from, params, |item| match keep(item) {
            Some(_) if kept.len() == most => self.reach_limit(most, of_what),
            described => kept.extend(described),
        });
        scanned.await.map(|()| kept)
    }

    fn note_if_malformed<T>(&self, from: &Collection, item: Option<T>) -> Option<T> {
        if item.is_none() {
            let message = format!("One of the {} is malformed, and was not examined", from.resource);
            self.leave_out(Gap::out_of_sight(Source::Kubernetes, message));
        }
        item
    }

    async fn send<T>(
        &self,
        verb: &str,
        from: &Collection,
        read: impl Future<Output = kube::Result<T>>,
    ) -> Result<Option<T>, Gap> {
        match timeout_at(self.deadline.min(Instant::now() + REQUEST_TIME), read).await {
            Ok(Ok(value)) => Ok(Some(value)),
            // A list of nothing is empty. One that is not found came from something else, such as a proxy.
            Ok(Err(kube::Error::Api(status))) if status.code == 404 && (verb == "get" || from.may_be_absent) => {
                Ok(None)
            }
            Ok(Err(error)) => Err(from.failure(verb, &error)),
            Err(_) => Err(Gap::failed(Source::Kubernetes, format!("{verb} {} timed out", from.resource))),
        }
    }
}

pub fn failure(source: Source, what: &str, namespace: Option<&str>, error: &kube::Error) -> Gap {
    let message = match (error, namespace) {
        (kube::Error::Api(status), Some(namespace)) if status.code == 403 && what.starts_with("get") => {
            format!(
                "{what} in {namespace} is forbidden; with the chart, add {namespace} to the value karpenterNamespaces"
            )
        }
        (kube::Error::Api(status), _) if status.code == 403 => format!("{what} is forbidden; grant it with RBAC"),
        (kube::Error::Api(status), _) if status.code == 404 => {
            format!("{what} failed: the server answered 404 Not Found")
        }
        (kube::Error::SerdeError(_), _) => format!("{what} failed: {NOT_OF_THE_API}"),
        (kube::Error::Api(status), _) => format!("{what} failed: {}", status.message),
        (other, _) => format!("{what} failed: {}", innermost_cause(other)),
    };
    Gap::failed(source, text::quote(&message, 400))
}

pub fn innermost_cause(error: &dyn Error) -> String {
    let innermost = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    text::quote(&innermost.to_string(), 300)
}

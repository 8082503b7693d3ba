//! A connection can go silent without closing, and then so have the others that wait in the same pool.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use kube::{Client, Config, client::Body};
use tokio::time::{Instant, timeout};

/// For the start of any answer. Most callers give up sooner.
const ANSWER_TIME: Duration = Duration::from_secs(15);
/// A request that has had no answer for this long when it is given up is taken for a sign of silent connections.
const SILENCE: Duration = Duration::from_millis(2500);

struct Pool {
    config: Config,
    /// With the time at which it was made.
    current: Mutex<(Client, Instant)>,
}

/// Lives for as long as its request has no answer.
struct Unanswered {
    pool: Arc<Pool>,
    sent: Option<Instant>,
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        let mut current = self.pool.current.lock().unwrap_or_else(PoisonError::into_inner);
        if self.sent.is_some_and(|sent| sent.elapsed() >= SILENCE && sent >= current.1)
            && let Ok(fresh) = Client::try_from(self.pool.config.clone())
        {
            tracing::warn!("a request to the API server got no answer; the next will use new connections");
            *current = (fresh, Instant::now());
        }
    }
}

/// A client whose every request has a deadline, and which replaces its connections once one has gone unanswered.
pub fn reconnecting_client(config: Config) -> kube::Result<Client> {
    let (namespace, first) = (config.default_namespace.clone(), Client::try_from(config.clone())?);
    let pool = Arc::new(Pool { config, current: Mutex::new((first, Instant::now())) });
    let send = move |request: http::Request<Body>| {
        let client = pool.current.lock().unwrap_or_else(PoisonError::into_inner).0.clone();
        let mut unanswered = Unanswered { pool: pool.clone(), sent: Some(Instant::now()) };
        async move {
            let answer = timeout(ANSWER_TIME, client.send(request)).await?;
            unanswered.sent.take();
            drop(unanswered);
            Ok::<_, tower::BoxError>(answer?)
        }
    };
    Ok(Client::new(tower::service_fn(send), namespace))
}

//! Plain HTTP to a server on loopback.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use ureq::Agent;
use ureq::http::Request;

use crate::wait::PATIENCE;

#[derive(Clone)]
pub(crate) struct Http {
    pub(crate) url: String,
    agent: Agent,
}

impl Http {
    pub(crate) fn new(port: u16) -> Self {
        let config = Agent::config_builder().proxy(None).http_status_as_error(false).timeout_global(Some(PATIENCE));
        Self { url: format!("http://127.0.0.1:{port}"), agent: config.build().into() }
    }

    /// The body of a successful reply; any other is an error that quotes it.
    pub(crate) fn text(&self, method: &str, path: &str, body: Option<&Value>) -> Result<String> {
        self.send(method, path, &body.map(Value::to_string).unwrap_or_default())
    }

    /// As [`Self::text`], with a body that is JSON text already.
    pub(crate) fn send(&self, method: &str, path: &str, body: &str) -> Result<String> {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("Content-Type", content_type)
            .body(body)?;
        let mut reply = self.agent.run(request).with_context(|| format!("{method} {path}"))?;
        let text = reply.body_mut().with_config().read_to_string()?;
        ensure!(reply.status().is_success(), "{method} {path}: {}: {text}", reply.status());
        Ok(text)
    }

    pub(crate) fn json(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(method, path, body)?)?)
    }
}

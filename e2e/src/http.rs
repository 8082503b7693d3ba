//! Plain HTTP to a server on loopback.

use std::io::{BufRead, BufReader};
use std::time::Duration;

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
        Self::with_timeout(port, PATIENCE)
    }

    pub(crate) fn with_timeout(port: u16, timeout: Duration) -> Self {
        let config = Agent::config_builder().proxy(None).http_status_as_error(false).timeout_global(Some(timeout));
        Self { url: format!("http://127.0.0.1:{port}"), agent: config.build().into() }
    }

    /// The body of a successful reply; any other is an error that quotes it.
    pub(crate) fn text(&self, method: &str, path: &str, body: Option<&Value>) -> Result<String> {
        self.send(method, path, &body.map(Value::to_string).unwrap_or_default())
    }

    /// As [`Self::text`], with a body that is JSON text already.
    pub(crate) fn send(&self, method: &str, path: &str, body: &str) -> Result<String> {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        self.send_as(content_type, method, path, body)
    }

    pub(crate) fn send_as(&self, content_type: &str, method: &str, path: &str, body: &str) -> Result<String> {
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

    /// The lines of a reply, as they arrive.
    pub(crate) fn lines(&self, path: &str) -> Result<impl Iterator<Item = String> + use<>> {
        let reply = self.agent.get(format!("{}{path}", self.url)).call()?;
        ensure!(reply.status().is_success(), "GET {path}: {}", reply.status());
        Ok(BufReader::new(reply.into_body().into_reader()).lines().map_while(Result::ok))
    }

    pub(crate) fn json(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(method, path, body)?)?)
    }
}

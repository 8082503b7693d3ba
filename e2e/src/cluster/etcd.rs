//! etcd, through its JSON gateway.

use std::{path::Path, process::Command};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{
    http::Http,
    process::{Process, free_port},
    tools,
};

/// The most changes that one transaction takes.
pub(super) const MAX_CHANGES: usize = 1000;

/// A key as the gateway writes it, in base64. The rig only compares keys, so it never decodes one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(String);

impl Key {
    pub(super) fn new(path: &str) -> Self {
        Self(base64(path.as_bytes()))
    }
}

pub(super) enum Change {
    Put(Key, String),
    Delete(Key),
}

/// Changes as they go on the wire. Encoding them takes far longer than making them.
pub struct Transaction(String);

impl Transaction {
    pub(super) fn of(changes: &[Change]) -> Self {
        let operation = |change: &Change| match change {
            Change::Put(key, value) => {
                format!(r#"{{"request_put":{{"key":"{}","value":"{}"}}}}"#, key.0, base64(value.as_bytes()))
            }
            Change::Delete(key) => format!(r#"{{"request_delete_range":{{"key":"{}"}}}}"#, key.0),
        };
        Self(format!(r#"{{"success":[{}]}}"#, Vec::from_iter(changes.iter().map(operation)).join(",")))
    }
}

pub struct Etcd {
    http: Http,
    _process: Process,
}

impl Etcd {
    pub(super) fn start(folder: &Path) -> Result<Self> {
        let (http, peer) = (Http::new(free_port()), format!("http://127.0.0.1:{}", free_port()));
        let mut command = Command::new(tools::tool("etcd")?);
        command.env_clear().current_dir(folder).args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--max-request-bytes=33554432",
            &format!("--max-txn-ops={MAX_CHANGES}"),
            &format!("--listen-client-urls={}", http.url),
            &format!("--advertise-client-urls={}", http.url),
            &format!("--listen-peer-urls={peer}"),
            &format!("--initial-advertise-peer-urls={peer}"),
            &format!("--initial-cluster=default={peer}"),
        ]);
        if cfg!(target_arch = "aarch64") {
            // etcd 3.4 runs on Arm only when told to.
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let mut process = Process::start(&mut command, &folder.join("etcd.log"))?;
        process.wait_until_up("etcd", || http.text("GET", "/health", None).map(drop))?;
        Ok(Self { http, _process: process })
    }

    pub(super) fn url(&self) -> &str {
        &self.http.url
    }

    /// The keys under `folder`, which is given without its last slash.
    pub(super) fn keys(&self, folder: &str) -> Result<Vec<Key>> {
        // `0` is the character after `/`.
        let (start, end) = (Key::new(&format!("{folder}/")), Key::new(&format!("{folder}0")));
        let reply = self.call("range", &json!({"key": start.0, "range_end": end.0, "keys_only": true}))?;
        let pairs = reply["kvs"].as_array().into_iter().flatten();
        Ok(pairs.filter_map(|pair| Some(Key(pair["key"].as_str()?.to_owned()))).collect())
    }

    /// Makes the changes, [`MAX_CHANGES`] to a transaction.
    pub(super) fn commit(&self, changes: &[Change]) -> Result<()> {
        changes.chunks(MAX_CHANGES).try_for_each(|batch| self.run(&Transaction::of(batch)))
    }

    /// Returns false, and writes nothing, if the key was last changed at another revision.
    pub(super) fn put_if_at(&self, revision: &str, key: &Key, value: &str) -> Result<bool> {
        let unchanged = json!({"key": key.0, "target": "MOD", "mod_revision": revision});
        let put = json!({"request_put": {"key": key.0, "value": base64(value.as_bytes())}});
        Ok(self.call("txn", &json!({"compare": [unchanged], "success": [put]}))?["succeeded"] == true)
    }

    pub fn run(&self, transaction: &Transaction) -> Result<()> {
        self.http.send("POST", "/v3/kv/txn", &transaction.0).map(drop)
    }

    /// Forgets all history. Once the API server restarts, no watch can resume from before this.
    pub fn compact(&self) -> Result<()> {
        let reply = self.call("put", &json!({"key": Key::new("/rig/compacted").0}))?;
        let revision = reply["header"].get("revision").context("etcd gave no revision")?;
        self.call("compaction", &json!({"revision": revision, "physical": true})).map(drop)
    }

    fn call(&self, method: &str, body: &Value) -> Result<Value> {
        self.http.json("POST", &format!("/v3/kv/{method}"), Some(body))
    }
}

pub(crate) fn base64(bytes: &[u8]) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes)
}

//! What clients asked of the API server, from its audit log.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct ApiRequest {
    pub user: String,
    /// As RBAC names it: `get`, `list`, `watch`, `patch` and so on.
    pub verb: String,
    /// As RBAC names it, such as `pods/log`. Empty for discovery.
    pub resource: String,
    pub uri: String,
    pub code: u64,
    pub received: Timestamp,
}

impl ApiRequest {
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    fn from_event(event: &Value) -> Result<Self> {
        let text = |field| event.pointer(field).and_then(Value::as_str).unwrap_or_default().to_owned();
        let resource = format!("{}/{}", text("/objectRef/resource"), text("/objectRef/subresource"));
        Ok(Self {
            user: text("/user/username"),
            verb: text("/verb"),
            resource: resource.trim_end_matches('/').to_owned(),
            uri: text("/requestURI"),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            received: text("/requestReceivedTimestamp").parse()?,
        })
    }
}

pub(super) struct AuditLog {
    path: PathBuf,
    start: Cell<u64>,
}

impl AuditLog {
    pub(super) const FLAGS: [&str; 3] =
        ["--audit-policy-file=audit-policy.json", "--audit-log-path=audit.log", "--audit-log-maxsize=10000"];

    pub(super) fn create(folder: &Path, unrecorded_user: &str) -> Result<Self> {
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [{"level": "None", "users": [unrecorded_user, "system:apiserver"]}, {"level": "Metadata"}],
        });
        fs::write(folder.join("audit-policy.json"), policy.to_string())?;
        let path = folder.join("audit.log");
        File::create(&path)?;
        Ok(Self { path, start: Cell::new(0) })
    }

    pub(super) fn skip_to_end(&self) -> Result<()> {
        self.start.set(fs::metadata(&self.path)?.len());
        Ok(())
    }

    pub(super) fn read(&self) -> Result<Vec<ApiRequest>> {
        let (mut file, mut text) = (File::open(&self.path)?, String::new());
        file.seek(SeekFrom::Start(self.start.get()))?;
        file.read_to_string(&mut text)?;
        // The last line may be half written, and a stream is logged both as it starts and as it ends.
        let mut events: Vec<Value> = text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let mut seen = std::collections::HashSet::new();
        events.retain(|event| seen.insert(event["auditID"].to_string()));
        events.iter().map(ApiRequest::from_event).collect()
    }
}

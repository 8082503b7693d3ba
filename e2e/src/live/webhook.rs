//! EKS's admission webhook, which gives a pod its AWS identity at the moment when it is created.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use anyhow::{Context, Result};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::watch::{lock, text};
use crate::Rig;
use crate::cluster::base64;
use crate::objects::inject;
use crate::world::{Identity, World};

/// Starts serving, and returns the configuration that makes the API server call.
pub(super) fn start(rig: &Rig, world: Arc<Mutex<World>>) -> Result<Value> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (url, tls) = (format!("https://{}/", listener.local_addr()?), Arc::new(rig.cluster.credentials.server_tls()?));
    // The API server reports a failed call to whoever creates the pod.
    thread::spawn(move || listener.incoming().flatten().for_each(|socket| drop(serve(socket, &tls, &world))));
    Ok(json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "pod-identity-webhook"},
        "webhooks": [{
            "name": "iam-for-pods.amazonaws.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": base64(&fs::read(rig.folder().join("ca.crt"))?)},
            "objectSelector": {"matchLabels": {"app.kubernetes.io/name": "karpenter"}},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        }],
    }))
}

fn serve(socket: TcpStream, tls: &Arc<ServerConfig>, world: &Mutex<World>) -> Result<()> {
    let mut reader = BufReader::new(StreamOwned::new(ServerConnection::new(tls.clone())?, socket));
    let head = Vec::from_iter(reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")).context("there is no length")?;
    let review: Value = serde_json::from_reader(reader.by_ref().take(length.parse()?))?;
    let body = answer(&review, &lock(world)).to_string();
    let headers = format!("Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close", body.len());
    write!(reader.get_mut(), "HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{body}")?;
    Ok(reader.get_mut().flush()?)
}

fn answer(review: &Value, world: &World) -> Value {
    let mut spec = review["request"]["object"]["spec"].clone();
    let account = (text(review, "/request/namespace"), text(&spec, "/serviceAccountName"));
    let mut associations = world.account.eks.associations.iter();
    let identity = if associations.any(|each| account == (&each.namespace, &each.service_account)) {
        Identity::PodIdentity
    } else {
        world.controller.role_annotation.clone().map_or(Identity::NodeRole, Identity::Irsa)
    };
    inject(&mut spec, &identity);
    let patch = base64(json!([{"op": "replace", "path": "/spec", "value": spec}]).to_string().as_bytes());
    let response = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})
}

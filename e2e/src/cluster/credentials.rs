//! The certificates, tokens and kubeconfigs of one throwaway cluster.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

use crate::live::AWS_HOSTS;

pub(crate) struct Credentials {
    folder: PathBuf,
    server: String,
}

impl Credentials {
    /// Point the API server, when run in the folder, at these files.
    pub(super) const FLAGS: [&str; 6] = [
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--token-auth-file=tokens.csv",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=service-accounts.pub",
        "--service-account-signing-key-file=service-accounts.key",
    ];

    /// Each of `users` is a cluster administrator.
    pub(super) fn create(folder: &Path, port: u16, users: &[&str]) -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "rig");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let (server_key, signing_key) = (KeyPair::generate()?, KeyPair::generate()?);
        // The live rig serves AWS's own host names with the same certificate.
        let names = AWS_HOSTS.iter().map(|(_, host)| *host).chain(["127.0.0.1"]).map(String::from);
        let server = CertificateParams::new(Vec::from_iter(names))?.signed_by(&server_key, &authority)?;

        let credentials = Self { folder: folder.to_owned(), server: format!("https://127.0.0.1:{port}") };
        let mut tokens = String::new();
        for user in users {
            let token = format!("{:032x}", fastrand::u128(..));
            tokens += &format!("{token},{user},{user},system:masters\n");
            credentials.write_kubeconfig(user, &token, "default")?;
        }
        for (name, content) in [
            ("ca.crt", authority.pem()),
            ("server.crt", server.pem()),
            ("server.key", server_key.serialize_pem()),
            ("service-accounts.key", signing_key.serialize_pem()),
            ("service-accounts.pub", signing_key.public_key_pem()),
            ("tokens.csv", tokens),
        ] {
            fs::write(folder.join(name), content)?;
        }
        Ok(credentials)
    }

    pub(crate) fn server_tls(&self) -> Result<ServerConfig> {
        let certificate = CertificateDer::from_pem_file(self.folder.join("server.crt"))?;
        let key = PrivateKeyDer::from_pem_file(self.folder.join("server.key"))?;
        let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        Ok(builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)?)
    }

    pub(super) fn kubeconfig_of(&self, user: &str) -> PathBuf {
        self.folder.join(format!("{user}.kubeconfig"))
    }

    pub(super) fn write_kubeconfig(&self, user: &str, token: &str, namespace: &str) -> Result<PathBuf> {
        let cluster = json!({"server": self.server, "certificate-authority": self.folder.join("ca.crt")});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": user, "namespace": namespace}}],
            "current-context": "rig",
        });
        let path = self.kubeconfig_of(user);
        fs::write(&path, config.to_string())?;
        Ok(path)
    }
}

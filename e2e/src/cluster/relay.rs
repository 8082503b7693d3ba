//! A way to the API server whose connections can go silent without closing, as when a NAT forgets them.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{fs, thread};

use anyhow::Result;

use super::Cluster;

pub struct Relay {
    /// The binary's own, but for the way.
    pub kubeconfig: PathBuf,
    counts: Arc<Counts>,
}

/// Connections are numbered as they come.
#[derive(Default)]
struct Counts {
    opened: AtomicU64,
    silent_below: AtomicU64,
}

impl Relay {
    pub fn start(cluster: &Cluster) -> Result<Self> {
        let (listener, counts, port) = (TcpListener::bind("127.0.0.1:0")?, Arc::<Counts>::default(), cluster.port);
        let kubeconfig = cluster.folder.join("relayed.kubeconfig");
        let direct = fs::read_to_string(cluster.product_kubeconfig())?;
        fs::write(&kubeconfig, direct.replace(&format!("127.0.0.1:{port}"), &listener.local_addr()?.to_string()))?;
        let shared = counts.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(connect(client, port, &shared))));
        Ok(Self { kubeconfig, counts })
    }

    /// The connections that are open now stay silent for good, and new ones work.
    pub fn silence_those_open(&self) {
        self.counts.silent_below.store(self.counts.opened.load(SeqCst), SeqCst);
    }

    /// Until [`Self::silence_those_open`].
    pub fn silence_all(&self) {
        self.counts.silent_below.store(u64::MAX, SeqCst);
    }
}

fn connect(client: TcpStream, port: u16, counts: &Arc<Counts>) -> io::Result<()> {
    let (server, number) = (TcpStream::connect(("127.0.0.1", port))?, counts.opened.fetch_add(1, SeqCst));
    for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
        let counts = counts.clone();
        to.set_nodelay(true)?;
        thread::spawn(move || {
            let (mut buffer, is_heard) = ([0; 16384], || number >= counts.silent_below.load(SeqCst));
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                if is_heard() && to.write_all(&buffer[..length]).is_err() {
                    break;
                }
            }
            is_heard().then(|| to.shutdown(Shutdown::Both))
        });
    }
    Ok(())
}

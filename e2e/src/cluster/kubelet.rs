//! A stand-in kubelet: the one route through which the API server fetches pod logs.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::ops::Deref;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::pod_logs::{Line, PodLogs, State};

/// The server. Its logs are changed through the methods of [`PodLogs`].
pub struct Kubelet {
    pub port: u16,
    logs: PodLogs,
}

impl Kubelet {
    pub(super) fn start(tls: ServerConfig) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let kubelet = Self { port: listener.local_addr()?.port(), logs: PodLogs::default() };
        let (tls, logs) = (Arc::new(tls), kubelet.logs.clone());
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (tls, logs) = (tls.clone(), logs.clone());
                // An error here is a reader that hung up.
                thread::spawn(move || serve(socket, tls, &logs).ok());
            }
        });
        Ok(kubelet)
    }
}

impl Deref for Kubelet {
    type Target = PodLogs;

    fn deref(&self) -> &PodLogs {
        &self.logs
    }
}

struct LogRequest {
    pod: String,
    container: String,
    previous: bool,
    follow: bool,
    timestamps: bool,
    since: Timestamp,
    tail_lines: usize,
    limit_bytes: usize,
}

impl LogRequest {
    fn parse(target: &str) -> Result<Self> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let ["", "containerLogs", namespace, pod, container] = path.split('/').collect::<Vec<_>>()[..] else {
            bail!("only logs are served");
        };
        let query: HashMap<_, _> = query.split('&').filter_map(|pair| pair.split_once('=')).collect();
        let flag = |name| query.get(name) == Some(&"true");
        let limit = |name| query.get(name).map_or(Ok(usize::MAX), |value| value.parse());
        let since = match (query.get("sinceTime"), query.get("sinceSeconds")) {
            (Some(time), _) => time.replace("%3A", ":").replace("%2B", "+").parse()?,
            (_, Some(seconds)) => Timestamp::now() - SignedDuration::from_secs(seconds.parse()?),
            _ => Timestamp::UNIX_EPOCH,
        };
        Ok(Self {
            pod: format!("{namespace}/{pod}"),
            container: container.to_owned(),
            previous: flag("previous"),
            follow: flag("follow"),
            timestamps: flag("timestamps"),
            since,
            tail_lines: limit("tailLines")?,
            limit_bytes: limit("limitBytes")?,
        })
    }

    /// The kubelet's words for a log that it does not have.
    fn refusal(&self) -> String {
        let (container, pod) = (&self.container, self.pod.rsplit('/').next().unwrap_or_default());
        if self.previous {
            format!("previous terminated container \"{container}\" in pod \"{pod}\" not found")
        } else {
            format!("container \"{container}\" in pod \"{pod}\" is waiting to start: trying and failing to pull image")
        }
    }

    /// Writes the lines that were asked for. Returns whether there is room for more.
    fn write(&mut self, lines: &[Line], out: &mut impl Write) -> Result<bool> {
        let since = self.since;
        for (time, text) in lines.iter().filter(|(time, _)| *time >= since) {
            let prefix = if self.timestamps { format!("{time:.9} ") } else { String::new() };
            for part in [prefix.as_bytes(), text.as_bytes(), b"\n"] {
                let part = &part[..part.len().min(self.limit_bytes)];
                out.write_all(part)?;
                self.limit_bytes -= part.len();
            }
            if self.limit_bytes == 0 {
                break;
            }
        }
        out.flush()?;
        Ok(self.limit_bytes > 0)
    }
}

fn serve(socket: TcpStream, tls: Arc<ServerConfig>, logs: &PodLogs) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut stream = StreamOwned::new(ServerConnection::new(tls)?, socket);
    let head: Vec<_> =
        BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let target = head.first().and_then(|line| line.split(' ').nth(1)).context("no request line")?;
    logs.lock().requests.push(target.to_owned());
    respond(LogRequest::parse(target)?, logs, &mut BufWriter::with_capacity(1 << 14, &mut stream))?;
    stream.conn.send_close_notify();
    Ok(stream.flush()?)
}

fn respond(mut request: LogRequest, logs: &PodLogs, out: &mut impl Write) -> Result<()> {
    const HEADERS: &str = "Content-Type: text/plain\r\nConnection: close\r\n\r\n";
    let found = logs.wait_while(|state| state.hanging).pods.get(&request.pod).and_then(|entry| {
        let lines = if request.previous { entry.log.previous.as_ref()? } else { &entry.log.current };
        let follows = request.follow && entry.log.running && !request.previous;
        let cursor = follows.then_some(Cursor { stream: entry.stream, position: entry.rotated + lines.len() });
        Some((lines[lines.len().saturating_sub(request.tail_lines)..].to_vec(), cursor))
    });
    let Some((mut lines, mut cursor)) = found else {
        write!(out, "HTTP/1.1 400 Bad Request\r\n{HEADERS}{}", request.refusal())?;
        return Ok(out.flush()?);
    };
    write!(out, "HTTP/1.1 200 OK\r\n{HEADERS}")?;
    while request.write(&lines, out)? {
        match cursor.as_mut().and_then(|cursor| cursor.next_lines(logs, &request.pod)) {
            Some(more) => lines = more,
            None => break,
        }
    }
    Ok(())
}

/// How far a follower has read.
struct Cursor {
    stream: u64,
    position: usize,
}

impl Cursor {
    /// Waits for new lines. `None` when the stream has ended.
    fn next_lines(&mut self, logs: &PodLogs, pod: &str) -> Option<Vec<Line>> {
        let caught_up = |state: &State| {
            let entry = state.pods.get(pod);
            entry.is_some_and(|e| e.stream == self.stream && e.rotated + e.log.current.len() == self.position)
        };
        let state = logs.wait_while(|state| state.hanging || caught_up(state));
        let entry = state.pods.get(pod).filter(|entry| entry.stream == self.stream)?;
        let lines = entry.log.current[self.position.saturating_sub(entry.rotated)..].to_vec();
        self.position = entry.rotated + entry.log.current.len();
        Some(lines)
    }
}

//! Child processes that cannot outlive the rig.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::wait;

/// A free port on loopback, below the ephemeral range so that it is still free after a restart.
pub fn free_port() -> u16 {
    loop {
        let port = fastrand::u16(15_000..32_000);
        if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            return port;
        }
    }
}

/// A shell command that runs if this process ends, however it ends, before the value is dropped.
///
/// It waits for a pipe to close. Linux's parent-death signal would not do: it follows the spawning
/// thread, which a shared rig outlives.
pub struct OnExit(Child);

impl OnExit {
    fn run(script: &str) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("read -r _; {script}")]);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, it survives the Ctrl-C that it must clean up after.
        Ok(Self(shell.process_group(0).spawn()?))
    }

    pub fn remove(folder: &Path) -> Result<Self> {
        let quoted = shlex::try_quote(folder.to_str().context("the temporary folder's name is not UTF-8")?)?;
        // The pause lets the servers die first.
        Self::run(&format!("sleep 1; rm -rf {quoted}"))
    }
}

impl Drop for OnExit {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A running program, killed when this is dropped or the rig's process ends.
pub struct Process {
    child: Child,
    /// Dismissed once the child is reaped, as its id may then be reused.
    reaper: Option<OnExit>,
    log: Option<PathBuf>,
}

impl Process {
    /// Starts `command` with its output appended to the file `log`.
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        let mut process = Self::spawn(command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file))?;
        process.log = Some(log.to_owned());
        Ok(process)
    }

    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.spawn().with_context(|| format!("starting {:?}", command.get_program()))?;
        let mut process = Self { child, reaper: None, log: None };
        process.reaper = Some(OnExit::run(&format!("kill -KILL {}", process.id()))?);
        Ok(process)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Everything that it has printed.
    pub fn log(&self) -> String {
        let bytes = self.log.as_ref().and_then(|path| fs::read(path).ok()).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The end of [`Self::log`], for an error message.
    pub fn log_tail(&self) -> String {
        tail(&self.log())
    }

    /// Waits until `probe` succeeds. Fails at once, with the log, if the program exits.
    pub fn wait_until_up(&mut self, name: &str, mut probe: impl FnMut() -> Result<()>) -> Result<()> {
        let exit = wait::until(name, || match self.exit_status()? {
            Some(status) => Ok(Some(status)),
            None => probe().map(|()| None),
        });
        match exit.with_context(|| self.log_tail())? {
            Some(status) => bail!("{name} ended with {status}:\n{}", self.log_tail()),
            None => Ok(()),
        }
    }

    /// How it ended, if it has.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        if status.is_some() {
            self.reaper = None;
        }
        Ok(status)
    }

    /// Sends a signal, such as `libc::SIGSTOP`.
    #[allow(unsafe_code)]
    pub fn signal(&mut self, signal: libc::c_int) -> Result<()> {
        ensure!(self.exit_status()?.is_none(), "it has already ended:\n{}", self.log_tail());
        // SAFETY: kill touches no memory, and the id is that of a child not yet reaped.
        ensure!(unsafe { libc::kill(self.id().try_into()?, signal) } == 0, std::io::Error::last_os_error());
        Ok(())
    }

    /// Sends SIGTERM and waits for the end.
    pub fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal(libc::SIGTERM)?;
        self.wait(wait::PATIENCE)
    }

    pub(crate) fn wait(&mut self, limit: Duration) -> Result<ExitStatus> {
        wait::within(limit, "the program to end", || self.exit_status()?.context("it still runs"))
    }

    /// Resident memory in KiB. Linux only.
    pub fn memory_kib(&self) -> Result<u64> {
        self.status_field("VmRSS:")
    }

    /// The most resident memory that it has had, in KiB. Linux only.
    pub fn peak_memory_kib(&self) -> Result<u64> {
        self.status_field("VmHWM:")
    }

    fn status_field(&self, name: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id()))?;
        let value = status.lines().find_map(|line| line.strip_prefix(name)).context("it has ended")?;
        Ok(value.trim_end_matches("kB").trim().parse()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.reaper = None;
        let _ = self.child.wait();
    }
}

/// The last lines of a log.
pub fn tail(log: &str) -> String {
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(20)..].join("\n")
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Its standard output, if it succeeded.
    pub fn success(self) -> Result<String> {
        ensure!(self.code == 0, "exit {}: {}{}", self.code, self.stderr, self.stdout);
        Ok(self.stdout)
    }
}

/// Runs `command` to its end, within [`wait::PATIENCE`].
pub fn run(command: &mut Command) -> Result<Output> {
    run_with_input(command, "")
}

/// As [`run`], with `input` on standard input.
pub fn run_with_input(command: &mut Command, input: impl AsRef<[u8]>) -> Result<Output> {
    // Files, unlike pipes, never fill up while the rig waits.
    let (mut stdin, stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
    stdin.write_all(input.as_ref())?;
    stdin.rewind()?;
    command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let status = Process::spawn(command)?.wait(wait::PATIENCE).with_context(|| format!("{command:?}"))?;
    let stderr = read_back(stderr)?;
    let code = status.code().with_context(|| format!("{command:?} ended with {status}: {stderr}"))?;
    Ok(Output { code, stdout: read_back(stdout)?, stderr })
}

fn read_back(mut file: File) -> Result<String> {
    let mut text = String::new();
    file.rewind()?;
    file.read_to_string(&mut text)?;
    Ok(text)
}

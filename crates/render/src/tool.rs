//! Runs `kustomize`, `kubectl` or `helm`, under limits of time and output.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    env,
    ffi::{OsStr, OsString},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use karpenter_health_change::MAX_INPUT_BYTES;

use crate::{Attempt, last_words::Secrets};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Tools {
    path: OsString,
    /// One that has hung is not waited for a second time.
    hung: RefCell<BTreeSet<OsString>>,
}

impl Tools {
    pub fn on(path: Option<OsString>) -> Self {
        Self { path: path.or_else(|| env::var_os("PATH")).unwrap_or_default(), hung: RefCell::default() }
    }

    /// A relative part of `PATH` could lead into the pull request.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let folders = env::split_paths(&self.path).filter(|folder| folder.is_absolute());
        folders.map(|folder| folder.join(name)).find(|program| program.is_file())
    }

    /// Gives what it prints. It runs in `scratch`, which also takes its output.
    pub fn run(&self, command: &mut Command, scratch: &Path, secrets: &Secrets) -> Attempt<String> {
        let program = command.get_program().to_owned();
        let name = Path::new(&program).file_name().unwrap_or(OsStr::new("")).display().to_string();
        if self.hung.borrow().contains(&program) {
            return Err(format!("{name} has hung before, and was not run again"));
        }
        let [output, errors] = ["output", "errors"].map(|name| scratch.join(name));
        let ending = wait_for(command.current_dir(scratch), &output, &errors);
        let problem = match ending.map_err(|error| format!("{name} could not be run: {error}"))? {
            Ending::Success => return fs::read_to_string(&output).map_err(|_| format!("{name} printed no text")),
            Ending::Flood => return Err(format!("{name} printed over 128 MiB")),
            Ending::Failure => "failed".into(),
            Ending::Silence => {
                self.hung.borrow_mut().insert(program);
                format!("was stopped after {} s", PATIENCE.as_secs())
            }
        };
        let said = String::from_utf8_lossy(&fs::read(&errors).unwrap_or_default()).into_owned();
        let real = scratch.canonicalize().unwrap_or(scratch.into());
        let said = [&real, scratch].iter().fold(said, |said, path| said.replace(&format!("{}/", path.display()), ""));
        Err(match secrets.last_words_of(&said) {
            words if words.is_empty() => format!("{name} {problem}"),
            words => format!("{name} {problem}: {words}"),
        })
    }
}

enum Ending {
    Success,
    Failure,
    Silence,
    Flood,
}

/// Files take the output, since a pipe would stay open for as long as any child of the tool lives.
fn wait_for(command: &mut Command, output: &Path, errors: &Path) -> io::Result<Ending> {
    let mut child = command.stdin(Stdio::null()).stdout(File::create(output)?).stderr(File::create(errors)?).spawn()?;
    let started = Instant::now();
    let is_flooded =
        || [output, errors].iter().any(|file| file.metadata().is_ok_and(|it| it.len() > MAX_INPUT_BYTES as u64));
    let ending = loop {
        match child.try_wait()? {
            _ if is_flooded() => break Ending::Flood,
            Some(status) => return Ok(if status.success() { Ending::Success } else { Ending::Failure }),
            None if started.elapsed() > PATIENCE => break Ending::Silence,
            None => sleep(Duration::from_millis(2)),
        }
    };
    child.kill()?;
    child.wait().map(|_| ending)
}

//! Child processes that never outlive their parent, even if it is killed.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::repository::get_repository_path;
use crate::wait;

/// A script whose stdin is a pipe from this process, which closes even on SIGKILL. The script then kills the process
/// group and removes the data directory.
const WATCHDOG: &str =
    r#"read -r _; kill -s KILL -- "-$1"; for _ in 1 2 3 4 5; do rm -rf "$2" && break; sleep 1; done"#;

/// A process group and a temporary directory. Both are removed when this value is dropped or this process exits.
pub struct Sandbox {
    pub data_directory: PathBuf,
    /// Kept until the next run of the same name.
    pub log_directory: PathBuf,
    /// Keeps the process group id in use, so that no unrelated process can be given it.
    group_leader: Child,
    watchdog: Child,
}

/// A child process with a log file. Dropping it kills the process.
pub struct Process {
    child: Child,
    pub log_file: PathBuf,
}

impl Sandbox {
    pub fn new(name: &str) -> Result<Self> {
        let data = get_repository_path(".stack/run").join(format!("{name}-{}", std::process::id()));
        let logs = get_repository_path(".stack/logs").join(name);
        let _ = std::fs::remove_dir_all(&logs);
        std::fs::create_dir_all(&data).and_then(|()| std::fs::create_dir_all(&logs))?;
        let spawn_detached = |command: &mut Command| {
            command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        };
        let anchor = spawn_detached(Command::new("sleep").arg("2000000000"))?;
        let watchdog =
            spawn_detached(Command::new("sh").args(["-c", WATCHDOG, "watchdog", &anchor.id().to_string()]).arg(&data))?;
        Ok(Self { data_directory: data, log_directory: logs, group_leader: anchor, watchdog })
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.data_directory.join(name);
        std::fs::write(&path, content).map(|()| path).with_context(|| format!("can't write {name}"))
    }

    /// Starts `command`, and appends its output to the log file `<name>.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let log = self.log_directory.join(format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;
        command
            .process_group(self.group_leader.id() as i32)
            .current_dir(&self.data_directory)
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file);
        Ok(Process {
            child: command.spawn().with_context(|| format!("can't start {:?}", command.get_program()))?,
            log_file: log,
        })
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the watchdog's stdin.
        let _ = (self.watchdog.wait(), self.group_leader.wait());
    }
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn send_signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.id() as i32), signal)?)
    }

    pub fn stop(&mut self, signal: Signal) -> Result<ExitStatus> {
        self.send_signal(signal)?;
        self.wait()
    }

    pub fn wait(&mut self) -> Result<ExitStatus> {
        wait::wait_until(|| self.child.try_wait()?.context("the process is still running"))
    }

    pub fn read_log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log_file).unwrap_or_default()).into_owned()
    }

    /// The path and the last lines of the log, for an error message.
    pub fn describe_log(&self) -> String {
        const TAIL_LINE_COUNT: usize = 20;
        let output = self.read_log();
        let lines: Vec<&str> = output.lines().collect();
        let tail = &lines[lines.len().saturating_sub(TAIL_LINE_COUNT)..];
        format!("{} ends with:\n{}", self.log_file.display(), tail.join("\n"))
    }

    /// The number of log lines that contain `text`.
    pub fn count_log_lines(&self, text: &str) -> usize {
        self.read_log().lines().filter(|line| line.contains(text)).count()
    }

    /// Waits until `line_count` log lines contain `text`.
    pub fn wait_for_log_lines(&self, text: &str, line_count: usize) -> Result<()> {
        wait::wait_until(|| {
            ensure!(
                self.count_log_lines(text) >= line_count,
                "{text:?} isn't in {} {line_count} times",
                self.log_file.display()
            );
            Ok(())
        })
    }

    /// Waits until `is_ready` succeeds. Fails immediately if the process exits.
    pub fn wait_until_ready<T>(&mut self, mut is_ready: impl FnMut() -> Result<T>) -> Result<T> {
        let result = wait::wait_until(|| match self.child.try_wait()? {
            Some(status) => Ok(Err(status)),
            None => is_ready().map(Ok),
        });
        match result.with_context(|| format!("the process is not ready; {}", self.describe_log()))? {
            Ok(value) => Ok(value),
            Err(status) => bail!("the process exited with {status}; {}", self.describe_log()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// The output and the exit code of a finished command.
pub struct CommandOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run_command(command: &mut Command, input: &str) -> Result<CommandOutput> {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.with_context(|| format!("can't start {:?}", command.get_program()))?;
    let mut stdin = child.stdin.take().context("the child has no stdin")?;
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output()
    })?;
    let decode = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ok(CommandOutput { code: output.status.code(), stdout: decode(&output.stdout), stderr: decode(&output.stderr) })
}

impl CommandOutput {
    /// The stdout of a successful command. Otherwise an error with its stdout and stderr.
    pub fn into_stdout(self) -> Result<String> {
        ensure!(self.code == Some(0), "{}{}", self.stdout, self.stderr.trim_end());
        Ok(self.stdout)
    }
}

pub fn run_for_stdout(command: &mut Command) -> Result<String> {
    run_command(command, "")?
        .into_stdout()
        .with_context(|| format!("{} failed", Path::new(command.get_program()).display()))
}

/// Finds a free loopback port below the ephemeral range, so that it is still free when a server restarts.
pub fn find_free_port() -> u16 {
    static ALLOCATED_PORTS: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let is_free = |port: &u16| {
        ALLOCATED_PORTS.lock().is_ok_and(|mut allocated| allocated.insert(*port))
            && TcpListener::bind(("127.0.0.1", *port)).is_ok()
    };
    std::iter::repeat_with(|| rand::random_range(15_000..30_000)).find(is_free).unwrap_or_default()
}

/// Exits after a set-up error that every remaining test would repeat. The sandboxes' watchdogs stop the servers.
pub fn exit_with_error(error: &anyhow::Error) -> ! {
    // The test runner captures `eprintln!`, and discards the captured text when the process exits.
    let _ = writeln!(std::io::stderr(), "\nerror: {error:#}");
    std::process::exit(1)
}

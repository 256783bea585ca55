//! Keeps the demo's stack running in a background process, which holds a file lock while it runs.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, setsid};
use weir_e2e::binary;
use weir_e2e::repository::get_repository_path;
use weir_e2e::stack::Stack;
use weir_e2e::stack::kafka::{Listener, USERS, get_password};
use weir_e2e::wait;

/// The last line that the background process prints.
const READY: &str = "`make down` stops everything.";

fn open_lock_file() -> Result<File> {
    std::fs::create_dir_all(get_repository_path(".stack"))?;
    Ok(File::options()
        .create(true)
        .truncate(false)
        .read(true)
        .write(true)
        .open(get_repository_path(".stack/up.lock"))?)
}

/// Starts [`serve`] and forwards its output until it is ready. If this process is interrupted, the background process
/// exits when it next prints a line.
pub fn start_in_background() -> Result<()> {
    let (output, input) = std::io::pipe()?;
    let mut background_process = Command::new(std::env::current_exe()?)
        .arg("serve")
        .stdin(Stdio::null())
        .stdout(input.try_clone()?)
        .stderr(input)
        .spawn()?;
    for line in BufReader::new(output).lines() {
        let line = line?;
        println!("{line}");
        if line == READY {
            return Ok(());
        }
    }
    bail!("the stack failed to start ({})", background_process.wait()?)
}

pub fn serve() -> Result<()> {
    let mut lock = open_lock_file()?;
    ensure!(lock.try_lock().is_ok(), "a stack is up already; `source .stack/env` uses it, and `make down` stops it");
    setsid()?;
    lock.set_len(0)?;
    write!(lock, "{}", std::process::id())?;
    let (operator, stack) = crate::demo::run("up")?;
    write_environment(&stack)?;
    println!(
        "\nIt is all still running. In this shell, try:\n\
         \x20 source .stack/env     # exports KUBECONFIG, and puts kubectl, weir and Kafka's tools on PATH\n\
         \x20 kubectl describe eventstream -n orders orders-confirmed\n\
         \x20 kubectl patch eventstream -n orders orders-confirmed --type merge -p \
         '{{\"spec\":{{\"partitions\":12}}}}'\n\
         \x20 weir validate -f examples/refused/r-kfk-evt-1.yaml\n\
         \x20 kafka-acls --list\n\
         \x20 tail -f {}\n{READY}",
        operator.process.log_file.strip_prefix(get_repository_path("")).unwrap_or(&operator.process.log_file).display(),
    );
    loop {
        std::thread::park();
    }
}

pub fn stop() -> Result<()> {
    let mut lock = open_lock_file()?;
    if lock.try_lock().is_ok() {
        println!("No stack is up.");
        return Ok(());
    }
    let mut pid = String::new();
    lock.read_to_string(&mut pid)?;
    kill(Pid::from_raw(pid.parse().context("the stack is just starting; try again")?), Signal::SIGTERM)?;
    // The sandbox's watchdog removes this directory after it has killed the processes.
    let data = get_repository_path(".stack/run").join(format!("up-{pid}"));
    wait::wait_until(|| if data.exists() { bail!("{} still exists", data.display()) } else { Ok(()) })?;
    let _ = std::fs::remove_file(get_repository_path(".stack/env"));
    println!("The stack is down.");
    Ok(())
}

fn write_environment(stack: &Stack) -> Result<()> {
    let quote_path = |path: &Path| format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"));
    let bin_directory = stack.sandbox.data_directory.join("bin");
    std::fs::create_dir(&bin_directory)?;
    std::os::unix::fs::symlink(binary::build_weir_command().get_program(), bin_directory.join("weir"))?;
    std::os::unix::fs::symlink(stack.tools.kubernetes.join("kubectl"), bin_directory.join("kubectl"))?;
    let tools = [
        ("topics", "TopicCommand"),
        ("acls", "AclCommand"),
        ("console-producer", "ConsoleProducer"),
        ("console-consumer", "consumer.ConsoleConsumer"),
        ("consumer-groups", "consumer.group.ConsumerGroupCommand"),
    ];
    let plaintext = stack.kafka.addresses(Listener::Plaintext).join(",");
    for (name, class) in tools {
        let command = stack.tools.build_kafka_command(&[], &stack.tools.get_tool_class(class));
        let arguments: Vec<String> = [command.get_program()]
            .into_iter()
            .chain(command.get_args())
            .map(|argument| quote_path(&PathBuf::from(argument)))
            .collect();
        let script = stack.sandbox.write(
            &format!("bin/kafka-{name}"),
            format!("#!/bin/sh\nexec {} --bootstrap-server {plaintext} \"$@\"\n", arguments.join(" ")),
        )?;
        std::fs::set_permissions(script, PermissionsExt::from_mode(0o755))?;
    }
    let credentials: String = USERS.iter().map(|user| format!("#   {user} / {}\n", get_password(user))).collect();
    let environment = format!(
        "export KUBECONFIG={}\nexport PATH={}:\"$PATH\"\n# Plaintext, as a super user:\nexport \
         KAFKA_PLAINTEXT={plaintext}\n\
         # SASL_SSL with SCRAM-SHA-512, as one of:\n{credentials}export KAFKA_SASL_SSL={}\nexport KAFKA_CA={}\n",
        quote_path(&stack.kube.kubeconfig),
        quote_path(&bin_directory),
        stack.kafka.addresses(Listener::SaslTls).join(","),
        quote_path(&stack.kafka.ca_file),
    );
    Ok(std::fs::write(get_repository_path(".stack/env"), environment)?)
}

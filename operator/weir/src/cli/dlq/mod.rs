//! `weir dlq`: inspects dead-letter queues. It joins no consumer group and commits no offsets.

mod list;
mod queues;
mod show;

use jiff::Timestamp;

use super::CommandResult;

#[derive(clap::Subcommand)]
pub enum DlqCommand {
    /// List each DLQ with its record count, record ages and error classes
    List(list::DlqListArgs),
    /// Print the newest records of one DLQ, with their error headers decoded
    Show(show::DlqShowArgs),
}

pub async fn run(command: DlqCommand) -> anyhow::Result<CommandResult> {
    match command {
        DlqCommand::List(args) => list::run(args).await,
        DlqCommand::Show(args) => show::run(args).await,
    }
}

fn to_timestamp(millis: Option<i64>) -> Option<Timestamp> {
    Timestamp::from_millisecond(millis?).ok()
}

/// Formats the time since `timestamp` as kubectl formats an age.
fn format_age(timestamp: Timestamp) -> String {
    match Timestamp::now().duration_since(timestamp).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

//! `make demo`, `make up` and `make down`.

mod background;
mod demo;

use std::process::ExitCode;

fn main() -> ExitCode {
    let result = match std::env::args().nth(1).as_deref() {
        Some("demo") => demo::run("demo")
            .map(|_| println!("\nEverything is stopped again. `make up` leaves it running for you to try.")),
        Some("up") => background::start_in_background(),
        Some("serve") => background::serve(),
        Some("down") => background::stop(),
        _ => Err(anyhow::anyhow!("usage: stack demo|up|down")),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

//! Runs the simulation for a range of seeds: `simulate RUN_COUNT [FIRST_SEED]`. `make model` builds and runs it.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> ExitCode {
    let parse_argument = |index: usize| std::env::args().nth(index).and_then(|text| text.parse::<u64>().ok());
    let (run_count, first_seed) = (parse_argument(1).unwrap_or(1_000), parse_argument(2).unwrap_or(0));
    match weir_simulation::run_seeds(first_seed..first_seed + run_count) {
        Ok(coverage) => {
            coverage.iter().for_each(|(name, count)| println!("{count:>12}  {name}"));
            println!("{run_count} runs from seed {first_seed}: every invariant held");
            ExitCode::SUCCESS
        }
        Err(trace) => {
            println!("{trace}");
            ExitCode::FAILURE
        }
    }
}

//! The `weir` binary.

/// librdkafka uses this allocator too. Unlike glibc's, jemalloc can be built to share one arena among all threads and
/// to return memory to the operating system.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    weir::cli::main()
}

//! The `deltaic` binary.

use std::process::ExitCode;

#[cfg(feature = "allocator")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // A panic on these threads, as of a decoder on a damaged file, comes back as an error.
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !std::thread::current().name().is_some_and(|name| name.starts_with("deltaic-cpu")) {
            print_panic(panic);
        }
    }));
    ExitCode::from(deltaic_cli::run(std::env::args_os()))
}

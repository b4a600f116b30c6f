#![no_main]

libfuzzer_sys::fuzz_target!(
    // Parquet's decoder may panic on a damaged file, and the library makes an error of that. Only a
    // panic that gets out is a finding.
    init: std::panic::set_hook(Box::new(|panic| eprintln!("{panic}"))),
|input: &[u8]| deltaic_fuzz::checkpoint::check(input));

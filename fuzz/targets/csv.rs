#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| deltaic_fuzz::csv::check(input));

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| deltaic_fuzz::sql::check(input));

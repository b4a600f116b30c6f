//! Help, completions and wrong usage.

use crate::common::Sandbox;

#[test]
fn wrong_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    assert!(sandbox.fails(2, &["wrote"]).contains("Usage"));
    assert!(sandbox.fails(2, &[]).contains("Usage"));
}

#[test]
fn a_malformed_option_is_not_repeated_since_it_may_be_a_secret() {
    let stderr = Sandbox::new().fails(2, &["completions", "bash", "--option", "hunter2"]);
    assert!(stderr.contains("--option takes KEY=VALUE") && !stderr.contains("hunter2"), "{stderr}");
}

#[test]
fn completions_know_the_flags() {
    assert!(Sandbox::new().ok(&["completions", "bash"]).contains("--option"));
}

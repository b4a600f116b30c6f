//! The keywords of every call that commits.

/// Gives them to any of the library's builders, which have these setters in common. They are the
/// last that a call takes: any other is refused.
macro_rules! with_commit {
    ($builder:expr, $keywords:expr) => {{
        let builder = $builder
            .set($keywords.take("if_version")?, |builder, version| builder.if_version(version))
            .set($keywords.text("note")?, |builder, note| builder.note(note))
            .set_pairs($keywords.properties("meta")?, |builder, key, value| {
                builder.meta(key, value)
            })
            .set($keywords.duration("conflict_timeout")?, |builder, timeout| {
                builder.conflict_timeout(timeout)
            });
        $keywords.finish()?;
        builder
    }};
}
pub(crate) use with_commit;

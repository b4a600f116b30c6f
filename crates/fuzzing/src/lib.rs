//! The properties that the targets in `fuzz/` assert, a module each. They are here so that the plain
//! tests replay every seed and past finding without a fuzzer.

pub mod checkpoint;
pub mod commit;
mod common;
pub mod csv;
pub mod deletion_vector;
pub mod ndjson;
pub mod partition;
pub mod replay;
pub mod schema;
pub mod sql;
pub mod statistics;

macro_rules! replay_seeds {
    ($($name:ident),*) => {
        #[cfg(test)]
        mod seeds {
            $(#[test]
            fn $name() {
                let seeds = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fuzz/seeds/", stringify!($name));
                for seed in std::fs::read_dir(seeds).unwrap().map(|seed| seed.unwrap().path()) {
                    println!("{}", seed.display());
                    crate::$name::check(&std::fs::read(seed).unwrap());
                }
            })*
        }
    };
}

replay_seeds!(
    checkpoint,
    commit,
    csv,
    deletion_vector,
    ndjson,
    partition,
    replay,
    schema,
    sql,
    statistics
);

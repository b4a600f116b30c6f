//! `merge`, `apply`, `delete` and `update`.

use crate::common::Sandbox;

#[test]
fn each_command_changes_rows_and_says_so() {
    let sandbox = Sandbox::new();
    sandbox.ok(&[
        "write",
        "t",
        sandbox.file("start.csv", "Order Id,shop,n\n1,a,1\n2,a,2\n3,b,3\n"),
    ]);
    let source = sandbox.file("source.csv", "Order Id,shop,n\n1,a,10\n3,a,30\n");
    assert_eq!(
        sandbox.ok(&["merge", "t", source, "--on", "Order Id,shop"]),
        "version 1: 1 inserted, 1 updated, 0 deleted\n"
    );

    let clauses = [
        "--when",
        "MATCHED AND t.shop = 'b' THEN DELETE",
        "--when",
        "MATCHED THEN UPDATE SET n = t.n + 1",
    ];
    let report = sandbox.json(
        &[&["merge", "t", source, "--on", "t.`Order Id` = s.`Order Id`"], &clauses[..]].concat(),
    );
    assert_eq!([&report["rows_updated"], &report["rows_deleted"]], [2, 1]);

    let changes = sandbox.file("changes.csv", "op,Order Id,shop,n\nU,2,c,5\nU,2,d,4\nD,1,,99\n");
    let apply = [
        "apply",
        "t",
        changes,
        "--key",
        "Order Id",
        "--op-column",
        "op",
        "--order-by",
        "n",
        "--writer-id",
        "w",
        "--epoch",
        "1",
    ];
    sandbox.ok(&apply);
    sandbox.ok(&["update", "t", "--set", "n = n * 2", "--set", "shop = upper(shop)"]);
    assert!(sandbox.ok(&apply).starts_with("skipped"));
    assert_eq!(sandbox.rows("t"), ["2,C,10", "3,A,62"]);

    sandbox.ok(&["delete", "t", "--where", "n > 50"]);
    assert!(sandbox.ok(&["delete", "t", "--where", "n > 50"]).starts_with("no row changed"));
    assert_eq!(sandbox.rows("t"), ["2,C,10"]);
    sandbox.fails(2, &["delete", "t"]);
    assert!(sandbox.fails(1, &["delete", "t", "--where", "m > 1"]).contains("no column `m`"));
}

#[test]
fn a_key_in_backticks_is_one_column_even_with_a_comma() {
    for (command, flag) in [("merge", "--on"), ("apply", "--key")] {
        let sandbox = Sandbox::new();
        sandbox.ok(&["write", "t", sandbox.file("old.ndjson", "{\"a,b\":1,\"a\":2,\"b\":3}\n")]);
        let source = sandbox.file("new.ndjson", "{\"a,b\":9,\"a\":2,\"b\":3}\n");
        sandbox.ok(&[command, "t", source, flag, "`a,b`"]);
        assert_eq!(sandbox.rows("t"), ["1,2,3", "9,2,3"], "{command}");
    }
}

#[test]
fn eight_processes_that_each_add_one_twenty_times_end_at_160() {
    let sandbox = Sandbox::new();
    let source = sandbox.file("row.csv", "id,n\n1,0\n");
    sandbox.ok(&["write", "t", source]);
    let add = ["merge", "t", source, "--on", "id", "--when", "MATCHED THEN UPDATE SET n = t.n + 1"];
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..20).for_each(|_| drop(sandbox.ok(&add))));
        }
    });
    assert_eq!(sandbox.rows("t"), ["1,160"]);
}

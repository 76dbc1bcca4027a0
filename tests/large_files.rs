//! Files that are within their limits of size, and as costly to read as they can be.

use std::process::Command;

/// Has `verb` read a file of `head`, as many `piece`s as fit in `mib` MiB, and `tail`, with 1 GiB of memory. The file
/// must be refused, in few words, which are returned.
fn refusal(verb: &str, mib: usize, [head, piece, tail]: [&str; 3]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        [head, &piece.repeat(((mib << 20) - 100) / piece.len()), tail].concat(),
    )
    .unwrap();
    let mut command = Command::new("sh");
    command.args([
        "-c",
        "ulimit -d 1048576 && exec \"$@\"",
        "-",
        env!("CARGO_BIN_EXE_netfold"),
    ]);
    let output = command
        .args(verb.split(' '))
        .arg(file.path())
        .output()
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(2) && said.len() < 4000,
        "{piece}: {said:.500}"
    );
    said
}

#[test]
fn too_many_tables_or_values_are_refused_before_they_are_parsed() {
    let said = refusal(
        "plan --topology",
        16,
        ["version = 1\nhost = [", "{a=1},", "]"],
    );
    assert!(said.contains("2796186 tables"), "{said}");
    let nest = format!("{}1{},", "[".repeat(60), "]".repeat(60));
    let said = refusal("plan --topology", 4, ["version = 1\nx = [", &nest, "]"]);
    assert!(said.contains("2062680 tables"), "{said}");
    let said = refusal(
        "plan --schedule",
        64,
        [r#"{"version": 1, "forwards": [{"ports": ["#, "0,", "0]}]}"],
    );
    assert!(said.contains("values at most"), "{said}");
    let said = refusal("report", 64, ["[", r#"{"a":0},"#, "0]"]);
    assert!(said.contains("objects and lists"), "{said}");
}

#[test]
fn an_error_quotes_a_short_piece_of_a_long_line() {
    let said = refusal("plan --topology", 1, ["version = 1\nhost = '", "a", "' b"]);
    assert!(
        said.contains("line 2") && said.contains("aaa…aaa"),
        "{said}"
    );
}

#[test]
#[ignore = "each file takes several seconds"]
fn the_costliest_files_that_are_parsed_fit_the_memory() {
    // Each has just under the most tables, or the most tokens, that its MiB may have.
    for (mib, piece) in [
        (9, "{ends=['aaaa:1','b:1']},"),
        (4, "{a=[1],b=[1],c=[1],d=[1],e=[1]},"),
        (
            5,
            "{a.b=[1],c.d=[1],e.f=[1],ggggggggggggggggggggggggggggg=[1]},",
        ),
        (4, "1,"),
        (4, "\n"),
    ] {
        let said = refusal(
            "plan --topology",
            mib,
            ["version = 1\nlink = [", piece, "]"],
        );
        assert!(!said.contains("tokens"), "{piece}: {said}");
    }
    refusal(
        "plan --schedule",
        64,
        [
            r#"{"version": 1, "forwards": [{"ports": ["#,
            "11111111,",
            "0]}]}",
        ],
    );
}

//! Checks the tables of `docs/mpi.md` against real calls.

use netfold_wire::calls::Call;

use super::*;

/// The cells of each row of the table under a heading.
fn table(heading: &str) -> Vec<Vec<&'static str>> {
    let section = include_str!("../../docs/mpi.md")
        .split_once(heading)
        .unwrap()
        .1;
    let rows = section
        .lines()
        .skip_while(|line| !line.starts_with('|'))
        .skip(2);
    let cells = |row: &'static str| row.split('|').skip(1).map(str::trim).collect();
    rows.take_while(|line| line.starts_with('|'))
        .map(cells)
        .collect()
}

fn quoted(cell: &str) -> Vec<&str> {
    cell.split('`').skip(1).step_by(2).collect()
}

/// The MPI handles in a table's cell, as C. A name in lower case is a variable of `table.c`, and a call that takes no
/// handle gets a zero.
fn handles(cell: &str) -> Vec<String> {
    let handle = |name: &str| match name.starts_with(char::is_lowercase) {
        true => name.into(),
        false => format!("MPI_{name}"),
    };
    let names = quoted(cell).into_iter().map(handle);
    names.chain(cell.is_empty().then(|| "0".into())).collect()
}

#[test]
fn each_call_has_the_outcome_of_its_row() {
    let (mut code, mut expected, mut calls) = (String::new(), json!({}), Vec::new());
    for row in table("## What is offloaded") {
        if row[0] != "The same" {
            calls = quoted(row[0]);
        }
        for call in &calls {
            let (ops, types) = (handles(row[1]), handles(row[2]));
            for (op, datatype) in ops.iter().flat_map(|op| types.iter().map(move |t| (op, t))) {
                let wait = "MPI_Wait(&request, MPI_STATUS_IGNORE);";
                let nonblocking = call
                    .strip_prefix('I')
                    .map(|rest| rest[..1].to_uppercase() + &rest[1..]);
                code += &match (nonblocking, call.strip_suffix("_init")) {
                    (Some(plain), _) => {
                        format!("MPI_{call}({plain}({op}, {datatype}), &request); {wait}\n")
                    }
                    (_, Some(plain)) => format!(
                        "PERSISTENT({plain})({plain}({op}, {datatype}), MPI_INFO_NULL, &request); MPI_Start(&request); {wait} MPI_Request_free(&request);\n"
                    ),
                    _ => format!("MPI_{call}({call}({op}, {datatype}));\n"),
                };
                let outcome = quoted(row[3]).pop().unwrap_or("offloaded");
                let count = &mut expected[call.to_lowercase()][outcome];
                *count = json!(count.as_u64().unwrap_or(0) + 4);
            }
        }
    }
    assert!(
        Call::ALL
            .iter()
            .all(|call| expected[call.name()].is_object()),
        "a call has no row"
    );

    for mpi in MPIS {
        let run = Run::new(&format!("-n 4 --always --mpi {mpi}"), "env", &["./table"]);
        fs::write(run.folder.path().join("calls.h"), &code).unwrap();
        let compiler = format!("mpicc.{mpi}");
        let run = run
            .building("table", &compiler, "tests/programs/table.c", "-I.")
            .succeed();
        for (call, counts) in run.report()["calls"].as_object().unwrap() {
            let mut outcomes = counts["reasons"].clone();
            if counts["offloaded"] != 0 {
                outcomes["offloaded"] = counts["offloaded"].clone();
            }
            assert_eq!(outcomes, expected[call], "{call} on {mpi}");
        }
        assert!(run.counters("/folds")[0] >= run.offloaded() / 4);
    }
}

#[test]
fn between_two_hosts_blocks_go_to_mpi() {
    let run = case("arguments strided_blocks", "mpich", "--topology star:2").succeed();
    assert_eq!(run.reasons(), json!({"no_gain": 20}));
}

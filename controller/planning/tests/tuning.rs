//! The table that `netfold tune` writes, and what the controller chooses by it.

use netfold_planning::estimate::Tuning;
use netfold_planning::{Planner, Topology};
use netfold_wire::Collective::{Allgather, Allreduce, Bcast};
use netfold_wire::control::FoldScope;

const TABLE: &str = r#"{"version": 1, "mpi": "Open MPI v4.1.4", "simulated": false, "rows": [
  {"hosts": 8, "collective": "allreduce", "bytes": 1000, "offload_us": 30, "host_us": 20},
  {"hosts": 8, "collective": "allreduce", "bytes": 200, "offload_us": 10, "host_us": 20},
  {"hosts": 2, "collective": "allreduce", "bytes": 1000, "offload_us": 10, "host_us": 20},
  {"hosts": 8, "collective": "allgather", "bytes": 4096, "offload_us": 10, "host_us": 20}
]}"#;

fn read(text: &str) -> Result<Tuning, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Tuning::read(file.path()).map_err(|error| error.to_string())
}

#[test]
fn measured_times_decide_as_far_as_they_reach() {
    let topology = Topology::load("tree:6").unwrap();
    let plan = Planner::default().plan_alone(&topology, 6, FoldScope::All);
    let mut estimate = plan.unwrap().estimate_on(&topology).unwrap();
    let table = estimate.table(Some(&read(TABLE).unwrap()), |_| true);
    let allreduce = [8, 590, 610, 1000, 2000].map(|bytes| table.gains(Allreduce, bytes));
    assert_eq!(allreduce, [true, true, false, false, false]);
    assert!(table.gains(Allgather, 6 * 4000) && !table.gains(Allgather, 6 * 5000));
    assert_eq!(
        table.sizes(Bcast),
        estimate.table(None, |_| true).sizes(Bcast)
    );

    estimate.is_squeezed = true;
    let table = estimate.table(Some(&read(TABLE).unwrap()), |_| true);
    assert!(table.gains(Allreduce, 8) && !table.gains(Allreduce, 1000));
    assert!(!table.gains(Allgather, 6 * 4000));
}

#[test]
fn a_table_reads_back_however_it_is_saved() {
    let table = read(TABLE).unwrap();
    assert_eq!(read(&table.to_json()).unwrap(), table);
    let windows = format!(
        "\u{feff}{}",
        TABLE
            .replace('\n', "\r\n")
            .replace("allreduce", "Allreduce")
    );
    assert_eq!(read(&windows).unwrap(), table);
}

#[test]
fn a_bad_table_is_refused_with_the_cause() {
    for (old, new, cause) in [
        ("\"version\": 1", "\"version\": 2", "has version 2"),
        ("\"version\": 1,", "", "missing field `version`"),
        ("allgather", "allgatherw", "is none of the collectives"),
        ("\"hosts\": 2", "\"hosts\": 0", "row 3: `hosts`"),
        ("\"offload_us\": 30", "\"offload_us\": -1", "row 1: times"),
        ("\"bytes\": 200", "\"bytes\": 1000", "row 2: an earlier row"),
    ] {
        let error = read(&TABLE.replace(old, new)).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

//! Models that are derived from the runs of other models, whose steps are known.

use netfold_study::replay::replay;
use netfold_study::scaling::derive;

use super::*;

fn derived(steps: &str, counts: [u32; 3], ranks: u32) -> (String, Program) {
    let text = derive(&counts.map(|ranks| model(ranks, 600, steps).unwrap()))
        .unwrap()
        .text;
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &text).unwrap();
    (text, Program::open(file.path(), Some(ranks)).unwrap())
}

#[test]
fn a_derived_model_predicts_four_times_the_ranks() {
    for (steps, words) in [
        (
            r#"{do = "halo", bytes = "64k", dimensions = 3, scale = -0.667}, {do = "compute", time = "1ms", scale = -1},
               {do = "allreduce", bytes = 8}, {do = "allreduce", bytes = 8, every = 2}, {do = "barrier", every = 7}"#,
            ["dimensions = 3", "scale = -0.667", "scale = -1\n"],
        ),
        (
            r#"{do = "compute", time = "400us", scale = -1}, {do = "compute", time = "20us"},
               {do = "halo", bytes = 64}, {do = "halo", bytes = 64}, {do = "barrier"}"#,
            [
                "repeat = 1200\n",
                "dimensions = 1",
                "time = \"10.000us\"\nscale = 0\n",
            ],
        ),
        (
            r#"{do = "compute", time = "50us", spread = "20%"}, {do = "allreduce", bytes = 8},
               {do = "allreduce", bytes = "1M", every = 100}, {do = "alltoall", bytes = "32k", scale = -2, every = 3}"#,
            [
                "bytes = 1048576\nevery = 100",
                "bytes = 512\nscale = -2",
                "bytes = 8\n",
            ],
        ),
    ] {
        let (text, program) = derived(steps, [4, 16, 8], 64);
        assert!(words.iter().all(|words| text.contains(words)), "{text}");
        let [time, wanted] = [program, model(64, 600, steps).unwrap()]
            .map(|one| replay(&one, &mut { LINKS }, 0).unwrap().time);
        assert!(
            time.abs_diff(wanted) < wanted / 25,
            "{time} against {wanted}:\n{text}"
        );
    }
}

#[test]
fn what_a_model_cannot_say_is_told() {
    let barriers = |ranks, repeat| model(ranks, repeat, r#"{do = "barrier"}"#).unwrap();
    let error = derive(&[barriers(2, 10), barriers(2, 10)]).err().unwrap();
    assert!(error.0.contains("two different numbers of ranks"));
    assert!(
        derive(&[barriers(2, 10), barriers(4, 10)])
            .unwrap()
            .warnings
            .is_empty()
    );
    let warnings = derive(&[barriers(2, 10), barriers(4, 20)])
        .unwrap()
        .warnings;
    assert!(
        warnings[0].contains("10 collective calls with -n 2 and 20 with -n 4"),
        "{warnings:?}"
    );
}

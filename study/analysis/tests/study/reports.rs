//! Reports as text, JSON and pages.

use netfold_study::Report;
use netfold_study::report::{Plot, Shape, Table, page};
use netfold_study::stats::Sample;
use serde_json::json;

use super::*;

fn report(name: &str, values: &[f64]) -> Report {
    let (mut report, mut table) = (
        Report::new(name.into()),
        Table::new("t", name, &[("name", name), ("x", "X"), ("y", "Y")]),
    );
    values
        .iter()
        .for_each(|value| table.push(json!({ "name": name, "x": value, "y": value })));
    table.plots.push(Plot::bars("name", "y"));
    let named = |shape| Plot {
        shape,
        series: Some("name".into()),
        panels: Some("name".into()),
        ..Plot::lines("x", "y")
    };
    table
        .plots
        .extend([Shape::Lines, Shape::LogLines, Shape::Histogram].map(named));
    report.tables.push(table);
    report.warnings.push(name.into());
    report
}

#[test]
fn names_stay_text_and_the_page_stands_alone() {
    let html = page(&[report("<script>&", &[1.0, 2.0])]);
    assert!(!html.contains("<script") && !html.contains("src=") && !html.contains("href="));
    assert_eq!(html.matches("<svg").count(), 4);
}

#[test]
fn any_numbers_can_be_plotted() {
    for values in [
        &[][..],
        &[0.0],
        &[5.0, 5.0],
        &[-1.0, 1e-300],
        &[1e308, -1e308, 1.0],
        &[1e20, 1e20],
        &[1.0, 1.0 + 1e-15],
    ] {
        assert!(!page(&[report("a", values)]).contains("cannot be drawn"));
    }
}

#[test]
fn json_of_version_1_is_read() {
    let json = r#"{"version": 1, "title": "T", "warnings": [], "notes": ["N"], "tables": [{"name": "t", "title": "U",
        "columns": [["a", "A"], ["b", "B"]], "rows": [{"a": "one", "b": 1234.56}, {"a": "two", "b": 7}], "is_plotted_only": false,
        "plots": [{"shape": "log_lines", "x": "a", "y": "b", "interval": null, "series": null, "panels": null}]}]}"#;
    let folder = TempDir::new().unwrap();
    let read = |text: &str| {
        fs::write(folder.path().join("a"), text).unwrap();
        Report::read(&folder.path().join("a"))
    };
    assert_eq!(
        read(json).unwrap().to_string(),
        "T\nN\n\nU\n  A       B\n  one  1235\n  two     7"
    );
    assert!(
        read(&json.replacen('1', "2", 1))
            .unwrap_err()
            .0
            .contains("it has version 2")
    );
}

#[test]
fn a_sample_gives_its_statistics() {
    let sample = Sample::new((0..=100).rev().map(f64::from));
    assert_eq!(
        [
            sample.median(),
            sample.quantile(0.995),
            sample.distribution().at(0.25)
        ],
        [50.0, 99.5, 25.0]
    );
    assert_eq!(
        Sample::new([4.0, 4.1, 8.0, 1.0]).histogram(),
        [(1.0, 1), (4.0, 2), (8.0, 1)]
    );
}

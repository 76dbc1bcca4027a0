//! `netfold plan`.

use std::process::Command;

use expect_test::expect;

fn plan(arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_netfold"));
    let output = command.arg("plan").args(arguments).output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn it_describes_each_card() {
    expect![[r#"
        tree: 2 cells, 5 hops, a window of up to 64
        card ash-nf
          cell0 folds ash, elm
          cell0 goes to birch-nf (port 1)
          cell1 goes to elm-nf (port 0), ash (port dma)
        card birch-nf
          cell1 folds cell0, birch, cedar
          cell1 goes to ash-nf (port 0), cedar-nf (port 1), birch (port dma)
        card cedar-nf
          cedar goes to birch-nf (port 0)
          cell1 goes to cedar (port dma)
        card elm-nf
          elm goes to ash-nf (port 1)
          cell1 goes to elm (port dma)
    "#]]
    .assert_eq(&plan(&[
        "--topology",
        "examples/ring.toml",
        "--algorithm",
        "Tree",
    ]));
}

#[test]
fn its_json_is_a_versioned_schedule() {
    let printed: serde_json::Value =
        serde_json::from_str(&plan(&["--topology", "star:2", "--json"])).unwrap();
    let schedule = serde_json::json!({
        "version": 1,
        "members": [
            {"name": "member0", "host": "h0", "result": "cell0"},
            {"name": "member1", "host": "h1", "result": "cell0"},
        ],
        "cells": [{"name": "cell0", "card": "c0", "inputs": [
            {"sender": "member0", "fold": true},
            {"sender": "member1", "fold": true},
        ]}],
        "forwards": [{"card": "c0", "sender": "cell0", "ports": [0, 1]}],
    });
    assert_eq!(printed, schedule);
}

#[test]
fn graphviz_reads_its_drawing() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, plan(&["--topology", "fattree:4", "--dot"])).unwrap();
    let output = Command::new("dot").arg("-Tplain").arg(file.path()).output();
    let laid_out = String::from_utf8(output.expect("install the package graphviz").stdout).unwrap();
    assert_eq!(laid_out.matches("\nnode ").count(), 16 + 16 + 20);
    assert!(laid_out.matches("\nedge ").count() >= 16 + 48 && laid_out.contains("#d55e00"));
}

#[test]
fn the_picture_has_an_arrow_each_way_to_each_host() {
    let picture = plan(&["--topology", "star:3", "--svg"]);
    for (colour, starts_at_the_card) in [("#0072b2", false), ("#d55e00", true)] {
        let stroke = format!("stroke=\"{colour}\"");
        let arrows = Vec::from_iter(picture.lines().filter(|line| line.contains(&stroke)));
        assert_eq!(arrows.len(), 3);
        for arrow in arrows {
            let start = arrow.split(['M', ' ']).nth(2).unwrap().split(',');
            let from_centre: f64 = start.map(|x| x.parse::<f64>().unwrap().abs()).sum();
            assert_eq!(from_centre < 60.0, starts_at_the_card, "{arrow}");
        }
    }
}

#[test]
fn a_name_stays_text_in_both_drawings() {
    const NAME: &str = r#"<b>&lt;\N"]}"#;
    let file = tempfile::NamedTempFile::new().unwrap();
    let schedule = plan(&["--topology", "star:2", "--json"]);
    std::fs::write(
        &file,
        schedule.replace("\"cell0\"", &serde_json::json!(NAME).to_string()),
    )
    .unwrap();
    let draw = |form| {
        plan(&[
            "--topology",
            "star:2",
            "--schedule",
            file.path().to_str().unwrap(),
            form,
        ])
    };
    let (picture, graph) = (draw("--svg"), draw("--dot"));
    std::fs::write(&file, graph).unwrap();
    let laid_out = Command::new("dot")
        .arg("-Tjson")
        .arg(file.path())
        .output()
        .unwrap();
    let laid_out: serde_json::Value = serde_json::from_slice(&laid_out.stdout).unwrap();
    let steps = laid_out["objects"][0]["_ldraw_"].as_array().unwrap();
    assert_eq!(steps.last().unwrap()["text"], NAME);
    assert!(picture.contains("&lt;b&gt;&amp;lt;"), "{picture}");
}

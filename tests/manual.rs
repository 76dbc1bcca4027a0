//! Checks that everything to which the manual refers exists.

use std::fs;
use std::path::{Path, PathBuf};

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let docs = fs::read_dir("docs")
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = docs
        .filter(|path| path.extension().unwrap() == "md")
        .chain(["README.md".into()]);
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

fn anchor(heading: &str) -> String {
    let words = heading
        .trim_start_matches('#')
        .trim()
        .to_lowercase()
        .replace(' ', "-");
    words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
}

#[test]
fn every_link_leads_somewhere() {
    for (page, text) in pages() {
        let links = text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_heading = |text: String| {
                text.lines()
                    .any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            let found = target.exists()
                && (wanted.is_empty() || fs::read_to_string(&target).is_ok_and(has_heading));
            assert!(found, "{}: {link}", page.display());
        }
        assert!(
            !text.contains("-->\n<!-- end"),
            "{}: a table is empty",
            page.display()
        );
    }
}

#[test]
fn the_architecture_names_real_files() {
    let text = fs::read_to_string("docs/architecture.md").unwrap();
    let paths = Vec::from_iter(
        text.split('`')
            .skip(1)
            .step_by(2)
            .filter(|code| code.contains('/') && !code.contains(' ')),
    );
    assert!(paths.len() > 30);
    for path in paths {
        assert!(Path::new(path).exists(), "{path}");
    }
}

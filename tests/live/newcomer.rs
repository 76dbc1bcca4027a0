//! What a new user meets first: the README's commands, the packages, and `netfold-mpiexec`.

use std::os::unix::fs::symlink;

use super::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const NETFOLD_MPIEXEC: &str = env!("CARGO_BIN_EXE_netfold-mpiexec");

/// Runs a line of shell in `folder`, with the built programs on the PATH. Returns both streams.
pub fn shell(folder: &Path, line: &str) -> (Option<i32>, String) {
    let binaries = Path::new(NETFOLD).parent().unwrap();
    let output = Command::new("bash")
        .args([
            "-o",
            "pipefail",
            "-c",
            &format!("exec 2>&1; PATH=$NETFOLD_BINARIES:$PATH; {line}"),
        ])
        .current_dir(folder)
        .env("NETFOLD_BINARIES", binaries)
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
        .output()
        .unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

#[track_caller]
pub fn succeed(folder: &Path, line: &str) -> String {
    let (status, said) = shell(folder, line);
    assert_eq!(status, Some(0), "{line}\n{said}");
    said
}

pub fn folder_with(names: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in names {
        symlink(Path::new(ROOT).join(name), folder.path().join(name)).unwrap();
    }
    folder
}

#[test]
fn the_readme_does_what_it_shows() {
    let folder = folder_with(&["examples"]);
    let readme = include_str!("../../README.md");
    let (mut ran, mut left) = (0, Vec::new());
    for block in readme.split("```").skip(1).step_by(2) {
        let steps = match block.split_once('\n').unwrap() {
            ("sh", lines) => Vec::from_iter(lines.lines().map(|line| (line, None))),
            ("console", session) => Vec::from_iter(session.split("$ ").skip(1).map(|step| {
                let (line, shown) = step.split_once('\n').unwrap();
                (line, Some(shown))
            })),
            (kind, _) => panic!("a block of {kind} would not be run"),
        };
        for (line, shown) in steps {
            let said = match line.split(' ').next().unwrap() {
                "scripts/test" | "cargo" => {
                    left.push(line.split("  ").next().unwrap());
                    continue;
                }
                "scripts/example" => succeed(ROOT.as_ref(), line),
                _ => succeed(folder.path(), line),
            };
            assert!(shown.is_none_or(|shown| shown == said), "{line}\n{said}");
            ran += 1;
        }
    }
    // Two commands are skipped: `scripts/test` runs this test, and `scripts/check-install` tries `cargo install`.
    assert_eq!(
        (ran, left),
        (8, vec!["scripts/test", "cargo install --path . --locked"])
    );
}

#[test]
fn the_package_and_the_tarball_run_the_example() {
    let folder = TempDir::new().unwrap();
    let run = |line: &str| succeed(folder.path(), line);
    run(&format!(
        "'{ROOT}/scripts/package' out && dpkg-deb --extract out/*.deb deb"
    ));
    run("mkdir tar && tar -xf out/*.tar.gz -C tar --strip-components 1 && diff -r tar deb/usr");
    let needs = run("dpkg-deb --field out/*.deb Depends");
    assert!(
        needs.split(", ").all(|package| package.starts_with("lib")),
        "{needs}"
    );
    run("mpicc tar/share/doc/netfold/examples/pi.c -o pi");
    assert!(run("tar/bin/netfold-mpiexec -n 2 --require-offload ./pi").contains("4 folds"));
    assert!(run("zcat tar/share/man/man1/netfold-bench.1.gz").contains("netfold bench bcast"));
    let page = run("zcat tar/share/man/man1/netfold-exec.1.gz");
    for words in [".SH EXAMPLES\n  mpirun", "NETFOLD_MIN_SIZE", "README.md"] {
        assert!(page.contains(words), "{page}");
    }
    run(
        "cd tar/share/doc/netfold && ls LICENSE && cd docs && grep -oh '](\\.\\./[^)#]*' *.md | cut -c 3- | xargs ls",
    );
    for (typed, offered) in [
        ("run --pc", "--pcap"),
        ("run --algorithm bi", "binomial"),
        ("bench allr", "allreduce"),
    ] {
        let complete = format!(
            "source tar/share/bash-completion/completions/netfold; COMP_WORDS=(netfold {typed}); \
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _netfold netfold ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo $COMPREPLY"
        );
        assert_eq!(run(&complete).trim(), offered);
    }
}

#[test]
fn the_stand_in_takes_each_launchers_options() {
    for (mpi, options) in [
        (
            "openmpi",
            "--oversubscribe -host a,b --bind-to=core -np 3 -x 'WORD=a b'",
        ),
        ("mpich", "-hosts a,b -ppn 2 -n 3 -genv WORD 'a b'"),
    ] {
        let (folder, pi) = (TempDir::new().unwrap(), compile("examples/pi.c", mpi));
        // Even when linked under the real launcher's names, netfold-mpiexec must not mistake itself for that launcher.
        for name in ["mpiexec", "mpirun"] {
            symlink(NETFOLD_MPIEXEC, folder.path().join(name)).unwrap();
        }
        let said = succeed(
            folder.path(),
            &format!(
                "PATH=$PWD:$PATH NETFOLD_MPIEXEC_OPTIONS='--topology star:2 --always --report r.json --quiet' \
            mpiexec {options} --topology ring:3 sh -c 'test \"$WORD$1\" = \"a b-np\" && exec $0' {} -np",
                pi.display()
            ),
        );
        assert_eq!(
            said,
            "pi is about 3.1415926536, from 1000000 steps on 3 ranks\n"
        );
        let report: Value =
            serde_json::from_slice(&fs::read(folder.path().join("r.json")).unwrap()).unwrap();
        let cards = report["cards"].as_array().unwrap();
        assert_eq!(
            (cards.len(), &report["calls"]["bcast"]["offloaded"]),
            (3, &json!(3))
        );
        assert!(cards.iter().any(|card| card["folds"] == 4));
    }
}

#[test]
fn the_stand_in_gives_the_programs_status_or_names_the_mistake() {
    for (line, status, words) in [
        ("netfold-mpiexec -n 1 sh -c 'exit 7'", 7, ""),
        (
            "netfold-mpiexec -n 2 --display-map true",
            2,
            "--mpirun-options='--display-map ...'",
        ),
        (
            "netfold-mpiexec -n 1 true : -n 1",
            2,
            "a program is missing",
        ),
        ("netfold-mpiexec -ppn 2 true", 2, "add -n RANKS"),
        ("netfold-mpiexec --host localhost:2 true", 2, "add -n RANKS"),
        (
            "NETFOLD_MPIEXEC_OPTIONS='--topolgy ring:4' netfold-mpiexec true",
            2,
            "OPTIONS: netfold does not know the option --topolgy, though it has --topology",
        ),
        ("netfold-mpiexec -genv A", 2, "-genv lacks a value"),
        (
            "NETFOLD_MPIEXEC_OPTIONS=ring:4 netfold-mpiexec true",
            2,
            "`ring:4` is not an option",
        ),
        (
            "netfold run --mpirun-options '-np 2' -- true",
            2,
            "netfold's own -n",
        ),
    ] {
        let (ended, said) = shell(ROOT.as_ref(), line);
        assert!(
            ended == Some(status) && said.contains(words),
            "{line}: {ended:?} {said}"
        );
    }
}

#[test]
fn the_program_is_found_where_the_launcher_is_told_to_work() {
    let folder = TempDir::new().unwrap();
    let run = |line: &str| succeed(folder.path(), line);
    run("mkdir there && ln -s /bin/false program && ln -s /bin/ls there/program");
    for line in [
        "netfold-mpiexec -n 1 --quiet --mpi openmpi -wdir there ./program",
        "netfold-mpiexec -n 1 --quiet --mpi mpich -wdir there program",
        "netfold run -n 1 --quiet --mpi mpich --mpirun-options=-wdir=there ./program",
    ] {
        assert_eq!(run(line), "program\n", "{line}");
    }
}

#[test]
fn a_rehearsal_warns_of_a_name_that_open_mpi_refuses() {
    let folder = folder_with(&["examples"]);
    // `netfold sim` is stopped once it has said that its boards are up.
    let line = "sed s/left/büro/ examples/star.toml > t.toml; coproc { exec netfold sim --topology t.toml 2>&1; }; \
        sed '/boards are up/q' <&$COPROC; kill $COPROC_PID; wait";
    let said = succeed(folder.path(), line);
    assert!(said.contains("will refuse the host name `büro`"), "{said}");
}

#[test]
fn options_for_mpirun_replace_netfolds_own() {
    let line = "RUST_LOG=info netfold run -n 1 --mpi openmpi --mpirun-options '--bind-to core --tag-output' -- echo hello";
    let said = succeed(ROOT.as_ref(), line);
    assert!(said.contains("<stdout>:hello"), "{said}");
    assert_eq!(said.matches("--bind-to").count(), 1, "{said}");
}

//! Examples for each command's help, and that help as completions and man pages.

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use netfold_launch::failure::{print, usage_error};
use netfold_wire::Collective;
use netfold_wire::codec::Element;

/// Each line appears in the help of the subcommand that follows `netfold` in the line.
const EXAMPLES: &str = "\
netfold run -n 8 -- ./program
netfold run --topology ring:4 --loss 1% --require-offload -- ./program
netfold run -n 4 --pcap frames.pcapng --timeline timeline.json -- ./program
netfold mpiexec -np 4 ./program
netfold mpiexec -n 4 --oversubscribe -x SEED=7 --topology ring:4 ./program
netfold bench bcast
netfold bench bcast --sizes 8 --loop 400 --root rotate
netfold bench allreduce --topology openflow:8 --algorithm all --sizes 8,4KiB
netfold bench allreduce --topology openflow:N -n 4,8,16 --link-rate 10G,25G --store rows --json > sweep.json
netfold bench allreduce --topology leafspine:2x4x1 --sizes 4KiB --traffic 0,50% --jobs 1,2
mpirun -n 32 netfold bench allreduce -n 8,64,512 --skew 10us --seed 1-20 --store rows --split
netfold bench allreduce --sizes 8 --waveform c0.vcd --waveform-card c0
netfold campaign --scenarios 20
netfold plan --topology ring:4
netfold plan --topology openflow:8 --algorithm doubling --json > mine.json
netfold profile -n 8 -- ./program
netfold census program.trace
netfold model 4.trace 8.trace 16.trace > model.toml
netfold predict program.trace --topology tree:8
netfold predict program.trace --latency 50us --bandwidth 1Gb/s --html page.html
netfold emulate -n 2 --latency 50us --bandwidth 1Gb/s -- ./program
netfold sensitivity -n 2 -- ./program
netfold sensitivity --replay program.trace --latency 20us,100us,1ms
netfold costs --html costs.html
netfold report census.json prediction.json --html page.html
netfold report sweep.json --x ranks --y speed-up --series link-rate --svg figure.svg
netfold controller --topology topology.toml
netfold controller --topology topology.toml --listen 0.0.0.0 --secret-file secret
netfold agent --card sume --device nf0
netfold agent --host node2 --interface enp1s0 --listen 0.0.0.0 --secret-file secret
mpirun --host node1,node2 netfold exec --controller node1 -- ./program
mpirun --host node1,node2,node3,node4 netfold tune --controller node1 --output tuning.json
netfold status --controller node1 --json
netfold doctor --agent node1,node2,node3,node4 --write topology.toml
netfold doctor --topology topology.toml
netfold selftest
netfold selftest --board opennic --device enp3s0f0
netfold sim --topology attached:4
netfold dissector > ~/.local/lib/wireshark/plugins/netfold.lua
netfold completions bash > ~/.local/share/bash-completion/completions/netfold
netfold manpages ~/.local/share/man/man1";

const FOOTER: &str = "\
`netfold COMMAND --help` has each command's options, and examples.
RUST_LOG=info or debug logs what netfold does, and NO_COLOR=1 turns colours off.";

const SEE_ALSO: &str = "\
.SH \"SEE ALSO\"
The manual starts at README.md, which the packages put into share/doc/netfold.
";

fn examples(command: &str) -> impl Iterator<Item = &'static str> {
    EXAMPLES.lines().filter(move |line| {
        let mut words = line.split(' ').skip_while(|&word| word != "netfold");
        words.nth(1) == Some(command)
    })
}

pub fn command() -> clap::Command {
    crate::Command::command()
        .after_help(FOOTER)
        .mut_subcommands(|command| {
            let lines =
                String::from_iter(examples(command.get_name()).map(|line| format!("\n  {line}")));
            command.after_help(format!("Examples:{lines}"))
        })
}

fn visible_subcommands(command: &clap::Command) -> impl Iterator<Item = &clap::Command> {
    command.get_subcommands().filter(|sub| !sub.is_hide_set())
}

/// The values that shell completion offers for an argument. The argument's parser accepts other spellings too.
fn choices(argument: &str) -> Option<Vec<&'static str>> {
    Some(match argument {
        "algorithm" => crate::fabric::algorithms(),
        "multicast" => vec!["on", "off"],
        "transport" => vec!["raw", "udp", "unix"],
        "collective" => Collective::ALL.iter().map(|one| one.name()).collect(),
        "datatype" => Element::ALL.iter().map(|one| one.name()).collect(),
        #[cfg(feature = "sim")]
        "op" => crate::bench::ops(),
        _ => return None,
    })
}

pub fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    // clap_complete would offer hidden subcommands too, so it gets a copy of the command without them.
    let root = command();
    let with_choices = |argument: clap::Arg| match choices(argument.get_id().as_str()) {
        Some(choices) => argument.value_parser(choices),
        None => argument,
    };
    let mut visible = clap::Command::new("netfold")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(
            visible_subcommands(&root).map(|command| command.clone().mut_args(with_choices)),
        );
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut visible, "netfold", &mut script);
    print(String::from_utf8(script)?)
}

pub fn manpages(folder: &Path) -> Result<ExitCode> {
    let mut root = command().disable_help_subcommand(true);
    root.build();
    for command in visible_subcommands(&root).chain([&root]) {
        let page = clap_mangen::Man::new(command.clone())
            .source(concat!("netfold ", env!("CARGO_PKG_VERSION")));
        let mut roff = Vec::new();
        page.render(&mut roff)?;
        let roff = String::from_utf8(roff)?
            .replace(".SH EXTRA\nExamples:\n", ".SH EXAMPLES\n")
            .replace(".SH EXTRA", ".SH NOTES");
        let path = folder.join(page.get_filename());
        (fs::create_dir_all(folder).and_then(|()| fs::write(path, roff + SEE_ALSO))).map_err(
            |cause| usage_error(format!("cannot write into {}: {cause}", folder.display())),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_and_takes_them() {
        command().debug_assert();
        for shown in visible_subcommands(&command()) {
            let lines = Vec::from_iter(examples(shown.get_name()));
            assert!(!lines.is_empty(), "{} has no example", shown.get_name());
            for line in lines {
                let words = line.split(' ').skip_while(|&word| word != "netfold");
                let parsed = command().try_get_matches_from(words.take_while(|&word| word != ">"));
                parsed.unwrap_or_else(|error| panic!("{line}: {error}"));
            }
        }
    }
}

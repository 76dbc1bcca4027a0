//! `netfold mpiexec`: turns a launcher's command line into one of `netfold run`.

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ContextKind;
use clap::{Args, FromArgMatches};
use netfold_launch::RANK_FLAGS;
use netfold_launch::failure::usage_error;

use crate::run;

const OPTIONS_ENV: &str = "NETFOLD_MPIEXEC_OPTIONS";

/// Launcher options that place ranks. They are dropped, because netfold starts every rank on this machine.
/// In this table and the next two, an entry is an option without its dashes, and its number of values.
const PLACEMENT_OPTIONS: &[(&str, usize)] = &[
    ("allow-run-as-root", 0),
    ("oversubscribe", 0),
    ("use-hwthread-cpus", 0),
    ("bind-to", 1),
    ("rank-by", 1),
    ("launcher", 1),
];
/// Launcher options that place ranks and, without `-n`, also set their number. They are dropped, so `-n` is required.
const RANK_COUNT_OPTIONS: &[(&str, usize)] = &[
    ("map-by", 1),
    ("H", 1),
    ("host", 1),
    ("hosts", 1),
    ("f", 1),
    ("hostfile", 1),
    ("machinefile", 1),
    ("N", 1),
    ("npernode", 1),
    ("ppn", 1),
];
/// Launcher options that are passed to the real launcher.
const FORWARDED_OPTIONS: &[(&str, usize)] = &[
    ("l", 0),
    ("prepend-rank", 0),
    ("tag-output", 0),
    ("timestamp-output", 0),
    ("merge-stderr-to-stdout", 0),
    ("envall", 0),
    ("genvall", 0),
    ("x", 1),
    ("stdin", 1),
    ("wd", 1),
    ("wdir", 1),
    ("env", 2),
    ("genv", 2),
    ("mca", 2),
    ("gmca", 2),
];

#[derive(Args)]
#[command(version)]
pub struct Options {
    /// Options of mpiexec or of `netfold run`, and then the program and its arguments. Options in
    /// NETFOLD_MPIEXEC_OPTIONS come before these
    #[arg(
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "WORDS"
    )]
    words: Vec<OsString>,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let preset = env::var_os(OPTIONS_ENV).unwrap_or_default();
    let preset = shlex::split(&preset.to_string_lossy())
        .ok_or_else(|| usage_error(format!("{OPTIONS_ENV}: a quote is not closed")))?;
    let command = run::Options::augment_args(clap::Command::new("netfold run"))
        .args_override_self(true)
        .no_binary_name(true);
    let mut arguments = RunArguments::default();
    let stray = (arguments.add(&command, preset.into_iter().map(Into::into).collect()))
        .map_err(|cause| usage_error(format!("{OPTIONS_ENV}: {cause}")))?;
    if let Some(word) = stray.first() {
        let word = word.display();
        return Err(usage_error(format!(
            "{OPTIONS_ENV}: `{word}` is not an option"
        )));
    }
    let program = arguments.add(&command, options.words)?;
    let words = arguments
        .options
        .into_iter()
        .chain(["--".into()])
        .chain(program);
    let matches = command.get_matches_from(words);
    if let Some(flag) = arguments
        .rank_count_flag
        .filter(|_| !matches.contains_id("ranks"))
    {
        return Err(usage_error(format!(
            "{flag} places ranks on real hosts, and netfold cannot count them from that: add -n RANKS"
        )));
    }
    let options = run::Options::from_arg_matches(&matches);
    run::run(options.unwrap_or_else(|error| error.exit()))
}

#[derive(Default)]
struct RunArguments {
    /// The options for `netfold run`.
    options: Vec<OsString>,
    /// The last of the [`RANK_COUNT_OPTIONS`] that was dropped.
    rank_count_flag: Option<String>,
}

impl RunArguments {
    /// Translates the options at the start of `words`, and returns the rest.
    fn add(&mut self, run: &clap::Command, words: Vec<OsString>) -> Result<Vec<OsString>> {
        let (mut words, options) = (words.into_iter().peekable(), &mut self.options);
        while let Some(word) = words.next_if(|word| word.as_encoded_bytes().starts_with(b"-")) {
            let text = word.to_string_lossy().into_owned();
            let (flag, joined) = text
                .split_once('=')
                .map_or((&*text, 0), |(flag, _)| (flag, 1));
            let name = flag.trim_start_matches('-');
            let mut values = |count: usize| {
                let values = Vec::from_iter(words.by_ref().take(count.saturating_sub(joined)));
                match values.len() + joined < count {
                    true => Err(usage_error(format!("{flag} lacks a value"))),
                    false => Ok(values),
                }
            };
            let value_count =
                |table: &[(&str, usize)]| Some(table.iter().find(|known| known.0 == name)?.1);
            let own = run.get_arguments().find(|own| {
                let long = own.get_long().map(|long| format!("--{long}"));
                let short = own.get_short().map(|short| format!("-{short}"));
                long.as_deref() == Some(flag) || short.as_deref() == Some(flag)
            });
            if text == "--" {
                break;
            } else if RANK_FLAGS.contains(&flag) {
                options.push(text.replacen(flag, "-n", 1).into());
                options.extend(values(1)?);
            } else if let Some(own) = own {
                options.push(word);
                options.extend(values(own.get_action().takes_values().into())?);
            } else if let Some(count) = value_count(PLACEMENT_OPTIONS) {
                values(count)?;
            } else if let Some(count) = value_count(RANK_COUNT_OPTIONS) {
                values(count)?;
                self.rank_count_flag = Some(flag.into());
            } else if let Some(count) = value_count(FORWARDED_OPTIONS) {
                let values = values(count)?;
                let all = [&word].into_iter().chain(&values);
                let all = Vec::from_iter(all.map(|word| word.to_string_lossy()));
                let quoted = shlex::try_join(all.iter().map(|word| &**word))?;
                options.push(format!("--mpirun-options={quoted}").into());
            } else {
                return Err(unknown_option(run, flag));
            }
        }
        Ok(words.collect())
    }
}

fn unknown_option(run: &clap::Command, flag: &str) -> anyhow::Error {
    let error = run.clone().try_get_matches_from([flag]).err();
    let suggestion = error.and_then(|error| error.get(ContextKind::SuggestedArg).cloned());
    usage_error(format!(
        "netfold does not know the option {flag}{}: to have the real mpirun take it, write --mpirun-options='{flag} ...'",
        suggestion.map_or(String::new(), |own| format!(", though it has {own}")),
    ))
}

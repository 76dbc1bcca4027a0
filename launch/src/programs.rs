//! The programs of one job, as in `-n 2 ./a : -n 6 ./b`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;

use crate::failure::{say, usage_error};
use crate::preload::find_program;
use crate::{MAX_RANKS, Options, RANK_FLAGS};

/// The launchers' options that apply to one program, each with its number of values.
const PROGRAM_OPTIONS: [(&str, usize); 4] = [("wd", 1), ("wdir", 1), ("x", 1), ("env", 2)];

pub(crate) struct Program {
    /// `None` only in a job of one program.
    pub ranks: Option<usize>,
    /// The options that the launcher gets for this program.
    pub options: Vec<OsString>,
    /// The folder in which the program runs.
    pub folder: PathBuf,
    /// The program and its arguments.
    pub words: Vec<OsString>,
}

pub struct Programs(pub(crate) Vec<Program>);

impl Programs {
    /// `ranks` and `options` are netfold's own, which are the first program's.
    pub fn parse(options: &Options, ranks: Option<usize>, mut words: &[OsString]) -> Result<Self> {
        let mut programs = Vec::new();
        loop {
            let is_separator = |&at: &usize| words[at] == ":" && starts_program(&words[at + 1..]);
            let end = (0..words.len()).find(is_separator);
            let (ranks, folder) = match programs.is_empty() {
                true => (ranks, options.working_folder()),
                false => (None, ".".into()),
            };
            programs.push(Program::parse(
                ranks,
                folder,
                &words[..end.unwrap_or(words.len())],
            )?);
            let Some(end) = end else { break };
            words = &words[end + 1..];
        }
        let has_word =
            |pair: &&[OsString]| pair[0] == ":" && !pair[1].as_encoded_bytes().starts_with(b"-");
        if let Some(pair) =
            (programs.iter()).find_map(|program| program.words.windows(2).find(has_word))
        {
            say(format!(
                "`: {0}` is passed on as arguments, since `{0}` is no program",
                pair[1].display()
            ));
        }
        if programs.len() > 1 {
            (programs.iter_mut()).for_each(|program| _ = program.ranks.get_or_insert(1));
        }
        let programs = Self(programs);
        match programs.ranks() {
            Some(ranks) if ranks > MAX_RANKS => Err(usage_error(format!(
                "these programs have {ranks} ranks, and a job at most {MAX_RANKS}"
            ))),
            _ => Ok(programs),
        }
    }

    /// The ranks of all programs together, if the user has given them.
    pub fn ranks(&self) -> Option<usize> {
        self.0.iter().map(|program| program.ranks).sum()
    }
}

/// Whether the words after a `:` can be another program. If not, the `:` is an argument.
fn starts_program(words: &[OsString]) -> bool {
    let text = Vec::from_iter(words.iter().take(3).map(|word| word.to_string_lossy()));
    match &text[..] {
        [] => false,
        [first, ..] if !first.starts_with('-') => {
            first.contains('/') || find_program(&words[0], ".".as_ref()).is_ok()
        }
        [_, value] => value.parse::<usize>().is_ok(),
        others => others.len() > 2,
    }
}

impl Program {
    fn parse(ranks: Option<usize>, folder: PathBuf, mut words: &[OsString]) -> Result<Self> {
        let mut program = Self {
            ranks,
            options: Vec::new(),
            folder,
            words: Vec::new(),
        };
        while let Some(flag) = words
            .first()
            .and_then(|word| word.to_str())
            .filter(|word| word.starts_with('-'))
        {
            let (name, is_count) = (flag.trim_start_matches('-'), RANK_FLAGS.contains(&flag));
            let known = PROGRAM_OPTIONS.iter().find(|known| known.0 == name);
            let Some(values) = known.map(|known| known.1).or(is_count.then_some(1)) else {
                return Err(usage_error(format!(
                    "{flag}: a program can have -n, -wdir, -x and -env of its own, and other options go before the first program"
                )));
            };
            let (option, rest) = (words.split_at_checked(1 + values))
                .ok_or_else(|| usage_error(format!("{flag} lacks a value")))?;
            if is_count {
                let ranks = crate::ranks(&option[1].to_string_lossy());
                program.ranks =
                    Some(ranks.map_err(|cause| usage_error(format!("{flag}: {cause}")))?);
            } else {
                program.options.extend_from_slice(option);
            }
            if name.starts_with("wd") {
                program.folder = option[1].clone().into();
            }
            words = rest;
        }
        if words.is_empty() {
            return Err(usage_error(
                "a program is missing: write `-n 2 ./a : -n 6 ./b`",
            ));
        }
        program.words = words.into();
        Ok(program)
    }
}

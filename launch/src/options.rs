//! The options of every command that starts `mpirun`.

use std::path::PathBuf;
use std::time::Duration;

use super::RANK_FLAGS;
use super::mpirun::Mpi;

#[derive(Clone)]
struct ShellWords(Vec<String>);

#[derive(clap::Args)]
#[group(id = "mpirun")]
pub struct Options {
    /// Whose mpirun to use [default: the MPI that the program is linked with]
    #[arg(long, ignore_case = true)]
    pub(super) mpi: Option<Mpi>,
    /// More options for that mpirun, split as a shell would split them
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true, value_parser = split_words)]
    mpirun_options: Vec<ShellWords>,
    /// Stop the program after this long, and exit with 124; 0 is no limit
    #[arg(long, value_name = "TIME", value_parser = netfold_study::units::wall_time)]
    timeout: Option<Duration>,
}

impl Options {
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.filter(|limit| !limit.is_zero())
    }

    /// The ranks' working folder: the last `-wd` or `-wdir` in `--mpirun-options`, or else the current folder.
    pub(super) fn working_folder(&self) -> PathBuf {
        let words = self.mpirun_options();
        let mut folders = words.iter().enumerate().filter_map(|(at, word)| {
            let (flag, joined) = word.split_once('=').unzip();
            let name = flag.unwrap_or(word).strip_prefix('-')?;
            let value = joined.or(words.get(at + 1).map(String::as_str));
            value.filter(|_| ["wd", "wdir"].contains(&name.trim_start_matches('-')))
        });
        folders.next_back().unwrap_or(".").into()
    }

    pub(super) fn mpirun_options(&self) -> Vec<String> {
        self.mpirun_options
            .iter()
            .flat_map(|words| words.0.clone())
            .collect()
    }
}

fn split_words(text: &str) -> Result<ShellWords, &'static str> {
    let words = shlex::split(text).ok_or("a quote is not closed")?;
    if words.iter().any(|word| RANK_FLAGS.contains(&word.as_str())) {
        return Err("give the number of ranks to netfold's own -n");
    }
    Ok(ShellWords(words))
}

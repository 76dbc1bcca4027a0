//! Lets each of a group of options take a list.

use std::marker::PhantomData;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

/// The options of `T`, each with a list of values. All must be long options that take one value.
pub struct Swept<T> {
    /// For each option that has values, `--name=value` for each.
    lists: Vec<Vec<String>>,
    options: PhantomData<T>,
}

impl<T: Args> Swept<T> {
    fn command() -> Command {
        T::augment_args(Command::new("netfold").no_binary_name(true))
    }

    pub fn count(&self) -> usize {
        self.lists
            .iter()
            .map(Vec::len)
            .fold(1, usize::saturating_mul)
    }

    /// A `T` for each combination of values. The last option varies fastest.
    pub fn combinations(&self) -> Result<Vec<T>, clap::Error> {
        let mut command = Self::command();
        let combination = |mut number: usize| {
            let words = self.lists.iter().rev().map(|list| {
                let word = &list[number % list.len()];
                number /= list.len();
                word
            });
            T::from_arg_matches(&command.try_get_matches_from_mut(words)?)
        };
        (0..self.count()).map(combination).collect()
    }
}

impl<T: Args> Args for Swept<T> {
    fn augment_args(command: Command) -> Command {
        let own = Self::command();
        T::augment_args(command).mut_args(|option| {
            match own
                .get_arguments()
                .any(|own| own.get_id() == option.get_id())
            {
                true => option.action(ArgAction::Append).value_delimiter(','),
                false => option,
            }
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: Args> FromArgMatches for Swept<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let list = |option: &Arg| {
            let (name, values) = (
                option.get_long()?,
                matches.get_raw(option.get_id().as_str())?,
            );
            Some(
                values
                    .map(|value| format!("--{name}={}", value.display()))
                    .collect(),
            )
        };
        Ok(Self {
            lists: Self::command().get_arguments().filter_map(list).collect(),
            options: PhantomData,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

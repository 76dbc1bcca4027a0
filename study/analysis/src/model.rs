//! A model file: the steps of a program's loop, and how each scales with the number of ranks.

use std::path::Path;

use netfold_trace::{CollectiveCall, Event, Message, Nanos};
use netfold_wire::Collective;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use crate::{StudyError, units};

pub const VERSION: u32 = 1;
pub const MAX_DIMENSIONS: u32 = 4;
/// The limit on the steps of all ranks together. A replay of so many takes minutes.
const MAX_STEPS: u64 = 1_000_000_000;
const MAX_BYTES: f64 = (1u64 << 40) as f64;
const MAX_TIME: f64 = 86_400e9;

#[derive(Deserialize)]
struct Versioned {
    version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    #[serde(rename = "version")]
    _version: u32,
    /// The number of ranks for which the file gives its times and sizes.
    #[serde(deserialize_with = "count")]
    pub ranks: u32,
    #[serde(default = "one", deserialize_with = "count")]
    repeat: u64,
    #[serde(rename = "step")]
    steps: Vec<Spanned<Step>>,
    /// The file's text, which the steps' spans point into.
    #[serde(skip)]
    text: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    #[serde(rename = "do", deserialize_with = "action")]
    action: Action,
    #[serde(default, deserialize_with = "time")]
    time: Option<f64>,
    #[serde(default, deserialize_with = "fraction")]
    spread: Option<f64>,
    #[serde(default, deserialize_with = "size")]
    bytes: Option<f64>,
    dimensions: Option<u32>,
    #[serde(default)]
    scale: f64,
    #[serde(default = "one", deserialize_with = "count")]
    every: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Compute,
    Halo,
    Collective(Collective),
}

fn one() -> u64 {
    1
}

fn count<'a, D: Deserializer<'a>, T: Deserialize<'a> + Default + PartialEq>(
    value: D,
) -> Result<T, D::Error> {
    (Some(T::deserialize(value)?).filter(|count| *count != T::default()))
        .ok_or_else(|| serde::de::Error::custom("give at least 1"))
}

/// Reads a value as it would be typed on the command line, with or without quotes.
fn parse_value<'a, D: Deserializer<'a>, T, E: std::fmt::Display>(
    value: D,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<T, D::Error> {
    let value = toml::Value::deserialize(value)?;
    let text = (value.as_str()).map_or_else(|| value.to_string(), String::from);
    parse(&text).map_err(serde::de::Error::custom)
}

fn time<'a, D: Deserializer<'a>>(value: D) -> Result<Option<f64>, D::Error> {
    parse_value(value, units::time).map(|time| Some(time.as_nanos() as f64))
}

fn fraction<'a, D: Deserializer<'a>>(value: D) -> Result<Option<f64>, D::Error> {
    parse_value(value, units::probability).map(Some)
}

fn size<'a, D: Deserializer<'a>>(value: D) -> Result<Option<f64>, D::Error> {
    parse_value(value, units::size).map(|size| Some(size as f64))
}

fn action<'a, D: Deserializer<'a>>(value: D) -> Result<Action, D::Error> {
    parse_value(value, |text| match &*text.trim().to_lowercase() {
        "compute" => Ok(Action::Compute),
        "halo" => Ok(Action::Halo),
        _ => units::collective(text)
            .map(Action::Collective)
            .map_err(|choices| format!("{choices}, compute, halo")),
    })
}

impl Model {
    pub fn read(path: &Path) -> Result<Self, StudyError> {
        let text = crate::read(path, 1)?;
        let fail = |cause: &str| StudyError::at(path, cause.trim_end());
        let syntax = |error: toml::de::Error| fail(&error.to_string());
        match toml::from_str::<Versioned>(&text).map_err(syntax)?.version {
            Some(VERSION) => {
                let model = toml::from_str(&text).map_err(syntax)?;
                Ok(Self { text, ..model })
            }
            Some(other) => Err(fail(&format!(
                "it has version {other}, and this netfold reads version {VERSION}"
            ))),
            None => Err(fail(&format!(
                "line 1: there is no version: put `version = {VERSION}` on a model's first line"
            ))),
        }
    }

    pub fn check(&self, ranks: u32) -> Result<(), String> {
        let steps = self
            .repeat
            .saturating_mul(self.steps.len() as u64 * u64::from(ranks));
        if self.steps.is_empty() {
            return Err("give at least one step".into());
        } else if self.steps.len() > 1000 {
            return Err("a model may have 1000 steps".into());
        } else if steps > MAX_STEPS {
            return Err(format!(
                "all ranks together may take {MAX_STEPS} steps: repeat less, and scale the answer up"
            ));
        }
        for ((step, spanned), number) in self.steps().zip(&self.steps).zip(1..) {
            let computes = step.action == Action::Compute;
            let has_size = !computes && step.action != Action::Collective(Collective::Barrier);
            let most = match computes {
                true => MAX_TIME / self.repeat as f64,
                false => MAX_BYTES,
            };
            let checks = [
                (
                    computes != step.time.is_some(),
                    "compute needs a `time`, and no other step takes one",
                ),
                (
                    has_size != step.bytes.is_some(),
                    "a halo or a collective needs `bytes`, and compute and barrier take none",
                ),
                (
                    step.spread.is_some() && !computes,
                    "`spread` is for compute alone",
                ),
                (
                    step.dimensions.is_some() && step.action != Action::Halo,
                    "`dimensions` is for a halo alone",
                ),
                (
                    step.dimensions
                        .is_some_and(|count| !(1..=MAX_DIMENSIONS).contains(&count)),
                    "give 1 to 4 `dimensions`",
                ),
                (
                    !(0.0..=most).contains(&self.amount(step, ranks)),
                    "once scaled, it may compute for a day in all, or move 1 TiB at a time",
                ),
            ];
            if let Some((_, error)) = checks.iter().find(|check| check.0) {
                let line = 1 + self.text[..spanned.span().start].matches('\n').count();
                return Err(format!("line {line}, step {number}: {error}"));
            }
        }
        Ok(())
    }

    fn steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().map(Spanned::get_ref)
    }

    fn amount(&self, step: &Step, ranks: u32) -> f64 {
        step.time.or(step.bytes).unwrap_or(0.0)
            * (f64::from(ranks) / f64::from(self.ranks)).powf(step.scale)
    }

    pub fn events(&self, rank: u32, ranks: u32, seed: u64) -> impl Iterator<Item = Event> {
        let (mut rng, mut work, mut collectives) = (ChaCha8Rng::seed_from_u64(seed), 0, 0);
        rng.set_stream(rank.into());
        let names = Vec::from_iter(self.steps().map(|step| match step.action {
            Action::Collective(collective) => {
                collective.name()[..1].to_uppercase() + &collective.name()[1..]
            }
            _ => "Sendrecv".into(),
        }));
        let last = names.len() as u16;
        let plans = Vec::from_iter(self.steps().map(|step| {
            let dimensions = step.dimensions.unwrap_or(1);
            let peers = neighbours(rank, ranks, dimensions);
            (self.amount(step, ranks), peers)
        }));
        let due_steps = (0..self.repeat).flat_map(|iteration| {
            self.steps()
                .enumerate()
                .filter(move |(_, step)| iteration % step.every == 0)
                .map(Some)
        });
        let enter = |function, work| Event::Call {
            function,
            work,
            took: 0,
        };
        let calls = due_steps.chain([None]).flat_map(move |next| {
            let Some((index, step)) = next else {
                return vec![enter(last, work), Event::End];
            };
            let (amount, neighbours) = &plans[index];
            if step.action == Action::Compute {
                let noise =
                    step.spread.unwrap_or(0.0) * rng.sample::<f64, _>(rand_distr::StandardNormal);
                work += (amount * (1.0 + noise)) as Nanos;
                return Vec::new();
            }
            let mut events = vec![enter(index as u16, std::mem::take(&mut work))];
            let bytes = amount.round() as u64;
            if let Action::Collective(collective) = step.action {
                let call = CollectiveCall {
                    collective,
                    communicator: 0,
                    number: collectives,
                    ranks,
                    root: 0,
                    bytes,
                    offloadable: true,
                };
                events.push(Event::Collective {
                    meeting: call,
                    request: None,
                });
                collectives += 1;
            } else {
                let messages = neighbours.iter().map(|&peer| Message {
                    peer,
                    channel: 0,
                    bytes,
                });
                events.extend(messages.clone().map(|message| Event::Send {
                    message,
                    synchronous: false,
                    request: None,
                }));
                events.extend(messages.map(Event::Receive));
            }
            events
        });
        names
            .into_iter()
            .chain(["Finalize".into()])
            .map(Event::Function)
            .chain(calls)
    }
}

/// A rank's neighbours on a grid that is as square as possible and does not wrap.
pub fn neighbours(rank: u32, ranks: u32, dimensions: u32) -> Vec<u32> {
    let (mut found, mut stride) = (Vec::new(), 1);
    for remaining in (1..=dimensions).rev() {
        let rest = ranks / stride;
        let side = (1..=rest)
            .take_while(|side| side.pow(remaining) <= rest)
            .filter(|side| rest.is_multiple_of(*side))
            .last()
            .unwrap_or(1);
        let coordinate = rank / stride % side;
        found.extend((coordinate > 0).then(|| rank - stride));
        found.extend((coordinate + 1 < side).then(|| rank + stride));
        stride *= side;
    }
    found
}

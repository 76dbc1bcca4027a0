//! Experiments on the timed network.

mod algorithms;
mod attached;
mod baseline;
mod blocks;
mod campaign;
mod choice;
mod estimate;
mod loops;
mod model;
mod timed;

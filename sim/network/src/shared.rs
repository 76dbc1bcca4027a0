//! A card that the network clocks and the controller programs.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use netfold_bridge::Card;
use netfold_wire::registers::Registers;

use crate::{CardModel, Datapath};

/// The default is the RTL.
#[derive(Clone)]
pub struct SharedCard(Arc<Mutex<dyn Datapath>>);

impl Default for SharedCard {
    fn default() -> Self {
        Card::default().into()
    }
}

impl From<Card> for SharedCard {
    fn from(card: Card) -> Self {
        Self(Arc::new(Mutex::new(card)))
    }
}

impl From<CardModel> for SharedCard {
    fn from(model: CardModel) -> Self {
        Self(Arc::new(Mutex::new(model)))
    }
}

impl SharedCard {
    pub(crate) fn lock(&self) -> MutexGuard<'_, dyn Datapath + 'static> {
        self.0.lock().expect("a panic ends the simulation")
    }
}

impl Registers for SharedCard {
    fn read(&mut self, address: u16) -> io::Result<u32> {
        self.lock().read(address)
    }

    fn write(&mut self, address: u16, value: u32) -> io::Result<()> {
        self.lock().write(address, value)
    }
}

//! Paths of earlier releases, which programs written against them still use.

#[deprecated(note = "renamed to `CollectiveCall`")]
pub type Meeting = crate::CollectiveCall;
#[deprecated(note = "renamed to `Downlink`")]
pub type Inlet = crate::Downlink;
#[deprecated(note = "renamed to `Uplink`")]
pub type Outlet = crate::Uplink;
#[deprecated(note = "renamed to `DataFlow`")]
pub use crate::DataFlow as Flow;
#[deprecated(note = "renamed to `LinkParams`")]
pub type Links = crate::LinkParams;

impl crate::DataFlow {
    #[deprecated(note = "renamed to `sends`")]
    pub fn gives(self, is_root: bool) -> bool {
        self.sends(is_root)
    }

    #[deprecated(note = "renamed to `receives`")]
    pub fn takes(self, is_root: bool) -> bool {
        self.receives(is_root)
    }
}

pub(crate) mod in_meter {
    #[deprecated(note = "renamed to `CONFIG`")]
    pub const ORDERS: &str = crate::meter::CONFIG;
    #[deprecated(note = "renamed to `MeterConfig`")]
    pub type Orders = crate::meter::MeterConfig;
}

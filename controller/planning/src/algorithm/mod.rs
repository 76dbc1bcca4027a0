//! Algorithms: each says which cells a group has, and leaves the routes between them to netfold.

mod adaptive;
mod binomial;
mod builder;
mod chain;
mod doubling;
mod member_cards;
pub(crate) mod prefix;
mod striped;
mod tree;

pub use self::adaptive::Adaptive;
pub use self::binomial::Binomial;
pub use self::builder::{MemberCard, ScheduleBuilder};
pub use self::chain::Chain;
pub use self::doubling::Doubling;
pub use self::striped::Striped;
pub use self::tree::Tree;

pub trait Algorithm: Send + Sync {
    fn name(&self) -> &'static str;
    /// Adds cells that fold every member's input, and gives each member a result.
    fn draft(&self, builder: &mut ScheduleBuilder);
}

pub const ALL: &[&dyn Algorithm] = &[&Tree, &Binomial, &Chain, &Doubling, &Adaptive, &Striped];

impl std::fmt::Debug for dyn Algorithm {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

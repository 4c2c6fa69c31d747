//! Smallest enclosing balls of finite sets.

mod blocks;
mod cap;
mod diamond;
mod disc;
mod frame;
mod round;
mod welzl;

pub use cap::cap;
pub use diamond::diamond;
pub use disc::disc;
pub use round::round_ball;

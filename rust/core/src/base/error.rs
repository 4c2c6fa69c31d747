//! What can go wrong in the core.

/// A failure that the caller can explain to a user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The caller asked to stop.
    Cancelled,
    /// One input row is at fault.
    Row {
        /// Its position.
        row: usize,
        /// Cause and remedy, worded to follow "the geometry at position 3".
        problem: String,
    },
    /// An argument is at fault as a whole.
    Invalid(String),
}

/// A result with the core's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// [`Error::Invalid`] with `message` unless `condition` holds.
pub fn require(condition: bool, message: &str) -> Result<()> {
    if condition {
        Ok(())
    } else {
        Err(Error::Invalid(message.to_owned()))
    }
}

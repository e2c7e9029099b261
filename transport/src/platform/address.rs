//! Where processes meet.

/// The name under which a process listens: any text, of any length.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub String);

impl Address {
    const LISTENER: &str = "listener ";

    /// That of the endpoint which listens on `name`.
    pub fn of_listener(name: &str) -> Self {
        Self(format!("{}{name}", Self::LISTENER))
    }

    /// The inverse of [`of_listener`](Self::of_listener).
    pub fn name(&self) -> &str {
        self.0.strip_prefix(Self::LISTENER).unwrap_or(&self.0)
    }
}

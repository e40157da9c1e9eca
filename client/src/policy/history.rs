//! What has happened to a request, as far as the rules depend on it.

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct History {
    pub(crate) binding: Binding,
    pub(crate) redirects: u32,
    /// How often the current try at the current URL has been replayed.
    pub(crate) replays: u32,
    /// How many of its retries the budget has paid for.
    pub(crate) paid_retries: u32,
    /// How often an HTTP/2 server has refused it, and has left it out of a GOAWAY.
    pub(crate) refusals: u8,
    pub(crate) turnovers: u8,
    /// The current try has been sent again after a 401.
    pub(crate) has_new_credentials: bool,
    /// How many Digest challenges the current try at the current URL has answered.
    pub(crate) challenges: u8,
    pub(crate) withheld: Withheld,
}

/// Which connections a request may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Binding {
    /// Any that the pool grants.
    #[default]
    Pool,
    /// Only that of the explicit lease on which it was sent, so it is never sent again.
    Reservation,
}

/// The fields that are no longer sent. Nothing that is withheld ever comes back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Withheld {
    /// A redirect has led to another origin.
    pub(crate) credentials: bool,
    /// A redirect has dropped the body.
    pub(crate) body_fields: bool,
    /// A 417 has refused `Expect: 100-continue`.
    pub(crate) expectation: bool,
}

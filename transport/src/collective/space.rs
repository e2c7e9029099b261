//! Messages between the members of a message space.

use crate::endpoint::{Context, Envelope, Members, Patience, Pattern};
use crate::job::{Owner, Roster};
use crate::{Endpoint, Error, Message, Platform, Rank, Status, Tag};

/// A message space, and those who can be named in it.
#[derive(Clone, Debug)]
pub(crate) struct Space {
    pub(crate) owner: Owner,
    /// The same at every member, and at each of them used for nothing else.
    pub(super) number: u32,
    pub(crate) roster: Roster,
}

impl Space {
    pub(super) const WORLD: u32 = 0;
    pub(super) const SELF: u32 = 1;
    pub(super) const LOCAL: u32 = 2;
    /// Where two jobs that have no space in common agree on one.
    pub(super) const INTRODUCTIONS: u32 = 3;
    /// Each number stands for two contexts.
    pub(super) const LAST_NUMBER: u32 = u32::MAX / 2;

    pub(super) fn new<P: Platform>(endpoint: &Endpoint<P>, number: u32, roster: Roster) -> Self {
        Self { owner: endpoint.registry.owner.clone(), number, roster }
    }

    /// For the program's messages, and for barriers.
    #[inline]
    pub(super) fn context(&self) -> Context {
        Context(2 * self.number)
    }

    /// For the messages of collective calls.
    pub(super) fn inner_context(&self) -> Context {
        Context(2 * self.number + 1)
    }

    #[inline]
    pub(super) fn send<P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        (to, tag): (Rank, Tag),
        bytes: &[u8],
        patience: Patience,
    ) -> Result<(), Error> {
        self.owner.check(&endpoint.registry.owner)?;
        let to = Envelope { context: self.context(), peer: self.roster.peer(to)?, tag };
        endpoint.send_in(to, bytes, patience).map_err(|error| self.roster.translate(error))
    }

    #[inline]
    pub(super) fn recv<P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        (source, tag): (Option<Rank>, Option<Tag>),
        patience: Patience,
    ) -> Result<Message, Error> {
        let pattern = self.pattern(endpoint, source, tag)?;
        let message = endpoint.recv_in(pattern, Some(&self.roster), patience);
        let mut message = message.map_err(|error| self.roster.translate(error))?;
        message.source = self.roster.member(message.source).unwrap_or(message.source);
        Ok(message)
    }

    #[inline]
    pub(super) fn recv_into<P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        (source, tag): (Option<Rank>, Option<Tag>),
        buffer: &mut [u8],
    ) -> Result<Status, Error> {
        let pattern = self.pattern(endpoint, source, tag)?;
        let status = endpoint.recv_into_in(pattern, Some(&self.roster), buffer, Patience::Endless);
        let mut status = status.map_err(|error| self.roster.translate(error))?;
        status.source = self.roster.member(status.source).unwrap_or(status.source);
        Ok(status)
    }

    #[inline]
    fn pattern<P: Platform>(
        &self,
        endpoint: &Endpoint<P>,
        source: Option<Rank>,
        tag: Option<Tag>,
    ) -> Result<Pattern, Error> {
        self.owner.check(&endpoint.registry.owner)?;
        let source = source.map(|member| self.roster.peer(member)).transpose()?;
        Ok(Pattern { context: self.context(), source, tag })
    }
}

impl Members for Roster {
    fn count(&self) -> u32 {
        self.group.size()
    }

    fn at(&self, index: u32) -> Rank {
        self.peer(Rank(index)).expect("the index is below the count")
    }

    fn index_of(&self, rank: Rank) -> Option<u32> {
        self.member(rank).map(|member| member.0)
    }
}

/// The calls that both kinds of communicator have, on their field `space`.
macro_rules! point_to_point {
    () => {
        /// Like [`Endpoint::send`], in this message space and with its ranks.
        ///
        /// # Errors
        ///
        /// Those of `Endpoint::send`.
        #[inline]
        pub fn send<P: Platform>(
            &self,
            endpoint: &mut Endpoint<P>,
            to: Rank,
            tag: Tag,
            bytes: &[u8],
        ) -> Result<(), Error> {
            self.space.send(endpoint, (to, tag), bytes, Patience::Endless)
        }

        /// Like [`send`](Self::send), but waits for at most `timeout`.
        ///
        /// # Errors
        ///
        /// Those of [`Endpoint::send_timeout`].
        pub fn send_timeout<P: Platform>(
            &self,
            endpoint: &mut Endpoint<P>,
            to: Rank,
            tag: Tag,
            bytes: &[u8],
            timeout: Duration,
        ) -> Result<(), Error> {
            self.space.send(endpoint, (to, tag), bytes, Patience::For(timeout))
        }

        /// Like [`Endpoint::recv`], in this message space and with its ranks.
        ///
        /// # Errors
        ///
        /// Those of `Endpoint::recv`.
        #[inline]
        pub fn recv<P: Platform>(
            &self,
            endpoint: &mut Endpoint<P>,
            source: impl Into<Option<Rank>>,
            tag: impl Into<Option<Tag>>,
        ) -> Result<Message, Error> {
            self.space.recv(endpoint, (source.into(), tag.into()), Patience::Endless)
        }

        /// Like [`recv`](Self::recv), but waits for at most `timeout`, which may be zero.
        ///
        /// # Errors
        ///
        /// Those of [`Endpoint::recv_timeout`].
        pub fn recv_timeout<P: Platform>(
            &self,
            endpoint: &mut Endpoint<P>,
            source: impl Into<Option<Rank>>,
            tag: impl Into<Option<Tag>>,
            timeout: Duration,
        ) -> Result<Message, Error> {
            self.space.recv(endpoint, (source.into(), tag.into()), Patience::For(timeout))
        }

        /// Like [`Endpoint::recv_into`], in this message space and with its ranks.
        ///
        /// # Errors
        ///
        /// Those of `Endpoint::recv_into`.
        #[inline]
        pub fn recv_into<P: Platform>(
            &self,
            endpoint: &mut Endpoint<P>,
            source: impl Into<Option<Rank>>,
            tag: impl Into<Option<Tag>>,
            buffer: &mut [u8],
        ) -> Result<Status, Error> {
            self.space.recv_into(endpoint, (source.into(), tag.into()), buffer)
        }
    };
}
pub(super) use point_to_point;

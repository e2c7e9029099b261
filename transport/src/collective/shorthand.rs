//! The most common calls of [`Endpoint::on`](crate::Endpoint::on), on both kinds of communicator.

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
            endpoint.on(self).send(to, tag, bytes)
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
            endpoint.on(self).send_timeout(to, tag, bytes, timeout)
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
            endpoint.on(self).recv(source, tag)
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
            endpoint.on(self).recv_timeout(source, tag, timeout)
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
            endpoint.on(self).recv_into(source, tag, buffer)
        }
    };
}
pub(super) use point_to_point;

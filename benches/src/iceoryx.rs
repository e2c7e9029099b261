//! iceoryx2: a service each way. It copies in and out, as the others must.

use std::path::Path;

use iceoryx2::port::publisher::Publisher;
use iceoryx2::port::subscriber::Subscriber;
use iceoryx2::prelude::*;
use shmlink_harness::perf::{Channel, Failure, WINDOW};

pub(crate) struct Ports {
    publisher: Publisher<ipc::Service, [u8], ()>,
    subscriber: Subscriber<ipc::Service, [u8], ()>,
    _node: Node<ipc::Service>,
}

impl Ports {
    pub(crate) fn open(socket: &Path, rank: u32) -> Result<Self, Failure> {
        set_log_level(LogLevel::Error);
        let node = NodeBuilder::new().create::<ipc::Service>()?;
        let service = |sender: u32| -> Result<_, Failure> {
            let name = ServiceName::new(&format!("{}/{sender}", socket.display()))?;
            let builder = node.service_builder(&name).publish_subscribe::<[u8]>();
            let builder = builder.max_publishers(1).max_subscribers(1).history_size(0);
            Ok(builder
                .enable_safe_overflow(false)
                .subscriber_max_buffer_size(WINDOW)
                .open_or_create()?)
        };
        let (ours, theirs) = (service(rank)?, service(1 - rank)?);
        let publisher =
            ours.publisher_builder().allocation_strategy(AllocationStrategy::PowerOfTwo);
        let publisher = publisher.backpressure_strategy(BackpressureStrategy::RetryUntilDelivered);
        let (publisher, subscriber) = (publisher.create()?, theirs.subscriber_builder().create()?);
        crate::socket::meet(socket, rank)?;
        Ok(Self { publisher, subscriber, _node: node })
    }
}

impl Channel for Ports {
    #[inline]
    fn send(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.publisher.loan_slice_uninit(bytes.len())?.write_from_slice(bytes).send()?;
        Ok(())
    }

    #[inline]
    fn recv(&mut self, into: &mut [u8]) -> Result<(), Failure> {
        loop {
            if let Some(sample) = self.subscriber.receive()? {
                into.copy_from_slice(&sample);
                return Ok(());
            }
        }
    }
}

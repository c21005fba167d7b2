//! A server that stores nothing: the rate that the kernel and the load generator leave possible.
//!
//! Every run of a template has the same length, so it does not even parse. It counts bytes, and
//! answers each op with the reply that a real server gave to one.

use std::net::{Ipv4Addr, TcpListener};
use std::thread;
use std::time::Duration;

use socket2::SockRef;

use super::{Endpoint, Numbers, Ring, Stream, Template, thread_cpu_time};
use crate::cores::{Cores, confine};
use crate::harness::PATIENCE;

pub struct Limit {
    request_len: usize,
    reply: Vec<u8>,
}

impl Limit {
    /// Learns the reply from a real server.
    pub fn imitate(model: &Endpoint, template: &Template) -> Limit {
        let (mut stream, mut request) = (model.connect(), Vec::new());
        template.render(&mut Numbers::new(0), &mut request);
        let request_len = request.len();
        stream.send(request);
        Limit {
            request_len,
            reply: stream.receive(template.commands()),
        }
    }

    /// Serves the connections that `load` makes. Returns its result and the CPU time used.
    pub fn serve<T>(&self, connections: usize, load: impl Fn(&Endpoint) -> T) -> (T, Duration) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        SockRef::from(&listener).listen(i32::MAX).unwrap();
        SockRef::from(&listener)
            .set_read_timeout(Some(PATIENCE))
            .unwrap();
        thread::scope(|scope| {
            let server = scope.spawn(|| {
                confine(Cores::One.server());
                let streams = listener.incoming().map(|it| Stream::tcp(it.unwrap()));
                let ring = Ring::new(streams.take(connections));
                self.answer(ring, connections);
                thread_cpu_time()
            });
            let endpoint = Endpoint::Tcp(listener.local_addr().unwrap());
            (load(&endpoint), server.join().unwrap())
        })
    }

    fn answer(&self, mut ring: Ring, mut open: usize) {
        let mut unanswered = vec![0; open];
        while open > 0 {
            let heard = ring.turn(PATIENCE, |index, bytes, outbox| {
                open -= usize::from(bytes.is_empty());
                let received = unanswered[index] + bytes.len();
                (0..received / self.request_len)
                    .for_each(|_| outbox.extend_from_slice(&self.reply));
                unanswered[index] = received % self.request_len;
            });
            assert!(heard, "the load stopped without hanging up");
        }
    }
}

//! Messages as Redis 7 and 8 put them on the bus: fixed fields, big-endian, text padded with zeros.
//!
//! ```text
//! "RCmb" length version port kind count ... slots ...     2,256 bytes, the same for every kind
//! gossip × count, 104 bytes each; then extensions          a heartbeat
//! ```
//!
//! The first of a node's two ports is TLS if the bus is, so both directions need to be told that.

use bytes::{BufMut, Bytes};

use super::message::{Beat, Body, Extensions, Gossip, Header, Marks, Message, Publication};
use super::{Address, Ip, NodeFlags, NodeId, Slots};
use crate::config::Name;

const SIGNATURE: &[u8] = b"RCmb";
const VERSION: u16 = 1;
const HEADER_LEN: usize = 2256;
/// Enough for a channel and a message of 512 MiB each.
pub const MAX_LEN: usize = HEADER_LEN + 8 + (1 << 30);
const IP_LEN: usize = 46;

const HOSTNAME: u16 = 0;
const NICKNAME: u16 = 1;
const FORGOTTEN: u16 = 2;
const SHARD: u16 = 3;

#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

type Result<T> = std::result::Result<T, Malformed>;

/// The first message of `input` and its length, or `None` if it has not all arrived.
pub fn decode(input: &[u8], is_tls: bool) -> Result<Option<(Message, usize)>> {
    let mut start = Fields(input);
    let (Ok(signature), Ok(len)) = (start.take(4), start.u32()) else {
        return Ok(None);
    };
    let len = len as usize;
    if signature != SIGNATURE || !(HEADER_LEN..=MAX_LEN).contains(&len) {
        return Err(Malformed);
    }
    let message = input.get(8..len).map(|rest| Fields(rest).message(is_tls));
    Ok(message.transpose()?.map(|message| (message, len)))
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn message(mut self, is_tls: bool) -> Result<Message> {
        let (version, port, kind, count) = (self.u16()?, self.u16()?, self.u16()?, self.u16()?);
        let (current_epoch, config_epoch, offset) = (self.u64()?, self.u64()?, self.u64()?);
        let (sender, slots) = (self.id()?, self.slots()?);
        let primary = match self.take(NodeId::LEN)? {
            name if name == [0; NodeId::LEN] => None,
            name => Some(Fields(name).id()?),
        };
        let (ip, extensions, _unused) = (self.ip()?, self.u16()?, self.take(30)?);
        let address = Address::new(ip, [port, self.u16()?, self.u16()?], is_tls);
        let (flags, &[state, marks, ..]) = (self.flags()?, self.array::<4>()?);
        let marks = Marks::from_bits_truncate(marks);
        let body = match kind {
            0..=2 => {
                let beat = [Beat::Ping, Beat::Pong, Beat::Meet][usize::from(kind)];
                let gossip = (0..count)
                    .map(|_| self.gossip(is_tls))
                    .collect::<Result<_>>()?;
                let count = if marks.contains(Marks::EXTENSIONS) {
                    extensions
                } else {
                    0
                };
                Body::Heartbeat(beat, gossip, self.extensions(count)?)
            }
            3 => Body::Fail(self.id()?),
            4 | 10 => {
                let (channel_len, message_len) = (self.u32()?, self.u32()?);
                Body::Publish(Publication {
                    is_sharded: kind == 10,
                    channel: Bytes::copy_from_slice(self.take(channel_len as usize)?),
                    message: Bytes::copy_from_slice(self.take(message_len as usize)?),
                })
            }
            5 => Body::VoteRequest,
            6 => Body::Vote,
            7 => Body::Update {
                config_epoch: self.u64()?,
                owner: self.id()?,
                slots: self.slots()?,
            },
            8 => Body::HandOver,
            _ => self.take(self.0.len()).map(|_| Body::Other(kind))?,
        };
        if version != VERSION || !self.0.is_empty() || primary == Some(sender) {
            return Err(Malformed);
        }
        let header = Header {
            sender,
            address,
            flags,
            primary,
            current_epoch,
            config_epoch,
            slots,
            offset,
            is_cluster_down: state != 0,
            marks,
        };
        Ok(Message { header, body })
    }

    fn gossip(&mut self, is_tls: bool) -> Result<Gossip> {
        let (id, ping_sent, pong_received, ip) = (self.id()?, self.u32()?, self.u32()?, self.ip()?);
        let (port, bus_port, flags) = (self.u16()?, self.u16()?, self.flags()?);
        let (other_port, _unused) = (self.u16()?, self.u16()?);
        let address = Address::new(ip, [port, other_port, bus_port], is_tls);
        Ok(Gossip {
            id,
            address,
            flags,
            ping_sent,
            pong_received,
        })
    }

    fn extensions(&mut self, count: u16) -> Result<Extensions> {
        let mut all = Extensions::default();
        for _ in 0..count {
            let (len, kind, _unused) = (self.u32()? as usize, self.u16()?, self.u16()?);
            let len = len
                .checked_sub(8)
                .filter(|len| len % 8 == 0)
                .ok_or(Malformed)?;
            let mut data = Fields(self.take(len)?);
            // A name that could not be written to a file is no reason to lose the node.
            let name = |kind: Name| {
                kind.check(until_zero(data.0))
                    .unwrap_or_default()
                    .to_owned()
            };
            match kind {
                HOSTNAME => all.hostname = name(Name::Host),
                NICKNAME => all.nickname = name(Name::Node),
                FORGOTTEN => all.forgotten.push((data.id()?, data.u64()?)),
                SHARD => all.shard = Some(data.id()?),
                _ => {}
            }
        }
        Ok(all)
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or(Malformed)
    }

    fn array<const N: usize>(&mut self) -> Result<&'a [u8; N]> {
        self.take(N)?.first_chunk().ok_or(Malformed)
    }

    fn u16(&mut self) -> Result<u16> {
        self.array().copied().map(u16::from_be_bytes)
    }

    fn u32(&mut self) -> Result<u32> {
        self.array().copied().map(u32::from_be_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.array().copied().map(u64::from_be_bytes)
    }

    fn flags(&mut self) -> Result<NodeFlags> {
        self.u16().map(NodeFlags::from_bits_truncate)
    }

    fn id(&mut self) -> Result<NodeId> {
        NodeId::parse(self.take(NodeId::LEN)?).ok_or(Malformed)
    }

    fn slots(&mut self) -> Result<Slots> {
        self.array().map(Slots::from_bitmap)
    }

    fn ip(&mut self) -> Result<Ip> {
        let text = Name::Ip.check(until_zero(self.take(IP_LEN)?));
        text.and_then(|text| Ip::from(text).ok()).ok_or(Malformed)
    }
}

fn until_zero(field: &[u8]) -> &[u8] {
    &field[..memchr::memchr(0, field).unwrap_or(field.len())]
}

pub fn published_len(publication: &Publication) -> usize {
    HEADER_LEN + 8 + publication.channel.len() + publication.message.len()
}

pub fn encode(Message { header, body }: &Message, is_tls: bool) -> Vec<u8> {
    let (mut extensions, mut gossip) = (Vec::new(), &[][..]);
    if let Body::Heartbeat(_, entries, all) = body {
        (extensions, gossip) = (list_extensions(all), entries);
    }
    let mut out = Vec::with_capacity(HEADER_LEN + 512);
    out.put_slice(SIGNATURE);
    out.put_u32(0);
    let address = &header.address;
    put_u16s(
        &mut out,
        [
            VERSION,
            address.port(is_tls),
            body.kind(),
            gossip.len() as u16,
        ],
    );
    out.put_u64(header.current_epoch);
    out.put_u64(header.config_epoch);
    out.put_u64(header.offset);
    out.put_slice(header.sender.as_ref());
    out.put_slice(&header.slots.to_bitmap());
    put_padded(
        &mut out,
        header.primary.as_ref().map_or(&[], NodeId::as_ref),
        NodeId::LEN,
    );
    put_padded(&mut out, address.ip.as_bytes(), IP_LEN);
    out.put_u16(extensions.len() as u16);
    out.put_bytes(0, 30);
    put_u16s(
        &mut out,
        [address.port(!is_tls), address.bus_port, header.flags.bits()],
    );
    out.put_slice(&[header.is_cluster_down.into(), header.marks.bits(), 0, 0]);

    for Gossip {
        id,
        address,
        flags,
        ping_sent,
        pong_received,
    } in gossip
    {
        out.put_slice(id.as_ref());
        out.put_u32(*ping_sent);
        out.put_u32(*pong_received);
        put_padded(&mut out, address.ip.as_bytes(), IP_LEN);
        let (port, other_port) = (address.port(is_tls), address.port(!is_tls));
        put_u16s(
            &mut out,
            [port, address.bus_port, flags.bits(), other_port, 0],
        );
    }
    for (kind, data) in extensions {
        let len = data.len().next_multiple_of(8);
        out.put_u32(8 + len as u32);
        put_u16s(&mut out, [kind, 0]);
        put_padded(&mut out, &data, len);
    }
    match body {
        Body::Fail(id) => out.put_slice(id.as_ref()),
        Body::Publish(Publication {
            channel, message, ..
        }) => {
            out.put_u32(channel.len() as u32);
            out.put_u32(message.len() as u32);
            out.put_slice(channel);
            out.put_slice(message);
        }
        Body::Update {
            owner,
            config_epoch,
            slots,
        } => {
            out.put_u64(*config_epoch);
            out.put_slice(owner.as_ref());
            out.put_slice(&slots.to_bitmap());
        }
        _ => {}
    }
    let len = out.len() as u32;
    out[4..8].copy_from_slice(&len.to_be_bytes());
    out
}

fn list_extensions(all: &Extensions) -> Vec<(u16, Vec<u8>)> {
    let names = [(HOSTNAME, &all.hostname), (NICKNAME, &all.nickname)]
        .into_iter()
        .filter(|(_, name)| !name.is_empty())
        .map(|(kind, name)| (kind, [name.as_bytes(), &[0]].concat()));
    let shard = all.shard.map(|shard| (SHARD, shard.as_ref().to_vec()));
    let forgotten = (all.forgotten.iter())
        .map(|(id, seconds)| (FORGOTTEN, [id.as_ref(), &seconds.to_be_bytes()].concat()));
    names
        .chain(shard)
        .chain(forgotten)
        .take(u16::MAX.into())
        .collect()
}

fn put_u16s<const N: usize>(out: &mut Vec<u8>, numbers: [u16; N]) {
    numbers.into_iter().for_each(|number| out.put_u16(number));
}

fn put_padded(out: &mut Vec<u8>, text: &[u8], len: usize) {
    out.put_slice(text);
    out.put_bytes(0, len - text.len());
}

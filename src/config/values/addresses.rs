//! The addresses of `bind`.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs};

use crate::config::error::printable;
use crate::config::syntax::{Cause, Syntax, join, split};

/// An address to listen on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BindAddress {
    pub ip: IpAddr,
    /// Whether the server starts even though this host lacks the address.
    pub optional: bool,
}

impl fmt::Display for BindAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.optional { "-" } else { "" })?;
        match self.ip {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => f.write_str("*"),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => f.write_str("::*"),
            ip => ip.fmt(f),
        }
    }
}

/// As in Redis, a host name stands for one address, IPv4 if it has one.
fn resolve(host: &[u8]) -> Option<IpAddr> {
    match str::from_utf8(host).ok()? {
        "*" => Some(Ipv4Addr::UNSPECIFIED.into()),
        "::*" => Some(Ipv6Addr::UNSPECIFIED.into()),
        host => (host, 0)
            .to_socket_addrs()
            .ok()?
            .map(|found| found.ip())
            .min_by_key(IpAddr::is_ipv6),
    }
}

pub(in crate::config) struct Addresses;

impl Syntax for Addresses {
    type Value = Vec<BindAddress>;
    const LIST: bool = true;

    fn parse(&self, text: &[u8]) -> Result<Self::Value, Cause> {
        let mut addresses = Vec::new();
        for word in split(text)? {
            let optional = word.starts_with(b"-");
            let host = &word[optional.into()..];
            match resolve(host) {
                Some(ip) => addresses.push(BindAddress { ip, optional }),
                None if optional => {}
                None => return Err(format!("no address is known for '{}'", printable(host)).into()),
            }
        }
        Ok(addresses)
    }

    fn show(&self, addresses: &Self::Value) -> Vec<u8> {
        join(addresses, " ").into()
    }

    fn describe(&self) -> String {
        "addresses or host names".into()
    }
}

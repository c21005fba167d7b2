//! The commands that describe the cluster.
//!
//! Most hold no shard, so a client that asks for the layout on every connection stops no other.

use std::collections::BTreeMap;

use crate::cluster::message::Body;
use crate::cluster::nodes_conf::Reader;
use crate::cluster::service::endpoint_name;
use crate::cluster::{Cluster, Node, NodeFlags, NodeId, State};
use crate::commands::prelude::*;
use crate::config::EndpointType;

commands! {
    "cluster|myid",
        2, [Loading, Stale], [], [],
        |db, _, out| out.value(Bulk(state(db)?.view().myself().id)), "Get this node's ID.";
    "cluster|myshardid",
        2, [Loading, Stale], [], [],
        |db, _, out| out.value(Bulk(state(db)?.view().myself().shard)), "Get the ID of this node's shard.";
    "cluster|info",
        2, [Loading, Stale, AllShards], [], [], info, "Report on the cluster.";
    "cluster|nodes",
        2, [Loading, Stale], [], [], nodes, "Describe every node, one a line.";
    "cluster|replicas node-id",
        3, [Admin, Loading, Stale], [], [], replicas, "Describe a primary's replicas.";
    "cluster|slaves node-id",
        3, [Admin, Loading, Stale], [], [], replicas, "The old name of CLUSTER REPLICAS.";
    "cluster|slots",
        2, [Loading, Stale], [], [], slots, "List the runs of slots, and who serves each.";
    "cluster|shards",
        2, [Loading, Stale], [], [], shards, "List the shards, with their slots and nodes.";
    "cluster|links",
        2, [Loading, Stale], [], [], links, "List this node's connections on the bus.";
    "cluster|count-failure-reports node-id",
        3, [Admin, Loading, Stale], [], [],
        |db, mut args, out| out.value(state(db)?.count_reports(args.bytes()?)?), "Count the primaries that find a node down.";
}

fn state<'a>(db: &Db<'a>) -> Result<parking_lot::MutexGuard<'a, State>> {
    Ok(Cluster::of(db.host())?.lock(db.host()))
}

fn is_tls(db: &Db) -> bool {
    db.client().is_tls(db.config())
}

/// CLUSTER INFO
fn info(db: &mut Db, _: Args, out: Reply) -> Result {
    let state = state(db)?;
    let view = state.view();
    let slots = |flags| -> usize {
        view.nodes()
            .filter(|node| node.is(flags))
            .map(|node| node.slots.len())
            .sum()
    };
    let (all, failed, down) = (
        slots(NodeFlags::all()),
        slots(NodeFlags::FAILED),
        slots(NodeFlags::DOWN),
    );
    let mut text = String::new();
    let mut field =
        |name: &str, value: &dyn std::fmt::Display| text += &format!("{name}:{value}\r\n");
    // The map's word, since that is what a request sent next will meet.
    field(
        "cluster_state",
        &if db.host().routing.map().is_up {
            "ok"
        } else {
            "fail"
        },
    );
    field("cluster_slots_assigned", &all);
    field("cluster_slots_ok", &(all - down));
    field("cluster_slots_pfail", &(down - failed));
    field("cluster_slots_fail", &failed);
    field("cluster_known_nodes", &view.nodes().len());
    field("cluster_size", &view.size());
    field("cluster_current_epoch", &view.current_epoch);
    field(
        "cluster_my_epoch",
        &view.head_of(view.myself()).config_epoch,
    );
    for (direction, counts) in [("sent", state.sent), ("received", state.received)] {
        for (name, count) in Body::NAMES
            .iter()
            .zip(counts)
            .filter(|(_, count)| *count > 0)
        {
            field(
                &format!("cluster_stats_messages_{name}_{direction}"),
                &count,
            );
        }
        field(
            &format!("cluster_stats_messages_{direction}"),
            &counts.iter().sum::<u64>(),
        );
    }
    field(
        "total_cluster_links_buffer_limit_exceeded",
        &Cluster::of(db.host())?.traffic.lock().overflows,
    );
    out.text(text)
}

/// CLUSTER NODES
fn nodes(db: &mut Db, _: Args, out: Reply) -> Result {
    let (state, reader) = (state(db)?, Reader::Client { is_tls: is_tls(db) });
    let view = state.view();
    out.text(String::from_iter(
        view.nodes().map(|node| view.line(node, reader) + "\n"),
    ))
}

/// CLUSTER REPLICAS node
fn replicas(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (state, reader) = (state(db)?, Reader::Client { is_tls: is_tls(db) });
    let (view, primary) = (state.view(), state.named(args.bytes()?)?);
    if primary.is(NodeFlags::REPLICA) {
        return Err(Error::new("ERR The specified node is not a master"));
    }
    out.array(
        view.replicas_of(primary.id)
            .map(|node| view.line(node, reader)),
    )
}

fn offset(state: &State, node: &Node) -> u64 {
    if node.is(NodeFlags::MYSELF) {
        state.progress.offset
    } else {
        node.offset
    }
}

/// Each node that is not a replica, followed by its replicas.
fn families(state: &State) -> impl Iterator<Item = Vec<&Node>> {
    let mut families = BTreeMap::<NodeId, Vec<&Node>>::new();
    for node in state
        .view()
        .nodes()
        .filter(|node| !node.is(NodeFlags::HANDSHAKE))
    {
        families
            .entry(node.primary.unwrap_or(node.id))
            .or_default()
            .push(node);
    }
    families.into_values().map(|mut family| {
        family.sort_by_key(|node| (node.primary.is_some(), node.id));
        family
    })
}

/// CLUSTER SLOTS
fn slots(db: &mut Db, _: Args, out: Reply) -> Result {
    let (state, is_tls) = (state(db)?, is_tls(db));
    let kind = state.settings().endpoint_type;
    let is_usable = |node: &&Node| {
        !node.slots.is_empty() || !node.is(NodeFlags::FAILED) && offset(&state, node) != 0
    };
    let mut runs = Vec::new();
    for family in families(&state) {
        let usable = Vec::from_iter(family.iter().copied().filter(is_usable));
        runs.extend(
            family[0]
                .slots
                .runs()
                .map(|run| (run.into_inner(), usable.clone())),
        );
    }
    runs.sort_by_key(|(run, _)| *run);
    out.with(|writer| {
        writer.array(runs.len());
        for ((first, last), nodes) in runs {
            writer.array(2 + nodes.len()).put(first).put(last);
            for node in nodes {
                let name = (kind != EndpointType::Unknown).then(|| endpoint_name(node, kind));
                writer
                    .array(4)
                    .put(name)
                    .put(node.address.port(is_tls))
                    .put(Bulk(node.id));
                let ip = (kind != EndpointType::Ip).then_some(("ip", &*node.address.ip));
                let has_hostname = kind != EndpointType::Hostname && !node.hostname.is_empty();
                let others = ip
                    .into_iter()
                    .chain(has_hostname.then_some(("hostname", &*node.hostname)));
                writer.each(Writer::map, others, |(name, value), writer| {
                    _ = writer.put(name).put(value)
                });
            }
        }
    })
}

/// CLUSTER SHARDS
fn shards(db: &mut Db, _: Args, out: Reply) -> Result {
    let state = state(db)?;
    let mut shards = BTreeMap::<NodeId, Vec<&Node>>::new();
    // A primary that has failed stays in the shard of the one that replaced it.
    for family in families(&state) {
        shards.entry(family[0].shard).or_default().extend(family);
    }
    out.with(|writer| {
        writer.array(shards.len());
        for nodes in shards.into_values() {
            let runs = nodes.iter().flat_map(|node| node.slots.runs());
            writer
                .map(2)
                .put("slots")
                .put(Array(runs.flat_map(|run| [*run.start(), *run.end()])));
            writer
                .put("nodes")
                .each(Writer::array, nodes, |node, writer| {
                    describe(&state, node, writer)
                });
        }
    })
}

fn describe(state: &State, node: &Node, writer: &mut Writer) {
    let (is_replica, offset) = (node.is(NodeFlags::REPLICA), offset(state, node));
    let ports = [
        ("port", node.address.tcp_port),
        ("tls-port", node.address.tls_port),
    ];
    let ports = ports.into_iter().filter(|(_, port)| *port != 0);
    writer.map(6 + ports.clone().count() + usize::from(!node.hostname.is_empty()));
    writer.put("id").put(Bulk(node.id));
    ports.for_each(|(name, port)| _ = writer.put(name).put(port));
    writer.put("ip").put(&*node.address.ip);
    writer
        .put("endpoint")
        .put(endpoint_name(node, state.settings().endpoint_type));
    if !node.hostname.is_empty() {
        writer.put("hostname").put(&node.hostname);
    }
    writer
        .put("role")
        .put(if is_replica { "replica" } else { "master" });
    writer.put("replication-offset").put(offset);
    writer.put("health").put(match node.is(NodeFlags::FAILED) {
        true => "fail",
        false if is_replica && offset == 0 => "loading",
        false => "online",
    });
}

/// CLUSTER LINKS
fn links(db: &mut Db, _: Args, out: Reply) -> Result {
    let (state, unsent) = (
        state(db)?,
        Cluster::of(db.host())?.traffic.lock().unsent.clone(),
    );
    let known = unsent
        .into_iter()
        .filter_map(|(id, unsent)| Some((state.link(id)?, state.link(id)?.node?, unsent)));
    out.with(|writer| {
        writer.each(Writer::array, known, |(link, node, unsent), writer| {
            writer
                .map(6)
                .put("direction")
                .put(if link.ends.is_some() { "from" } else { "to" });
            writer
                .put("node")
                .put(Bulk(node))
                .put("create-time")
                .put(link.opened);
            writer
                .put("events")
                .put(if unsent > 0 { "rw" } else { "r" });
            writer
                .put("send-buffer-allocated")
                .put(unsent)
                .put("send-buffer-used")
                .put(unsent);
        });
    })
}

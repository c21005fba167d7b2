//! The bus's protocol under seeded partitions and crashes. `BATON_SEEDS` sets how many seeds to try.
//!
//! That no slot has two owners in one epoch is checked by the world itself, at every change.

use baton::cluster::message::Publication;
use baton::cluster::{Failover, Input, NodeFlags, SlotChange, Slots};

use super::world::{World, address};

const TIMEOUT: i64 = 1000;

fn seeds(default: u64) -> impl Iterator<Item = u64> {
    let count = std::env::var("BATON_SEEDS").map_or(default, |count| count.parse().unwrap());
    // The output of a test that fails ends with the seed that replays it.
    (0..count).inspect(|seed| println!("seed {seed}"))
}

fn settle(world: &mut World) {
    let views = |world: &World| -> String {
        let states = world
            .members
            .iter()
            .filter_map(|member| member.state.as_ref());
        states.map(|state| state.view().to_file() + "\n").collect()
    };
    assert!(
        world.run_until(40 * TIMEOUT, World::is_settled),
        "stuck:\n{}",
        views(world)
    );
}

fn primary_of(world: &World, index: usize) -> Option<usize> {
    let primary = world.state(index).view().myself().primary?;
    world.members.iter().position(|member| member.id == primary)
}

#[test]
fn strangers_form_a_cluster_and_part_their_epochs() {
    for seed in seeds(5) {
        let mut world = World::new(seed, 6, TIMEOUT);
        for index in 0..4 {
            let first = index as u16 * 4096;
            world.with(index, |state| {
                state.add_slots(&Slots::run(first..=first + 4095)).unwrap()
            });
        }
        for index in 1..6 {
            world.with(index, |state| state.meet(address(index - 1)));
        }
        settle(&mut world);
        world.run(3 * TIMEOUT);
        let mut epochs =
            Vec::from_iter(world.state(0).view().nodes().map(|node| node.config_epoch));
        epochs.sort();
        epochs.dedup();
        assert_eq!(epochs.len(), 6);
    }
}

#[test]
fn it_converges_after_partitions_and_crashes() {
    for seed in seeds(12) {
        let count = 6 + seed as usize % 3;
        let mut world = World::formed(seed, 3, count, TIMEOUT);
        for _ in 0..12 {
            let index = world.rng.usize(..count);
            match world.rng.u8(..8) {
                0 => world.crash(index),
                1 | 2 => world.restart(index),
                3 | 4 => world.members[index].side = world.rng.u8(1..3),
                5 => _ = world.with(index, |state| state.fail_over(Failover::Agreed)),
                6 => _ = world.with(index, |state| state.fail_over(Failover::Force)),
                _ => world.heal(),
            }
            let time = world.rng.i64(0..3 * TIMEOUT);
            world.run(time);
        }
        world.heal();
        for index in 0..count {
            if world.members[index].state.is_none() {
                world.restart(index);
            }
        }
        settle(&mut world);
    }
}

#[test]
fn a_primary_that_is_cut_off_stops_within_the_time_out_and_is_replaced() {
    for seed in seeds(8) {
        let mut world = World::formed(seed, 3, 7, TIMEOUT);
        // Every other time it keeps a replica, and so goes on hearing gossip.
        world.members[0].side = 1;
        world.members[6].side = seed as u8 % 2;
        // The longest that a message already on its way can take.
        world.run(TIMEOUT + 80);
        assert!(!world.state(0).is_up());
        assert_eq!(
            (primary_of(&world, 3), primary_of(&world, 6)),
            (Some(0), Some(0))
        );

        let is_replaced =
            |world: &World| [3, 6].iter().any(|&heir| primary_of(world, heir).is_none());
        assert!(world.run_until(10 * TIMEOUT, is_replaced));
        world.heal();
        let is_deposed = |world: &World| {
            assert!(!world.state(0).is_up() || primary_of(world, 0).is_some());
            primary_of(world, 0).is_some()
        };
        assert!(world.run_until(10 * TIMEOUT, is_deposed));
        settle(&mut world);
    }
}

#[test]
fn a_dead_primarys_replica_learns_of_the_majority_without_waiting_for_gossip() {
    const LONG: i64 = 15_000;
    for seed in seeds(4) {
        let mut world = World::formed(seed, 3, 6, LONG);
        let dead = world.members[0].id;
        world.members[0].side = 1;
        let is = |world: &World, index: usize, flags| world.state(index).view()[dead].is(flags);
        let is_suspected = |world: &World| (1..4).all(|index| is(world, index, NodeFlags::DOWN));
        assert!(world.run_until(2 * LONG, is_suspected));
        world.run(200);
        assert!(is(&world, 3, NodeFlags::FAILED));
    }
}

#[test]
fn each_kind_of_manual_failover_swaps_the_roles() {
    for (seed, how) in (0..).zip([Failover::Agreed, Failover::Force, Failover::Takeover]) {
        let mut world = World::formed(seed, 3, 7, TIMEOUT);
        world.with(3, |state| state.fail_over(how).unwrap());
        world.run(TIMEOUT);
        settle(&mut world);
        assert_eq!(
            [0, 3, 6].map(|index| primary_of(&world, index)),
            [Some(3), None, Some(3)]
        );
    }
}

#[test]
fn a_spare_replica_moves_to_a_primary_that_lost_its_own() {
    let mut world = World::formed(1, 3, 7, TIMEOUT);
    world.crash(4);
    world.run(12_000);
    let mut primaries = [3, 5, 6].map(|index| primary_of(&world, index));
    primaries.sort();
    assert_eq!(primaries, [Some(0), Some(1), Some(2)]);
}

#[test]
fn a_moved_slot_and_a_forgotten_node_become_known_to_all() {
    let mut world = World::formed(1, 3, 6, TIMEOUT);
    let [source, target, gone] = [2, 0, 5].map(|index| world.members[index].id);
    for change in [
        SlotChange::Importing(source.as_ref()),
        SlotChange::Node(target.as_ref()),
    ] {
        world.with(0, |state| state.set_slot(16383, change, false).unwrap());
    }
    world.crash(5);
    world.with(1, |state| state.forget(gone.as_ref()).unwrap());
    world.run(3 * TIMEOUT);
    for view in (0..5).map(|index| world.state(index).view()) {
        assert_eq!(view.owner_of(16383).unwrap().id, target);
        assert!(view.get(gone).is_none());
    }
    assert_eq!(
        world.with(2, |state| state.take_lost()),
        Some(Slots::run(16383..=16383))
    );
}

#[test]
fn a_message_reaches_every_node_and_a_sharded_one_only_its_shard() {
    let mut world = World::formed(1, 3, 6, TIMEOUT);
    for is_sharded in [false, true] {
        let publication = Publication {
            is_sharded,
            channel: "news".into(),
            message: "hello".into(),
        };
        world.with(0, |state| state.step(Input::Published(publication)));
    }
    world.run(TIMEOUT);
    assert_eq!(
        Vec::from_iter(world.members.iter().map(|member| member.delivered)),
        [0, 1, 1, 2, 1, 1]
    );
}

#[test]
fn a_handshake_outlasts_a_stall_but_not_silence() {
    let mut world = World::new(1, 2, TIMEOUT);
    world.with(0, |state| state.meet(address(1)));
    let mut known_after_tick = |time| {
        world.now += time;
        let state = world.members[0].state.as_mut().unwrap();
        state.at(world.now).step(Input::Tick);
        state.view().nodes().len()
    };
    assert_eq!(
        [9 * TIMEOUT, TIMEOUT / 2, TIMEOUT].map(&mut known_after_tick),
        [2, 2, 1]
    );
}

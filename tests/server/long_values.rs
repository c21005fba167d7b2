//! Values that are read straight from the socket, and kept in the buffer that they arrived in.

use std::net::Shutdown;

use crate::harness::{Client, Value, each_setup, encode};

fn some_value(rng: &mut fastrand::Rng) -> Vec<u8> {
    let around = [0, 4 << 10, 16 << 10, 32 << 10, 100 << 10, 700 << 10][rng.usize(..6)];
    let pattern: Vec<u8> = (0..rng.usize(1..200)).map(|_| rng.u8(..)).collect();
    let len = rng.usize(around.max(80) - 80..around + 80);
    pattern.repeat(len / pattern.len() + 1)[..len].to_vec()
}

fn holds(client: &mut Client, key: &str, value: &[u8]) -> bool {
    client.call(&["GET", key]) == Value::bulk(value)
}

#[test]
fn they_arrive_whole_however_they_are_mixed_and_cut() {
    each_setup(|setup| {
        let mut server = setup.start(&["--appendonly", "yes"]);
        let (mut client, mut rng) = (server.connect(), fastrand::Rng::with_seed(1));
        let mut model = [("a", vec![]), ("b", vec![]), ("c", vec![])];
        client.call(&["MSET", "a", "", "b", "", "c", ""]);
        for _ in 0..60 {
            let (mut wire, mut replies) = (Vec::new(), Vec::new());
            for _ in 0..rng.usize(1..5) {
                let (key, held) = &mut model[rng.usize(..3)];
                let (key, value) = (key.as_bytes(), some_value(&mut rng));
                let (request, reply): (&[&[u8]], _) = match rng.u8(..5) {
                    0 => (&[b"GET", key], Value::bulk(&held)),
                    1 => {
                        held.extend(&value);
                        (&[b"APPEND", key, &value], Value::Int(held.len() as i64))
                    }
                    2 => {
                        let old = std::mem::replace(held, value.clone());
                        (&[b"SET", key, &value, b"GET"], Value::bulk(old))
                    }
                    _ => {
                        held.clone_from(&value);
                        (&[b"SET", key, &value], Value::ok())
                    }
                };
                if rng.u8(..4) > 0 {
                    wire.extend(encode(request));
                    replies.push(reply);
                    continue;
                }
                wire.extend([&[&b"MULTI"[..]], request, &[b"EXEC"]].map(encode).concat());
                replies.extend([
                    Value::ok(),
                    Value::status("QUEUED"),
                    Value::Array(vec![reply]),
                ]);
            }
            let (first, second) = wire.split_at(rng.usize(..wire.len()));
            client.write(first);
            client.write(second);
            assert!(replies.into_iter().all(|reply| client.read() == reply));
            // Enough short requests take the connection back to the shared buffers.
            (0..rng.usize(..20)).for_each(|_| assert_eq!(client.run("DBSIZE"), Value::Int(3)));
        }
        server.restart();
        let mut client = server.connect();
        assert!(model.iter().all(|(key, it)| holds(&mut client, key, it)));
    });
}

#[test]
fn one_that_is_followed_by_a_hang_up_is_stored_unless_it_is_cut_short() {
    each_setup(|setup| {
        let server = setup.start(&[]);
        let value = vec![7; 200 << 10];
        for (key, missing, reply) in [("whole", 0, Value::ok()), ("short", 1, Value::Closed)] {
            let mut client = server.connect();
            assert_eq!(client.call(&[&b"SET"[..], b"first", &value]), Value::ok());
            let request = encode(&[b"SET", key.as_bytes(), &value]);
            client.write(&request[..request.len() - missing]);
            client.socket().shutdown(Shutdown::Write).unwrap();
            assert_eq!(client.read(), reply);
        }
        let mut client = server.connect();
        client.await_info("connected_clients", "1");
        assert!(holds(&mut client, "whole", &value));
        assert_eq!(client.run("EXISTS short"), Value::Int(0));
    });
}

#[test]
fn they_take_little_more_memory_than_their_length() {
    each_setup(|setup| {
        let server = setup.start(&[]);
        let mut client = server.connect();
        let used = |client: &mut Client| client.info("used_memory").parse::<usize>().unwrap();
        let (before, value) = (used(&mut client), vec![7; 150_000]);
        for key in 0..200 {
            client.call(&[b"SET", key.to_string().as_bytes(), &value]);
        }
        assert!(used(&mut client) - before < 200 * value.len() * 11 / 10);
    });
}

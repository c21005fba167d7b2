use std::io::{BufReader, Read};

use super::*;
use crate::config::Config;
use crate::shard::{Entry, Kind};
use crate::types::hash::Field;
use crate::types::list::End;
use crate::types::stream::{Group, Id, References, Window};
use crate::types::{Bloom, Hash, List, Set, SortedSet, Stream};
use crate::util::time::NEVER;

type Rng = fastrand::Rng;

fn text(rng: &mut Rng) -> Vec<u8> {
    match rng.u8(..8) {
        0..3 => (rng.i64(..) >> rng.u8(..64)).to_string().into(),
        3 => b"repeat".repeat(rng.usize(..40)),
        _ => (0..rng.usize(..12)).map(|_| rng.u8(..)).collect(),
    }
}

fn any_stream(rng: &mut Rng, config: &Config, len: usize) -> Stream {
    let (mut stream, mut ids) = (Stream::default(), Vec::new());
    for ms in 1..len as u64 {
        let id = Id::new(ms << 40, rng.u64(..) >> rng.u8(..64));
        let names = [vec![b'f'], text(rng)];
        let (names, value) = (&names[..rng.usize(1..=2)], text(rng));
        let fields = names.iter().map(|name| (&name[..], &value[..]));
        stream.append(id, fields, config.into()).unwrap();
        ids.push(id);
    }
    let features = rng.u8(..5);
    let mut group = Group::new(Id::new(7, 7), rng.bool().then_some(3));
    group.add_consumer(b"ann", 5, [Some(5), None][usize::from(features > 1)]);
    for &id in ids.iter().step_by(3) {
        match rng.u8(..features.max(1)) {
            3 => group.release(id, 2),
            2 => _ = stream.producers_mut().record(b"p", &id.text(), id, 0),
            _ => _ = group.assign(id, b"ann", rng.i64(..1 << 40), 1),
        }
    }
    stream.add_group(b"crew", group);
    for &id in ids.iter().step_by(7) {
        stream.delete(id, References::Keep);
    }
    stream
}

/// An entry of any type, with fewer than `most` elements.
fn any_entry(rng: &mut Rng, config: &Config, most: usize) -> Entry {
    let (key, deadline) = (text(rng), rng.bool().then(|| rng.i64(..)));
    let mut texts: Vec<_> = (0..rng.usize(1..most)).map(|_| text(rng)).collect();
    match Kind::ALL[rng.usize(..Kind::ALL.len())] {
        Kind::String => Entry::string(&key, &texts.concat(), deadline),
        Kind::List => {
            let mut list = List::default();
            (texts.iter()).for_each(|text| list.push(End::Back, text, config.into()));
            Entry::collection(&key, list, deadline)
        }
        Kind::Set => {
            let (mut set, is_mixed) = (Set::default(), rng.bool());
            texts.retain(|text| is_mixed || crate::util::number::parse_i64(text).is_some());
            texts.push(b"0".into());
            (texts.iter()).for_each(|text| _ = set.insert(text, config.into()));
            Entry::collection(&key, set, deadline)
        }
        Kind::SortedSet => {
            let mut set = SortedSet::default();
            for member in &texts {
                let score = [f64::INFINITY, 1.0, rng.f64()][rng.usize(..3)];
                set.insert(member, score, config.into());
            }
            Entry::collection(&key, set, deadline)
        }
        Kind::Hash => {
            let (mut hash, is_timed) = (Hash::default(), rng.bool());
            for name in &texts {
                let deadline = [NEVER, rng.i64(0..1 << 46)][usize::from(is_timed && rng.bool())];
                let value = &text(rng);
                hash.insert(Field::new(name, value, deadline), config.into());
            }
            Entry::collection(&key, hash, deadline)
        }
        Kind::Bloom => {
            let mut filter = Bloom::default();
            texts.iter().for_each(|text| _ = filter.insert(text));
            Entry::collection(&key, filter, deadline)
        }
        Kind::Stream => Entry::collection(&key, any_stream(rng, config, texts.len()), deadline),
    }
}

/// All that an entry holds, in an order that does not depend on its form.
fn contents(entry: &Entry) -> Vec<String> {
    let mut lines = Vec::new();
    let mut note = |fact: &dyn std::fmt::Debug| lines.push(format!("{fact:?}"));
    note(&(entry.key(), entry.deadline(), entry.as_string().as_deref()));
    if let Some(list) = entry.get::<List>() {
        note(&Vec::from_iter(list.iter()));
    } else if let Some(set) = entry.get::<Set>() {
        set.iter().for_each(|member| note(&&*member));
    } else if let Some(set) = entry.get::<SortedSet>() {
        note(&Vec::from_iter(set.iter()));
    } else if let Some(hash) = entry.get::<Hash>() {
        hash.iter().for_each(|field| note(&field));
    } else if let Some(filter) = entry.get::<Bloom>() {
        for layer in filter.layers() {
            let bits = Vec::from_iter(layer.bits().pieces_from(0));
            note(&(filter.growth(), layer.shape(), layer.items(), bits));
        }
    } else if let Some(stream) = entry.get::<Stream>() {
        let (log, producers) = (stream.log(), stream.producers());
        note(&(
            log.counters(),
            log.node_count(),
            producers.window(),
            producers.recorded,
        ));
        (log.range(Id::MIN, Id::MAX)).for_each(|e| note(&(e.id, Vec::from_iter(e.fields()))));
        (producers.iter(0)).for_each(|(name, messages)| note(&(name, Vec::from_iter(messages))));
        for (name, group) in stream.groups() {
            note(&(name, group.last_delivered, group.entries_read));
            (group.consumers()).for_each(|c| note(&(c.name(), c.seen_at, c.active_at)));
            (group.pending_from(Id::MIN))
                .for_each(|(id, d)| note(&(id, d.owner(), d.time(), d.count())));
        }
    }
    lines.sort();
    lines
}

fn file(header: &str, body: &[u8]) -> Vec<u8> {
    let mut bytes = [header.as_bytes(), body].concat();
    let checksum = Checksum::of(&bytes);
    write_footer(&mut bytes, Some(checksum));
    bytes
}

fn load(source: impl std::io::BufRead, decoder: &Decoder) -> Result<Vec<Loaded>, Error> {
    let (mut reader, mut loaded) = (Reader::new(source)?, Vec::new());
    loop {
        match reader.next_item()? {
            Item::End => return Ok(loaded),
            Item::Keys(batch) => {
                loaded.extend(decoder.entries(&batch).collect::<Result<Vec<_>, _>>()?)
            }
            _ => {}
        }
    }
}

fn load_default(bytes: &[u8]) -> Result<Vec<Loaded>, Error> {
    load(bytes, &Decoder::new(&Config::default()))
}

#[test]
fn what_is_written_is_read_and_nothing_after_it() {
    let (mut rng, config) = (Rng::with_seed(1), Config::default());
    let mut entries: Vec<_> = (0..200)
        .map(|n| any_entry(&mut rng, &config, [8, 200][n % 5 / 4]))
        .collect();
    entries.push(Entry::string(b"long", &b"0123456789".repeat(30_000), None));
    for (compress, buffered) in [(false, 1 << 20), (true, 7)] {
        let (mut body, mut versions) = (Vec::new(), std::collections::BTreeSet::new());
        for entry in &entries {
            let (start, mut streamed) = (body.len(), Vec::new());
            let version = write_entry(&mut body, entry, compress);
            assert_eq!(
                stream_entry(&mut streamed, entry, compress).unwrap(),
                version
            );
            assert!(streamed == body[start..] && version == version_for(entry));
            versions.insert(version.0);
        }
        assert!(versions.into_iter().eq(9..=14));

        let bytes = [file("REDIS0014", &body), b"*1\r\n".into()].concat();
        let (mut source, mut rest) = (BufReader::with_capacity(buffered, &bytes[..]), Vec::new());
        let loaded = load(&mut source, &Decoder::new(&config)).unwrap();
        source.read_to_end(&mut rest).unwrap();
        assert_eq!((loaded.len(), &rest[..]), (entries.len(), &b"*1\r\n"[..]));
        for (loaded, entry) in loaded.iter().zip(&entries) {
            assert_eq!(contents(&loaded.entry), contents(entry));
        }
    }
}

#[test]
fn a_huge_value_is_streamed_in_small_pieces() {
    struct Longest(usize);
    impl std::io::Write for Longest {
        fn write(&mut self, piece: &[u8]) -> std::io::Result<usize> {
            self.0 = self.0.max(piece.len());
            Ok(piece.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let (entry, mut longest) = (Entry::string(b"k", &vec![1; 8 << 20], None), Longest(0));
    stream_entry(&mut longest, &entry, false).unwrap();
    assert!((1..300 << 10).contains(&longest.0));
    assert!(stream_entry(&mut &mut [0; 99][..], &entry, false).is_err());
}

#[test]
fn a_file_says_what_it_was_told() {
    let (mut header, mut body) = (Vec::new(), Vec::new());
    write_aux(&mut body, "repl-offset", "1234");
    write_function(&mut body, b"code", true);
    write_select(&mut body, 70);
    write_usage(&mut body, Usage::Frequency(9));
    let version = write_entry(&mut body, &Entry::string(b"k", b"v", None), true);
    write_header(&mut header, version);
    let mut checksum = Checksum::of(&header);
    checksum.append(&Checksum::of(&body));
    write_footer(&mut body, Some(checksum));

    let bytes = [header, body].concat();
    let mut reader = Reader::new(&bytes[..]).unwrap();
    let mut next = || reader.next_item().unwrap();
    assert!(
        matches!(next(), Item::Aux { name, value } if name == b"repl-offset" && value == b"1234")
    );
    assert!(matches!(next(), Item::Function(code) if code == b"code"));
    assert!(matches!(next(), Item::Select(70)));
    assert!(matches!(next(), Item::Keys(batch) if (batch.database, batch.records) == (70, 1)));
    assert!(matches!(next(), Item::End));
    assert_eq!(
        load_default(&bytes).unwrap()[0].usage,
        Some(Usage::Frequency(9))
    );
}

#[test]
fn damage_is_refused_or_leaves_a_value_that_can_be_saved() {
    let (mut rng, config) = (Rng::with_seed(2), Config::default());
    let decoder = Decoder::new(&config);
    for _ in 0..150 {
        let mut body = Vec::new();
        write_entry(&mut body, &any_entry(&mut rng, &config, 8), true);
        let whole = file("REDIS0014", &body);
        for _ in 0..40 {
            assert!(load(&whole[..rng.usize(..whole.len())], &decoder).is_err());
            let mut damaged = body.clone();
            damaged[rng.usize(..body.len())] = rng.u8(..);
            for Loaded { entry, .. } in
                load(&file("REDIS0014", &damaged)[..], &decoder).unwrap_or_default()
            {
                let payload = dump(&entry, true);
                let again =
                    Payload::open(&payload)
                        .unwrap()
                        .entry(&decoder, entry.key(), entry.deadline());
                assert_eq!(contents(&again.unwrap()), contents(&entry));
            }
        }
    }
}

#[test]
fn every_encoding_of_a_value_gives_the_same() {
    const ZIPLIST: &[u8] = b"\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf8\xff";
    const LISTPACK: &[u8] = b"\x0c\x0c\0\0\0\x02\0\x81a\x02\x07\x01\xff";
    const TIMED: &[u8] = b"\x0e\x0e\0\0\0\x03\0\x81a\x02\x07\x01\x09\x01\xff";
    const NINE: &[u8] = &9i64.to_le_bytes();
    const SEVEN: &[u8] = &7f64.to_le_bytes();
    /// A type, and the parts of a value.
    type Spelling<'a> = (u8, &'a [&'a [u8]]);
    let spellings: &[&[Spelling]] = &[
        &[
            (1, &[b"\x02\x01a\xc0\x07"]),
            (10, &[ZIPLIST]),
            (14, &[b"\x01", ZIPLIST]),
            (18, &[b"\x01\x02", LISTPACK]),
            (18, &[b"\x02\x01\x01a\x01\x017"]),
        ],
        &[(2, &[b"\x02\x01a\x017"]), (20, &[LISTPACK])],
        &[
            (2, &[b"\x02\x02-2\x017"]),
            (11, &[b"\x0c\x02\0\0\0\x02\0\0\0\xfe\xff\x07\0"]),
        ],
        &[
            (5, &[b"\x01\x01a", SEVEN]),
            (3, &[b"\x01\x01a\x037.0"]),
            (12, &[ZIPLIST]),
            (17, &[LISTPACK]),
        ],
        &[
            (4, &[b"\x01\x01a\x017"]),
            (9, &[b"\x08\x01\x01a\x01\x017?\xff"]),
            (13, &[ZIPLIST]),
            (16, &[LISTPACK]),
        ],
        &[
            (24, &[NINE, b"\x01\x01\x01a\x017"]),
            (22, &[b"\x01\x09\x01a\x017"]),
            (23, &[TIMED]),
            (25, &[NINE, TIMED]),
        ],
    ];
    let read = |header, code: u8, value: &[&[u8]]| {
        let body = [&[code, 1, b'k'], &value.concat()[..]].concat();
        contents(&load_default(&file(header, &body)).unwrap()[0].entry)
    };
    for same in spellings {
        for (code, value) in *same {
            assert_eq!(
                read("REDIS0012", *code, value),
                read("REDIS0012", same[0].0, same[0].1)
            );
        }
    }
    let valkey = read("VALKEY080", 22, &[b"\x01\x01a\x017", NINE]);
    assert_eq!(valkey, read("REDIS0012", 23, &[TIMED]));
}

#[test]
fn a_stream_of_the_first_revision_gets_counters_and_the_configured_window() {
    let node = b"\x1d\x1d\0\0\0\x0a\0\x01\x01\0\x01\x01\x01\x81f\x02\0\x01\x02\x01\0\x01\0\x01\x81v\x02\x04\x01\xff";
    let base = (5u128 << 64).to_be_bytes();
    let body = [
        &b"\x0f\x01k\x01\x10"[..],
        &base,
        node,
        b"\x01\x05\0\x01\x01g\x05\0\0\0",
    ]
    .concat();
    let mut config = Config::default();
    config.stream_idmp_duration = 7;
    let loaded = load(&file("REDIS0009", &body)[..], &Decoder::new(&config)).unwrap();
    let stream: &Stream = loaded[0].entry.get().unwrap();
    assert_eq!(stream.log().counters().entries_added, 1);
    assert_eq!(stream.group(b"g").unwrap().entries_read, Some(1));
    assert_eq!(Some(stream.producers().window()), Window::new(7, 100));
}

#[test]
fn an_error_names_the_byte_the_key_and_the_cause() {
    let module = [
        &b"\x07\x01k\x81"[..],
        &module::id(b"ReJSON-RL", 3).to_be_bytes(),
    ]
    .concat();
    let nan = [&b"\x05\x01k\x01\x01a"[..], &f64::NAN.to_le_bytes()].concat();
    let cases: &[(&[u8], u64, &str)] = &[
        (b"\x02\x01k\x02\x01a\x01a", 17, "a set repeats a member"),
        (b"\x04\x01k\x02\x01a\0\x01a\0", 19, "a hash repeats a field"),
        (
            b"\x03\x01k\x02\x01a\xfe\x01a\xff",
            19,
            "a sorted set repeats a member",
        ),
        (&nan, 23, "a score is not a number"),
        (
            b"\x0b\x01k\x0c\x02\0\0\0\x02\0\0\0\x07\0\x07\0",
            25,
            "an intset is out of order",
        ),
        (
            b"\x14\x01k\x07\x07\0\0\0\x01\0\xff",
            20,
            "a listpack is damaged",
        ),
        (
            b"\0\x01k\xc3\x02\x80\x7f\xff\xff\xff\0a",
            21,
            "a compressed string is damaged",
        ),
        (b"\0\x01k\x80\x7f\xff\xff\xff", 17, "the data ends too soon"),
        (b"\x1c\x01k", 12, "Baton cannot load an array"),
        (b"\x63\x01k", 12, "99 is not a known type of value"),
        (
            &module,
            21,
            "Baton lacks the module type 'ReJSON-RL' (revision 3)",
        ),
    ];
    let message = |bytes: &[u8]| load_default(bytes).err().unwrap().to_string();
    for (body, offset, cause) in cases {
        let expected = format!("at byte {offset}, in key \"k\": {cause}");
        assert_eq!(message(&file("REDIS0014", body)), expected);
    }
    assert_eq!(
        message(b"REDIS0009\xff12345678"),
        "at byte 18: the checksum is wrong"
    );
    assert_eq!(
        message(b"*1\r\n$4\r\nPING\r\n"),
        "at byte 0: this is not the RDB format"
    );
    assert!(message(b"REDIS0015").starts_with("at byte 0: RDB version 15 is unknown"));
}

#[test]
fn an_empty_collection_is_no_key() {
    assert!(
        load_default(&file("REDIS0009", b"\x02\x01k\0"))
            .unwrap()
            .is_empty()
    );
    let payload = Payload::open(b"\x02\0\x09\0\0\0\0\0\0\0\0\0").unwrap();
    assert!(
        payload
            .entry(&Decoder::new(&Config::default()), b"k", None)
            .is_err()
    );
}

use fastrand::Rng;
use indexmap::IndexMap;

use super::*;

type Model = IndexMap<Vec<u8>, (Vec<u8>, Millis)>;

const ROOMY: Limits = Limits {
    entries: 512,
    value: 600,
};
const TIGHT: Limits = Limits {
    entries: 8,
    value: 16,
};

fn field<'a>((name, (value, deadline)): (&'a Vec<u8>, &'a (Vec<u8>, Millis))) -> Field<'a> {
    Field {
        name,
        value,
        deadline: *deadline,
    }
}

fn assert_same(hash: &Hash, model: &Model) {
    let mut expected: Vec<_> = model.iter().map(field).collect();
    let (mut found, mut scanned): (Vec<_>, _) = (hash.iter().collect(), Vec::new());
    let mut cursor = hash.scan(0, 7, |field| scanned.push(field));
    while cursor != 0 {
        cursor = hash.scan(cursor, 7, |field| scanned.push(field));
    }
    assert!(expected.iter().all(|field| hash.due() <= field.deadline));
    assert_eq!(
        hash.due() == NEVER,
        expected.iter().all(|field| field.deadline == NEVER)
    );
    if !hash.is_packed() {
        for fields in [&mut expected, &mut found, &mut scanned] {
            fields.sort_by_key(|field| field.name);
        }
    }
    assert_eq!((&found, &scanned), (&expected, &expected));
    assert_eq!(hash.len(), model.len());
    assert!(
        hash.random()
            .map_or(model.is_empty(), |field| expected.contains(&field))
    );
}

fn reap_both(hash: &mut Hash, model: &mut Model, now: Millis) {
    while hash.due() < now {
        hash.reap(now, &mut |name| {
            assert!(model.shift_remove(name).unwrap().1 < now)
        });
    }
    assert!(model.values().all(|(_, deadline)| *deadline >= now));
}

/// Plays random edits on a hash and a model, and checks that earlier clones never see them.
fn play(seed: u64, names: u32, limits: Limits, steps: Millis) -> Hash {
    let mut rng = Rng::with_seed(seed);
    let (mut hash, mut model) = (Hash::default(), Model::new());
    let mut snapshot = (hash.clone(), model.clone());
    for now in 0..steps {
        let id = rng.u32(..names);
        let name = id
            .to_string()
            .repeat([0, 1, 1, 1, 130][id as usize % 5])
            .into_bytes();
        let is_timed = now > steps / 4 && rng.bool();
        let deadline = if is_timed {
            now + rng.i64(0..300)
        } else {
            NEVER
        };
        match rng.u8(..10) {
            0..6 => {
                let value = vec![rng.u8(..); rng.choice([0, 3, 3, 8, 254, 255, 300]).unwrap()];
                let is_new = hash.insert(
                    Field {
                        deadline,
                        ..Field::lasting(&name, &value)
                    },
                    limits,
                );
                assert_eq!(
                    is_new,
                    model.insert(name.clone(), (value, deadline)).is_none()
                );
            }
            6..8 => {
                let found = model.get_mut(&name).map(|field| field.1 = deadline);
                assert_eq!(hash.set_deadline(&name, deadline), found.is_some());
            }
            _ => assert_eq!(hash.remove(&name), model.shift_remove(&name).is_some()),
        }
        assert_eq!(hash.get(&name), model.get_key_value(&name).map(field));
        if now % (steps / 10) == 0 {
            assert_same(&hash, &model);
            reap_both(&mut hash, &mut model, now);
            assert_same(&snapshot.0, &snapshot.1);
            snapshot = (hash.clone(), model.clone());
        }
    }
    reap_both(&mut hash, &mut model, NEVER);
    assert_same(&hash, &model);
    hash
}

#[test]
fn a_packed_hash_acts_like_an_ordered_map() {
    for seed in 0..20 {
        assert_eq!(play(seed, 30, ROOMY, 600).encoding(), "listpackex");
    }
}

#[test]
fn a_big_hash_acts_like_a_map() {
    for (seed, names, steps) in [(0, 12, 2_000), (1, 100, 2_000), (2, 4_000, 8_000)] {
        assert_eq!(play(seed, names, TIGHT, steps).encoding(), "hashtable");
    }
}

#[test]
fn converts_just_past_each_limit() {
    let encoding = |count: u8, name_len: usize, value_len: usize| {
        let mut hash = Hash::default();
        for byte in 0..count {
            hash.insert(
                Field::lasting(&vec![byte; name_len], &vec![0; value_len]),
                TIGHT,
            );
        }
        hash.encoding()
    };
    assert_eq!(encoding(8, 16, 16), "listpack");
    assert_eq!(
        [encoding(9, 1, 1), encoding(1, 17, 1), encoding(1, 1, 17)],
        ["hashtable"; 3]
    );
}

#[test]
fn many_fields_at_once_replace_the_old_and_each_other() {
    let mut hash = Hash::default();
    hash.insert(Field::new(b"kept", b"old", 7), TIGHT);
    hash.insert(Field::new(b"0", b"old", 7), TIGHT);
    let fields = b"012345678"
        .chunks(1)
        .map(|name| Field::lasting(name, name));
    let fields = Vec::from_iter(fields.chain([Field::lasting(b"1", b"later")]));
    assert_eq!(hash.insert_all(fields.into_iter(), TIGHT), 8);
    assert_eq!(hash.get(b"kept"), Some(Field::new(b"kept", b"old", 7)));
    assert_eq!(hash.get(b"0"), Some(Field::lasting(b"0", b"0")));
    assert_eq!(hash.get(b"1"), Some(Field::lasting(b"1", b"later")));
}

#[test]
fn stays_within_its_memory_budget() {
    assert_eq!(size_of::<Hash>(), size_of::<usize>());
    let mut hash = Hash::default();
    for id in 0..4 {
        hash.insert(Field::lasting(&[id; 5], &[0; 10]), ROOMY);
    }
    assert_eq!(hash.heap_size(1), 80);
    for id in 0..20_000 {
        hash.insert(
            Field::lasting(format!("{id:014}").as_bytes(), &[0; 16]),
            ROOMY,
        );
    }
    assert!(hash.heap_size(usize::MAX) < 45 * hash.len());
}

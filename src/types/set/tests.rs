use fastrand::Rng;
use indexmap::IndexSet;

use super::*;

type Model = IndexSet<Vec<u8>>;

const ROOMY: Limits = Limits {
    integers: 512,
    entries: 512,
    value: 300,
};
const TIGHT: Limits = Limits {
    integers: 6,
    entries: 4,
    value: 3,
};

fn integer(rng: &mut Rng) -> Vec<u8> {
    let edges = [0, 0, 0, 1 << 15, -1 << 15, 1 << 31, -1 << 31, i64::MAX];
    let edge: i64 = rng.choice(edges).unwrap();
    edge.wrapping_add(rng.i64(-3..3)).to_string().into_bytes()
}

fn string(rng: &mut Rng) -> Vec<u8> {
    vec![rng.u8(b'a'..b'j'); rng.choice([0, 1, 2, 254, 255, 256]).unwrap()]
}

fn either(rng: &mut Rng) -> Vec<u8> {
    if rng.u8(..8) == 0 {
        string(rng)
    } else {
        integer(rng)
    }
}

fn one_of_thousands(rng: &mut Rng) -> Vec<u8> {
    rng.u32(..4_000).to_string().into_bytes()
}

fn owned<'a>(members: impl IntoIterator<Item = Member<'a>>) -> Vec<Vec<u8>> {
    members.into_iter().map(|member| member.to_vec()).collect()
}

fn sorted(members: impl IntoIterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    let mut members: Vec<_> = members.into_iter().collect();
    members.sort();
    members
}

fn assert_same(set: &Set, model: &Model) {
    let mut scanned = Vec::new();
    let mut cursor = set.scan(0, 7, |member| scanned.push(member));
    while cursor != 0 {
        cursor = set.scan(cursor, 7, |member| scanned.push(member));
    }
    assert_eq!(sorted(owned(set.iter())), sorted(model.clone()));
    assert_eq!(sorted(owned(scanned)), sorted(model.clone()));
    assert_eq!(set.len(), model.len());
    assert!(
        set.as_integers().is_none() || set.iter().is_sorted_by_key(|member| parse_i64(&member))
    );
    assert!(
        set.random()
            .map_or(model.is_empty(), |member| model.contains(&*member))
    );
}

/// Plays random edits on a set and a model, and checks that earlier clones never see them.
fn play(seed: u64, draw: fn(&mut Rng) -> Vec<u8>, limits: Limits, steps: usize) -> (Set, Model) {
    fastrand::seed(seed);
    let mut rng = Rng::with_seed(seed);
    let (mut set, mut model) = (Set::default(), Model::new());
    let mut snapshot = (set.clone(), model.clone());
    for step in 0..steps {
        let member = draw(&mut rng);
        assert_eq!(set.contains(&member), model.contains(&member));
        match rng.u8(..10) {
            0..6 => assert_eq!(set.insert(&member, limits), model.insert(member)),
            6..9 => assert_eq!(set.remove(&member), model.shift_remove(&member)),
            _ => assert!(
                set.pop(|popped| model.shift_remove(popped))
                    .unwrap_or(model.is_empty())
            ),
        }
        if step % steps.div_ceil(8) == 0 {
            assert_same(&snapshot.0, &snapshot.1);
            snapshot = (set.clone(), model.clone());
        }
    }
    assert_same(&set, &model);
    (set, model)
}

#[test]
fn every_form_acts_like_a_set() {
    for seed in 0..10 {
        assert_eq!(play(seed, integer, ROOMY, 300).0.encoding(), "intset");
        assert_eq!(play(seed, either, ROOMY, 300).0.encoding(), "listpack");
        assert_eq!(play(seed, either, TIGHT, 300).0.encoding(), "hashtable");
    }
    assert!(play(0, one_of_thousands, ROOMY, 8_000).0.len() > 1_000);
}

#[test]
fn packed_strings_keep_their_order() {
    let (set, model) = play(1, string, ROOMY, 500);
    assert_eq!(owned(set.iter()), Vec::from_iter(model));
}

#[test]
fn converts_just_past_each_limit() {
    for (members, encoding) in [
        ("1 2 3 4 5 -6000 1", "intset"),
        ("1 2 3 4 5 6 7", "hashtable"),
        ("1 2 3 abc abc", "listpack"),
        ("1 01", "listpack"),
        ("1 2 3 4 a", "hashtable"),
        ("1000 a", "hashtable"),
        ("a b c d 1", "hashtable"),
        ("abcd", "hashtable"),
    ] {
        let mut set = Set::default();
        for member in members.split(' ') {
            set.insert(member.as_bytes(), TIGHT);
        }
        assert_eq!(set.encoding(), encoding, "{members}");
    }
}

#[test]
fn algebra_agrees_with_its_definitions() {
    for seed in 0..60 {
        let draw = [integer, either][seed as usize % 2];
        let operand = |index: u64| {
            let limits = [ROOMY, ROOMY, TIGHT][(seed + index * (seed / 4 % 2)) as usize % 3];
            play(
                seed * 16 + index,
                draw,
                limits,
                [[60, 60, 4, 4, 1], [90, 2, 1, 1, 1]][seed as usize / 8 % 2][index.min(4) as usize],
            )
        };
        let (sets, models): (Vec<_>, Vec<_>) = (0..=seed % 11).map(operand).unzip();
        let fold = |op: fn(&Model, &Model) -> Model| {
            sorted(
                models[1..]
                    .iter()
                    .fold(models[0].clone(), |all, next| op(&all, next)),
            )
        };
        for (operation, expected) in [
            (Operation::Intersection(usize::MAX), fold(|a, b| a & b)),
            (Operation::Union, fold(|a, b| a | b)),
            (Operation::Difference, fold(|a, b| a - b)),
        ] {
            let mut found = Vec::new();
            let outcome = operation.apply(&mut Vec::from_iter(&sets));
            outcome.for_each(|member| found.push(member.to_vec()));
            assert_eq!(sorted(found), expected);
            for limits in [ROOMY, TIGHT] {
                let built = operation.build(&mut Vec::from_iter(&sets), limits);
                assert_same(&built, &Model::from_iter(expected.clone()));
                assert!(built.is_packed() || built.len() > limits.entries || limits.value < 256);
            }
        }
    }
}

#[test]
fn many_members_at_once_may_repeat() {
    for count in [3, 7, 2_000] {
        let (mut set, mut model) = play(1, integer, TIGHT, 3);
        let mut rng = Rng::with_seed(1);
        let members: Vec<_> = (0..count).map(|_| either(&mut rng)).collect();
        let added = members
            .iter()
            .filter(|&new| model.insert(new.clone()))
            .count();
        assert_eq!(
            set.insert_all(members.iter().map(Vec::as_slice), TIGHT),
            added
        );
        assert_same(&set, &model);
    }
}

#[test]
fn stays_within_its_memory_budget() {
    assert_eq!(size_of::<Set>(), size_of::<usize>());
    let mut set = Set::default();
    for id in 0..20_000 {
        set.insert(format!("{id:014}").as_bytes(), ROOMY);
    }
    assert!(set.heap_size(usize::MAX) < 29 * set.len());
}

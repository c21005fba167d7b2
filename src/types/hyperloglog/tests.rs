use fastrand::Rng;

use super::*;

fn sketch_of(elements: std::ops::Range<u32>, sparse_max: usize) -> Sketch<Draft<'static>> {
    let mut sketch = Sketch::new(Draft::copy_of(EMPTY)).unwrap();
    for element in elements {
        sketch
            .add(element.to_string().as_bytes(), sparse_max)
            .unwrap();
    }
    sketch
}

fn ranks(sketch: &Sketch<Draft>) -> Vec<u8> {
    Union::of(sketch).unwrap().ranks().collect()
}

#[test]
fn both_encodings_agree_with_an_array_of_registers() {
    let mut rng = Rng::with_seed(1);
    for (sparse_max, spread) in [
        (0, REGISTERS),
        (600, REGISTERS),
        (20_000, REGISTERS),
        (3000, 300),
    ] {
        let (mut sketch, mut model) = (sketch_of(0..0, 0), vec![0; REGISTERS]);
        for _ in 0..3000 {
            let (index, rank) = (REGISTERS - 1 - rng.usize(..spread), rng.u8(1..4));
            assert_eq!(
                sketch.raise(index, rank, sparse_max),
                Ok(rank > model[index])
            );
            model[index] = rank.max(model[index]);
        }
        assert_eq!(sketch.is_dense(), sparse_max < 3000);
        assert_eq!(ranks(&sketch), model);
        let count = sketch.count();
        sketch.make_dense().unwrap();
        assert_eq!((ranks(&sketch), sketch.count()), (model, count));
    }
}

#[test]
fn counts_are_close_at_every_scale() {
    for elements in [0, 1, 10, 1000, 30_000, 200_000] {
        let count = sketch_of(0..elements, 3000).count().unwrap();
        assert!(
            count.abs_diff(elements.into()) <= u64::from(elements) / 40,
            "{count}"
        );
    }
}

#[test]
fn a_union_is_the_sketch_of_all_the_elements() {
    for (len, dense) in [(100, false), (1500, true), (5000, true)] {
        let mut merged = sketch_of(0..len, 3000);
        let mut union = Union::of(&merged).unwrap();
        union.include(&sketch_of(len / 2..len * 2, 3000)).unwrap();
        merged.store(&union, 3000).unwrap();
        assert_eq!(ranks(&merged), ranks(&sketch_of(0..len * 2, 3000)));
        assert_eq!(
            (merged.count(), merged.is_dense()),
            (Ok(union.count()), dense)
        );
    }
}

#[test]
fn a_merge_spells_what_raising_each_register_would() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..200 {
        let [mut merged, mut raised, mut other] = [(); 3].map(|()| sketch_of(0..0, 0));
        for _ in 0..rng.usize(..80) {
            let (index, rank) = (rng.usize(..60), rng.u8(1..3));
            merged.raise(index, rank, 3000).unwrap();
            raised.raise(index, rank, 3000).unwrap();
            other.raise(rng.usize(..60), rng.u8(1..4), 3000).unwrap();
        }
        let mut union = Union::of(&merged).unwrap();
        union.include(&other).unwrap();
        merged.store(&union, 3000).unwrap();
        for (index, rank) in union.ranks().enumerate().take(60) {
            raised.raise(index, rank, 3000).unwrap();
        }
        assert_eq!(merged.body(), raised.body());
    }
}

#[test]
fn skipping_lands_on_a_run_whatever_the_bytes() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..5000 {
        let byte = |_| [0x40, 0x41, rng.u8(..0x40), rng.u8(0x80..)][rng.usize(..12).min(3)];
        let bytes: Vec<u8> = (0..300).map(byte).collect();
        let index = rng.usize(..REGISTERS);
        let (offset, first) = sparse::skip_towards(&bytes, index);
        let skipped = sparse::runs(&bytes[HEADER..offset]);
        assert_eq!(
            skipped
                .map(|run| usize::from(run.registers()))
                .sum::<usize>(),
            first
        );
        assert!(first <= index);
    }
}

#[test]
fn damage_is_reported_or_harmless() {
    let mut rng = Rng::with_seed(3);
    let samples = [0, 50, 500, 3000].map(|len| sketch_of(0..len, 3000).0);
    for round in 0..600 {
        let mut bytes = samples[round % samples.len()].as_ref().to_vec();
        let at = rng.usize(..bytes.len());
        match rng.u8(..3) {
            0 => bytes.truncate(at),
            1 => bytes[at] = rng.u8(..),
            _ => bytes[at..].fill(rng.u8(..)),
        }
        let Ok(mut sketch) = Sketch::new(Draft::InPlace(&mut bytes)) else {
            continue;
        };
        let sound = sketch.count().is_ok();
        let added = (0..20).try_for_each(|n| sketch.add(&[n], 200).map(drop));
        assert!(added.is_ok() || !sound);
        assert_eq!(sketch.make_dense().is_ok(), sound);
    }
}

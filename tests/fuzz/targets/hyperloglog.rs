//! Any bytes can be tried as sparse registers, and editing never turns sound ones into damaged ones.

#![no_main]

use baton::types::hyperloglog::{Draft, EMPTY, Sketch};

libfuzzer_sys::fuzz_target!(|input: (&[u8], &[u8])| {
    let (registers, elements) = input;
    let mut sketch = Sketch::new(Draft::Copy([&EMPTY[..16], registers].concat())).unwrap();
    let is_sound = sketch.count().is_ok();
    for element in elements.chunks(2) {
        assert!(sketch.add(element, 3000).is_ok() || !is_sound);
    }
    let count = sketch.count();
    assert_eq!(sketch.make_dense().is_ok(), is_sound);
    assert_eq!(sketch.count(), count);
});

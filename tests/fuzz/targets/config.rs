//! CONFIG SET: any value is taken or refused, and what CONFIG GET then shows means the same.

#![no_main]

use baton::config::{Config, Setting};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [row, value @ ..] = input else { return };
    let setting = &Setting::all()[usize::from(*row) % Setting::all().len()];
    // It would look up every input as a host name.
    if setting.name() == "bind" {
        return;
    }
    let set = |value: &[u8]| Config::default().updated(&[(setting.name().as_bytes(), value)], true);
    if let Ok(config) = set(value) {
        assert_eq!(set(&setting.show(&config)).unwrap(), config);
    }
});

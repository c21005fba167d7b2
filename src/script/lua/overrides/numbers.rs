//! Converts the usual numbers without the C library. Scripts do so for nearly every key that they build
//! and every argument that they read.

use std::ffi::{CStr, c_char};

use crate::script::lua::numbers::{print_number, scan_plain};

/// `text` has room for 32 bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn baton_print_number(text: *mut u8, number: f64) {
    let printed = print_number(number, 14);
    // SAFETY: a number's text is shorter than that.
    unsafe {
        text.copy_from_nonoverlapping(printed.as_ptr(), printed.len());
        text.add(printed.len()).write(0);
    }
}

/// As `strtod`.
#[unsafe(no_mangle)]
unsafe extern "C" fn baton_scan_number(text: *const c_char, end: *mut *mut c_char) -> f64 {
    // SAFETY: `text` ends with a zero, and `end` may be written.
    unsafe {
        let word = CStr::from_ptr(text).to_bytes();
        let Some(number) = scan_plain(word) else {
            return libc::strtod(text, end);
        };
        end.write(text.add(word.len()).cast_mut());
        number
    }
}

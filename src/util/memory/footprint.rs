//! What the bytes in use cost in pages, and giving pages back.
//!
//! ```text
//! allocated ≤ active ≤ held ≈ resident
//!           ^ gaps in slabs, which only moving blocks can close
//!                    ^ metadata, and free pages on their way back to the kernel
//! ```

use std::ffi::{CStr, c_char, c_void};
use std::sync::LazyLock;
use std::{fs, io, ptr};

use tikv_jemalloc_ctl::{epoch, stats};
use tikv_jemalloc_sys::{mallctl, malloc_stats_print};

#[derive(Clone, Copy, Default)]
pub struct Footprint {
    pub allocated: usize,
    /// The pages that have any block in use.
    pub active: usize,
    /// The pages that the allocator has not given back.
    pub held: usize,
    /// Those of them that are free.
    pub spare: usize,
    /// The whole process, as the kernel counts it.
    pub resident: usize,
}

impl Footprint {
    /// Takes some tens of microseconds.
    pub fn measure() -> Self {
        const BUILT_IN: &str = "jemalloc is built with statistics";
        epoch::advance().expect(BUILT_IN);
        let statm = fs::read_to_string("/proc/self/statm").unwrap_or_default();
        let column = |index| -> usize {
            let pages = statm.split(' ').nth(index).and_then(|n| n.parse().ok());
            pages.unwrap_or(0) * rustix::param::page_size()
        };
        let active = stats::active::read().expect(BUILT_IN);
        let held = stats::resident::read().expect(BUILT_IN);
        Self {
            allocated: stats::allocated::read().expect(BUILT_IN),
            active,
            held,
            spare: held.saturating_sub(active + stats::metadata::read().expect(BUILT_IN)),
            resident: column(1),
        }
    }

    /// The gaps in slabs.
    pub fn fragmented(&self) -> usize {
        self.active.saturating_sub(self.allocated)
    }
}

/// Maps zeroed pages for the life of the process. They cost nothing until they are touched, so
/// they are no part of [`super::used`].
pub fn reserve(bytes: usize) -> io::Result<*mut u8> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new anonymous mapping, at an address of the kernel's choice, disturbs nothing.
    let pages = unsafe { libc::mmap(ptr::null_mut(), bytes, access, kind, -1, 0) };
    if pages == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    Ok(pages.cast())
}

/// The machine's memory, when it was first asked for.
pub fn installed() -> usize {
    static BYTES: LazyLock<usize> = LazyLock::new(|| {
        let system = rustix::system::sysinfo();
        system.totalram as usize * system.mem_unit as usize
    });
    *BYTES
}

/// Gives every free page back to the kernel now, rather than within a second.
pub fn purge() {
    /// 4096 stands for every arena.
    const PURGE: &CStr = c"arena.4096.purge";
    let none = ptr::null_mut();
    // SAFETY: this control neither reads nor writes a value.
    let status = unsafe { mallctl(PURGE.as_ptr(), none, ptr::null_mut(), none, 0) };
    debug_assert_eq!(status, 0);
}

/// The allocator's own statistics, as text.
pub fn allocator_report() -> Vec<u8> {
    unsafe extern "C" fn append(text: *mut c_void, part: *const c_char) {
        // SAFETY: `text` is the vector below, and jemalloc gives a string that ends in NUL.
        unsafe { (*text.cast::<Vec<u8>>()).extend(CStr::from_ptr(part).to_bytes()) }
    }

    let mut text = Vec::<u8>::new();
    // SAFETY: `text` outlives the call. The option leaves out a section that reads the environment.
    unsafe { malloc_stats_print(Some(append), (&raw mut text).cast(), c"g".as_ptr()) };
    text
}

/// Such as `5.4.0`.
pub fn allocator_version() -> &'static str {
    static VERSION: LazyLock<&str> = LazyLock::new(|| {
        let full = tikv_jemalloc_ctl::version::read().unwrap_or_default();
        full.split(['-', '\0']).next().unwrap_or(full)
    });
    &VERSION
}

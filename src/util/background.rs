//! A thread that frees large values, so that no client waits for it.

use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::Sender;

use super::memory;

type Garbage = (Box<dyn Send>, usize);

static PENDING: AtomicUsize = AtomicUsize::new(0);
static FREED: AtomicUsize = AtomicUsize::new(0);

/// Needs no bound of its own: all that waits here was in the keyspace a moment ago.
static QUEUE: LazyLock<Sender<Garbage>> = LazyLock::new(|| {
    let (queue, garbage) = crossbeam_channel::unbounded::<Garbage>();
    let free = move || {
        memory::count_this_thread_apart();
        for (value, objects) in garbage {
            drop(value);
            FREED.fetch_add(objects, Relaxed);
            PENDING.fetch_sub(objects, Relaxed);
        }
    };
    let thread = std::thread::Builder::new().name("baton-free".into());
    thread.spawn(free).expect("a thread to free values");
    queue
});

/// Starts the thread. Call it before pinning, which a new thread would inherit.
pub fn start() {
    LazyLock::force(&QUEUE);
}

/// Drops `value`, which stands for that many `objects`, on the other thread.
pub fn free(value: impl Send + 'static, objects: usize) {
    PENDING.fetch_add(objects, Relaxed);
    QUEUE
        .send((Box::new(value), objects))
        .expect("the thread never ends");
}

/// Has the other thread give every free page back to the kernel.
pub fn purge() {
    struct Purge;

    impl Drop for Purge {
        fn drop(&mut self) {
            memory::purge();
        }
    }

    free(Purge, 0);
}

/// How many objects wait to be freed.
pub fn pending() -> usize {
    PENDING.load(Relaxed)
}

/// How many objects have been freed.
pub fn freed() -> usize {
    FREED.load(Relaxed)
}

/// Starts the count of [`freed`] again.
pub fn forget_freed() {
    FREED.store(0, Relaxed);
}

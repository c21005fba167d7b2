//! The sessions that clients may resume, up to a number and an age.
//!
//! rustls's own cache has no time limit, and searches all its keys each time that one is used.

use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;
use rustls::server::StoresServerSessions;

use crate::config::Config;
use crate::util::time::{self, Millis};

pub struct Sessions {
    cache: Mutex<Cache>,
    room: usize,
    lifetime: Millis,
}

#[derive(Default)]
struct Cache {
    /// Each with its deadline.
    sessions: HashMap<Vec<u8>, (Vec<u8>, Millis)>,
    /// The latest keys, oldest first. Those that have been taken stay until their turn comes.
    keys: VecDeque<Vec<u8>>,
}

impl Sessions {
    pub fn new(config: &Config) -> Self {
        Self {
            cache: Mutex::default(),
            room: config.tls_session_cache_size,
            lifetime: config.tls_session_cache_timeout * 1000,
        }
    }
}

/// It shows no secret.
impl std::fmt::Debug for Sessions {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Sessions").finish_non_exhaustive()
    }
}

fn unless_expired((session, deadline): (Vec<u8>, Millis)) -> Option<Vec<u8>> {
    (time::now() <= deadline).then_some(session)
}

impl StoresServerSessions for Sessions {
    fn put(&self, key: Vec<u8>, session: Vec<u8>) -> bool {
        let Cache { sessions, keys } = &mut *self.cache.lock();
        keys.push_back(key.clone());
        sessions.insert(key, (session, time::now() + self.lifetime));
        if keys.len() > self.room {
            keys.pop_front()
                .inspect(|oldest| _ = sessions.remove(oldest));
        }
        true
    }

    fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        unless_expired(self.cache.lock().sessions.get(key)?.clone())
    }

    fn take(&self, key: &[u8]) -> Option<Vec<u8>> {
        unless_expired(self.cache.lock().sessions.remove(key)?)
    }

    fn can_cache(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_latest_until_they_are_taken_or_too_old() {
        let mut sessions = Sessions::new(&Config::default());
        sessions.room = 2;
        (1..=3).for_each(|id| _ = sessions.put(vec![id], vec![id; 2]));
        assert_eq!(sessions.get(&[1]), None);
        assert_eq!(sessions.get(&[2]), Some(vec![2; 2]));
        assert_eq!(sessions.take(&[2]), Some(vec![2; 2]));
        assert_eq!(sessions.take(&[2]), None);
        sessions.lifetime = -1;
        sessions.put(vec![4], vec![]);
        assert_eq!(sessions.get(&[4]), None);
    }
}

//! A slot that is known to hold a collection of one type, and derefs to it.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::{Origin, Slot};
use crate::commands::db::read::typed;
use crate::commands::{Db, Event, Result};
use crate::shard::{AnyCollection, Entry, Key, Kind, Stored};
use crate::types::table::Place;
use crate::util::time::NEVER;

impl<'a> Db<'a> {
    /// Lends a collection, if the key exists.
    #[inline]
    pub fn write<'d, T: Stored>(&'d mut self, key: Key<'d>) -> Result<Option<Write<'d, 'a, T>>> {
        self.slot(key).write()
    }

    /// Lends a collection, which is empty if the key is new. Unless changed, a new one goes again.
    #[inline]
    pub fn write_or_create<'d, T: Stored>(&'d mut self, key: Key<'d>) -> Result<Write<'d, 'a, T>> {
        self.slot(key).write_or_create()
    }
}

impl<'d, 'a> Slot<'d, 'a> {
    /// See [`Db::write`].
    #[inline]
    pub fn write<T: Stored>(self) -> Result<Option<Write<'d, 'a, T>>> {
        let exists = self.entry().map(typed::<T>).transpose()?.is_some();
        Ok(exists.then(|| Write(self, PhantomData)))
    }

    /// See [`Db::write_or_create`].
    #[inline]
    pub fn write_or_create<T: Stored>(mut self) -> Result<Write<'d, 'a, T>> {
        match self.entry() {
            Some(entry) => _ = typed::<T>(entry)?,
            None => self.put(Entry::collection(self.key.bytes(), T::default(), None)),
        }
        Ok(Write(self, PhantomData))
    }
}

/// A collection, lent for writing.
pub struct Write<'d, 'a, T: Stored>(Slot<'d, 'a>, PhantomData<T>);

impl<'d, 'a, T: Stored> Write<'d, 'a, T> {
    /// Says that `count` elements changed.
    #[inline]
    pub fn changed(mut self, event: Event, count: usize) {
        if count == 0 {
            return;
        }
        self.0.notify(event);
        if self.is_spent() {
            self.0.remove();
            self.0.notify(Event::DEL);
        } else if T::KIND == Kind::Hash
            && (self.due() != NEVER || self.0.entry().is_some_and(Entry::has_timed_fields))
        {
            let place = self.place();
            self.0.keys().edit(place, |_| ());
        }
        self.0.commit(count);
    }

    /// Like [`Self::changed`], for a change that is journaled but that watchers and waiters do not
    /// see, such as a consumer's acknowledgement.
    pub fn changed_quietly(mut self, count: usize) {
        if count > 0 {
            self.0.origin = Origin::Kept;
            self.0.count_changes(count);
        }
    }

    /// The opposite: watchers, waiters and listeners are told, but no change is counted or
    /// journaled. The collection must not be empty.
    #[inline]
    pub fn touched(mut self, event: Event) {
        self.0.notify(event);
        self.0.db.touch_as(self.0.shard, self.0.key, true);
    }

    /// Whether the key was created in order to lend it, and nothing has been announced since.
    #[inline]
    pub fn is_new(&self) -> bool {
        self.0.origin == Origin::Created
    }

    /// The key itself, for its notifications, journal records and settings.
    #[inline]
    pub fn slot(&mut self) -> &mut Slot<'d, 'a> {
        &mut self.0
    }

    #[inline]
    fn place(&self) -> Place {
        self.0
            .place
            .expect("a lent collection stays until the guard goes")
    }
}

impl<T: Stored> Deref for Write<'_, '_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0
            .db
            .at(self.0.shard, self.place())
            .get()
            .expect("checked when lent")
    }
}

impl<T: Stored> DerefMut for Write<'_, '_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        let place = self.place();
        self.0
            .keys()
            .value_mut(place)
            .get_mut()
            .expect("checked when lent")
    }
}

impl<T: Stored> Drop for Write<'_, '_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.origin == Origin::Created {
            self.0.remove();
        }
    }
}

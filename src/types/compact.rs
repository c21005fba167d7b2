//! A collection in one word: packed bytes while it is small, a boxed structure once it is big.
//!
//! An enum would take two words. Both pointers are aligned, so the lowest bit tells them apart.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use super::Packed;
use crate::util::memory::{Mover, prefetch};

const BIG: usize = 1;

/// Which of its two forms a collection has.
#[derive(Clone)]
pub enum Form<P, B> {
    Packed(P),
    Big(B),
}

/// One iterator over whichever form a collection has.
impl<P: Iterator, B: Iterator<Item = P::Item>> Iterator for Form<P, B> {
    type Item = P::Item;

    #[inline]
    fn next(&mut self) -> Option<P::Item> {
        match self {
            Self::Packed(items) => items.next(),
            Self::Big(items) => items.next(),
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        match self {
            Self::Packed(items) => items.size_hint(),
            Self::Big(items) => items.size_hint(),
        }
    }

    #[inline]
    fn fold<A, F: FnMut(A, P::Item) -> A>(self, start: A, add: F) -> A {
        match self {
            Self::Packed(items) => items.fold(start, add),
            Self::Big(items) => items.fold(start, add),
        }
    }
}

impl<P: DoubleEndedIterator, B: DoubleEndedIterator<Item = P::Item>> DoubleEndedIterator
    for Form<P, B>
{
    #[inline]
    fn next_back(&mut self) -> Option<P::Item> {
        match self {
            Self::Packed(items) => items.next_back(),
            Self::Big(items) => items.next_back(),
        }
    }
}

impl<P: ExactSizeIterator, B: ExactSizeIterator<Item = P::Item>> ExactSizeIterator for Form<P, B> {}

#[repr(C)]
union Word {
    packed: ManuallyDrop<Packed>,
    pointer: *mut u8,
}

pub struct Compact<B>(Word, PhantomData<Box<B>>);

// SAFETY: it owns either a `Packed` or a `Box<B>`.
unsafe impl<B: Send> Send for Compact<B> {}
// SAFETY: likewise.
unsafe impl<B: Sync> Sync for Compact<B> {}

impl<B> Compact<B> {
    pub fn packed(packed: Packed) -> Self {
        let packed = ManuallyDrop::new(packed);
        Self(Word { packed }, PhantomData)
    }

    pub fn big(big: B) -> Self {
        const { assert!(align_of::<B>() > BIG) };
        let pointer = Box::into_raw(Box::new(big)).map_addr(|address| address | BIG);
        let pointer = pointer.cast();
        Self(Word { pointer }, PhantomData)
    }

    #[inline]
    pub fn get(&self) -> Form<&Packed, &B> {
        // SAFETY: the bit says which field was written, and `self` owns what it points to.
        unsafe {
            match self.boxed() {
                Some(big) => Form::Big(&*big),
                None => Form::Packed(&self.0.packed),
            }
        }
    }

    #[inline]
    pub fn get_mut(&mut self) -> Form<&mut Packed, &mut B> {
        // SAFETY: as in `get`, and any `Packed` written through the reference has the bit clear.
        unsafe {
            match self.boxed() {
                Some(big) => Form::Big(&mut *big),
                None => Form::Packed(&mut self.0.packed),
            }
        }
    }

    #[inline]
    pub fn is_packed(&self) -> bool {
        self.boxed().is_none()
    }

    /// Starts loading the packed bytes, or the head of the big structure.
    #[inline]
    pub fn prefetch(&self) {
        match self.get() {
            Form::Packed(packed) => packed.prefetch(),
            Form::Big(big) => prefetch(big),
        }
    }

    /// See [`super::Collection::defragment`], which `big` does for that form.
    pub fn defragment(
        &mut self,
        mover: &mut Mover,
        big: impl FnOnce(&mut B, &mut Mover) -> u64,
    ) -> u64 {
        match self.get_mut() {
            Form::Packed(packed) => packed.defragment(mover),
            Form::Big(value) => return big(value, mover),
        }
        0
    }

    #[inline]
    fn boxed(&self) -> Option<*mut B> {
        // SAFETY: both fields are one pointer.
        let pointer = unsafe { self.0.pointer };
        (pointer.addr() & BIG != 0).then(|| pointer.map_addr(|address| address & !BIG).cast())
    }
}

impl<B> Default for Compact<B> {
    fn default() -> Self {
        Self::packed(Packed::default())
    }
}

impl<B: Clone> Clone for Compact<B> {
    fn clone(&self) -> Self {
        match self.get() {
            Form::Packed(packed) => Self::packed(packed.clone()),
            Form::Big(big) => Self::big(big.clone()),
        }
    }
}

impl<B> Drop for Compact<B> {
    fn drop(&mut self) {
        // SAFETY: the bit says which field was written, and it is dropped once.
        unsafe {
            match self.boxed() {
                Some(big) => drop(Box::from_raw(big)),
                None => ManuallyDrop::drop(&mut self.0.packed),
            }
        }
    }
}

//! Lets a request carry state that is not `Send`: the state stays on its thread, and a key travels.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use slab::Slab;

/// Owns a `T` that is kept on the thread that made it. On any other thread it yields nothing.
pub(crate) struct ThreadBound<T> {
    key: usize,
    /// The address of the thread's table, which is only compared.
    table: usize,
    value: PhantomData<fn() -> T>,
}

impl<T: 'static> ThreadBound<T> {
    pub(crate) fn new(value: T) -> Self {
        let value = Rc::new(value);
        VALUES.with(|values| {
            let key = values.borrow_mut().insert(value);
            Self { key, table: address(values), value: PhantomData }
        })
    }

    /// The table is not borrowed while the result is in use, so that its user can bind other values.
    pub(crate) fn get(&self) -> Option<Rc<T>> {
        self.with_table(|values| values[self.key].clone())?.downcast().ok()
    }

    pub(crate) fn into_inner(self) -> Option<T> {
        let value = self.get()?;
        drop(self);
        Rc::into_inner(value)
    }
}

impl<T> ThreadBound<T> {
    fn with_table<R>(&self, work: impl FnOnce(&mut Slab<Rc<dyn Any>>) -> R) -> Option<R> {
        VALUES
            .with(|values| (address(values) == self.table).then(|| work(&mut values.borrow_mut())))
    }
}

impl<T> Drop for ThreadBound<T> {
    fn drop(&mut self) {
        // The value's drop is the user's code, so it runs once the table is free.
        let _value = self.with_table(|values| values.remove(self.key));
    }
}

/// Frees this thread's table if it is empty. Nothing else does, not even the thread's end.
pub(crate) fn release_bound_memory() {
    VALUES.with(|values| {
        let mut values = values.borrow_mut();
        if values.is_empty() {
            *values = Slab::new();
        }
    });
}

fn address(values: &Table) -> usize {
    std::ptr::from_ref(values).addr()
}

type Table = RefCell<Slab<Rc<dyn Any>>>;

thread_local! {
    /// It has no destructor, so it still serves a driver that another thread-local's destructor drops.
    static VALUES: ManuallyDrop<Table> = const { ManuallyDrop::new(RefCell::new(Slab::new())) };
}

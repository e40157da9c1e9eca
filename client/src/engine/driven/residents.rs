//! The driven reactors that live on this thread, from their start until they stop.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use super::{DrivenReactor, blocking};
use crate::engine::shared::{Engine, Mail, Mailboxes};
use crate::message::{Error, ErrorKind};
use crate::sync::block_with;

impl Engine {
    /// The driven reactor, for a `call` that only its thread may make. Others use `instead`.
    pub(crate) fn driver_here(
        &self,
        call: &str,
        instead: &str,
    ) -> Result<Rc<DrivenReactor>, Error> {
        self.process.refuse_if_forked()?;
        resident(&self.mailboxes).ok_or_else(|| {
            if self.has_stopped() {
                return Error::shutdown();
            }
            let message = format!(
                "`{call}` needs a client from `build_driven`, and the thread that built it: \
                 anywhere else, use {instead}"
            );
            Error::new(ErrorKind::InvalidRequest, message)
        })
    }
}

/// The reactor of `mailboxes`, if this thread drives it.
pub(in crate::engine) fn resident(mailboxes: &Mailboxes) -> Option<Rc<DrivenReactor>> {
    find(|reactor| reactor.owns(mailboxes))
}

/// Gives `mail` back, unless this thread drives the reactor of `mailboxes`.
pub(in crate::engine) fn post_between_turns(mailboxes: &Mailboxes, mail: Mail) -> Option<Mail> {
    let Some(reactor) = resident(mailboxes) else { return Some(mail) };
    reactor.post(mail);
    None
}

pub(super) fn add(reactor: Rc<DrivenReactor>) {
    RESIDENTS.with(|residents| residents.borrow_mut().push(reactor));
    block_with(blocking::turn_until_ready);
}

pub(super) fn remove(reactor: &DrivenReactor) {
    RESIDENTS.with(|residents| {
        let mut residents = residents.borrow_mut();
        residents.retain(|other| !std::ptr::eq(&**other, reactor));
        residents.shrink_to_fit();
    });
}

pub(super) fn find(test: impl Fn(&DrivenReactor) -> bool) -> Option<Rc<DrivenReactor>> {
    RESIDENTS.with(|residents| residents.borrow().iter().find(|it| test(it)).cloned())
}

/// Those that are running, if the list has more than one.
pub(super) fn several() -> Option<Vec<Rc<DrivenReactor>>> {
    RESIDENTS.with(|residents| {
        let residents = residents.borrow();
        let running = residents.iter().filter(|it| it.is_running()).cloned();
        (residents.len() > 1).then(|| running.collect())
    })
}

thread_local! {
    /// It has no destructor, so it still serves a driver that another thread-local's destructor drops.
    /// An empty list holds no memory.
    static RESIDENTS: ManuallyDrop<RefCell<Vec<Rc<DrivenReactor>>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

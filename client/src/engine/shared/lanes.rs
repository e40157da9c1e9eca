//! A client's lanes by name, and how long each lasts.
//!
//! The drop of a [`Lane`] takes the directory's lock and the pool's, so none may happen under either.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use moorline_pool::{LaneId, LaneSettings, Page};
use parking_lot::Mutex;

use super::Engine;
use crate::config::{Config, Lane, LaneKeeper};
use crate::message::{Error, ErrorKind};

#[derive(Default)]
pub(super) struct Directory(Mutex<HashMap<Arc<str>, Entry>>);

struct Entry {
    lane: Weak<Lane>,
    hold: Weak<LaneHold>,
    life: Life,
    /// It is there if the lane lasts as long as the client.
    kept: Option<Arc<Lane>>,
}

/// How long a name stands for its lane.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Life {
    /// While the lane has a handle, a request or a route.
    WhileUsed,
    /// While it has a handle.
    WhileHeld,
    AsLongAsTheClient,
}

/// What the handles of one lane share.
pub(crate) struct LaneHold {
    pub(crate) lane: Arc<Lane>,
    engine: Arc<Engine>,
    /// A hold that is only borrowed has no say in how long the lane lasts.
    life: Option<Life>,
}

impl Drop for LaneHold {
    fn drop(&mut self) {
        if self.life == Some(Life::WhileHeld) && !self.engine.process.has_forked() {
            self.engine.end_lane(&self.lane);
        }
    }
}

impl Engine {
    /// The lane of this name, which is made with the client's settings if there is none.
    pub(crate) fn lane(self: &Arc<Self>, name: &str) -> Arc<LaneHold> {
        let mut entries = self.lanes.0.lock();
        if let Some(hold) = entries.get_mut(name).and_then(|entry| self.hold(entry)) {
            return hold;
        }
        self.add_lane(&mut entries, name, self.config.for_lane(), Life::WhileUsed)
    }

    /// A hold on `lane` that does not count as one of its handles.
    pub(crate) fn borrow_lane(self: &Arc<Self>, lane: Arc<Lane>) -> Arc<LaneHold> {
        Arc::new(LaneHold { lane, engine: self.clone(), life: None })
    }

    /// Makes a lane with settings of its own. One of that name that is merely left over is ended.
    pub(crate) fn set_up_lane(
        self: &Arc<Self>,
        name: &str,
        config: Config,
        life: Life,
    ) -> Result<Arc<LaneHold>, Error> {
        let mut entries = self.lanes.0.lock();
        let earlier = entries.get(name);
        if earlier.is_some_and(|entry| entry.hold.strong_count() > 0 || entry.kept.is_some()) {
            let message = format!(
                "lane {name:?} exists already, so it cannot be given settings: \
                 set it up once, before its first use, and then get it with `Client::lane`"
            );
            return Err(Error::new(ErrorKind::InvalidConfig, message).with_setting("lane"));
        }
        let left_over = earlier.and_then(|entry| entry.lane.upgrade());
        let hold = self.add_lane(&mut entries, name, config, life);
        drop(entries);
        if let Some(lane) = left_over {
            self.end_lane(&lane);
        }
        Ok(hold)
    }

    /// A lane that nothing but its name stands for has been given a setting, which must not be lost.
    pub(crate) fn keep_lane(&self, hold: &LaneHold) {
        if hold.life == Some(Life::WhileUsed)
            && let Some(entry) = self.lanes.0.lock().get_mut(&hold.lane.name)
        {
            entry.kept = Some(hold.lane.clone());
        }
    }

    pub(crate) fn configure_lane(&self, lane: &Lane, change: impl FnOnce(&mut LaneSettings)) {
        self.change_pool(|pool, _| pool.configure_lane(lane.id, change));
        self.apply_limits(Page::first_of(Some(lane.id)));
    }

    fn end_lane(&self, lane: &Lane) {
        self.configure_lane(lane, |settings| settings.has_ended = true);
    }

    fn hold(self: &Arc<Self>, entry: &mut Entry) -> Option<Arc<LaneHold>> {
        if let Some(hold) = entry.hold.upgrade() {
            return Some(hold);
        }
        if entry.life == Life::WhileHeld {
            return None;
        }
        let (lane, life) = (entry.lane.upgrade()?, entry.life);
        let hold = Arc::new(LaneHold { lane, engine: self.clone(), life: Some(life) });
        entry.hold = Arc::downgrade(&hold);
        Some(hold)
    }

    fn add_lane(
        self: &Arc<Self>,
        entries: &mut HashMap<Arc<str>, Entry>,
        name: &str,
        config: Config,
        life: Life,
    ) -> Arc<LaneHold> {
        let (name, id) = (Arc::<str>::from(name), self.change_pool(|pool, _| pool.add_lane()));
        let keeper = Arc::<Self>::downgrade(self);
        let lane = Arc::new(Lane { name: name.clone(), id, config, keeper });
        let hold =
            Arc::new(LaneHold { lane: lane.clone(), engine: self.clone(), life: Some(life) });
        let entry = Entry {
            lane: Arc::downgrade(&lane),
            hold: Arc::downgrade(&hold),
            life,
            kept: (life == Life::AsLongAsTheClient).then_some(lane),
        };
        entries.insert(name, entry);
        hold
    }
}

impl LaneKeeper for Engine {
    fn forget_lane(&self, name: &str, id: LaneId) {
        if self.process.has_forked() {
            return;
        }
        self.change_pool(|pool, _| pool.remove_lane(id));
        let mut entries = self.lanes.0.lock();
        // The name may stand for a later lane by now.
        if entries.get(name).is_some_and(|entry| entry.lane.strong_count() == 0) {
            entries.remove(name);
        }
        let in_use = entries.len();
        entries.shrink_to(4 * in_use);
    }
}

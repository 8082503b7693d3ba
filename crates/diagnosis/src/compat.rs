//! Names that release 0.1 exported and that have changed since.

use crate::{
    Gap, Snapshot,
    snapshot::{Association, Controller},
};

impl Snapshot {
    #[deprecated(note = "use `make_unreadable`")]
    pub fn lose(&mut self, gap: &Gap) {
        self.make_unreadable(gap);
    }
}

impl Controller {
    #[deprecated(note = "use `service_account_key`")]
    pub fn account(&self) -> String {
        self.service_account_key()
    }
}

impl Association {
    #[deprecated(note = "use `service_account_key`")]
    pub fn account(&self) -> String {
        self.service_account_key()
    }
}

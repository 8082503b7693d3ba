pub mod disabled;
pub mod events_undelivered;
pub mod queue_not_found;

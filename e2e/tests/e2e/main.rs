//! Black-box tests of the binary. They form one test program, so that they share one rig.

mod alerting;
mod areas;
mod bad_input;
mod chart_values;
mod check;
mod command_line;
mod expect;
mod faults;
mod fleet;
mod flux;
mod healthy;
mod identity;
mod install;
mod look_alikes;
mod permissions;
mod reconciler;
mod reports;
mod repository;
mod rig;
mod secrets;
mod serving;
mod snapshots;
mod spec;
mod upgrade;
mod waiting_pods;
mod why;

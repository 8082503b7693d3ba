//! Commands for a fix.

/// Each `{}` is one argument, whatever it holds.
macro_rules! sh {
    ($template:literal $(, $argument:expr)* $(,)?) => {
        karpenter_health_api::Command::of($template, &[$(&$argument),*])
    };
}
pub(crate) use sh;

pub mod image_unreachable;
pub mod kubernetes_version;
pub mod not_found;
pub mod out_of_memory;
pub mod scaled_to_zero;
pub mod settings_invalid;
pub mod unschedulable;

//! A recording keeps what a backend observed in a file, so that a run can be judged again without
//! a cluster. [`Recorder`] writes recordings, and [`Replay`] plays them back.

mod files;
mod first_release;
mod format;
mod header;
mod recorder;
mod replay;
mod system_node_faults;

pub use recorder::Recorder;
pub use replay::Replay;

//! Defines what a kubelet needs to know of the software in its pods.

use std::time::Duration;

use chipless_core::{
    observation::{Pod, World},
    units::Time,
};

use crate::{delays::Delay, nodes::NodeQueues};

/// Software that runs in some pods, and affects how they start and stop.
///
/// The kubelet calls these methods for every pod, in the order that they have here. A pod that
/// runs other software simply starts, passes its probes and stops.
pub trait ContainerProcesses {
    /// Returns how long a pod's init containers take, if it has any that matter.
    fn init_time(&self, pod: &Pod) -> Option<Delay>;

    /// Returns whether a pod's init containers can finish. If they cannot, the software plans
    /// another `PodStep::Start` when they can.
    fn try_init(&mut self, pod: &Pod) -> bool;

    /// Starts any program of the software's that ends by itself. A scripted exit replaces it.
    fn start_unscripted(&mut self, queues: &mut NodeQueues, now: Time, world: &World, pod: &Pod);

    /// Returns how long the software takes to come up, if it runs in this pod.
    fn startup_time(&self, pod: &Pod) -> Option<Delay>;

    /// Brings the software up once its startup time has passed, and plans `PodStep::Ready`.
    fn finish_startup(&mut self, queues: &mut NodeQueues, now: Time, world: &World, pod: &Pod);

    /// Delivers SIGTERM. If the software does not exit at once, returns the longest that it takes.
    fn terminate(&mut self, pod: &Pod) -> Option<Duration>;

    /// Ends the software, because its container has stopped.
    fn stop(&mut self, queues: &mut NodeQueues, now: Time, pod: &Pod, reason: StopReason);
}

/// Why a container stopped.
#[derive(Clone, Copy)]
pub enum StopReason {
    /// It exited by itself.
    Exited,
    /// It was told to stop: by a deletion, a deadline or `ray stop`.
    Terminated,
}

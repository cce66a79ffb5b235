//! Defines the effects that the fakes produce, and the loop in which a backend carries them out.

use chipless_core::{
    driver::Error,
    fleet::{ClusterFaults, Node},
    observation::{Change, Phase, Pod},
    units::Name,
};

/// Something that a backend must do, or publish, for the fakes.
pub enum Effect {
    /// Creates or updates a node.
    Node(Box<Node>),
    RemoveNode(Name),
    ClusterFaults(ClusterFaults),
    PodStatus(Name, PodStatusUpdate),
    DeletePod(Name, Deletion),
    /// Publishes a change that no API server holds, such as a change in Ray.
    Publish(Change),
    HeadUp {
        cluster: Name,
    },
    HeadDown {
        cluster: Name,
    },
}

/// The cluster that the fakes act on. Each backend says how it carries out each effect.
pub trait EffectTarget {
    /// Takes the next effect from the backend's [`Fakes`](crate::Fakes).
    fn next_effect(&mut self) -> Option<Effect>;

    fn publish(&mut self, change: Change);

    fn set_node(&mut self, node: Node) -> Result<(), Error>;

    fn remove_node(&mut self, name: Name) -> Result<(), Error>;

    fn set_cluster_faults(&mut self, faults: ClusterFaults) -> Result<(), Error>;

    fn set_pod_status(&mut self, name: &Name, status: &PodStatusUpdate) -> Result<(), Error>;

    fn delete_pod(&mut self, name: &Name, how: Deletion) -> Result<(), Error>;

    /// Resets a cluster's autoscaler and its dashboard, which start and end with the head.
    fn head_changed(&mut self, cluster: &Name, is_up: bool);

    /// Carries out effects in order, including those that they cause, until none is left.
    fn carry_out_effects(&mut self) -> Result<(), Error> {
        while let Some(effect) = self.next_effect() {
            match effect {
                Effect::Publish(change) => self.publish(change),
                Effect::Node(node) => self.set_node(*node)?,
                Effect::RemoveNode(name) => self.remove_node(name)?,
                Effect::ClusterFaults(faults) => self.set_cluster_faults(faults)?,
                Effect::PodStatus(name, status) => self.set_pod_status(&name, &status)?,
                Effect::DeletePod(name, how) => self.delete_pod(&name, how)?,
                Effect::HeadUp { cluster } => self.head_changed(&cluster, true),
                Effect::HeadDown { cluster } => self.head_changed(&cluster, false),
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Deletion {
    Graceful,
    /// A graceful deletion that also marks the pod as disrupted.
    Eviction,
    /// A deletion with no grace period, as when a kubelet removes a pod whose containers have
    /// exited.
    Immediate,
}

/// A status that a kubelet reports for a pod.
#[derive(Clone, PartialEq)]
pub enum PodStatusUpdate {
    /// The kubelet did not admit the pod. This is the device plugin's message.
    Refused(String),
    Running,
    Ready,
    /// The containers exited with this code, and will be restarted.
    Crashed(u8),
    /// The containers exited with this code, and will not be restarted.
    Exited(u8),
    /// The sidecar that submitted a RayJob exited with this code.
    SubmitterExited(u8),
    /// The kubelet ended the pod, because it was past its `activeDeadlineSeconds`.
    DeadlineExceeded,
}

impl PodStatusUpdate {
    /// The kubelet's reason for a refusal.
    pub const REFUSED: &str = "UnexpectedAdmissionError";
    /// The kubelet's reason and message for a pod that is past its deadline.
    pub const DEADLINE_EXCEEDED: (&str, &str) =
        ("DeadlineExceeded", "Pod was active on the node longer than the specified deadline");

    pub fn apply(&self, pod: &mut Pod) {
        let exited =
            |code: &u8| (*code != 0).then(|| format!("a container exited with status {code}"));
        let (phase, error_message) = match self {
            Self::Refused(why) => (Phase::Failed, Some(format!("{}: {why}", Self::REFUSED))),
            Self::Running | Self::Ready => (Phase::Running, None),
            Self::Crashed(code) | Self::SubmitterExited(code) => (Phase::Running, exited(code)),
            Self::Exited(0) => (Phase::Succeeded, None),
            Self::Exited(code) => (Phase::Failed, exited(code)),
            Self::DeadlineExceeded => {
                let (reason, message) = Self::DEADLINE_EXCEEDED;
                (Phase::Failed, Some(format!("{reason}: {message}")))
            }
        };
        pod.phase = phase;
        pod.error_message = error_message.map(Name::from);
        pod.ready = *self == Self::Ready;
        match self {
            Self::Crashed(_) => pod.restarts += 1,
            Self::SubmitterExited(code) => pod.submitter_exit = Some(*code),
            _ => {}
        }
    }
}

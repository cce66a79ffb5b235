use chipless_core::{
    driver::Error,
    fleet::{ClusterFaults, Node},
    observation::{Change, Phase, Pod},
    units::Name,
};

/// What a backend has to carry out, or pass on, for the fakes.
pub enum Effect {
    /// A node is to be like this, whether or not it exists yet.
    Node(Box<Node>),
    RemoveNode(Name),
    ClusterFaults(ClusterFaults),
    PodStatus(Name, PodStatusUpdate),
    DeletePod(Name, Deletion),
    /// Something that no API server holds.
    Observed(Change),
    HeadUp {
        cluster: Name,
    },
    HeadDown {
        cluster: Name,
    },
}

/// The cluster that the fakes act on. Each backend says how it carries out each effect.
pub trait Cluster {
    /// Takes the next effect from the backend's [`Fakes`](crate::Fakes).
    fn next_effect(&mut self) -> Option<Effect>;

    fn publish(&mut self, change: Change);

    fn set_node(&mut self, node: Node) -> Result<(), Error>;

    fn remove_node(&mut self, name: Name) -> Result<(), Error>;

    fn set_cluster_faults(&mut self, faults: ClusterFaults) -> Result<(), Error>;

    fn set_pod_status(&mut self, name: &Name, status: &PodStatusUpdate) -> Result<(), Error>;

    fn delete_pod(&mut self, name: &Name, how: Deletion) -> Result<(), Error>;

    /// An autoscaler lives in its head pod, so it starts afresh when a head comes or goes.
    fn reset_autoscaler(&mut self, cluster: &Name);

    /// Carries out effects in order, including those that they cause, until none is left.
    fn carry_out_effects(&mut self) -> Result<(), Error> {
        while let Some(effect) = self.next_effect() {
            match effect {
                Effect::Observed(change) => self.publish(change),
                Effect::Node(node) => self.set_node(*node)?,
                Effect::RemoveNode(name) => self.remove_node(name)?,
                Effect::ClusterFaults(faults) => self.set_cluster_faults(faults)?,
                Effect::PodStatus(name, status) => self.set_pod_status(&name, &status)?,
                Effect::DeletePod(name, how) => self.delete_pod(&name, how)?,
                Effect::HeadUp { cluster } | Effect::HeadDown { cluster } => {
                    self.reset_autoscaler(&cluster)
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Deletion {
    Graceful,
    /// The same, with the pod marked as disrupted.
    Eviction,
    /// With no grace period, as a kubelet removes a pod whose containers have exited.
    Immediate,
}

/// What a kubelet reports of a pod.
#[derive(Clone, PartialEq)]
pub enum PodStatusUpdate {
    /// At its admission, with the plugin's words.
    Refused(String),
    Running,
    Ready,
    /// Its containers exited with this code, and will be started again.
    Crashed(u8),
    Exited(u8),
}

impl PodStatusUpdate {
    /// The kubelet's reason for a refusal.
    pub const REFUSED: &str = "UnexpectedAdmissionError";

    pub fn apply(&self, pod: &mut Pod) {
        let exited =
            |code: &u8| (*code != 0).then(|| format!("a container exited with status {code}"));
        let (phase, trouble) = match self {
            Self::Refused(why) => (Phase::Failed, Some(format!("{}: {why}", Self::REFUSED))),
            Self::Running | Self::Ready => (Phase::Running, None),
            Self::Crashed(code) => (Phase::Running, exited(code)),
            Self::Exited(0) => (Phase::Succeeded, None),
            Self::Exited(code) => (Phase::Failed, exited(code)),
        };
        (pod.phase, pod.trouble, pod.ready) =
            (phase, trouble.map(Name::from), *self == Self::Ready);
        pod.restarts += u32::from(matches!(self, Self::Crashed(_)));
    }
}

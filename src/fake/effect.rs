use crate::{
    fleet::Node,
    observation::{Change, Phase, Pod},
    units::Name,
};

/// What a backend has to carry out, or pass on, for the fakes.
pub enum Effect {
    /// A node is to be like this, whether or not it exists yet.
    Node(Box<Node>),
    RemoveNode(Name),
    Status(Name, Status),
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
pub enum Status {
    /// At its admission, with the plugin's words.
    Refused(String),
    Running,
    Ready,
    /// Its containers exited with this code, and will be started again.
    Crashed(u8),
    Exited(u8),
}

impl Status {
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

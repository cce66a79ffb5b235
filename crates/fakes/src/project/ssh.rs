//! Answers ssh for every VM. No command is executed: only `ray start` and `ray stop` have effects.

use std::{net::Ipv4Addr, time::Duration};

use chipless_core::{
    driver::Error,
    fleet,
    fleet::Host,
    observation::{Phase, VmState},
    ray::{
        labels,
        launcher::{RayCommand, RayStart},
    },
    units::Name,
};
use serde::Serialize;

use super::{FakeProject, delays};
use crate::{EffectTarget, kubelet::StopReason};

/// The status with which ssh exits when it cannot connect.
const UNREACHABLE: u8 = 255;
/// Ray parses the output of the commands that hold these words, when the file has `docker`.
const DOCKER_OUTPUTS: [(&str, &str); 4] = [
    ("command -v", "/usr/bin/docker"),
    (".Config.Env", "[]"),
    ("printenv HOME", "/root"),
    ("/proc/meminfo", "MemAvailable: 8000000 kB"),
];

#[derive(Serialize)]
pub struct SshReply {
    pub status: u8,
    pub output: &'static str,
    /// How long the caller has to wait for this reply.
    pub seconds: u64,
}

/// What a raylet tells the GCS about its host.
pub struct StartedRaylet {
    /// It differs for each start, as Ray's ID of the node does.
    pub key: Name,
    pub instance_id: Name,
    pub node_type: Name,
    pub address: Ipv4Addr,
    pub start: RayStart,
}

impl FakeProject {
    /// Pretends to run `script` on the host that has this internal or external address.
    pub fn ssh(&mut self, address: Ipv4Addr, script: &str) -> Result<SshReply, Error> {
        let Some((host, internal)) = self.reachable_host(address) else {
            let seconds = delays::CONNECT_TIMEOUT.as_secs();
            return Ok(SshReply { status: UNREACHABLE, output: "", seconds });
        };
        let mut time = delays::COMMAND;
        for command in RayCommand::all_in(script) {
            // To set up a broken slice again is a repair, so only the other stops are judged.
            let reason =
                if self.is_whole(&host) { StopReason::Terminated } else { StopReason::Exited };
            self.end_ray(&host.name, reason);
            self.carry_out_effects()?;
            if let RayCommand::Start(start) = command {
                time = self.start_ray(&host, internal, start);
            }
        }
        let output = DOCKER_OUTPUTS.iter().find(|(words, _)| script.contains(words));
        Ok(SshReply { status: 0, output: output.map_or("", |it| it.1), seconds: time.as_secs() })
    }

    /// Returns how long the command takes.
    fn start_ray(&mut self, host: &Host, address: Ipv4Addr, start: RayStart) -> Duration {
        let Some(cluster) = self.cluster() else { return delays::COMMAND };
        let worker = self.world.pods.get(&host.name).and_then(|pod| pod.worker());
        let group = worker.and_then(|worker| cluster.group(&worker.group.group));
        let template = group.map_or(&cluster.head, |group| &group.template);
        let mut template = start.applied_to(template, &host.pool.hardware.machine);

        // Only autoscaler v2 sets these variables.
        let variable = |name| start.env.get(name).map_or(Name::default(), Name::from);
        let (instance_id, node_type) =
            (variable("RAY_CLOUD_INSTANCE_ID"), variable("RAY_NODE_TYPE_NAME"));
        template.ray_labels.entry(labels::NODE_GROUP.into()).or_insert(node_type.clone());
        let key = format!("{} at {:?}", host.name, self.now).into();
        self.raylets.insert(
            host.name.clone(),
            StartedRaylet { key, instance_id, node_type, address, start },
        );

        let slow_start = fleet::slow_start(&self.world.cluster_faults).unwrap_or_default();
        self.edit_pod(&host.name, |pod| pod.phase = Phase::Running);
        self.fakes.nodes.start_ray(self.now + slow_start, &host.name, template);
        delays::RAY_START + slow_start
    }

    /// Returns whether Ray runs on every host of this host's VM or slice.
    fn is_whole(&self, host: &Host) -> bool {
        let runs_ray = |host: &Host| self.is_up(host) && self.world.ray.is_alive_on(&host.name);
        self.instances.iter().any(|it| it.vm.name == host.unit && it.hosts.iter().all(runs_ray))
    }

    /// Returns the host at an address, with its internal address, unless it is down.
    fn reachable_host(&self, address: Ipv4Addr) -> Option<(Host, Ipv4Addr)> {
        let ready = self.instances.iter().filter(|instance| instance.vm.state == VmState::Ready);
        let mut hosts =
            ready.flat_map(|it| it.hosts.iter().map(|host| (host, it.addresses_of(host))));
        let (host, [internal, _]) = hosts.find(|(_, addresses)| addresses.contains(&address))?;
        self.is_up(host).then(|| (host.clone(), internal))
    }
}

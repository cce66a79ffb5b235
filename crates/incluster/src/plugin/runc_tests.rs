//! This test gives the plugin's answer to runc in a user namespace, as a rootless engine does, and
//! runs other people's NVML clients in that container.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use chipless_core::{fleet::NodeDisruptions, input};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use tonic::Request;

use super::{
    api::{DeviceIds, DeviceIdsByContainer, Mount, device_plugin_server::DevicePlugin},
    holders::Holder,
    *,
};

/// A container whose image is this machine's files.
struct Container(TempDir);

impl Container {
    fn with(mounts: &[Mount]) -> Self {
        let bundle = TempDir::new().unwrap();
        let made = Command::new("runc").args(["spec", "--rootless"]).current_dir(&bundle).status();
        assert!(made.expect("runc is not installed").success());
        let file = bundle.path().join("config.json");
        let mut config: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        let all = config["mounts"].as_array_mut().unwrap();
        let mut bind = |source: &Path, destination: &Path, mode| {
            all.push(
                json!({"source": source, "destination": destination, "options": ["rbind", mode]}),
            );
        };
        let root = bundle.path().join("rootfs");
        fs::create_dir_all(root.join("usr")).unwrap();
        for folder in ["/bin", "/lib", "/lib64", "/etc", "/home", "/opt", "/root"].map(Path::new) {
            match fs::read_link(folder) {
                Ok(target) => symlink(target, root.join(folder.file_name().unwrap())).unwrap(),
                Err(_) if folder.exists() => bind(folder, folder, "ro"),
                Err(_) => {}
            }
        }
        for Mount { container_path, host_path, read_only } in mounts {
            bind(host_path.as_ref(), container_path.as_ref(), if *read_only { "ro" } else { "rw" });
        }
        config["linux"]["namespaces"].as_array_mut().unwrap().push(json!({"type": "network"}));
        let env = [format!("PATH={}", std::env::var("PATH").unwrap())];
        let process = json!({"terminal": false, "args": ["sh"], "env": env});
        json_patch::merge(&mut config["process"], &process);
        fs::write(file, config.to_string()).unwrap();
        Self(bundle)
    }

    /// Returns what a script prints, followed by its exit status.
    fn run(&self, script: &str) -> String {
        // runc must make files under /usr to mount over, which the overlay keeps off this machine.
        const START: &str = "mkdir -p changes && mount -t tmpfs tmpfs changes && cd changes &&
            mkdir upper work && cd .. && mount -t overlay overlay rootfs/usr \
                -o lowerdir=/usr,upperdir=changes/upper,workdir=changes/work &&
            printf %s \"$0\" | runc --root changes/state run test 2>&1; echo status $?";
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", START, script]);
        String::from_utf8(unshare.current_dir(&self.0).output().unwrap().stdout).unwrap()
    }
}

#[tokio::test]
#[ignore = "needs runc, and a Python with gpustat and nvidia-ml-py on the PATH"]
async fn a_rootless_container_sees_its_own_gpus() {
    let text = "pools: [{name: a3, machineType: a3-highgpu-8g}]";
    let fleet = Fleet::read(&input::parse(Path::new("test"), text.into()).unwrap()[0]).unwrap();
    let host = fleet.host("a3-0").unwrap();
    let node = TempDir::new().unwrap();
    let (driver_files, gauges) = (DriverFiles(node.path().into()), DcgmGauges::new("node"));
    let mut gpus = Gpus::install(&host, &driver_files, &gauges).unwrap().unwrap();
    let service = Service {
        set: host.devices().remove(0),
        health: Arc::new(Health::new(gauges)),
        disruptions: watch::channel(NodeDisruptions::default()).1,
        driver_files,
    };
    let ids = vec!["nvidia7".to_owned(), "nvidia2".to_owned()];
    let request = DeviceIdsByContainer { containers: vec![DeviceIds { ids: ids.clone() }] };
    let answer = service.allocate(Request::new(request)).await.unwrap().into_inner();
    let container = Container::with(&answer.containers[0].mounts);

    let holders = [Holder { namespace: "a".into(), pod: "b".into(), container: "c".into(), ids }];
    let utilizations = [(("a".into(), "b".into()), 50)].into();
    gpus.update(&holders, &utilizations, &NodeDisruptions::default()).unwrap();
    let [first, second] = [2, 7].map(|index| host.pool.hardware.gpus("a3-0").remove(index).uuid);
    let name = "NVIDIA H100 80GB HBM3";
    let nvml = format!(
        "python3 -c \"from pynvml import *; nvmlInit(); gpu = nvmlDeviceGetHandleByUUID('{second}')
print(nvmlDeviceGetCount(), nvmlDeviceGetIndex(gpu), nvmlDeviceGetMinorNumber(gpu),
  nvmlDeviceGetMemoryInfo(gpu).total >> 20, nvmlDeviceGetCudaComputeCapability(gpu))\""
    );
    let error_string =
        "python3 -c \"from ctypes import *; text = CDLL('libnvidia-ml.so.1').nvmlErrorString
text.restype = c_char_p; print(text(15))\"";
    for (script, output) in [
        ("find /dev/nvidia[0-9]* -type c", "/dev/nvidia2\n/dev/nvidia7\n".into()),
        (
            "nvidia-smi -L",
            format!("GPU 0: {name} (UUID: {first})\nGPU 1: {name} (UUID: {second})\n"),
        ),
        (
            "nvidia-smi -i 1 --query-gpu='index, memory.total,utilization.gpu' --format=csv",
            "index, memory.total [MiB], utilization.gpu [%]\n1, 81559 MiB, 50 %\n".into(),
        ),
        ("nvidia-smi | grep -c H100; nvidia-smi -q | grep -c GPU-", "2\n2\n".into()),
        (error_string, "b'GPU is lost'\n".into()),
        (&nvml, "2 1 7 81559 (9, 0)\n".into()),
        (
            "gpustat --no-header --no-color",
            [0, 1].map(|n| format!("[{n}] {name} | 55°C,  50 % | 40779 / 81559 MB |\n")).concat(),
        ),
    ] {
        assert_eq!(container.run(script), output + "status 0\n", "{script}");
    }
    for (flags, status) in [
        ("--query-gpu=nmae --format=csv", 2),
        ("--query-gpu=cuda_version --format=csv", 2),
        ("--query-gpu= --format=csv", 2),
        ("--query-gpu=name --format=csv,noheaders", 2),
        ("topo -m", 2),
        ("-i 0,2", 6),
    ] {
        let output = container.run(&format!("nvidia-smi {flags}"));
        assert!(output.ends_with(&format!("status {status}\n")), "{flags}: {output}");
    }

    let fault = json!({"faults": [{"kind": "device-unhealthy"}]});
    gpus.update(&holders, &utilizations, &NodeDisruptions::deserialize(fault).unwrap()).unwrap();
    assert!(container.run("nvidia-smi -L").ends_with("GPU is lost\nstatus 15\n"));
    assert!(container.run(&nvml).contains("NVMLError_GpuIsLost"));
}

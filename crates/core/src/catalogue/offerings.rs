//! The machine types that the providers sell.

use super::{
    Accelerator, Generation, GpuModel, Machine,
    Provider::{Eks, Gke},
    TpuHost,
    gpu::models::*,
};

pub fn machines() -> Vec<Machine> {
    [cpu_machines(), gke_gpu_machines(), eks_gpu_machines(), tpu_machines()].concat()
}

fn tpu_machines() -> Vec<Machine> {
    use Generation::*;
    let tpu = |name: &str, generation, label, (chips, vcpus, gib): (u32, u32, u32)| Machine {
        accelerator: Some(Accelerator::Tpu(TpuHost { generation, chips, label })),
        ..Machine::new(Gke, format!("{name}-{chips}t"), vcpus, gib.into())
    };
    let mut all = vec![
        tpu("ct3-hightpu", V3, "tpu-v3-device", (4, 96, 340)),
        tpu("ct3p-hightpu", V3, "tpu-v3-slice", (4, 48, 340)),
        tpu("ct4p-hightpu", V4, "tpu-v4-podslice", (4, 240, 407)),
    ];
    for (name, label) in
        [("ct5lp-hightpu", "tpu-v5-lite-podslice"), ("ct5l-hightpu", "tpu-v5-lite-device")]
    {
        all.extend(
            [(1, 24, 48), (4, 112, 192), (8, 224, 384)].map(|size| tpu(name, V5e, label, size)),
        );
    }
    all.push(tpu("ct5p-hightpu", V5p, "tpu-v5p-slice", (4, 208, 448)));
    let v6e = [(1, 44, 176), (4, 180, 720), (8, 180, 1440)];
    all.extend(v6e.map(|size| tpu("ct6e-standard", V6e, "tpu-v6e-slice", size)));
    all.extend(
        [(1, 56, 240), (4, 224, 960)].map(|size| tpu("tpu7x-standard", Tpu7x, "tpu7x", size)),
    );
    all
}

fn gke_gpu_machines() -> Vec<Machine> {
    let gpu = |name: String, model: &'static GpuModel, gpus, vcpus, gib: f64| Machine {
        accelerator: Some(Accelerator::Gpu(model, gpus)),
        ..Machine::new(Gke, name, vcpus, gib)
    };
    let mut all = Vec::new();
    // Sizes are per GPU.
    for (family, model, counts, vcpus, gib) in [
        ("a2-highgpu", &A100, &[1, 2, 4, 8][..], 12, 85),
        ("a2-megagpu", &A100, &[16], 6, 85),
        ("a2-ultragpu", &A100_80, &[1, 2, 4, 8], 12, 170),
        ("a3-highgpu", &H100, &[1, 2, 4, 8], 26, 234),
        ("a3-megagpu", &H100_MEGA, &[8], 26, 234),
        ("a3-ultragpu", &H200, &[8], 28, 369),
        ("a4-highgpu", &B200, &[8], 28, 496),
        ("a4x-highgpu", &GB200, &[4], 35, 221),
    ] {
        all.extend(
            counts
                .iter()
                .map(|&n| gpu(format!("{family}-{n}g"), model, n, n * vcpus, (n * gib).into())),
        );
    }
    for (vcpus, gpus) in [(4, 1), (8, 1), (12, 1), (16, 1), (32, 1), (24, 2), (48, 4), (96, 8)] {
        all.push(gpu(format!("g2-standard-{vcpus}"), &L4, gpus, vcpus, (4 * vcpus).into()));
    }
    for n1 in cpu_machines().into_iter().filter(|machine| machine.name.starts_with("n1-")) {
        let counts = [1, 2, 4].into_iter().filter(|&gpus| gpus == 4 || n1.vcpus <= 48);
        all.extend(
            counts.map(|gpus| Machine {
                accelerator: Some(Accelerator::Gpu(&T4, gpus)),
                ..n1.clone()
            }),
        );
    }
    all
}

fn eks_gpu_machines() -> Vec<Machine> {
    let gpu = |name: String, model: &'static GpuModel, [gpus, efa, vcpus, gib]: [u32; 4]| Machine {
        accelerator: Some(Accelerator::Gpu(model, gpus)),
        efa,
        ..Machine::new(Eks, name, vcpus, gib.into())
    };
    let mut all = vec![
        Machine { max_pods: 737, ..gpu("p4d.24xlarge".into(), &A100, [8, 4, 96, 1152]) },
        Machine { max_pods: 737, ..gpu("p4de.24xlarge".into(), &A100_80, [8, 4, 96, 1152]) },
        gpu("p5.4xlarge".into(), &H100, [1, 1, 16, 256]),
        gpu("p5.48xlarge".into(), &H100, [8, 32, 192, 2048]),
        gpu("p5e.48xlarge".into(), &H200, [8, 32, 192, 2048]),
        gpu("p5en.48xlarge".into(), &H200, [8, 16, 192, 2048]),
        gpu("p6-b200.48xlarge".into(), &B200, [8, 8, 192, 2048]),
    ];
    for (family, model) in [("g5", &A10G), ("g6", &L4)] {
        for (vcpus, gpus) in [(4, 1), (8, 1), (16, 1), (32, 1), (64, 1), (48, 4), (96, 4), (192, 8)]
        {
            all.push(gpu(
                ec2_name(family, vcpus),
                model,
                [gpus, u32::from(vcpus >= 32), vcpus, 4 * vcpus],
            ));
        }
    }
    all
}

fn cpu_machines() -> Vec<Machine> {
    let (e2, n1) = (&[2, 4, 8, 16, 32][..], &[2, 4, 8, 16, 32, 64, 96][..]);
    let n2 = &[2, 4, 8, 16, 32, 48, 64, 80, 96, 128][..];
    let ec2 = &[2, 4, 8, 16, 32, 48, 64, 96][..];
    let families = [
        (Gke, "e2-standard", e2, 4.0),
        (Gke, "e2-highmem", &e2[..4], 8.0),
        (Gke, "n1-standard", n1, 3.75),
        (Gke, "n1-highmem", n1, 6.5),
        (Gke, "n2-standard", n2, 4.0),
        (Gke, "n2-highmem", &n2[..9], 8.0),
        (Gke, "n2-highcpu", &n2[..9], 1.0),
        (Gke, "n2d-standard", n2, 4.0),
        (Gke, "c3-standard", &[4, 8, 22, 44, 88, 176], 4.0),
        (Eks, "m5", ec2, 4.0),
        (Eks, "m6i", ec2, 4.0),
        (Eks, "c6i", ec2, 2.0),
        (Eks, "r6i", ec2, 8.0),
    ];
    let machines = families.into_iter().flat_map(|(provider, family, sizes, gib_per_vcpu)| {
        sizes.iter().map(move |&vcpus| {
            let name = match provider {
                Gke => format!("{family}-{vcpus}"),
                Eks => ec2_name(family, vcpus),
            };
            Machine::new(provider, name, vcpus, f64::from(vcpus) * gib_per_vcpu)
        })
    });
    machines.collect()
}

fn ec2_name(family: &str, vcpus: u32) -> String {
    match vcpus {
        2 => format!("{family}.large"),
        4 => format!("{family}.xlarge"),
        _ => format!("{family}.{}xlarge", vcpus / 4),
    }
}

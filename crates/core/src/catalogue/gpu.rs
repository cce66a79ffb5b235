/// A model of NVIDIA GPU, under the names that its labels use.
#[derive(Debug, PartialEq)]
pub struct GpuModel {
    pub name: &'static str,
    /// The value of `gke-accelerator`, where GKE offers the model.
    pub gke_label: &'static str,
    /// The value of `nvidia.com/gpu.product`.
    pub product: &'static str,
    pub memory_mib: u32,
    pub family: &'static str,
    pub compute: (u32, u32),
}

const fn model(
    [name, gke_label, product, family]: [&'static str; 4],
    memory_mib: u32,
    compute: (u32, u32),
) -> GpuModel {
    GpuModel { name, gke_label, product, memory_mib, family, compute }
}

#[rustfmt::skip]
pub(super) mod models {
    use super::GpuModel;
    use super::model;

    pub const T4:        GpuModel = model(["T4",         "nvidia-tesla-t4",       "Tesla-T4",              "turing"],        15_360, (7, 5));
    pub const A10G:      GpuModel = model(["A10G",       "",                      "NVIDIA-A10G",           "ampere"],        23_028, (8, 6));
    pub const L4:        GpuModel = model(["L4",         "nvidia-l4",             "NVIDIA-L4",             "ada-lovelace"],  23_034, (8, 9));
    pub const A100:      GpuModel = model(["A100 40 GB", "nvidia-tesla-a100",     "NVIDIA-A100-SXM4-40GB", "ampere"],        40_960, (8, 0));
    pub const A100_80:   GpuModel = model(["A100 80 GB", "nvidia-a100-80gb",      "NVIDIA-A100-SXM4-80GB", "ampere"],        81_920, (8, 0));
    pub const H100:      GpuModel = model(["H100",       "nvidia-h100-80gb",      "NVIDIA-H100-80GB-HBM3", "hopper"],        81_559, (9, 0));
    pub const H100_MEGA: GpuModel = model(["H100",       "nvidia-h100-mega-80gb", "NVIDIA-H100-80GB-HBM3", "hopper"],        81_559, (9, 0));
    pub const H200:      GpuModel = model(["H200",       "nvidia-h200-141gb",     "NVIDIA-H200",           "hopper"],       143_771, (9, 0));
    pub const B200:      GpuModel = model(["B200",       "nvidia-b200",           "NVIDIA-B200",           "blackwell"],    183_359, (10, 0));
    pub const GB200:     GpuModel = model(["GB200",      "nvidia-gb200",          "NVIDIA-GB200",          "blackwell"],    189_471, (10, 0));
}
